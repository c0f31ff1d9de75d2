//! Vector × matrix for a matrix whose rows are contiguous.

use num_traits::{One, Zero};

use super::table::Kernels;
use super::vector::{Vector, unaligned_head};
use super::{CACHE_LINE, needs_prefetch, prefetch};
use crate::{Float, MatRef};

/// Rows that are added in one pass over the result.
const ROWS: usize = 8;
/// Vectors of each that are added in one turn of the loop, which would otherwise spend as long on its addresses.
const VECTORS: usize = 4;

impl<T: Float> Kernels<T> {
    /// `y = alpha * x * b + beta * y`, for a row `x` that is not empty.
    pub fn combine_rows(&self, (alpha, beta): (T, T), x: MatRef<T>, b: MatRef<T>, y: &mut [T]) {
        assert!(x.shape() == (1, b.rows()) && b.rows() > 0 && b.cols() == y.len() && b.strides().1 == 1);
        // SAFETY: tables are handed out only if the processor can run them, and the shapes were checked.
        unsafe { (self.combine_rows)(alpha, x, b, beta, y) }
    }
}

/// # Safety
/// The processor must have `V`'s instruction set, and the arguments be as [`Kernels::combine_rows`] checks.
#[inline(always)]
pub(super) unsafe fn combine_rows<V: Vector>(
    alpha: V::Scalar,
    x: MatRef<V::Scalar>,
    b: MatRef<V::Scalar>,
    mut beta: V::Scalar,
    y: &mut [V::Scalar],
) {
    let mut first = 0;
    macro_rules! passes {
        ($($rows:expr),*) => {$(
            while (first..b.rows()).len() >= $rows {
                // SAFETY: the caller's contract.
                unsafe { add_rows::<V, { $rows }>((alpha, beta), x.sub(0..1, first..first + $rows), b.sub(first..first + $rows, 0..y.len()), y) };
                (first, beta) = (first + $rows, V::Scalar::one());
            }
        )*};
    }
    passes!(ROWS, 2, 1);
}

/// # Safety
/// As for [`combine_rows`], with `N` rows.
#[inline(always)]
unsafe fn add_rows<V: Vector, const N: usize>(
    scalars: (V::Scalar, V::Scalar),
    x: MatRef<V::Scalar>,
    b: MatRef<V::Scalar>,
    y: &mut [V::Scalar],
) {
    let (pitch, len, y, reads_y) = (b.strides().0, y.len(), y.as_mut_ptr(), !scalars.1.is_zero());
    // SAFETY: the caller's contract. Each vector lies within the rows.
    unsafe {
        let (alpha, beta, mut weights) = (V::splat(scalars.0), V::splat(scalars.1), [V::splat(scalars.0); N]);
        for (row, weight) in weights.iter_mut().enumerate() {
            *weight = V::splat(x.at(0, row));
        }
        macro_rules! updated {
            ($vectors:expr, $col:expr, $load:path $(, $len:expr)?) => {{
                let mut sums = [V::splat(V::Scalar::zero()); $vectors];
                for (row, weight) in weights.iter().enumerate() {
                    let from = b.as_ptr().offset(row as isize * pitch).add($col);
                    for (v, sum) in sums.iter_mut().enumerate() {
                        *sum = $load(from.add(v * V::LANES) $(, $len)?).mul_add(*weight, *sum);
                    }
                }
                for (v, sum) in sums.iter_mut().enumerate() {
                    let old = y.add($col + v * V::LANES);
                    *sum = if reads_y { sum.mul_add(alpha, $load(old $(, $len)?).mul(beta)) } else { sum.mul(alpha) };
                }
                sums
            }};
        }
        let (mut col, is_cold) = (unaligned_head::<V>(b.as_ptr(), len, pitch), needs_prefetch::<V::Scalar>(len, pitch));
        if col > 0 {
            updated!(1, 0, V::load_first, col)[0].store_first(y, col);
        }
        while col + VECTORS * V::LANES <= len {
            if is_cold {
                for start in (0..VECTORS * V::LANES).step_by(CACHE_LINE / size_of::<V::Scalar>()) {
                    let below = b.as_ptr().wrapping_add(col + start);
                    (N..2 * N).for_each(|row| prefetch(below.wrapping_offset(row as isize * pitch)));
                }
            }
            for sum in updated!(VECTORS, col, V::load) {
                sum.store(y.add(col));
                col += V::LANES;
            }
        }
        while col + V::LANES <= len {
            updated!(1, col, V::load)[0].store(y.add(col));
            col += V::LANES;
        }
        if col < len {
            updated!(1, col, V::load_first, len - col)[0].store_first(y.add(col), len - col);
        }
    }
}
