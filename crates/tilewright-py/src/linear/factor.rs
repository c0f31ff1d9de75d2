//! Factors, inverses and determinants of one matrix or a batch.

use tilewright::{DType, Float, Lu, LuBatch, LuStatus};

use super::Checked;
use crate::array::Array;
use crate::axes::{self, describe};
use crate::failure::{LinAlgError, Result};
use crate::home::{Home, Workplace};

/// Square matrices, factored by the method that suits their number.
pub enum Factored<T: Float, P: Home> {
    One(Lu<T, P>),
    /// With the matrices, and their batch axes.
    Many(LuBatch<T, P>, Array, Vec<usize>),
}

/// Says which matrix of a batch a message is about.
pub fn about_member(batch: &[usize], mut index: usize, message: impl std::fmt::Display) -> String {
    let mut position = batch.to_vec();
    for len in position.iter_mut().rev() {
        (*len, index) = (index % *len, index / *len);
    }
    if axes::volume(batch) == 1 {
        message.to_string()
    } else {
        format!("at {} in the batch, {message}", describe(&position))
    }
}

pub fn warning_for<T: Float>(rcond: T) -> Option<String> {
    (rcond.widen() < T::UNIT_ROUNDOFF).then(|| {
        format!("the matrix is singular but for rounding (rcond {rcond:.1e}); the result may have no correct digit")
    })
}

impl<T: Float, P: Home> Factored<T, P> {
    pub fn new(place: &Workplace<P>, a: &Array) -> Result<Self> {
        let (batch, a) = (a.batch_shape(), place.flattened(&place.stage(a, T::DTYPE)?)?);
        Ok(match axes::volume(&batch) {
            1 => Self::One(place.device.lu(place.matrix(&a.without_unit_axis(0))?)?),
            _ => Self::Many(place.device.lu_batched(place.batch(&a)?)?, a, batch),
        })
    }

    /// Fails if a matrix of a batch cannot be solved with, and warns of the first that is nearly so. One matrix alone
    /// fails when it is used.
    pub fn check(&self, place: &Workplace<P>) -> Result<Option<String>> {
        let (lu, a, batch) = match self {
            Self::One(lu) => return Ok(warning_for(lu.rcond()?)),
            Self::Many(lu, a, batch) => (lu, a, batch),
        };
        for (index, status) in lu.statuses()?.into_iter().enumerate() {
            status.into_result().map_err(|error| LinAlgError::new_err(about_member(batch, index, error)))?;
        }
        let mut rconds = lu.rcond(place.batch(a)?)?.into_iter().enumerate();
        Ok(rconds.find_map(|(index, rcond)| Some(about_member(batch, index, warning_for(rcond)?))))
    }
}

pub fn factors<T: Float, P: Home>(place: &Workplace<P>, a: &Array, check: bool) -> Result<Checked<[Array; 2]>> {
    let (batch, (m, n)) = (a.batch_shape(), a.matrix_shape());
    if m != n && axes::volume(&batch) != 1 {
        return rectangular_factors::<T, P>(place, a, check);
    }
    let (zero, (lu, pivots)) = match Factored::<T, P>::new(place, a)? {
        Factored::One(lu) => (lu.first_zero_pivot().map(|pivot| (0, pivot)), lu.into_parts()?),
        Factored::Many(lu, ..) => {
            let statuses = if check { lu.statuses()? } else { Vec::new() };
            let zero = |(index, status)| {
                if let LuStatus::Singular { pivot, .. } = status { Some((index, pivot)) } else { None }
            };
            (statuses.into_iter().enumerate().find_map(zero), lu.into_parts()?)
        }
    };
    let warning =
        |(index, pivot)| about_member(&batch, index, format!("pivot {pivot} (counting from 0) is exactly zero"));
    let result = [Array::owning(lu, &[&batch[..], &[m]].concat(), &[n]), Array::owning(pivots, &batch, &[m.min(n)])];
    Ok(Checked { result, warning: zero.filter(|_| check).map(warning) })
}

/// The library's batches are square, so these go one at a time.
fn rectangular_factors<T: Float, P: Home>(place: &Workplace<P>, a: &Array, check: bool) -> Result<Checked<[Array; 2]>> {
    let (batch, (m, n), mut warning) = (a.batch_shape(), a.matrix_shape(), None);
    let (lu, pivots) =
        (place.zeros(T::DTYPE, &a.shape())?, place.zeros(DType::I32, &[&batch[..], &[m.min(n)]].concat())?);
    let [matrices, all_factors, all_pivots] = [a, &lu, &pivots].map(|array| array.members(batch.len()));
    for (index, (a, (lu, pivots))) in matrices.zip(all_factors.zip(all_pivots)).enumerate() {
        let one = factors::<T, P>(place, &a, check)?;
        warning = warning.or(one.warning.map(|warning| about_member(&batch, index, warning)));
        // SAFETY: the targets are parts of new arrays.
        unsafe { place.assign(&one.result[0], &lu).and(place.assign(&one.result[1], &pivots)) }?;
    }
    Ok(Checked { result: [lu, pivots], warning })
}

pub fn inverses<T: Float, P: Home>(place: &Workplace<P>, a: &Array, check: bool) -> Result<Checked<Array>> {
    let (factored, shape) = (Factored::<T, P>::new(place, a)?, a.shape());
    let warning = if check { factored.check(place)? } else { None };
    let inverses = match factored {
        Factored::One(lu) => lu.inverse()?,
        Factored::Many(lu, ..) => lu.inverse()?,
    };
    let (rows, cols) = shape.split_at(shape.len() - 1);
    Ok(Checked { result: Array::owning(inverses, rows, cols), warning })
}

pub fn determinants<T: Float, P: Home>(place: &Workplace<P>, a: &Array) -> Result<Array> {
    let determinants = match Factored::<T, P>::new(place, a)? {
        Factored::One(lu) => vec![lu.det()?],
        Factored::Many(lu, ..) => lu.det()?,
    };
    place.receive(determinants, &a.batch_shape())
}

pub fn signs_and_logs<T: Float, P: Home>(place: &Workplace<P>, a: &Array) -> Result<[Array; 2]> {
    let pairs = match Factored::<T, P>::new(place, a)? {
        Factored::One(lu) => vec![lu.slogdet()?],
        Factored::Many(lu, ..) => lu.slogdet()?,
    };
    let (signs, logs) = pairs.into_iter().unzip();
    Ok([place.receive::<T>(signs, &a.batch_shape())?, place.receive::<T>(logs, &a.batch_shape())?])
}
