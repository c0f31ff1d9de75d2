//! Transposes squares of 8×8 values, which compilers do one value at a time.

use crate::Element;

pub(in crate::cpu) type Square<T> = [[T; 8]; 8];

/// `has_avx` must come from [`with_isa`](super::with_isa), inside which this is inlined.
#[inline(always)]
pub(in crate::cpu) fn transposed<T: Element>(has_avx: super::HasAvx, square: Square<T>) -> Square<T> {
    #[cfg(target_arch = "x86_64")]
    if has_avx.0 {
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
