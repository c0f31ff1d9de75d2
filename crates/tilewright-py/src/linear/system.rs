//! Systems whose matrices and right sides broadcast against each other.
//!
//! Each matrix is factored once. The right sides that share it are laid side by side, as more columns.

use tilewright::{BatchMut, BatchRef, Scalar};

use crate::array::Array;
use crate::axes::{self, Axis, describe};
use crate::failure::{Result, bad_value};
use crate::workplace::{Residence, Workplace};

/// Right sides that suit their matrices, with a vector made into a matrix.
pub struct System {
    pub b: Array,
    pub is_vector: bool,
    unknowns: usize,
    /// The batch axes of both, and those of the matrices with ones in front to make as many.
    pub batch: Vec<usize>,
    own: Vec<usize>,
}

impl System {
    /// `shape` is that of the matrices, with two axes or more.
    pub fn new(shape: &[usize], b: Array) -> Result<Self> {
        let (members, &[rows, unknowns]) = shape.split_last_chunk().expect("a matrix has two axes");
        if b.axes().get(b.ndim().saturating_sub(2)).is_none_or(|axis| axis.len != rows) {
            let (a, b) = (describe(shape), describe(&b.shape()));
            return bad_value(format!("a right side of shape {b} does not suit matrices of shape {a}"));
        }
        let is_vector = b.ndim() == 1;
        let b = if is_vector { b.with_unit_axis(1) } else { b };
        let batch = axes::broadcast(members, &b.batch_shape())?;
        let own = axes::broadcast(members, &vec![1; batch.len()])?;
        Ok(Self { b, is_vector, unknowns, batch, own })
    }

    /// For matrices from which the repeats that their caller had broadcast have been taken out.
    pub fn with_members(self, members: &[usize]) -> Result<Self> {
        Ok(Self { own: axes::broadcast(members, &vec![1; self.batch.len()])?, ..self })
    }

    /// The axes of the right sides as they are solved for: those that pick a matrix, the rows, and all the columns.
    fn order(&self) -> (Vec<usize>, usize) {
        let depth = self.batch.len();
        let (picking, sharing): (Vec<_>, Vec<_>) = (0..depth).partition(|&axis| self.own[axis] != 1);
        ([&picking[..], &[depth], &sharing, &[depth + 1]].concat(), picking.len())
    }

    /// How the solution is stored.
    pub fn solution_axes(&self) -> Vec<Axis> {
        let shape = [&self.batch[..], &[self.unknowns, self.b.matrix_shape().1]].concat();
        let mut axes = axes::dense_in(&shape, &self.order().0);
        axes.truncate(axes.len() - usize::from(self.is_vector));
        axes
    }

    /// Lends `job` the right sides and the solutions of each matrix. `x` must be new, with [`Self::solution_axes`].
    pub fn solve<T: Scalar, P: Residence, R>(
        &self,
        place: &Workplace<P>,
        x: &Array,
        job: impl FnOnce(BatchRef<T, P>, BatchMut<T, P>) -> Result<R>,
    ) -> Result<R> {
        let (order, rows) = self.order();
        let group =
            |array: Array| place.grouped(&array.permuted(&order), &[0..rows, rows..rows + 1, rows + 1..order.len()]);
        let x = group(if self.is_vector { x.clone().with_unit_axis(x.ndim()) } else { x.clone() })?;
        let b = group(place.stage(&self.b, T::DTYPE)?.with_batch_shape(&self.batch, 2))?;
        // SAFETY: the solution is new.
        job(place.batch(&b)?, unsafe { place.batch_mut(&x) }?)
    }
}
