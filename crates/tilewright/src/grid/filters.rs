//! Filters that take one axis after the other, as those of `scipy.ndimage` do.

use std::array::from_fn;
use std::ops::Range;

use super::Grid;
use super::complex::boundary_of;
use super::correlate::{check_lens, stencil_of};
use crate::core::alloc::collected;
use crate::core::complex::Arithmetic;
use crate::core::grid::{Block, Lens, Sweep};
use crate::core::layout::Layout;
use crate::core::primitive::{Operation, Reduction, Slide, Windows};
use crate::core::{View, ViewMut, Views, ViewsMut, trace};
use crate::exec::cost::Work;
use crate::exec::stage::{Exec, overwriting};
use crate::window::series::COMPLEX_REFUSAL;
use crate::{Align, BatchMut, BatchRef, Boundary, Device, Error, Float, Mat, MatRef, Order, Place, Result, Scalar};

/// A Gaussian is cut off at so many standard deviations, as in SciPy.
const TRUNCATE: f64 = 4.0;
/// A filter's size along one axis. A larger one would only spend time and memory on the boundary.
const MOST_SIZE: usize = 1 << 24;
/// A plane of this many cells is worth calls of its own.
const LARGE_PLANE: usize = 1 << 17;

/// What a filter does along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// A Gaussian or one of its derivatives, cut off at `truncate` standard deviations.
    Gaussian {
        /// Its standard deviation, in cells.
        sigma: f64,
        /// The order of the derivative.
        order: usize,
        /// As above.
        truncate: f64,
    },
    /// A mean, a least or a greatest value over so many cells.
    Window(Reduction, usize),
}

impl Pass {
    fn size(self) -> Result<usize> {
        let size = match self {
            Self::Gaussian { sigma, truncate, .. } if sigma >= 0.0 && truncate >= 0.0 => {
                2.0 * (truncate * sigma + 0.5).floor() + 1.0
            }
            Self::Gaussian { .. } => return Err(Error::InvalidArgument("sigma and truncate must be 0 or more".into())),
            Self::Window(_, size) => size as f64,
        };
        if !(1.0..=MOST_SIZE as f64).contains(&size) {
            return Err(Error::InvalidArgument(format!(
                "a filter's size is {size}, but must be from 1 to {MOST_SIZE}"
            )));
        }
        Ok(size as usize)
    }

    /// Whether it leaves a grid as it is.
    pub fn does_nothing(self) -> bool {
        matches!(self, Self::Gaussian { sigma: 0.0..=1e-15, .. } | Self::Window(_, 1))
    }
}

