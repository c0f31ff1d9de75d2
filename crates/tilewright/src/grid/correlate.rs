//! Weighted sums over each cell's neighbours, for one step or many.

use super::{Grid, complex};
use crate::core::grid::{Lens, Stencil, Sweep, Tap, blocks_of};
use crate::core::{Views, ViewsMut, trace};
use crate::exec::cost::Work;
use crate::exec::stage::{Exec, overwriting};
use crate::{BatchMut, BatchRef, Boundary, Device, Error, Host, Mat, Order, Place, Result, Scalar};

/// How [`Device::correlate`] applies its weights.
#[derive(Clone, Copy, Debug)]
pub struct GridOptions<'a, T: Scalar, P: Place = Host> {
    boundary: Boundary,
    steps: usize,
    add: Option<BatchRef<'a, T, P>>,
}

impl<T: Scalar, P: Place> Default for GridOptions<'_, T, P> {
    fn default() -> Self {
        Self { boundary: Boundary::Reflect, steps: 1, add: None }
    }
}

impl<'a, T: Scalar, P: Place> GridOptions<'a, T, P> {
    /// One step, with reflecting edges.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what lies beyond the edges.
    pub fn boundary(self, boundary: Boundary) -> Self {
        Self { boundary, ..self }
    }

    /// Applies the weights this many times. The bits are those of as many single calls.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// Adds a grid of the same shape at each step.
    pub fn source(self, source: &'a impl Grid<Cell = T, Place = P>) -> Self {
        Self { add: Some(source.as_planes()), ..self }
    }
}

impl Device {
    /// Replaces each cell with the weighted sum of those around it, as `scipy.ndimage.correlate` does. The weights' centre
    /// is at half their size, rounded down. A weight of zero is left out, so it passes no NaN on.
    ///
    /// The result has the grid's planes one below the other. Weights of one plane treat each plane as a grid of its own,
    /// and a vector of weights is a column.
    ///
    /// ```
    /// use tilewright::{Boundary, Device, GridOptions};
    ///
    /// let heat = GridOptions::new().boundary(Boundary::Fixed).steps(2);
    /// let rod = Device::cpu().correlate(&[8.0, 0.0, 0.0, 0.0], &[0.5, 0.0, 0.5], heat)?;
    /// assert_eq!(rod.as_slice(), [8.0, 4.0, 2.0, 0.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn correlate<T: Scalar, P: Place>(
        &self,
        grid: impl Grid<Cell = T, Place = P>,
        weights: impl Grid<Cell = T, Place = Host>,
        options: GridOptions<T, P>,
    ) -> Result<Mat<T, P>> {
        self.new_grid(grid.as_planes(), |output| self.correlate_into(grid.as_planes(), weights, options, output))
    }

    /// The same into `output`, which has the grid's shape.
    pub fn correlate_into<T: Scalar, P: Place>(
        &self,
        grid: impl Grid<Cell = T, Place = P>,
        weights: impl Grid<Cell = T, Place = Host>,
        GridOptions { boundary, steps, add }: GridOptions<T, P>,
        output: BatchMut<T, P>,
    ) -> Result<()> {
        let (input, add, output, weights) =
            (grid.as_planes().placed(), add.map(BatchRef::placed), output.placed(), weights.as_planes());
        check_lens("the output", output.view().lens(), input.lens())?;
        add.map_or(Ok(()), |add: Views<T>| check_lens("the source term", add.lens(), input.lens()))?;
        if weights.lens().contains(&0) {
            return Err(Error::InvalidArgument("there must be at least one weight".into()));
        }
        // A column is a line too, whose cells are then along the last axis, where the kernels want many.
        let is_turned = input.shape().1 == 1 && weights.shape().1 == 1;
        let (input, add, mut output, weights) = if is_turned {
            (input.t(), add.map(BatchRef::t), output.t(), weights.t())
        } else {
            (input, add, output, weights)
        };
        let stencil = stencil_of(weights, boundary);
        let _span = trace::host_span(|| format!("stencil {} {:?}, {steps} steps", T::DTYPE, input.lens()));
        let work = Work::grid::<T>(input.lens(), stencil.taps.len(), steps, 3 + usize::from(add.is_some()));
        self.run(work, &[input.location(), add.unwrap_or(input).location(), output.view().location()], |exec| {
            if steps == 0 || output.has_no_entries() {
                return overwriting(|| exec.mover.copy_batch(input, output.view_mut()));
            }
            overwriting(|| match T::IS_COMPLEX {
                true => complex::sweep(exec, (&stencil, steps), input, add, output.view_mut()),
                false => sweep(exec, (&stencil, steps), input, add, output.view_mut()),
            })
        })
    }

    /// A result for `write` to fill, in the shape and the place of a grid.
    pub(super) fn new_grid<T: Scalar, P: Place>(
        &self,
        like: BatchRef<T, P>,
        write: impl FnOnce(BatchMut<T, P>) -> Result<()>,
    ) -> Result<Mat<T, P>> {
        let [planes, rows, cols] = like.lens();
        let mut result: Mat<T, P> =
            self.mover()?.reserve(like.location(), (planes.saturating_mul(rows), cols), Order::RowMajor, true)?;
        write(result.members_mut(planes).placed()).map(|()| result)
    }
}

pub(super) fn check_lens(name: &str, lens: Lens, wanted: Lens) -> Result<()> {
    if lens != wanted {
        return Err(Error::Shape(format!(
            "the grid has the planes, rows and columns {wanted:?}, but {name} has {lens:?}"
        )));
    }
    Ok(())
}

pub(super) fn stencil_of<T: Scalar>(weights: BatchRef<T>, boundary: Boundary) -> Stencil<T> {
    let places = blocks_of(weights.lens(), [1; 3]).map(|cell| cell.map(|range| range.start));
    let taps = places.map(|place| Tap { place, weight: weights.at(place[0]).at(place[1], place[2]) });
    Stencil { taps: taps.filter(|tap| !tap.weight.is_zero()).collect(), lens: weights.lens(), boundary }
}

/// For real grids that live anywhere.
#[inline(never)]
pub(super) fn sweep<'a, T: Scalar>(
    exec: &Exec,
    (stencil, steps): (&Stencil<T>, usize),
    input: Views<'a, T>,
    add: Option<Views<'a, T>>,
    output: ViewsMut<T>,
) -> Result<()> {
    let read = |grid| exec.read_in_rows(grid, needs_copy(exec, grid, steps));
    let (input, add) = (read(input)?, add.map(read).transpose()?);
    let (input, add) = (input.view(), add.as_ref().map(|add| add.view()));
    write_rows(exec, output, steps, |output| {
        exec.engine().of().sweep(Sweep { stencil, steps, input, add, output, origin: [0; 3] })
    })
}

/// Many steps are far quicker on rows that run along memory, which is worth a copy.
fn needs_copy<T: Scalar>(exec: &Exec, grid: Views<T>, steps: usize) -> bool {
    steps > 2 && grid.location() == exec.location() && grid.at(0).strides().1 != 1
}

fn write_rows<T: Scalar>(
    exec: &Exec,
    output: ViewsMut<T>,
    steps: usize,
    write: impl FnOnce(ViewsMut<T>) -> Result<()>,
) -> Result<()> {
    if !needs_copy(exec, output.view(), steps) {
        return exec.write(output, (false, Order::RowMajor), write);
    }
    let [planes, rows, cols] = output.view().lens();
    let mut copy = exec.allocate(planes * rows, cols)?;
    write(copy.members_mut(planes)).and_then(|()| exec.copy(copy.members(planes), output))
}
