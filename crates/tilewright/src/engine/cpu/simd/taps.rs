//! A stencil's weighted sums along a line.

use super::table::Kernels;
use super::vector::Vector;
use crate::Float;

/// Enough sums to keep the multiply-add units busy.
const VECTORS: usize = 8;

impl<T: Float> Kernels<T> {
    /// `sums[i]` becomes the sum of `weight * values[i + offset]` over the taps in order, plus `add[i]`. The offsets rise.
    pub fn sum_taps(&self, taps: &[(usize, T)], values: &[T], add: Option<&[T]>, sums: &mut [T]) {
        assert!(taps.last().is_none_or(|last| last.0 + sums.len() <= values.len()));
        assert!(add.is_none_or(|add| add.len() >= sums.len()));
        // SAFETY: tables are handed out only if the processor can run them, and the lengths were checked.
        unsafe { (self.sum_taps)(taps, values, add, sums) }
    }
}

/// # Safety
/// The processor must have `V`'s instruction set, and the arguments be as [`Kernels::sum_taps`] checks.
#[inline(always)]
pub(super) unsafe fn sum_taps<V: Vector>(
    taps: &[(usize, V::Scalar)],
    values: &[V::Scalar],
    add: Option<&[V::Scalar]>,
    sums: &mut [V::Scalar],
) {
    let (len, mut at) = (sums.len(), 0);
    macro_rules! summed {
        ($vectors:expr, $load:path $(, $len:expr)?) => {{
            let mut totals = [V::splat(num_traits::Float::neg_zero()); $vectors];
            for &(offset, weight) in taps {
                let (from, weight) = (values.as_ptr().add(at + offset), V::splat(weight));
                for (v, total) in totals.iter_mut().enumerate() {
                    *total = $load(from.add(v * V::LANES) $(, $len)?).mul_add(weight, *total);
                }
            }
            if let Some(add) = add {
                for (v, total) in totals.iter_mut().enumerate() {
                    *total = total.add($load(add.as_ptr().add(at + v * V::LANES) $(, $len)?));
                }
            }
            totals
        }};
    }
    // SAFETY: the caller's contract. Each vector lies within the line.
    unsafe {
        while at + VECTORS * V::LANES <= len {
            for total in summed!(VECTORS, V::load) {
                total.store(sums.as_mut_ptr().add(at));
                at += V::LANES;
            }
        }
        while at + V::LANES <= len {
            summed!(1, V::load)[0].store(sums.as_mut_ptr().add(at));
            at += V::LANES;
        }
        if at < len {
            summed!(1, V::load_first, len - at)[0].store_first(sums.as_mut_ptr().add(at), len - at);
        }
    }
}
