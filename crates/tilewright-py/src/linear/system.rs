//! Systems whose matrices and right sides broadcast against each other.
//!
//! Each matrix is factored once. The right sides that share it are laid side by side, as more columns.

use tilewright::internal::{Report, lu_solve_into, solve_into, solve_refined_into};
use tilewright::{DType, Factors, Float, Host, Mat};

use super::check_matrices;
use super::report::Members;
use crate::array::Array;
use crate::axes::{self, Axis, describe};
use crate::failure::{Result, bad_value};
use crate::workplace::{Residence, Workplace};

/// Shapes that agree, with a vector made into a matrix.
pub struct System {
    a: Array,
    b: Array,
    is_vector: bool,
    /// The batch axes of both, and those of `a` with ones in front to make as many.
    batch: Vec<usize>,
    own: Vec<usize>,
}

impl System {
    pub fn new(a: Array, b: Array) -> Result<Self> {
        check_matrices(&a, true)?;
        if b.axes().get(b.ndim().saturating_sub(2)).is_none_or(|rows| rows.len != a.matrix_shape().0) {
            let (a, b) = (describe(&a.shape()), describe(&b.shape()));
            return bad_value(format!("a right side of shape {b} does not suit matrices of shape {a}"));
        }
        let is_vector = b.ndim() == 1;
        let b = if is_vector { b.with_unit_axis(1) } else { b };
        let batch = axes::broadcast(&a.batch_shape(), &b.batch_shape())?;
        let own = axes::broadcast(&a.batch_shape(), &vec![1; batch.len()])?;
        Ok(Self { a, b, is_vector, batch, own })
    }

    /// Takes a matrix that its caller has broadcast already for one matrix.
    pub fn without_repeats(self) -> Result<Self> {
        let a = self.a.without_repeats(2);
        Ok(Self { own: axes::broadcast(&a.batch_shape(), &vec![1; self.batch.len()])?, a, ..self })
    }

    pub fn members(&self) -> Members {
        Members(self.a.batch_shape())
    }

    /// The axes of the right sides as they are solved for: those that pick a matrix, the rows, and all the columns.
    fn order(&self) -> (Vec<usize>, usize) {
        let depth = self.batch.len();
        let (picking, sharing): (Vec<_>, Vec<_>) = (0..depth).partition(|&axis| self.own[axis] != 1);
        ([&picking[..], &[depth], &sharing, &[depth + 1]].concat(), picking.len())
    }

    /// How the solution is stored.
    pub fn solution_axes(&self) -> Vec<Axis> {
        let (n, sides) = self.b.matrix_shape();
        let mut axes = axes::dense_in(&[&self.batch[..], &[n, sides]].concat(), &self.order().0);
        axes.truncate(axes.len() - usize::from(self.is_vector));
        axes
    }

    /// The matrices, the right sides and the solutions, each with three axes.
    fn arrange<P: Residence>(&self, place: &Workplace<P>, x: &Array) -> Result<[Array; 3]> {
        let ((order, rows), dtype) = (self.order(), x.dtype());
        let group =
            |array: Array| place.grouped(&array.permuted(&order), &[0..rows, rows..rows + 1, rows + 1..order.len()]);
        let x = if self.is_vector { x.clone().with_unit_axis(x.ndim()) } else { x.clone() };
        let b = place.stage(&self.b, dtype)?.with_batch_shape(&self.batch, 2);
        Ok([place.flattened(&place.stage(&self.a, dtype)?)?, group(b)?, group(x)?])
    }

    /// `x` must be new, with [`Self::solution_axes`].
    pub fn solve<T: Float, P: Residence>(
        &self,
        place: &Workplace<P>,
        x: &Array,
        refine: bool,
        check: bool,
    ) -> Result<tilewright::Result<Report>> {
        let [a, b, x] = &self.arrange(place, x)?;
        // SAFETY: the solution is new.
        Ok(unsafe {
            match refine {
                true => {
                    solve_refined_into(place.device, [place.batch(a)?, place.batch(b)?], place.batch_mut(x)?, check)
                }
                false => {
                    solve_into::<T, P>(place.device, [place.batch(a)?, place.batch(b)?], place.batch_mut(x)?, check)
                }
            }
        })
    }

    /// The same, for matrices that are factors.
    pub fn substitute<T: Float, P: Residence>(
        &self,
        place: &Workplace<P>,
        pivots: &Array,
        x: &Array,
        transposed: bool,
    ) -> Result<Report> {
        let shape = self.a.shape();
        if pivots.shape() != shape[..shape.len() - 1] {
            let (pivots, factors) = (describe(&pivots.shape()), describe(&shape));
            return bad_value(format!("pivots of shape {pivots} do not suit factors of shape {factors}"));
        }
        let ([lu, b, x], pivots) = (&self.arrange(place, x)?, read_pivots(place, pivots)?);
        let factors = Factors::<T, P>::batched(place.batch(lu)?, &pivots)?;
        // SAFETY: the solution is new.
        Ok(lu_solve_into(place.device, if transposed { factors.t() } else { factors }, place.batch(b)?, unsafe {
            place.batch_mut(x)
        }?)?)
    }
}

/// A copy on the host, which nothing can change once it has been checked. A pivot beyond i32 is clamped, so the range
/// check still refuses it.
fn read_pivots<P: Residence>(place: &Workplace<P>, pivots: &Array) -> Result<Vec<i32>> {
    let wide = match (pivots.dtype(), pivots.is_on_gpu()) {
        (DType::I32, _) => return place.to_vec(pivots),
        (_, true) => place.to_vec::<i64>(pivots)?,
        (_, false) => Workplace::<Host>::new(place.device).to_vec(pivots)?,
    };
    Ok(Mat::from_fn(wide.len(), 1, |row, _| wide[row].clamp(i32::MIN.into(), i32::MAX.into()) as i32)?.into_vec())
}
