//! Stencils on grids. A batch is a grid of three axes: its members, their rows and their columns.

use std::ops::Range;

use super::{Views, ViewsMut};
use crate::{BatchMut, BatchRef, Element, Error, Place, Result, Scalar};

/// What lies beyond a grid's edges. The examples show `a b c d` and what comes after it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Boundary {
    /// `d c b a`: an insulated wall.
    #[default]
    Reflect,
    /// This value.
    Constant(f64),
    /// `d d d d`.
    Nearest,
    /// `c b a`.
    Mirror,
    /// `a b c d`.
    Wrap,
    /// Nothing: a cell whose weights would reach beyond an edge keeps its value.
    Fixed,
}

impl Boundary {
    /// The names that [`Self::named`] takes.
    pub const NAMES: &[&str] = &["reflect", "constant", "nearest", "mirror", "wrap", "fixed"];

    /// By SciPy's name for it, with the value for `constant`.
    pub fn named(name: &str, constant: f64) -> Result<Self> {
        Ok(match name {
            "reflect" | "grid-mirror" => Self::Reflect,
            "constant" | "grid-constant" => Self::Constant(constant),
            "nearest" => Self::Nearest,
            "mirror" => Self::Mirror,
            "wrap" | "grid-wrap" => Self::Wrap,
            "fixed" => Self::Fixed,
            _ => return Err(Error::InvalidArgument(format!("`{name}` is not one of {}", Self::NAMES.join(", ")))),
        })
    }

    /// The cell of an axis that stands at `index`, or none for the constant.
    pub(crate) fn source(self, index: isize, len: usize) -> Option<usize> {
        let len = len as isize;
        let folded = |period: isize, back: isize| index.rem_euclid(period).min(back - index.rem_euclid(period));
        Some(match self {
            _ if (0..len).contains(&index) => index,
            Self::Constant(_) => return None,
            Self::Nearest | Self::Fixed => index.clamp(0, len - 1),
            Self::Reflect => folded(2 * len, 2 * len - 1),
            Self::Mirror => folded((2 * len - 2).max(1), 2 * len - 2),
            Self::Wrap => index.rem_euclid(len),
        } as usize)
    }

    pub(crate) fn constant(self) -> f64 {
        if let Self::Constant(value) = self { value } else { 0.0 }
    }
}

/// A length, or a range of cells, for each axis.
pub(crate) type Lens = [usize; 3];
pub(crate) type Block = [Range<usize>; 3];

impl<T: Element, P: Place> BatchRef<'_, T, P> {
    pub(crate) fn lens(self) -> Lens {
        [self.len(), self.shape().0, self.shape().1]
    }

    pub(crate) fn cells(self, [planes, rows, cols]: Block) -> Self {
        self.sub(planes).block(rows, cols)
    }
}

impl<T: Element, P: Place> BatchMut<'_, T, P> {
    pub(crate) fn cells(self, [planes, rows, cols]: Block) -> Self {
        self.sub(planes).block(rows, cols)
    }

    /// The blocks of this size that cover the grid.
    pub(crate) fn into_blocks(self, block: Lens) -> Vec<(Block, Self)> {
        let mut all = vec![(self.view().lens().map(|len| 0..len), self)];
        for axis in 0..3 {
            for (mut cells, mut rest) in std::mem::take(&mut all) {
                for part in super::layout::blocks(cells[axis].len(), block[axis]) {
                    let first;
                    (first, rest) = [Self::split_at, Self::split_rows, Self::split_cols][axis](rest, part.len());
                    cells[axis] = part;
                    all.push((cells.clone(), first));
                }
            }
        }
        all
    }
}

/// A weight that is not zero, and its place among the weights.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tap<T> {
    pub place: Lens,
    pub weight: T,
}

/// Every engine adds up a cell's terms in the order of the taps, starting from -0, and then adds the source term.
pub(crate) struct Stencil<T> {
    /// In row-major order.
    pub taps: Vec<Tap<T>>,
    /// Of the weights. Their centre is at half of each, rounded down.
    pub lens: Lens,
    pub boundary: Boundary,
}

