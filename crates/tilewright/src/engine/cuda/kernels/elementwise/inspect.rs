//! Launches the passes that visit each matrix of a batch with its summary.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

use super::THREADS;
use crate::core::primitive::Inspection;
use crate::core::summary::{MOST_GROWTH, SEVERE_GROWTH, Summary, UNDERFLOW_MARGIN};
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
        let launch =
            |entry: &'static CStr, (len, lanes): (usize, usize), summaries: *const f64, rest: &[&dyn Argument]| {
                let launch = Launch::new((len * lanes).div_ceil(THREADS), THREADS).overlapping();
                // SAFETY: each arm passes what its kernel takes, and there is a summary for each matrix.
                unsafe {
                    self.kernel(variant(T::DTYPE), entry)?
                        .launch(launch, &[&[&len as &dyn Argument, &summaries], rest].concat())
                }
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
                let rest: [&dyn Argument; 6] =
                    [&self.inputs(factors), &swaps, &sums, &tops, &(threads as u32), &new_stamp()];
                launch(c"summarise", (factors.len(), threads), into.as_mut_ptr(), &rest)
            }
            Inspection::Swaps { n, pivots, mut swaps, mut summaries } => {
                let rest: [&dyn Argument; 3] = [&n, &self.input(pivots), &self.output(&mut swaps)];
                launch(c"swap_distances", (pivots.rows(), 1), summaries.as_mut_ptr(), &rest)
            }
            Inspection::Gather { summaries, mut into } => launch(
                c"gather",
                (summaries.rows() - 1, 1),
                summaries.as_ptr(),
                &[&(into.rows() - 1), &into.as_mut_ptr()],
            ),
            Inspection::Pick { members, a, mut copy } => {
                let rest: [&dyn Argument; 3] = [&self.input(members), &self.inputs(a), &self.outputs(&mut copy)];
                launch(c"pick", (copy.len() * a.shape().0, WARP), std::ptr::null(), &rest)
            }
            Inspection::Screen { norms, most, mut summaries } => {
                launch(c"screen", (norms.rows(), WARP), summaries.as_mut_ptr(), &[&self.input(norms), &most])
            }
            Inspection::Probe { kind, summaries, mut x } => {
                launch(c"probe", (x.len(), WARP), summaries.as_ptr(), &[&kind, &self.outputs(&mut x)])
            }
            Inspection::Invalidate { summaries, mut x } => {
                launch(c"invalidate", (x.len(), WARP), summaries.as_ptr(), &[&self.outputs(&mut x)])
            }
            Inspection::Keep { summaries, a, mut copy } => {
                // It seldom has work, so its grid is small.
                let (blocks, len) = (2 * self.properties().multiprocessors, a.len());
                let verdict = summaries.sub(len..len + 1, 0..Summary::WORDS).as_ptr();
                launch(c"keep", (blocks, THREADS), verdict, &[&len, &self.inputs(a), &self.outputs(&mut copy)])
            }
            Inspection::Determinants { summaries, mut values, logs } => {
                let logs = logs.map_or(self.input(values.view().sub(0..0, 0..1)), |mut logs| self.output(&mut logs));
                launch(c"determinants", (values.rows(), 1), summaries.as_ptr(), &[&self.output(&mut values), &logs])
            }
        }
    }
}
