//! Windows and stencils on the CPU. `docs/windows.md` explains the methods.

mod integers;
mod job;
mod lanes;
mod reducers;
mod scans;
mod weighted;

use std::marker::PhantomData;

use super::Cpu;
use crate::primitive::{Reduction, Slide};
use crate::{DType, Element, Float, MatMut, MatRef, Result};
use integers::Wide;
use job::Job;
use reducers::{Extreme, FloatSum, Ordered, Skipping};

/// A job whose types have been found out, so that the loops are compiled once, here, and not in every caller's crate.
enum Typed<'a> {
    F32(Job<'a, f32, f32>),
    F64(Job<'a, f64, f64>),
    I32(Job<'a, i32, i32>),
    I64(Job<'a, i64, i64>),
    I32Widened(Job<'a, i32, i64>),
    I32Mean(Job<'a, i32, f64>),
    I64Mean(Job<'a, i64, f64>),
}

impl Cpu {
    pub fn reduce_windows<T: Element, U: Element>(
        &self,
        reduction: Reduction,
        slide: Slide,
        input: MatRef<T>,
        output: MatMut<U>,
    ) -> Result<()> {
        let job = Job { cpu: self, slide, input, output };
        let typed = match (T::DTYPE, reduction) {
            (DType::F32, _) => Typed::F32(job.known_as()),
            (DType::F64, _) => Typed::F64(job.known_as()),
            (DType::I32, Reduction::Mean) => Typed::I32Mean(job.known_as()),
            (DType::I64, Reduction::Mean) => Typed::I64Mean(job.known_as()),
            (DType::I32, _) if U::DTYPE == DType::I64 => Typed::I32Widened(job.known_as()),
            (DType::I32, _) => Typed::I32(job.known_as()),
            (DType::I64, _) => Typed::I64(job.known_as()),
        };
        typed.reduce(reduction)
    }
}

impl Typed<'_> {
    fn reduce(self, reduction: Reduction) -> Result<()> {
        let is_vast = |slide: Slide| slide.width > u32::MAX as usize;
        match self {
            Self::F32(job) => of_floats(job, reduction),
            Self::F64(job) => of_floats(job, reduction),
            Self::I32(job) if is_vast(job.slide) => of_integers::<_, i128>(job, reduction),
            Self::I32(job) => of_integers::<_, i64>(job, reduction),
            Self::I64(job) => of_integers::<_, i128>(job, reduction),
            Self::I32Widened(job) if is_vast(job.slide) => job.sum_exactly::<i128>(),
            Self::I32Widened(job) => job.sum_exactly::<i64>(),
            Self::I32Mean(job) if is_vast(job.slide) => job.mean_exactly::<i128>(),
            Self::I32Mean(job) => job.mean_exactly::<i64>(),
            Self::I64Mean(job) => job.mean_exactly::<i128>(),
        }
    }
}

fn of_floats<T: Float + Ordered>(job: Job<T, T>, reduction: Reduction) -> Result<()> {
    let (is_mean, width) = (reduction == Reduction::Mean, T::narrow(job.slide.width as f64));
    match (reduction, job.slide.least) {
        (Reduction::Min, None) => job.scan(Extreme::<T, true>::default()),
        (Reduction::Max, None) => job.scan(Extreme::<T, false>::default()),
        (_, None) => job.scan(FloatSum(is_mean.then_some(width))),
        (Reduction::Min, Some(least)) => {
            job.scan(Skipping::<T, Extreme<f64, true>> { least, is_mean, types: PhantomData })
        }
        (Reduction::Max, Some(least)) => {
            job.scan(Skipping::<T, Extreme<f64, false>> { least, is_mean, types: PhantomData })
        }
        (_, Some(least)) => job.scan(Skipping::<T, FloatSum<f64>> { least, is_mean, types: PhantomData }),
    }
}

fn of_integers<T: Ordered, W: Wide<T>>(job: Job<T, T>, reduction: Reduction) -> Result<()> {
    match reduction {
        Reduction::Min => job.scan(Extreme::<T, true>::default()),
        Reduction::Max => job.scan(Extreme::<T, false>::default()),
        _ => job.sum_exactly::<W>(),
    }
}