macro_rules! window_filter {
    ($(#[$doc:meta])* $name:ident, $reduction:ident, $bound:ident) => {
        $(#[$doc])*
        pub fn $name<T: $bound, P: Place>(&self, grid: impl Grid<Cell = T, Place = P>, sizes: &[usize], boundary: Boundary) -> Result<Mat<T, P>> {
            self.filter(grid.as_planes(), sizes.iter().map(|&size| Pass::Window(Reduction::$reduction, size)), boundary)
        }
    };
}

impl Device {
    /// Blurs a grid, as `scipy.ndimage.gaussian_filter` does. `sigmas` has a standard deviation for each axis: one for a
    /// vector, two for a matrix or for each plane, and three across planes too.
    ///
    /// ```
    /// use tilewright::{Boundary, Device};
    ///
    /// let blurred = Device::cpu().gaussian_filter(&[0.0, 0.0, 1.0f64, 0.0, 0.0], &[1.0], Boundary::Wrap)?;
    /// assert!((blurred.as_slice().iter().sum::<f64>() - 1.0).abs() < 1e-15 && blurred[(2, 0)] < 0.4);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn gaussian_filter<T: Scalar, P: Place>(
        &self,
        grid: impl Grid<Cell = T, Place = P>,
        sigmas: &[f64],
        boundary: Boundary,
    ) -> Result<Mat<T, P>> {
        self.filter(
            grid.as_planes(),
            sigmas.iter().map(|&sigma| Pass::Gaussian { sigma, order: 0, truncate: TRUNCATE }),
            boundary,
        )
    }

    window_filter! {
        /// The mean of a box around each cell, at the same cost for any size. `sizes` is as for
        /// [`gaussian_filter`](Self::gaussian_filter), and an even one has a cell more before than after.
        uniform_filter, Mean, Scalar
    }
    window_filter! {
        /// As [`uniform_filter`](Self::uniform_filter), for the least value. A box that holds a NaN gives NaN.
        minimum_filter, Min, Float
    }
    window_filter! {
        /// As [`minimum_filter`](Self::minimum_filter), for the greatest value.
        maximum_filter, Max, Float
    }

    fn filter<T: Scalar, P: Place>(
        &self,
        grid: BatchRef<T, P>,
        passes: impl Iterator<Item = Pass>,
        boundary: Boundary,
    ) -> Result<Mat<T, P>> {
        let none = Pass::Window(Reduction::Mean, 1);
        let passes = match passes.collect::<Vec<_>>()[..] {
            [along] if grid.lens()[1] == 1 => [none, none, along],
            [along] if grid.lens()[2] == 1 => [none, along, none],
            [rows, cols] => [none, rows, cols],
            [planes, rows, cols] => [planes, rows, cols],
            ref all => {
                return Err(Error::InvalidArgument(format!(
                    "the filter has {} sizes, but needs one for each axis",
                    all.len()
                )));
            }
        };
        self.new_grid(grid, |output| filter_into(self, grid, passes, boundary, output))
    }
}

/// With a pass for the planes, the rows and the columns, into an output of the grid's shape.
pub fn filter_into<T: Scalar, P: Place>(
    device: &Device,
    grid: BatchRef<T, P>,
    passes: [Pass; 3],
    boundary: Boundary,
    output: BatchMut<T, P>,
) -> Result<()> {
    let (input, mut output, lens): (Views<T>, ViewsMut<T>, _) = (grid.placed(), output.placed(), grid.lens());
    check_lens("the output", output.view().lens(), lens)?;
    if boundary == Boundary::Fixed {
        return Err(Error::InvalidArgument("only `correlate` takes a fixed boundary".into()));
    }
    if T::IS_COMPLEX && passes.iter().any(|pass| matches!(pass, Pass::Window(Reduction::Min | Reduction::Max, _))) {
        return Err(Error::InvalidArgument(COMPLEX_REFUSAL.into()));
    }
    let taps = passes
        .iter()
        .map(|pass| pass.size().map(|size| if matches!(pass, Pass::Window(..)) { 16 } else { size }))
        .sum::<Result<usize>>()?;
    let axes: Vec<_> = (0..3).filter(|&axis| !passes[axis].does_nothing()).collect();
    let _span = trace::host_span(|| format!("filter {} {lens:?}", T::DTYPE));
    device.run(Work::grid::<T>(lens, taps, 1, 5), &[input.location(), output.view().location()], |exec| {
        if axes.is_empty() || output.has_no_entries() {
            return overwriting(|| exec.mover.copy_batch(input, output.view_mut()));
        }
        let input = if T::IS_COMPLEX { exec.read_in_rows(input, false) } else { exec.read(input) }?;
        let planes = if axes.len() > 1 { lens[0] } else { 0 };
        let mut spare = exec.allocate(planes * lens[1], lens[2])?;
        overwriting(|| {
            exec.write(output.view_mut(), (false, Order::RowMajor), |mut output| {
                let mut spare = spare.members_mut(planes);
                for (part, (done, &axis)) in
                    (0..T::PARTS).flat_map(|part| axes.iter().enumerate().map(move |pass| (part, pass)))
                {
                    let (mut output, boundary) = (output.view_mut().part(part), boundary_of(part, boundary));
                    let (from, to) = if (axes.len() - done) % 2 == 1 {
                        (spare.view(), output.view_mut())
                    } else {
                        (output.view(), spare.view_mut())
                    };
                    Along { exec, axis, boundary, size: passes[axis].size()? }.apply(
                        passes[axis],
                        if done == 0 { input.view().part(part) } else { from },
                        to,
                    )?;
                }
                Ok(())
            })
        })
    })
}

/// The samples of a Gaussian's derivative, in the order of a correlation. Those of the Gaussian itself add up to 1.
fn gaussian<T: Float>(sigma: f64, order: usize, size: usize) -> Result<Vec<T>> {
    let place = |index: usize| (index as f64 - (size / 2) as f64) / sigma;
    let bell = |index: usize| (-0.5 * place(index).powi(2)).exp();
    let total: f64 = (0..size).map(bell).sum();
    // Each derivative is the Gaussian times a Hermite polynomial.
    let hermite = |x: f64| {
        (0..order).fold((0.0, 1.0), |(before, now), degree| (now / sigma, (x * now - degree as f64 * before) / sigma)).1
    };
    collected(size, (0..size).map(|index| T::narrow(hermite(place(index)) * bell(index) / total)))
}

/// One pass, on grids in the engine's memory.
struct Along<'a> {
    exec: &'a Exec,
    axis: usize,
    boundary: Boundary,
    size: usize,
}

