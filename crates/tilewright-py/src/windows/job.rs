//! Turns arrays with any number of axes into series, and lays their results out.

use tilewright::internal::{Reduction, Series, results_for};
use tilewright::{DType, Decay, Element, WindowOptions};

use crate::array::Array;
use crate::axes::{self, Axis};
use crate::call::{Call, Object, compute};
use crate::failure::Result;
use crate::workplace::{Residence, Workplace};

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// With the other series of each pair.
    Reduced(Reduction, Option<&'a Array>),
    /// With whether it is a mean.
    Weighted(&'a Array, bool),
    Decaying(Decay),
}

/// A window along one axis.
pub struct Job<'a> {
    pub x: &'a Array,
    pub axis: usize,
    pub options: WindowOptions,
    pub width: usize,
    pub kind: Kind<'a>,
}

impl Job<'_> {
    pub fn run<'py>(&self, call: &Call<'py>, input: DType, output: DType) -> Result<Object<'py>> {
        let made = call.is_on_gpu().then(|| call.allocate(output, self.result_axes())).transpose()?;
        let target = made.as_ref().map(|made| &made.array);
        let found = match output == input {
            true => compute!(call, input, T: Element, |place| self.slide::<T, T, _>(place, target)),
            false if output == DType::I64 => {
                compute!(call, input, T: [I32 i32], |place| self.slide::<T, i64, _>(place, target))
            }
            false => compute!(call, input, T: [I32 i32, I64 i64], |place| self.slide::<T, f64, _>(place, target)),
        }?;
        call.export(made.unwrap_or_else(|| found.into()))
    }

    /// The results lie as the series do, so that neighbouring threads reach neighbouring values of both.
    fn result_axes(&self) -> Vec<Axis> {
        let (last, mut shape) = (self.x.ndim() - 1, self.x.shape());
        shape[self.axis] = results_for(self.options, self.width, shape[self.axis]);
        let grouped = self.x.clone().with_axis_moved(self.axis, last).grouped(&[0..last, last..last + 1]);
        let are_side_by_side =
            grouped.is_some_and(|x| x.axes()[0].len > 1 && x.axes()[0].stride.abs() < x.axes()[1].stride.abs());
        let mut order: Vec<_> = (0..=last).filter(|&axis| axis != self.axis).collect();
        order.insert(if are_side_by_side { 0 } else { last }, self.axis);
        axes::dense_in(&shape, &order)
    }

    /// Gives `target` with the results in it, or else a new array.
    fn slide<T: Element, U: Element, P: Residence>(
        &self,
        place: &Workplace<P>,
        target: Option<&Array>,
    ) -> Result<Array> {
        let last = self.x.ndim() - 1;
        let in_rows =
            |x| place.grouped(&place.stage(x, T::DTYPE)?.with_axis_moved(self.axis, last), &[0..last, last..last + 1]);
        let (rows, other) = (
            in_rows(self.x)?,
            match self.kind {
                Kind::Reduced(_, second) => second.map(in_rows).transpose()?,
                Kind::Weighted(weights, _) => Some(place.stage(weights, T::DTYPE)?),
                Kind::Decaying(_) => None,
            },
        );
        let (rows, other) = (place.matrix::<T>(&rows)?, other.as_ref().map(|other| place.matrix(other)).transpose()?);
        let series = match self.kind {
            Kind::Reduced(reduction, _) => {
                let series = Series::reduced(rows, reduction, self.width, self.options)?;
                if let Some(second) = other { series.paired_with(second)? } else { series }
            }
            Kind::Weighted(_, is_mean) => Series::weighted(rows, other.expect("the weights"), is_mean, self.options)?,
            Kind::Decaying(decay) => Series::decaying(rows, decay, self.options)?,
        };
        let Some(target) = target else {
            let results = series.results::<U, P>(place.device)?;
            let (len, shape) = (results.cols(), self.x.clone().with_axis_moved(self.axis, last).shape());
            return Ok(Array::owning(results, &shape[..last], &[len]).with_axis_moved(last, self.axis));
        };
        let moved = target.clone().with_axis_moved(self.axis, last);
        // SAFETY: the target is new.
        series.write::<U, P>(place.device, unsafe { place.matrix_mut(&moved, last) }?)?;
        Ok(target.clone())
    }
}
