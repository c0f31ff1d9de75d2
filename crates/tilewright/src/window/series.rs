//! A window call whose arguments have been checked.

use super::complex;
use super::decay::Decay;
use super::options::WindowOptions;
use crate::core::erased::with_types;
use crate::core::primitive::{Operation, Reduction, Slide, Windows};
use crate::core::{View, ViewMut, trace};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::{Align, BatchMut, BatchRef, Complex, Device, Element, Error, Mat, MatMut, MatRef, Place, Result};

pub(crate) const COMPLEX_REFUSAL: &str =
    "only plain and weighted sums and means take complex values; pass their real parts or their moduli";

/// Series, and the window that slides along them.
pub struct Series<'a, T> {
    /// Each series is a column here.
    columns: View<'a, T>,
    second: Option<View<'a, T>>,
    is_transposed: bool,
    slide: Slide,
    operation: Operation<'a>,
}

impl<'a, T: Element> Series<'a, T> {
    /// For a reduction. One of pairs then needs [`Self::paired_with`].
    pub fn reduced<P: Place>(
        input: MatRef<'a, T, P>,
        reduction: Reduction,
        width: usize,
        options: WindowOptions,
    ) -> Result<Self> {
        let (least, invalid) = (options.least(), |message| Err(Error::InvalidArgument(message)));
        let is_transposed = match options.axis {
            None => input.rows() == 1,
            Some(axis @ (0 | 1)) => axis == 1,
            Some(axis) => return invalid(format!("the axis is {axis}, but must be 0 for columns or 1 for rows")),
        };
        if T::DTYPE.is_complex() && !matches!(reduction, Reduction::Sum | Reduction::Mean) {
            return invalid(COMPLEX_REFUSAL.into());
        }
        let columns = if is_transposed { input.t() } else { input }.placed();
        let len = columns.rows();
        if width == 0 || (width > len && options.align == Align::Full) {
            return invalid(format!(
                "the width is {width}, but must be from 1 to the length of the series, which is {len}"
            ));
        }
        if let Some(least) = least.filter(|&least| least > width) {
            return invalid(format!("the least count of valid values is {least}, but a window has only {width}"));
        }
        // One place beyond an end of the series counts as any number of them do.
        let Slide { lead, trail, .. } = Slide::new(width, options.align, least);
        let (kept_lead, kept_trail) = (lead.min(len), trail.min(len));
        let slide = Slide {
            width: width - (lead - kept_lead) - (trail - kept_trail),
            lead: kept_lead,
            trail: kept_trail,
            least,
            ddof: options.ddof.unwrap_or(1),
        };
        Ok(Self { columns, second: None, is_transposed, slide, operation: Operation::Reduce(reduction) })
    }

    /// With the other series of each pair.
    pub fn paired_with<P: Place>(self, second: MatRef<'a, T, P>) -> Result<Self> {
        let first = if self.is_transposed { self.columns.t() } else { self.columns };
        if first.shape() != second.shape() {
            let ((m, n), (rows, cols)) = (first.shape(), second.shape());
            return Err(Error::Shape(format!("the series are {m}×{n} and {rows}×{cols}, but must have one shape")));
        }
        Ok(Self { second: Some(if self.is_transposed { second.t() } else { second }.placed()), ..self })
    }

    /// For an exponentially weighted mean, which takes only the axis from the options.
    pub fn decaying<P: Place>(input: MatRef<'a, T, P>, decay: Decay, options: WindowOptions) -> Result<Self> {
        if T::DTYPE.is_complex() {
            return Err(Error::InvalidArgument(COMPLEX_REFUSAL.into()));
        }
        let along = WindowOptions::new().align(Align::Trailing);
        let series = Self::reduced(input, Reduction::Mean, 1, options.axis.map_or(along, |axis| along.axis(axis)))?;
        Ok(Self { operation: Operation::Decay(decay.factor()?), ..series })
    }

