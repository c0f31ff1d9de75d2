//! Determinants. Those of matrices whose elimination has grown, or may have left the range of their type, are found
//! again from equilibrated copies.

use num_traits::Float as _;

use super::factored::{Factored, overwritten};
use super::getrf::LuOptions;
use super::growth::second_opinion;
use crate::core::Views;
use crate::core::alloc::{collected, filled};
use crate::core::complex::Arithmetic;
use crate::core::primitive::Norm;
use crate::core::summary::{Summary, ldexp, normalised};
use crate::core::view::Location;
use crate::exec::stage::Exec;
use crate::linalg::verdict::{picked, read_summaries};
use crate::{Float, Mat, MatRef, Result, Scalar};

/// Magnitudes between this and its reciprocal leave room for any product of three.
fn far<T: Scalar>() -> f64 {
    T::Real::max_value().widen().sqrt().sqrt()
}

/// The matrices that came near the end of the range, and have entries that could have taken them there. Others with a
/// zero pivot are simply singular, and so is one with a row or a column of zeros.
pub(super) fn doubtful<T: Scalar>(exec: &Exec, a: Views<T>, flagged: &[Summary]) -> Result<Vec<usize>> {
    let is_near = |summary: &Summary| summary.has(Summary::NEAR_RANGE_END) && !summary.norm.is_nan();
    let candidates = collected(flagged.len(), flagged.iter().copied().filter(is_near))?;
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let (near, copy) = (exec.near(a.location()), picked(exec, a, &candidates)?);
    let a = copy.as_ref().map_or(a, |copy| copy.members(candidates.len()));
    let a = near.read(a)?;
    let place = |index: usize, it: &Summary| if copy.is_some() { index } else { it.member };
    let mut found =
        collected(candidates.len(), candidates.iter().enumerate().map(|(index, it)| (place(index, it), it)))?;
    for lines in [a.view(), a.view().t()] {
        if found.is_empty() {
            break;
        }
        let least = near.to_host(near.column_norms(lines, Norm::Least)?)?;
        found.retain(|&(place, it)| {
            let least = &least.as_slice()[place * least.cols()..][..least.cols()];
            let has_tiny_entry = least.iter().any(|least| least * far::<T>() < it.norm.max(1.0));
            let has_zero_line = least.contains(&f64::INFINITY) && !it.has(Summary::NOT_FINITE);
            it.norm > far::<T>() || (has_tiny_entry && !has_zero_line)
        });
    }
    Ok(found.into_iter().map(|(_, it)| it.member).collect())
}

impl<T: Scalar> Factored<T> {
    /// Every summary, with a determinant that can be trusted.
    #[inline(never)]
    pub fn determinants(&self) -> Result<Vec<Summary>> {
        let mut summaries = read_summaries(&self.exec, self.summaries.view())?;
        let Some(original) = &self.original else {
            self.check_mendable()?;
            let is_lost = |it: &Summary| {
                it.has(Summary::NEAR_RANGE_END) && (far::<T>().powi(2)..f64::INFINITY).contains(&it.norm)
            };
            return if summaries.iter().any(is_lost) {
                Err(overwritten("its entries need scaling"))
            } else {
                Ok(summaries)
            };
        };
        let a = original.members(self.len);
        let mut members = doubtful(&self.exec, a, &self.flagged)?;
        members.extend(self.flagged.iter().filter(|it| it.has_grown()).map(|it| it.member));
        members.sort_unstable();
        members.dedup();
        for found in recomputed(&self.exec, a, members)? {
            summaries[found.member] = found;
        }
        Ok(summaries)
    }
}

/// New summaries for the [`doubtful`] ones among square matrices that live anywhere.
pub(in crate::linalg) fn rescaled<T: Scalar>(exec: &Exec, a: Views<T>, flagged: &[Summary]) -> Result<Vec<Summary>> {
    let members = doubtful(exec, a, flagged)?;
    if members.is_empty() {
        return Ok(Vec::new());
    }
    let on_host: Mat<T> = exec.mover.stack_of(a, Location::Host)?;
    recomputed(exec, on_host.members(a.len()), members)
}

/// Summaries from equilibrated copies, for those `members` of a batch on the host that are finite.
#[inline(never)]
fn recomputed<T: Scalar>(exec: &Exec, a: Views<T>, mut members: Vec<usize>) -> Result<Vec<Summary>> {
    let n = a.shape().0;
    members.retain(|&index| a.at(index).placed().iter().all(T::has_finite_parts));
    let mut scaled = Mat::zeros(members.len() * n, n)?;
    let copies = members.iter().zip(scaled.as_mut_slice().chunks_mut(n * n));
    let shifts = copies.map(|(&index, copy)| equilibrate(a.at(index).placed(), copy)).collect::<Result<Vec<_>>>()?;
    let (cpu, scaled) = (&exec.on_cpu(), scaled.members(members.len()));
    let mut summaries = read_summaries(cpu, Factored::of(cpu, scaled, LuOptions::new())?.summaries.view())?;
    for (place, lu) in summaries.iter_mut().enumerate() {
        let found = if lu.has_grown() { second_opinion(cpu, scaled.sub(place..place + 1), *lu)? } else { *lu };
        *lu = found.scaled(shifts[place]);
        lu.member = members[place];
    }
    Ok(summaries)
}

/// Writes `a` in f64, with each row and then each column scaled by a power of two so that its largest entry is near 1. It
/// gives the exponent that the determinant has lost. Only exponents are compared, so no entry underflows on the way.
#[doc(alias = "geequb")]
fn equilibrate<T: Scalar>(a: MatRef<T>, scaled: &mut [T::Double]) -> Result<i32> {
    let n = a.rows();
    let exponent = |i: usize, j: usize| (!a.at(i, j).is_zero()).then(|| normalised(a.at(i, j).to_complex128()).1);
    let (mut rows, mut cols) = (filled(n, 1, 0)?, filled(n, 1, None)?);
    for (i, row) in rows.iter_mut().enumerate() {
        *row = (0..n).filter_map(|j| exponent(i, j)).max().unwrap_or(0);
        cols.iter_mut().enumerate().for_each(|(j, col)| *col = exponent(i, j).map(|own| own - *row).max(*col));
    }
    for (place, value) in scaled.iter_mut().enumerate() {
        let (i, j) = (place / n, place % n);
        let (significand, own) = normalised(a.at(i, j).to_complex128());
        *value = T::Double::nearest(significand.map_parts(|part| ldexp(part, own - rows[i] - cols[j].unwrap_or(0))));
    }
    Ok(rows.into_iter().chain(cols.into_iter().flatten()).sum())
}