impl<T> Stencil<T> {
    /// How far one step reaches back along an axis, which is at least as far as it reaches on.
    pub fn reach(&self, axis: usize) -> usize {
        self.lens[axis] / 2
    }

    /// The cells of an axis that a fixed boundary leaves free to change.
    pub fn free(&self, axis: usize, len: usize) -> Range<usize> {
        self.reach(axis)..len.saturating_sub((self.lens[axis] - 1) / 2)
    }
}

/// Some steps of a stencil. No grid is empty, and the output overlaps no other.
pub(crate) struct Sweep<'a, T: Scalar> {
    pub stencil: &'a Stencil<T>,
    pub steps: usize,
    pub input: Views<'a, T>,
    /// The source term, in the output's shape.
    pub add: Option<Views<'a, T>>,
    pub output: ViewsMut<'a, T>,
    /// The input's cell that the output starts at. Only a single step may cover other cells than the input's.
    pub origin: [isize; 3],
}

impl<'a, T: Scalar> Sweep<'a, T> {
    /// The same, for a `T` that is real.
    pub fn into_real(self) -> Sweep<'a, T::Real> {
        let Self { stencil, steps, input, add, output, origin } = self;
        let stencil = (stencil as &dyn std::any::Any).downcast_ref().expect("a real type");
        Sweep {
            stencil,
            steps,
            input: input.known_as(),
            add: add.map(Views::known_as),
            output: output.known_as(),
            origin,
        }
    }

    /// Has `pass` do at most so many steps at a time. The passes take turns between the output and `spare`, which has its
    /// shape if there are several.
    pub fn in_passes(
        self,
        most: usize,
        mut spare: ViewsMut<T>,
        pass: &mut dyn FnMut(Sweep<T>) -> Result<()>,
    ) -> Result<()> {
        let Self { stencil, mut steps, input, add, mut output, origin } = self;
        let passes = steps.div_ceil(most);
        for left in (1..=passes).rev() {
            let (from, to) =
                if left % 2 == 1 { (spare.view(), output.view_mut()) } else { (output.view(), spare.view_mut()) };
            let own = steps.div_ceil(left);
            pass(Sweep {
                stencil,
                steps: own,
                input: if left == passes { input } else { from },
                add,
                output: to,
                origin,
            })?;
            steps -= own;
        }
        Ok(())
    }
}

/// Halves the blocks of a grid until one `fits` with a `halo` on each side, or none can be cut. An axis is cut where its
/// halo costs least, and lines along memory are kept long.
pub(crate) fn block_lens(lens: Lens, halo: Lens, fits: impl Fn(usize) -> bool) -> Lens {
    const LONG_LINE: usize = 16;
    let mut block = lens;
    let cost =
        |block: Lens, axis: usize| (halo[axis] + if axis == 2 { LONG_LINE } else { 0 }) as f64 / block[axis] as f64;
    while !fits((0..3).fold(1, |cells: usize, axis| cells.saturating_mul(block[axis] + 2 * halo[axis]))) {
        let cuttable = (0..3).filter(|&axis| block[axis] > halo[axis].max(1));
        let Some(axis) = cuttable.min_by(|&a, &b| cost(block, a).total_cmp(&cost(block, b))) else { break };
        block[axis] = block[axis].div_ceil(2);
    }
    block
}

/// The blocks of that size that cover a grid.
pub(crate) fn blocks_of(lens: Lens, block: Lens) -> impl Iterator<Item = Block> {
    let along = move |axis: usize| super::layout::blocks(lens[axis], block[axis]);
    along(0).flat_map(move |planes| {
        along(1).flat_map(move |rows| {
            let planes = planes.clone();
            along(2).map(move |cols| [planes.clone(), rows.clone(), cols])
        })
    })
}
