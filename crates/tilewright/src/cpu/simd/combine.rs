//! Vector × matrix for a matrix whose rows are contiguous.

use num_traits::{One, Zero};

use super::table::Kernels;
use super::vector::Vector;
use super::{CACHE_LINE, needs_prefetch, prefetch};
use crate::{Float, MatRef};

/// Rows that are added in one pass over the result.
const ROWS: usize = 8;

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
            ($col:expr, $load:path $(, $len:expr)?) => {{
                let mut sum = V::splat(V::Scalar::zero());
                for (row, weight) in weights.iter().enumerate() {
                    sum = $load(b.as_ptr().offset(row as isize * pitch).add($col) $(, $len)?).mul_add(*weight, sum);
                }
                if reads_y { sum.mul_add(alpha, $load(y.add($col) $(, $len)?).mul(beta)) } else { sum.mul(alpha) }
            }};
        }
        let (whole, is_cold) = (len / V::LANES * V::LANES, needs_prefetch::<V::Scalar>(len, pitch));
        for col in (0..whole).step_by(V::LANES) {
            if is_cold && (col * size_of::<V::Scalar>()).is_multiple_of(CACHE_LINE) {
                (N..2 * N).for_each(|row| prefetch(b.as_ptr().wrapping_offset(row as isize * pitch).wrapping_add(col)));
            }
            updated!(col, V::load).store(y.add(col));
        }
        if whole < len {
            updated!(whole, V::load_first, len - whole).store_first(y.add(whole), len - whole);
        }
    }
}
