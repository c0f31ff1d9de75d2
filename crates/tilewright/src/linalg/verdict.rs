//! Brings the summaries of a batch's factors to the host, and says what they mean.

use super::lu::status::LuStatus;
use crate::core::alloc::collected;
use crate::core::complex::Arithmetic;
use crate::core::primitive::Inspection;
use crate::core::summary::{Summary, Verdict};
use crate::core::{View, Views, trace};
use crate::exec::stage::Exec;
use crate::{BatchRef, DeviceMat, Mat, MatMut, MatRef, Result, Scalar};

/// The flagged summaries that are read before their number is known.
const FIRST_ROOM: usize = 256;
/// So few summaries travel as quickly as the verdict alone, which spares a second wait.
const MOST_READ_WHOLE: usize = 16;
/// Up to one matrix in this many is copied for a closer look, which is the share of a memory limit that workspace has.
const MOST_PICKED_PART: usize = 8;

/// Waits for the summaries, and gives them without the verdict.
pub(super) fn read_summaries(exec: &Exec, summaries: View<f64>) -> Result<Vec<Summary>> {
    let rows = exec.mover.on_host(summaries.sub(0..summaries.rows() - 1, 0..Summary::WORDS))?;
    collected(rows.rows(), bytemuck::cast_slice(rows.as_slice()).iter().copied())
}

/// Waits for the verdict, and gives the summaries that have a flag, in order. Of many, only those travel.
pub(super) fn read_flagged(exec: &Exec, summaries: View<f64>) -> Result<Vec<Summary>> {
    let (mut verdict, len) = ([0.0; Summary::WORDS], summaries.rows() - 1);
    if (1..=MOST_READ_WHOLE).contains(&len) {
        let mut flagged = read_summaries(exec, summaries)?;
        flagged.iter_mut().enumerate().for_each(|(member, summary)| summary.member = member);
        flagged.retain(|summary| summary.flags != 0);
        return Ok(flagged);
    }
    exec.mover.copy(summaries.sub(len..len + 1, 0..Summary::WORDS).t(), MatMut::column(&mut verdict))?;
    if bytemuck::cast::<_, Verdict>(verdict).is_raised() {
        gather(exec, summaries, len.min(FIRST_ROOM))
    } else {
        Ok(Vec::new())
    }
}

fn gather(exec: &Exec, summaries: View<f64>, room: usize) -> Result<Vec<Summary>> {
    let (engine, mut list) = (exec.engine().of::<f64>(), exec.allocate(room + 1, Summary::WORDS)?);
    engine.fill(list.view_mut().sub(room..room + 1, 0..1), 0.0)?;
    engine.inspect(Inspection::Gather { summaries, into: list.view_mut() })?;
    let list = exec.to_host(list)?;
    let count = list[(room, 0)].to_bits() as usize;
    if count > room {
        return gather(exec, summaries, count);
    }
    let mut flagged = collected(count, bytemuck::cast_slice::<_, Summary>(list.as_slice())[..count].iter().copied())?;
    flagged.sort_unstable_by_key(|summary| summary.member);
    Ok(flagged)
}

/// A copy of the matrices that these summaries are of, where `a` lives and as it is stored, if they are few of them.
pub(super) fn picked<T: Scalar>(exec: &Exec, a: Views<T>, summaries: &[Summary]) -> Result<Option<DeviceMat<T>>> {
    let (len, (rows, cols), near) = (summaries.len(), a.shape(), exec.near(a.location()));
    if len > a.len() / MOST_PICKED_PART {
        return Ok(None);
    }
    let members = collected(len, summaries.iter().map(|summary| summary.member as i64))?;
    let members = near.read(BatchRef::single(MatRef::column(&members).placed()))?;
    let mut copy = near.allocate(len * rows, cols)?;
    let pass = Inspection::Pick { members: members.view().at(0), a: a.stored(), copy: copy.members_mut(len) };
    near.engine().of().inspect(pass).map(|()| Some(copy))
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
        let first = |has: fn(&&Summary) -> bool| flagged.iter().find(has);
        Self {
            irregular: first(|it| !it.is_regular()).map(|it| (it.member, LuStatus::of(it))),
            zero_pivot: first(|it| it.has(Summary::SINGULAR)).map(|it| (it.member, it.first_zero as usize)),
            ill_conditioned: None,
            grown: first(|it| it.is_spoiled()).map(|it| it.member),
        }
    }

    /// From regular matrices in order, each with its reciprocal condition number.
    pub(super) fn with_conditions<T: Scalar>(self, mut reciprocals: impl Iterator<Item = (usize, f64)>) -> Self {
        Self { ill_conditioned: reciprocals.find(|&(_, rcond)| rcond < T::U), ..self }
    }
}

pub(super) fn span<T: Scalar>(name: &str, a: Views<T>) -> Option<trace::HostSpan> {
    trace::host_span(|| format!("{name} {} {}×{}, {} times", T::DTYPE, a.shape().0, a.shape().1, a.len()))
}
