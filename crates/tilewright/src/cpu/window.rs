//! Window sums on the CPU.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Cpu;
use super::threads::for_each_block;
use crate::layout::{Order, blocks};
use crate::{DType, Element, Error, Float, MatMut, MatRef, Result};

/// Values that are added plainly before their sum joins the compensated total. The error is about this many `u`.
const RUN: usize = 16;
/// The least number of outputs that is worth a task.
const TASK_OUTPUTS: usize = 1 << 16;
/// A value takes about as long as this many operations in a product.
const FLOPS_PER_VALUE: f64 = 32.0;

impl Cpu {
    pub fn window_sum<T: Element>(&self, series: MatRef<T>, width: usize, sums: MatMut<T>) -> Result<()> {
        match T::DTYPE {
            DType::F32 => self.slide(series.known_as(), width, sums.known_as(), float_sums::<f32>),
            DType::F64 => self.slide(series.known_as(), width, sums.known_as(), float_sums::<f64>),
            DType::I32 => self.slide(series.known_as(), width, sums.known_as(), integer_sums::<i32>),
            DType::I64 => self.slide(series.known_as(), width, sums.known_as(), integer_sums::<i64>),
        }
    }

    /// Runs `method` on stretches that start at multiples of `width`, so the cuts do not change the result. It returns
    /// the first window that overflowed, if any.
    fn slide<T: Element>(
        &self,
        series: MatRef<T>,
        width: usize,
        sums: MatMut<T>,
        method: fn(MatRef<T>, usize, &mut [T]) -> Option<usize>,
    ) -> Result<()> {
        let first_overflow = AtomicUsize::new(usize::MAX);
        self.with_workers(FLOPS_PER_VALUE * series.rows() as f64, |workers| {
            for_each_block(sums, (TASK_OUTPUTS.next_multiple_of(width), 1), workers, &|start, _, part| {
                let part = part.into_dense_slice(Order::RowMajor).expect("the sums are a dense column");
                if let Some(window) = method(series.sub(start..start + part.len() + width - 1, 0..1), width, part) {
                    first_overflow.fetch_min(start + window, Ordering::Relaxed);
                }
            });
        });
        match first_overflow.into_inner() {
            usize::MAX => Ok(()),
            window => Err(Error::Overflow { window, dtype: T::DTYPE }),
        }
    }
}

/// The method of van Herk, Gil and Werman: cut the series into blocks of `width`, and each window is a suffix of one
/// block plus a prefix of the next. Nothing is ever subtracted.
fn float_sums<T: Float>(series: MatRef<T>, width: usize, sums: &mut [T]) -> Option<usize> {
    for (block, sums) in sums.chunks_mut(width).enumerate() {
        let next = (block + 1) * width;
        scan(
            width,
            |i| series.at(next - 1 - i, 0).widen(),
            |i, suffix| {
                if let Some(sum) = sums.get_mut(width - 1 - i) {
                    *sum = T::narrow(suffix);
                }
            },
        );
        scan(
            sums.len() - 1,
            |i| series.at(next + i, 0).widen(),
            |i, prefix| sums[i + 1] = T::narrow(sums[i + 1].widen() + prefix),
        );
    }
    None
}

/// Calls `emit(i, value(0) + … + value(i))` for each `i` below `len`, with an error that does not grow with `len`.
#[inline(always)]
fn scan(len: usize, value: impl Fn(usize) -> f64, mut emit: impl FnMut(usize, f64)) {
    // -0 is the identity of addition: it keeps the sign of a window of negative zeros.
    let (mut total, mut lost) = (-0.0, 0.0);
    for run in blocks(len, RUN) {
        let mut partial = -0.0;
        for i in run.clone() {
            partial += value(i);
            emit(i, total + partial);
        }
        if run.end < len {
            // Knuth's two-sum: what this addition rounds away goes into the next one.
            let addend = if lost == 0.0 { partial } else { partial + lost };
            let sum = total + addend;
            let kept = sum - total;
            let error = (total - (sum - kept)) + (addend - kept);
            (total, lost) = (sum, if error.is_finite() { error } else { 0.0 });
        }
    }
}

/// In 128 bits a running sum is exact, so here it may subtract.
fn integer_sums<T>(series: MatRef<T>, width: usize, sums: &mut [T]) -> Option<usize>
where
    T: Element + Into<i128> + TryFrom<i128>,
{
    let mut total: i128 = (0..width - 1).map(|i| series.at(i, 0).into()).sum();
    for (window, sum) in sums.iter_mut().enumerate() {
        total += series.at(window + width - 1, 0).into();
        let Ok(narrowed) = T::try_from(total) else { return Some(window) };
        *sum = narrowed;
        total -= series.at(window, 0).into();
    }
    None
}