    /// For a sum or a mean that is weighted by a column.
    pub fn weighted<P: Place, Q: Place>(
        input: MatRef<'a, T, P>,
        weights: MatRef<'a, T, Q>,
        is_mean: bool,
        options: WindowOptions,
    ) -> Result<Self> {
        let series = Self::reduced(input, Reduction::Sum, weights.rows(), options)?;
        let first = Slide::new(weights.rows(), options.align, None).lead - series.slide.lead;
        let weights = weights.sub(first..first + series.slide.width, 0..1).erased();
        // Only the code that skips NaN adds weights up. If it wants every value, it skips none.
        let least = series.slide.least.or(is_mean.then_some(series.slide.width));
        Ok(Self {
            operation: Operation::Correlate { weights, is_mean },
            slide: Slide { least, ..series.slide },
            ..series
        })
    }

    /// The results, in the input's order and where it lives.
    pub fn results<U: Element, P: Place>(&self, device: &Device) -> Result<Mat<U, P>> {
        let shape = (self.slide.results(self.columns.rows()), self.columns.cols());
        let output = self.run::<U, _>(device, |exec| {
            let mut output = exec.allocate_at(self.columns.location(), shape, self.columns.layout().nearest_order())?;
            self.compute::<U>(exec, output.view_mut().placed()).map(|()| output)
        })?;
        Ok(if self.is_transposed { output.into_transposed() } else { output }.into_row_major_if_vector())
    }

    /// Writes the results to a matrix of their shape and type.
    pub fn write<U: Element, P: Place>(&self, device: &Device, output: MatMut<U, P>) -> Result<()> {
        let mut output = if self.is_transposed { output.t() } else { output }.placed();
        assert_eq!(output.shape(), (self.slide.results(self.columns.rows()), self.columns.cols()));
        self.run::<U, _>(device, |exec| self.compute(exec, output.view_mut()))
    }

    fn weights(&self) -> Option<View<'a, T>> {
        if let Operation::Correlate { weights, .. } = self.operation { Some(weights.typed()) } else { None }
    }

    fn run<U: Element, R>(&self, device: &Device, call: impl FnMut(&Exec) -> Result<R>) -> Result<R> {
        let ((len, count), slide, weights) = (self.columns.shape(), self.slide, self.weights());
        if U::DTYPE.is_integer() && len > 0 && slide.starts_with_nan(len) {
            return Err(Error::InvalidArgument(format!(
                "the first window would be NaN, which {} cannot hold; use floats, or a min_count of at most {}",
                U::DTYPE,
                len.min(slide.width - slide.lead)
            )));
        }
        let _span = trace::host_span(|| format!("windows {} {len}×{count}, width {}", T::DTYPE, slide.width));
        let locations = [self.columns.location(), weights.or(self.second).unwrap_or(self.columns).location()];
        device.run(Work::window::<T, U>((len, count), self.operation), &locations, call)
    }

    #[inline(never)]
    fn compute<U: Element>(&self, exec: &Exec, output: ViewMut<U>) -> Result<()> {
        if output.view().is_empty() {
            return Ok(());
        }
        let (operation, slide) = (self.operation, self.slide);
        if T::DTYPE.is_complex() {
            return with_types!(T::DTYPE, C => {
                complex::slide::<C>(exec, (operation, slide), self.columns.known_as(), output.known_as())
            }; Complex64 Complex<f32>, Complex128 Complex<f64>; F32 F64 I32 I64);
        }
        let (input, order) = (exec.read(BatchRef::single(self.columns))?, output.layout().nearest_order());
        let other = self.weights().or(self.second).map(|other| exec.read(BatchRef::single(other))).transpose()?;
        let (operation, second) = match (self.operation, other.as_ref().map(|other| other.view().at(0).erased())) {
            (Operation::Correlate { is_mean, .. }, Some(weights)) => (Operation::Correlate { weights, is_mean }, None),
            others => others,
        };
        exec.write(BatchMut::single(output), (false, order), |output| {
            let (input, output) = (input.view().at(0).erased(), output.into_first().erased());
            exec.engine().windows(Windows { operation, slide, input, second, output })
        })
    }
}

/// The number of results for a series of `len` values, if the width suits it.
pub fn results_for(options: WindowOptions, width: usize, len: usize) -> usize {
    if options.align == Align::Full { (len + 1).saturating_sub(width) } else { len }
}
