//! Launches the passes that visit each matrix of a batch with its summary.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

use super::THREADS;
use crate::core::primitive::{Inspection, Probe};
use crate::core::summary::{MOST_GROWTH, SEVERE_GROWTH, UNDERFLOW_MARGIN};
use crate::engine::cuda::kernels::{SCALAR, SUMMARY};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::{Argument, Gpu, Launch, WARP};
use crate::{DType, Result, Scalar, cuda_source};

static SOURCE: Source = cuda_source!("inspect.cu", SUMMARY, SCALAR);

/// A variant of a source that includes `summary.cuh`.
pub(in crate::engine::cuda::kernels) fn with_summaries(source: &'static Source, dtype: DType) -> Variant {
    let variant = Variant::new(source, dtype).number("MOST_GROWTH", MOST_GROWTH).number("SEVERE_GROWTH", SEVERE_GROWTH);
    variant.number("UNDERFLOW_MARGIN", UNDERFLOW_MARGIN)
}

pub(super) fn variant(dtype: DType) -> Variant {
    with_summaries(&SOURCE, dtype).number("THREADS", THREADS)
}

/// For a [`Verdict`](crate::core::summary::Verdict). Should memory hold its complement by chance, that only costs time.
pub(in crate::engine::cuda::kernels) fn new_stamp() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0x5a5a << 48);
    LAST.fetch_add(1, Ordering::Relaxed)
}

impl Gpu {
    pub(crate) fn inspect<T: Scalar>(&'static self, pass: Inspection<T>) -> Result<()> {
        let launch = |entry: &'static CStr, threads: usize, arguments: &[&dyn Argument]| {
            let launch = Launch::new(threads.div_ceil(THREADS), THREADS).overlapping();
            // SAFETY: each arm passes what its kernel takes, and there is a summary for each matrix.
            unsafe { self.kernel(variant(T::DTYPE), entry)?.launch(launch, arguments) }
        };
        match pass {
            Inspection::Summarise { factors, swaps, sums, tops, mut into } => {
                // Only an exact zero is looked for in the factors of a conjugated view.
                let factors = factors.stored();
                let [sums, tops] = [sums, tops].map(|norms| norms.map_or(std::ptr::null(), |norms| norms.as_ptr()));
                let swaps = swaps.map_or(self.inputs(factors).without_origin(), |swaps| self.inputs(swaps));
                let threads = match factors.shape().0 {
                    ..=16 => 1,
                    17..=THREADS => WARP,
                    _ => THREADS,
                };
                let (len, into, factors) = (factors.len(), into.as_mut_ptr(), self.inputs(factors));
                let arguments: [&dyn Argument; 8] =
                    [&len, &into, &factors, &swaps, &sums, &tops, &(threads as u32), &new_stamp()];
                launch(c"summarise", len * threads, &arguments)
            }
            Inspection::Swaps { n, pivots, mut swaps, mut summaries } => {
                let (rows, pivots, swaps) = (pivots.rows(), self.input(pivots), self.output(&mut swaps));
                launch(c"swap_distances", rows, &[&rows, &summaries.as_mut_ptr(), &n, &pivots, &swaps])
            }
            Inspection::Gather { summaries, mut into } => {
                let (len, room) = (summaries.rows() - 1, into.rows() - 1);
                launch(c"gather", len, &[&len, &summaries.as_ptr(), &room, &into.as_mut_ptr()])
            }
            Inspection::Pick { members, a, mut copy } => {
                let threads = copy.len() * a.shape().0 * WARP;
                launch(c"pick", threads, &[&self.input(members), &self.inputs(a), &self.outputs(&mut copy)])
            }
            Inspection::Screen { norms, most, mut summaries } => {
                let (len, lanes) = (norms.rows(), if norms.cols() <= 16 { 1 } else { WARP });
                let summaries = summaries.as_mut_ptr();
                launch(c"screen", len * lanes, &[&len, &summaries, &self.input(norms), &most, &(lanes as u32)])
            }
            Inspection::Probe { kind, summaries, mut x } => {
                let (len, (rows, cols), summaries, x) = (x.len(), x.shape(), summaries.as_ptr(), self.outputs(&mut x));
                if kind == Probe::Corner {
                    launch(c"corner", len * cols * WARP, &[&len, &summaries, &x])
                } else {
                    launch(c"probe", len * rows, &[&len, &summaries, &kind, &x])
                }
            }
            Inspection::Invalidate { summaries, mut x } => {
                launch(c"invalidate", x.len() * WARP, &[&x.len(), &summaries.as_ptr(), &self.outputs(&mut x)])
            }
            Inspection::Keep { summaries, a, mut copy } => {
                // It seldom has work, so its grid is small.
                let threads = 2 * self.properties().multiprocessors * THREADS;
                launch(c"keep", threads, &[&a.len(), &summaries.as_ptr(), &self.inputs(a), &self.outputs(&mut copy)])
            }
            Inspection::Determinants { summaries, mut values, logs } => {
                let logs = logs.map_or(self.input(values.view().sub(0..0, 0..1)), |mut logs| self.output(&mut logs));
                let len = values.rows();
                launch(c"determinants", len, &[&len, &summaries.as_ptr(), &self.output(&mut values), &logs])
            }
        }
    }
}
