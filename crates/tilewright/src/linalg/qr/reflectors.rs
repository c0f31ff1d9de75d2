//! The QR factors of a batch, as an engine holds them.

use super::geqrf::{aligned, geqrf, reflect, widths};
use crate::core::alloc::collected;
use crate::core::complex::Arithmetic;
use crate::core::layout::blocks;
use crate::core::primitive::{Above, Diagonal, Norm, Sides, Trsm, Uplo};
use crate::core::summary::Summary;
use crate::core::view::Op;
use crate::core::{Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::linalg::condition::Solver;
use crate::linalg::triangular::{solve, summarise};
use crate::linalg::verdict::read_summaries;
use crate::{Complex, DeviceMat, Result, Scalar};

/// Q, as the vectors below a diagonal and the G of each block step.
#[derive(Clone, Copy)]
pub(super) struct Reflectors<'a, T: Scalar> {
    pub packed: Views<'a, T>,
    pub grams: Views<'a, T>,
}

impl<T: Scalar> Reflectors<'_, T> {
    /// Those of the conjugate of Q, or the same.
    pub fn conj_if(self, conjugates: bool) -> Self {
        Self { packed: self.packed.conj_if(conjugates), grams: self.grams.conj_if(conjugates) }
    }

    /// Overwrites `c`, in the engine's memory, with `Qᴴ * c`, or else `Q * c`.
    #[doc(alias = "ormqr")]
    pub fn apply(self, exec: &Exec, is_adjoint: bool, c: ViewsMut<T>) -> Result<()> {
        self.apply_beyond(exec, is_adjoint, c, false)
    }

    /// Overwrites `q`, in the engine's memory, with the first columns of Q. It has at least one for each reflection.
    #[doc(alias = "orgqr")]
    pub fn form(self, exec: &Exec, mut q: ViewsMut<T>) -> Result<()> {
        if q.has_no_entries() {
            return Ok(());
        }
        exec.engine().set_identity(q.view_mut())?;
        self.apply_beyond(exec, false, q, true)
    }

    /// If `c` `is_identity`, no reflection changes a column before its own.
    #[inline(never)]
    fn apply_beyond(self, exec: &Exec, is_adjoint: bool, c: ViewsMut<T>, is_identity: bool) -> Result<()> {
        let (engine, (m, cols), (side, block)) = (exec.engine(), c.shape(), self.grams.shape());
        if c.has_no_entries() || side == 0 {
            return Ok(());
        }
        let mut steps: Vec<_> = blocks(side, block).collect();
        if !is_adjoint {
            steps.reverse();
        }
        let flops = 4.0 * c.len() as f64 * m as f64 * (cols + 8) as f64 * (side + 8) as f64;
        exec.in_parts(c, flops, &|start, mut c| {
            let (len, [packed, grams]) = (c.len(), [self.packed, self.grams].map(|it| it.sub(start..start + c.len())));
            let (mut vectors, mut room) = (exec.allocate(len * m, block)?, exec.allocate(len * block, aligned(cols))?);
            steps.iter().try_for_each(|columns| {
                let (first, width) = (columns.start, columns.len());
                let mut vectors = vectors.members_mut(len).block(first..m, 0..width);
                engine.of().copy_lower(
                    Some(packed.block(first..m, columns.clone())),
                    vectors.view_mut(),
                    Above::Unit,
                )?;
                let c = c.view_mut().block(first..m, if is_identity { first } else { 0 }..cols);
                let gram = grams.block(columns.clone(), 0..width);
                reflect(engine, (vectors.view(), gram), is_adjoint, c, room.members_mut(len))
            })
        })
    }
}

pub(in crate::linalg) struct Householder<T: Scalar> {
    exec: Exec,
    /// The shape of each matrix. They lie one below the other.
    pub shape: (usize, usize),
    pub packed: DeviceMat<T>,
    pub taus: DeviceMat<T>,
    grams: DeviceMat<T>,
    /// Of the squares that R starts with, with the norms of the matrices' columns there.
    summaries: DeviceMat<f64>,
    len: usize,
}

