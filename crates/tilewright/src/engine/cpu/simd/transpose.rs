//! Transposes, in squares of 8×8 values, which compilers do one value at a time.

use super::{prefetch, with_isa};
use crate::core::layout::blocks;
use crate::{CpuIsa, Element, MatMut, MatRef};

/// Rows of the source that are read side by side.
const BAND: usize = 32;
/// How far along them values are asked for.
const AHEAD_BYTES: usize = 256;

/// Writes the transpose of `source`. The rows of both are contiguous.
pub(in crate::engine::cpu) fn transpose<T: Element>(source: MatRef<T>, mut target: MatMut<T>) {
    let ((rows, cols), (from_pitch, to_pitch)) = (source.shape(), (source.strides().0, target.view().strides().0));
    assert!(target.shape() == (cols, rows) && source.row_slice(0).is_some() && target.row_slice_mut(0).is_some());
    let (from, to) = (source.as_ptr(), target.as_mut_ptr());
    let from = |row: usize, col: usize| from.wrapping_offset(row as isize * from_pitch).wrapping_add(col);
    let to = |row: usize, col: usize| to.wrapping_offset(col as isize * to_pitch).wrapping_add(row);
    if rows.min(cols) < 8 {
        // SAFETY: each place is inside both matrices.
        return (0..rows).for_each(|row| (0..cols).for_each(|col| unsafe { *to(row, col) = *from(row, col) }));
    }
    with_isa(
        CpuIsa::Avx2,
        #[inline(always)]
        |has_avx| {
            for band in blocks(rows, BAND) {
                // The last square of each side overlaps the one before.
                for col in (0..cols).step_by(8).map(|col| col.min(cols - 8)) {
                    for row in band.clone().step_by(8).map(|row| row.min(rows - 8)) {
                        let mut square = [[T::default(); 8]; 8];
                        for (i, values) in square.iter_mut().enumerate() {
                            prefetch(from(row + i, col).wrapping_byte_add(AHEAD_BYTES));
                            // SAFETY: the square is inside the source.
                            *values = unsafe { from(row + i, col).cast::<[T; 8]>().read() };
                        }
                        for (i, values) in transposed(has_avx, square).into_iter().enumerate() {
                            // SAFETY: its mirror image is inside the target.
                            unsafe { to(row, col + i).cast::<[T; 8]>().write(values) };
                        }
                    }
                }
            }
        },
    );
}

pub(in crate::engine::cpu) type Square<T> = [[T; 8]; 8];

/// `has_avx` must come from [`with_isa`](super::with_isa), inside which this is inlined.
#[inline(always)]
pub(in crate::engine::cpu) fn transposed<T: Element>(has_avx: super::HasAvx, square: Square<T>) -> Square<T> {
    #[cfg(target_arch = "x86_64")]
    if has_avx.0 && size_of::<T>() <= 8 {
        use bytemuck::cast;
        // SAFETY: the token says that the processor has AVX.
        return unsafe {
            if size_of::<T>() == 4 { cast(x86::words(cast(square))) } else { cast(x86::doubles(cast(square))) }
        };
    }
    let _ = has_avx;
    std::array::from_fn(|i| std::array::from_fn(|j| square[j][i]))
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_op_in_unsafe_fn, reason = "the intrinsics need only AVX, as the functions do")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// Halves are paired as they are loaded, which leaves only shuffles within a half.
    #[inline(always)]
    pub unsafe fn words(rows: [[[f32; 4]; 2]; 8]) -> [[f32; 8]; 8] {
        let mut columns = [[0.0; 8]; 8];
        for half in 0..2 {
            let mut paired = [_mm256_setzero_ps(); 4];
            for row in 0..4 {
                paired[row] = _mm256_set_m128(cast(rows[row + 4][half]), cast(rows[row][half]));
            }
            let [a, b, c, d] = paired;
            let pairs = [
                (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)),
                (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)),
            ];
            for (index, (upper, lower)) in pairs.into_iter().enumerate() {
                columns[4 * half + 2 * index] = cast(_mm256_shuffle_ps::<0x44>(upper, lower));
                columns[4 * half + 2 * index + 1] = cast(_mm256_shuffle_ps::<0xee>(upper, lower));
            }
        }
        columns
    }

    #[inline(always)]
    pub unsafe fn doubles(rows: [[[f64; 2]; 4]; 8]) -> [[[f64; 4]; 2]; 8] {
        let mut columns = [[[0.0; 4]; 2]; 8];
        for half in 0..2 {
            for pair in 0..4 {
                let even = _mm256_set_m128d(cast(rows[4 * half + 2][pair]), cast(rows[4 * half][pair]));
                let odd = _mm256_set_m128d(cast(rows[4 * half + 3][pair]), cast(rows[4 * half + 1][pair]));
                columns[2 * pair][half] = cast(_mm256_unpacklo_pd(even, odd));
                columns[2 * pair + 1][half] = cast(_mm256_unpackhi_pd(even, odd));
            }
        }
        columns
    }
}
