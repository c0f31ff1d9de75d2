//! Systems whose matrices and right sides broadcast against each other.

use tilewright::{DType, Factors, Float, Host, Mat, MatRef};

use super::factor::{Factored, about_member, warning_for};
use super::{Checked, check_matrices};
use crate::array::Array;
use crate::axes::{self, describe};
use crate::failure::{Result, bad_value};
use crate::home::{Home, Workplace};

/// Shapes that agree, with a vector made into a matrix.
pub struct System {
    a: Array,
    b: Array,
    is_vector: bool,
    batch: Vec<usize>,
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
        Ok(Self { batch: axes::broadcast(&a.batch_shape(), &b.batch_shape())?, a, b, is_vector })
    }

    fn has_one_matrix(&self) -> bool {
        axes::volume(&self.a.batch_shape()) == 1
    }

    /// The matrices or the right sides, with the batch axes of both.
    fn spread<P: Home>(&self, place: &Workplace<P>, array: &Array, dtype: DType) -> Result<Array> {
        Ok(place.stage(array, dtype)?.with_batch_shape(&self.batch, 2))
    }

    /// For one matrix: has `solve` work on all right sides, side by side.
    fn side_by_side<T: Float, P: Home>(
        &self,
        place: &Workplace<P>,
        solve: impl FnOnce(MatRef<T, P>) -> Result<Mat<T, P>>,
    ) -> Result<Array> {
        let (depth, b) = (self.batch.len(), self.spread(place, &self.b, T::DTYPE)?);
        let b = b.with_axis_moved(depth, 0);
        let (x, shape) = (solve(place.matrix(&place.grouped(&b, &[0..1, 1..depth + 2])?)?)?, b.shape());
        Ok(self.shaped(Array::owning(x, &shape[..1], &shape[1..]).with_axis_moved(0, depth)))
    }

    /// For solutions that lie one below the other.
    fn unstacked<T: Float, P: Home>(&self, x: Mat<T, P>) -> Array {
        let (n, sides) = self.b.matrix_shape();
        self.shaped(Array::owning(x, &[&self.batch[..], &[n]].concat(), &[sides]))
    }

    fn shaped(&self, x: Array) -> Array {
        if self.is_vector { x.without_unit_axis(self.batch.len() + 1) } else { x }
    }

    pub fn solve<T: Float, P: Home>(&self, place: &Workplace<P>, check: bool) -> Result<Checked<Array>> {
        let a = if self.has_one_matrix() { self.a.clone() } else { self.spread(place, &self.a, T::DTYPE)? };
        let factored = Factored::<T, P>::new(place, &a)?;
        let warning = if check { factored.check(place)? } else { None };
        let result =
            match factored {
                Factored::One(lu) => self.side_by_side(place, |b| Ok(lu.solve(b)?))?,
                Factored::Many(lu, ..) => self.unstacked(
                    lu.solve(place.batch(&place.flattened(&self.spread(place, &self.b, T::DTYPE)?)?)?)?,
                ),
            };
        Ok(Checked { result, warning })
    }

    pub fn solve_refined<P: Home>(&self, place: &Workplace<P>, check: bool) -> Result<Checked<Array>> {
        let mut warning = None;
        if self.has_one_matrix() {
            let a = place.flattened(&place.stage(&self.a, DType::F64)?)?.without_unit_axis(0);
            let result = self.side_by_side(place, |b| {
                let refined = place.device.solve_refined(place.matrix(&a)?, b)?;
                warning = refined.rcond.filter(|_| check).and_then(warning_for);
                Ok(refined.solution)
            })?;
            return Ok(Checked { result, warning });
        }
        let (a, b) = (self.spread(place, &self.a, DType::F64)?, self.spread(place, &self.b, DType::F64)?);
        let x = place.zeros(DType::F64, &b.shape())?;
        let [matrices, sides, solutions] = [&a, &b, &x].map(|array| array.members(self.batch.len()));
        for (index, (a, (b, x))) in matrices.zip(sides.zip(solutions)).enumerate() {
            let one = Self::new(a, b)?.solve_refined(place, check)?;
            warning = warning.or(one.warning.map(|warning| about_member(&self.batch, index, warning)));
            // SAFETY: the target is part of a new array.
            unsafe { place.assign(&one.result, &x) }?;
        }
        Ok(Checked { result: self.shaped(x.clone()), warning })
    }

    /// For matrices that are factors.
    pub fn substitute<T: Float, P: Home>(
        &self,
        place: &Workplace<P>,
        pivots: &Array,
        transposed: bool,
    ) -> Result<Array> {
        let (shape, depth) = (self.a.shape(), self.batch.len());
        if pivots.shape() != shape[..shape.len() - 1] {
            let (pivots, factors) = (describe(&pivots.shape()), describe(&shape));
            return bad_value(format!("pivots of shape {pivots} do not suit factors of shape {factors}"));
        }
        let solve = |lu: Array, pivots: &Array, b: MatRef<T, P>| {
            let (lu, pivots) = (place.flattened(&lu)?, read_pivots(place, pivots)?);
            let factors = Factors::batched(place.batch(&lu)?, &pivots)?;
            Ok(place.device.lu_solve(if transposed { factors.t() } else { factors }, b)?)
        };
        if self.has_one_matrix() {
            return self.side_by_side(place, |b| solve(place.stage(&self.a, T::DTYPE)?, pivots, b));
        }
        let b = place.grouped(&self.spread(place, &self.b, T::DTYPE)?, &[0..depth + 1, depth + 1..depth + 2])?;
        let pivots = pivots.clone().with_batch_shape(&self.batch, 1);
        solve(self.spread(place, &self.a, T::DTYPE)?, &pivots, place.matrix(&b)?).map(|x| self.unstacked(x))
    }
}

/// A copy on the host, which nothing can change once it has been checked. One that is too large stays so.
fn read_pivots<P: Home>(place: &Workplace<P>, pivots: &Array) -> Result<Vec<i32>> {
    let wide = match (pivots.dtype(), pivots.is_on_gpu()) {
        (DType::I32, _) => return place.to_vec(pivots),
        (_, true) => place.to_vec::<i64>(pivots)?,
        (_, false) => Workplace::<Host>::new(place.device).to_vec(pivots)?,
    };
    Ok(wide.into_iter().map(|pivot| pivot.clamp(i32::MIN.into(), i32::MAX.into()) as i32).collect())
}