impl<T: Scalar> Householder<T> {
    /// Factors a copy of each matrix. It does not wait.
    #[inline(never)]
    pub fn of(exec: &Exec, a: Views<T>, block: Option<usize>) -> Result<Self> {
        exec.check_may_wait()?;
        let (shape @ (m, n), len) = (a.shape(), a.len());
        let (side, widths) = (m.min(n), widths::<T>(exec, m.min(n), block));
        let (mut packed, mut taus) = (exec.allocate(m.saturating_mul(len), n)?, exec.allocate(len * side, 1)?);
        let mut grams = exec.allocate(len * side, widths.block)?;
        exec.copy(a, packed.members_mut(len))?;
        // Only a square matrix has a condition estimate, and a tall one's few columns would take long to sum.
        let sums = (m == n).then(|| exec.column_norms(packed.members(len), Norm::Sum)).transpose()?;
        geqrf(exec, None, packed.members_mut(len), (taus.members_mut(len), Some(grams.members_mut(len))), widths)?;
        let squares = packed.members(len).block(0..side * len.min(1), 0..side);
        let summaries = summarise(exec, squares, sums.as_ref())?;
        Ok(Self { exec: exec.clone(), shape, packed, taus, grams, summaries, len })
    }

    pub(super) fn reflectors(&self) -> Reflectors<'_, T> {
        Reflectors { packed: self.packed.members(self.len), grams: self.grams.members(self.len) }
    }

    /// Each summary, with the determinant of the whole matrix. That of a reflection is `-tau / conj(tau)`, unless it is
    /// the identity.
    pub fn determinants(&self) -> Result<Vec<Summary>> {
        let (summaries, taus) =
            (read_summaries(&self.exec, self.summaries.view())?, self.exec.mover.on_host(self.taus.view())?);
        let side = self.shape.1;
        let reflected = |sign: Complex<f64>, tau: &T| {
            let phase = tau.to_complex128().phase();
            if tau.is_zero() { sign } else { -sign.times(phase).times(phase) }
        };
        let signed = |(index, summary): (usize, &Summary)| {
            summary.turned(taus.as_slice()[index * side..][..side].iter().fold(Complex::ONE, reflected))
        };
        collected(self.len, summaries.iter().enumerate().map(signed))
    }
}

/// For matrices that are not wide. A tall one gives the solution of least squares, and its adjoint that of least norm.
impl<T: Scalar> Solver<T> for Householder<T> {
    fn exec(&self) -> &Exec {
        &self.exec
    }

    fn size(&self) -> (usize, usize) {
        (self.len, self.shape.1)
    }

    fn summaries(&self) -> &DeviceMat<f64> {
        &self.summaries
    }

    fn summaries_mut(&mut self) -> &mut DeviceMat<f64> {
        &mut self.summaries
    }

    #[inline(never)]
    fn solve(&self, op: Op, b: Sides<T>, x: ViewsMut<T>) -> Result<()> {
        let (exec, engine, (m, n), sides, len) = (&self.exec, self.exec.engine(), self.shape, x.shape().1, self.len);
        if x.has_no_entries() {
            return Ok(());
        }
        let (is_adjoint, reflectors) = (op.transposes, self.reflectors().conj_if(op.needs_conjugates()));
        let mut room = exec.allocate(len * m, sides)?;
        let (given, zeros) = room.members_mut(len).split_rows(if is_adjoint { n } else { m });
        match b {
            Sides::InPlace => exec.copy(x.view(), given),
            Sides::Given(b) => exec.copy(b, given),
            Sides::Identity => engine.set_identity(given),
        }?;
        engine.scale_by(zeros, T::zero())?;
        let (r, diagonal, mut y) = (reflectors.packed.block(0..n, 0..n), Diagonal::Stored, room.members_mut(len));
        if is_adjoint {
            solve(engine, Trsm { a: r.adjoint(), uplo: Uplo::Lower, diagonal, b: y.view_mut().split_rows(n).0 })?;
            reflectors.apply(exec, false, y.view_mut())?;
        } else {
            reflectors.apply(exec, true, y.view_mut())?;
            solve(engine, Trsm { a: r, uplo: Uplo::Upper, diagonal, b: y.view_mut().split_rows(n).0 })?;
        }
        exec.copy(y.view().block(0..x.shape().0, 0..sides), x)
    }
}
