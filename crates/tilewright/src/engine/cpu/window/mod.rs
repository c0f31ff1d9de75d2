//! Windows and stencils on the CPU. `docs/windows.md` explains the methods.

mod decay;
mod integers;
mod job;
mod lanes;
mod layout;
mod moments;
mod reducers;
mod scans;
mod weighted;

use super::Cpu;
use crate::core::erased::with_float;
use crate::core::primitive::{Operation, Reduction, Windows};
use crate::{DType, Float, Result};
use job::Job;
use moments::{OfOne, OfPairs};
use reducers::{Extreme, Reducer, Skipping, SplitMean, Sum, WideMean};

impl Cpu {
    pub(super) fn slide(&self, Windows { operation, slide, input, second, output }: Windows) -> Result<()> {
        let (dtype, is_widened, is_vast) =
            (input.dtype(), output.dtype() != input.dtype(), slide.width > u32::MAX as usize);
        macro_rules! job {
            ($from:ty, $to:ty) => {
                Job::<$from, $to> {
                    cpu: self,
                    slide,
                    input: input.typed(),
                    second: second.unwrap_or(input).typed(),
                    output: output.typed(),
                }
            };
        }
        let reduction = match operation {
            Operation::Reduce(reduction) => reduction,
            Operation::Correlate { weights, is_mean } => {
                return with_float!(dtype, T => job!(T, T).correlate(weights.typed(), is_mean));
            }
            Operation::Decay(factor) => {
                with_float!(dtype, T => job!(T, T).decay(factor));
                return Ok(());
            }
        };
        match (dtype, reduction) {
            (DType::Complex64 | DType::Complex128, _) => unreachable!("complex series come as their parts"),
            (_, Reduction::Variance | Reduction::Deviation) => {
                with_float!(dtype, T => job!(T, T).scan(OfOne::new(reduction, slide)))
            }
            (_, Reduction::Covariance | Reduction::Correlation) => {
                with_float!(dtype, T => job!(T, T).scan(OfPairs::new(reduction, slide)))
            }
            (DType::F32, Reduction::Mean) => of_floats(job!(f32, f32), WideMean),
            (DType::F64, Reduction::Mean) => of_floats(job!(f64, f64), SplitMean),
            (DType::F32 | DType::F64, Reduction::Sum) => with_float!(dtype, T => of_floats(job!(T, T), Sum::default())),
            (DType::F32 | DType::F64, Reduction::Min) => {
                with_float!(dtype, T => of_floats(job!(T, T), Extreme::<T, true>::default()))
            }
            (DType::F32 | DType::F64, Reduction::Max) => {
                with_float!(dtype, T => of_floats(job!(T, T), Extreme::<T, false>::default()))
            }
            (DType::I32, Reduction::Sum) if is_widened && is_vast => job!(i32, i64).sum_exactly::<i128>(),
            (DType::I32, Reduction::Sum) if is_widened => job!(i32, i64).sum_exactly::<i64>(),
            (DType::I32, Reduction::Sum) if is_vast => job!(i32, i32).sum_exactly::<i128>(),
            (DType::I32, Reduction::Sum) => job!(i32, i32).sum_exactly::<i64>(),
            (DType::I32, Reduction::Mean) if is_vast => job!(i32, f64).mean_exactly::<i128>(),
            (DType::I32, Reduction::Mean) => job!(i32, f64).mean_exactly::<i64>(),
            (DType::I32, Reduction::Min) => job!(i32, i32).scan(Extreme::<_, true>::default()),
            (DType::I32, Reduction::Max) => job!(i32, i32).scan(Extreme::<_, false>::default()),
            (DType::I64, Reduction::Sum) => job!(i64, i64).sum_exactly::<i128>(),
            (DType::I64, Reduction::Mean) => job!(i64, f64).mean_exactly::<i128>(),
            (DType::I64, Reduction::Min) => job!(i64, i64).scan(Extreme::<_, true>::default()),
            (DType::I64, Reduction::Max) => job!(i64, i64).scan(Extreme::<_, false>::default()),
        }
    }
}

fn of_floats<T: Float, R: Reducer<Value = T, Entry = T>>(job: Job<T, T>, reducer: R) -> Result<()> {
    match job.slide.least {
        Some(least) => job.scan(Skipping { reducer, least }),
        None => job.scan(reducer),
    }
}
