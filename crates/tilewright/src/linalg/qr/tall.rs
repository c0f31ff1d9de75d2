//! Reduces tall systems to triangles without keeping Q. Slabs of rows pass through in turn, and a slab's blocks of rows
//! are factored side by side, as a batch, whose triangles make a shorter slab (TSQR).

use std::ops::Range;

use super::geqrf::{aligned, geqrf, widths};
use crate::core::ViewsMut;
use crate::core::alloc::filled;
use crate::core::layout::blocks;
use crate::core::primitive::{Above, Norm};
use crate::exec::stage::Exec;
use crate::{BatchMut, DeviceMat, Result, Scalar};

/// Writes these rows of each `[A B]`.
pub(super) type Load<'a, T> = &'a dyn Fn(Range<usize>, ViewsMut<T>) -> Result<()>;

/// A batch of systems with at least as many rows as unknowns, and some of both.
#[derive(Clone, Copy)]
pub(super) struct Tall {
    pub len: usize,
    pub rows: usize,
    pub unknowns: usize,
    pub sides: usize,
    /// The rows that are held at a time: all of them in a batch, and at least as many as the unknowns.
    pub slab: usize,
}

impl Tall {
    /// Gives matrices that start with each `[R Qᴴ * B]`, and the sums of squares of the rows of `Qᴴ * B` below those.
    pub fn reduce<T: Scalar>(self, exec: &Exec, load: Load<T>) -> Result<(DeviceMat<T>, Vec<f64>)> {
        let Self { len, rows, unknowns: n, sides, slab } = self;
        let mut room = exec.allocate(len * rows.min(slab + n), aligned(n + sides))?;
        let mut residuals = filled(len, sides, 0.0)?;
        for part in blocks(rows, slab) {
            let (held, mut squares) = (if part.start == 0 { 0 } else { n }, Vec::new());
            let mut systems = room.members_mut(len).block(0..held + part.len(), 0..n + sides);
            load(part, systems.view_mut().split_rows(held).1)?;
            triangularise(exec, systems, n, &mut squares)?;
            for sums in squares {
                let sums = exec.to_host(sums)?;
                (0..residuals.len()).cycle().zip(sums.as_slice()).for_each(|(place, sum)| residuals[place] += sum);
            }
        }
        Ok((room, residuals))
    }
}

/// Leaves `[R Qᴴ * B]` in the first `n` rows, with zeros below the diagonal, and notes what the other rows held.
fn triangularise<T: Scalar>(
    exec: &Exec,
    mut systems: ViewsMut<T>,
    n: usize,
    squares: &mut Vec<DeviceMat<f64>>,
) -> Result<()> {
    let ((rows, width), block) = (systems.shape(), exec.engine().blocking(T::DTYPE, n).tall_block);
    let count = rows / block;
    if systems.len() > 1 || count < 4 || block / 4 < n {
        eliminate(exec, systems.view_mut(), n, squares)?;
        return exec.engine().of().copy_lower(None, systems.block(0..n, 0..n).t(), Above::Zero);
    }
    let mut room = exec.allocate(count * n + rows % block, aligned(width))?;
    let mut shorter = room.members_mut(1).split_cols(width).0;
    let ((whole, rest), (triangles, below)) =
        (systems.view_mut().split_rows(count * block), shorter.view_mut().split_rows(count * n));
    let (mut parts, triangles) =
        (BatchMut::stacked(whole.into_first(), count)?, BatchMut::stacked(triangles.into_first(), count)?);
    eliminate(exec, parts.view_mut(), n, squares)?;
    exec.copy_lower(parts.view().block(0..n, 0..width).t(), triangles.t(), Above::Zero)?;
    exec.copy(rest.view(), below)?;
    triangularise(exec, shorter.view_mut(), n, squares)?;
    exec.copy(shorter.view().block(0..n, 0..width), systems.split_rows(n).0)
}

fn eliminate<T: Scalar>(
    exec: &Exec,
    mut systems: ViewsMut<T>,
    n: usize,
    squares: &mut Vec<DeviceMat<f64>>,
) -> Result<()> {
    let ((rows, width), len) = (systems.shape(), systems.len());
    geqrf(
        exec,
        None,
        systems.view_mut(),
        (exec.allocate(len * n, 1)?.members_mut(len), None),
        widths::<T>(exec, n, None),
    )?;
    if rows > n {
        squares.push(exec.column_norms(systems.view().block(n..rows, n..width), Norm::Squares)?);
    }
    Ok(())
}