impl Along<'_> {
    #[inline(never)]
    fn apply<T: Float>(&self, pass: Pass, input: Views<T>, mut output: ViewsMut<T>) -> Result<()> {
        let (len, before, after) = (input.lens()[self.axis], self.size / 2, (self.size - 1) / 2);
        match pass {
            Pass::Gaussian { sigma, order, .. } => {
                self.correlate(&gaussian(sigma, order, self.size)?, input, output, 0)
            }
            // Only the windows at the ends need a copy with the boundary.
            Pass::Window(reduction, _) if len >= 4 * self.size && self.has_few_matrices(input, output.view()) => {
                self.slide(reduction, input, output.view_mut().cells(self.within(input.lens(), before..len - after)))?;
                [0..before, len - after..len]
                    .into_iter()
                    .try_for_each(|cells| self.slide_padded(reduction, input, output.view_mut(), cells))
            }
            Pass::Window(reduction, _) => self.slide_padded(reduction, input, output, 0..len),
        }
    }

    fn within(&self, lens: Lens, cells: Range<usize>) -> Block {
        from_fn(|axis| if axis == self.axis { cells.clone() } else { 0..lens[axis] })
    }

    fn correlate<T: Float>(&self, weights: &[T], input: Views<T>, output: ViewsMut<T>, start: isize) -> Result<()> {
        let weights = MatRef::column(weights);
        let weights =
            [BatchRef::stacked(weights, weights.rows())?, BatchRef::single(weights), BatchRef::single(weights.t())]
                [self.axis];
        let (stencil, origin) =
            (&stencil_of(weights, self.boundary), from_fn(|axis| if axis == self.axis { start } else { 0 }));
        self.exec.engine().of().sweep(Sweep { stencil, steps: 1, input, add: None, output, origin })
    }

    /// Whether the lines along the axis make one matrix, or large ones.
    fn has_few_matrices<T: Float>(&self, input: Views<T>, output: Views<T>) -> bool {
        let [matrices, rows, cols] = if self.axis == 0 { input.across() } else { input }.lens();
        matrices == 1
            || rows * cols >= LARGE_PLANE
            || (self.axis == 2 && input.as_stack().and(output.as_stack()).is_some())
    }

    /// The windows that lie inside `input`.
    fn slide<T: Float>(&self, reduction: Reduction, input: Views<T>, mut output: ViewsMut<T>) -> Result<()> {
        if let (2, Some(input), Some(output)) = (self.axis, input.as_stack(), output.as_stack_mut()) {
            return self.windows(reduction, input.t(), output.t());
        }
        let (input, mut output) = match self.axis {
            0 => (input.across(), output.across()),
            1 => (input, output),
            _ => (input.t(), output.t()),
        };
        (0..input.len()).try_for_each(|index| self.windows(reduction, input.at(index), output.at_mut(index)))
    }

    fn windows<T: Float>(&self, reduction: Reduction, input: View<T>, output: ViewMut<T>) -> Result<()> {
        let (operation, slide) = (Operation::Reduce(reduction), Slide::new(self.size, Align::Full, None));
        self.exec.engine().windows(Windows {
            operation,
            slide,
            input: input.erased(),
            second: None,
            output: output.erased(),
        })
    }

    /// The windows around these cells, from a copy with the boundary. Its lines along the axis follow each other, and
    /// slide as one series, since the windows that span two lines are then dropped.
    fn slide_padded<T: Float>(
        &self,
        reduction: Reduction,
        input: Views<T>,
        output: ViewsMut<T>,
        cells: Range<usize>,
    ) -> Result<()> {
        if cells.is_empty() {
            return Ok(());
        }
        let lens = self.within(input.lens(), 0..cells.len() + self.size - 1).map(|cells| cells.len());
        let (outer, inner) =
            (lens[..=self.axis].iter().product::<usize>(), lens[self.axis + 1..].iter().product::<usize>());
        let allocate = || self.exec.allocate::<T>(lens[0] * lens[1], lens[2]);
        let (mut padded, mut results) = (allocate()?, allocate()?);
        self.correlate(
            &[T::one()],
            input,
            padded.members_mut(lens[0]),
            cells.start as isize - (self.size / 2) as isize,
        )?;
        let layout = |rows| Layout::dense(rows, inner, Order::RowMajor);
        self.windows(
            reduction,
            padded.view_mut().restride(0, layout(outer))?.view(),
            results.view_mut().restride(0, layout(outer + 1 - self.size))?,
        )?;
        let own = results.members(lens[0]).cells(self.within(lens, 0..cells.len()));
        self.exec.copy(own, output.cells(self.within(input.lens(), cells)))
    }
}
