//! Brings the summaries of a batch's factors to the host, and says what they mean.

use super::lu::status::LuStatus;
use crate::core::alloc::collected;
use crate::core::complex::Arithmetic;
use crate::core::summary::{Summary, Verdict};
use crate::core::{View, Views, trace};
use crate::exec::stage::Exec;
use crate::{DeviceMat, Mat, MatMut, Result, Scalar};

/// Waits for the summaries, and gives them without the verdict.
pub(super) fn read_summaries(exec: &Exec, summaries: View<f64>) -> Result<Vec<Summary>> {
    let rows = exec.mover.on_host(summaries.sub(0..summaries.rows() - 1, 0..Summary::WORDS))?;
    collected(rows.rows(), bytemuck::cast_slice(rows.as_slice()).iter().copied())
}

/// The same if any has a flag. Otherwise it reads only the verdict.
pub(super) fn read_flagged(exec: &Exec, summaries: View<f64>) -> Result<Vec<Summary>> {
    let mut verdict = [0.0; Summary::WORDS];
    let last = summaries.sub(summaries.rows() - 1..summaries.rows(), 0..Summary::WORDS);
    exec.mover.copy(last.t(), MatMut::column(&mut verdict))?;
    if bytemuck::cast::<_, Verdict>(verdict).is_raised() { read_summaries(exec, summaries) } else { Ok(Vec::new()) }
}

/// The summaries of `len` matrices with no entries.
pub(super) fn empty_summaries<T: Scalar>(exec: &Exec, len: usize) -> Result<DeviceMat<f64>> {
    let empty = bytemuck::cast::<_, [f64; Summary::WORDS]>(Summary::of::<T>(std::iter::empty()));
    exec.mover.moved_to(Mat::from_fn(len + 1, empty.len(), |_, j| empty[j])?, exec.location())
}

/// The first matrix of a batch with each kind of trouble.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    /// It cannot be solved with, and its result is NaN.
    pub irregular: Option<(usize, LuStatus)>,
    /// It has this zero pivot.
    pub zero_pivot: Option<(usize, usize)>,
    /// Its reciprocal condition number is this, which is under the unit roundoff.
    pub ill_conditioned: Option<(usize, f64)>,
    /// Element growth has spoiled its factors.
    pub grown: Option<usize>,
}

impl Report {
    pub(super) fn of(flagged: &[Summary]) -> Self {
        let first = |has: fn(&Summary) -> bool| flagged.iter().position(has);
        Self {
            irregular: first(|it| !it.is_regular()).map(|index| (index, LuStatus::of(&flagged[index]))),
            zero_pivot: first(|it| it.has(Summary::SINGULAR)).map(|index| (index, flagged[index].first_zero as usize)),
            ill_conditioned: None,
            grown: first(|it| it.is_regular() && it.has(Summary::SEVERELY_GROWN)),
        }
    }

    pub(super) fn with_conditions<T: Scalar>(
        self,
        flagged: &[Summary],
        reciprocals: impl Iterator<Item = f64>,
    ) -> Self {
        let is_ill = |&(index, rcond): &(usize, f64)| flagged[index].is_regular() && rcond < T::U;
        Self { ill_conditioned: reciprocals.enumerate().find(is_ill), ..self }
    }
}

pub(super) fn span<T: Scalar>(name: &str, a: Views<T>) -> Option<trace::HostSpan> {
    trace::host_span(|| format!("{name} {} {}×{}, {} times", T::DTYPE, a.shape().0, a.shape().1, a.len()))
}
