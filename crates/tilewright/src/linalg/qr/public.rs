//! QR factors that a caller keeps, or has written to its own memory.

use std::fmt;
use std::marker::PhantomData;

use super::geqrf::{geqrf, widths};
use super::reflectors::{Householder, Reflectors};
use crate::core::primitive::Above;
use crate::core::view::Op;
use crate::core::{Views, ViewsMut};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::linalg::blocked::check_block;
use crate::linalg::condition::Solver;
use crate::linalg::verdict::span;
use crate::{BatchMut, BatchRef, Device, Error, Host, Mat, Operand, Order, Place, Resident, Result, Scalar};

/// The factors `A = Q * R` of an m×n matrix, or of a batch of them, whose results then lie one below the other. They
/// stay on the device that computed them; `P` is where `A` lived. k is the less of m and n.
pub struct Qr<T: Scalar, P: Place = Host> {
    qr: Householder<T>,
    place: PhantomData<P>,
}

impl Device {
    /// Factors any matrix by Householder reflections. Q is orthogonal, or unitary, to rounding whatever the rank or the condition.
    /// On a GPU the call does not wait.
    ///
    /// ```
    /// let qr = tilewright::Device::cpu().qr(&[3.0, 4.0])?;
    /// assert_eq!(qr.r()?.as_slice(), [-5.0]);
    /// assert!((qr.q()?[(1, 0)] + 0.8f64).abs() < 1e-15);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    #[doc(alias = "geqrf")]
    pub fn qr<T: Scalar, P: Place>(&self, a: impl Operand<Elem = T, Place = P>) -> Result<Qr<T, P>> {
        self.qr_batched(BatchRef::single(a.as_view()))
    }

    /// The same, with so many columns in each block step.
    #[doc(hidden)]
    pub fn qr_in_blocks<T: Scalar, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        block: usize,
    ) -> Result<Qr<T, P>> {
        Qr::of(self, BatchRef::single(a.as_view().placed()), Some(check_block(block)?))
    }

    /// As [`qr`](Self::qr), for each matrix of a batch.
    pub fn qr_batched<T: Scalar, P: Place>(&self, a: BatchRef<'_, T, P>) -> Result<Qr<T, P>> {
        Qr::of(self, a.placed(), None)
    }
}

pub(in crate::linalg) fn work<T: Scalar>(a: Views<T>) -> Work {
    Work::householder::<T>(a.shape(), 0, a.shape().0).times(a.len())
}

/// Copies the first rows of R, with zeros below its diagonal.
fn write_r<T: Scalar>(exec: &Exec, packed: Views<T>, r: ViewsMut<T>) -> Result<()> {
    if r.has_no_entries() {
        return Ok(());
    }
    exec.copy_lower(packed.block(0..r.shape().0, 0..r.shape().1).t(), r.t(), Above::Zero)
}

impl<T: Scalar, P: Place> Qr<T, P> {
    fn of(device: &Device, a: Views<T>, block: Option<usize>) -> Result<Self> {
        let _span = span("qr", a);
        device
            .run(work(a), &[a.location()], |exec| Ok(Self { qr: Householder::of(exec, a, block)?, place: PhantomData }))
    }

    /// The shape of the factored matrix.
    pub fn shape(&self) -> (usize, usize) {
        self.qr.shape
    }

    /// A copy of the factors as LAPACK packs them: R on and above the diagonal, and each reflection's vector, without
    /// its leading 1, below.
    pub fn factors(&self) -> Result<Mat<T, P>> {
        self.qr.exec().mover.copy_of(self.qr.packed.view(), self.qr.exec().location_for::<P>(), Order::RowMajor)
    }

    /// A column with the k scalars of the reflections `I - tau * v * vᴴ`.
    pub fn tau(&self) -> Result<Mat<T, P>> {
        self.qr.exec().mover.copy_of(self.qr.taus.view(), self.qr.exec().location_for::<P>(), Order::RowMajor)
    }

    /// The k×n upper triangle.
    pub fn r(&self) -> Result<Mat<T, P>> {
        let ((m, n), len) = (self.shape(), self.qr.size().0);
        let mut r = self.allocate((m.min(n), n))?;
        write_r(self.qr.exec(), self.qr.packed.members(len), r.members_mut(len)).map(|()| r)
    }

    /// The first k columns of Q.
    #[doc(alias = "orgqr")]
    pub fn q(&self) -> Result<Mat<T, P>> {
        self.first_columns(self.shape().0.min(self.shape().1))
    }

    /// All m columns of Q.
    pub fn complete_q(&self) -> Result<Mat<T, P>> {
        self.first_columns(self.shape().0)
    }

    /// `Q * b`, with the complete Q, which is never formed. The result lives where `b` does.
    #[doc(alias = "ormqr")]
    pub fn apply_q<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.apply(Op::PLAIN, b)
    }

    /// `Qᵀ * b`, in the same way.
    pub fn apply_q_transposed<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.apply(Op::TRANSPOSE, b)
    }

    /// `Qᴴ * b`, in the same way.
    #[doc(alias = "unmqr")]
    pub fn apply_q_adjoint<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.apply(Op::ADJOINT, b)
    }

    fn allocate(&self, (rows, cols): (usize, usize)) -> Result<Mat<T, P>> {
        let exec = self.qr.exec();
        exec.allocate_at(exec.location_for::<P>(), (rows * self.qr.size().0, cols), Order::RowMajor)
    }

    fn first_columns(&self, cols: usize) -> Result<Mat<T, P>> {
        let (exec, mut q) = (self.qr.exec(), self.allocate((self.shape().0, cols))?);
        exec.write(q.members_mut(self.qr.size().0), (false, Order::RowMajor), |q| self.qr.reflectors().form(exec, q))?;
        Ok(q)
    }

    fn apply<Q: Place>(&self, op: Op, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        let (exec, b, rows) = (self.qr.exec(), b.as_view(), self.qr.packed.rows());
        if b.rows() != rows {
            return Err(Error::Shape(format!(
                "Q has {rows} rows, but the matrix that it is applied to has {}",
                b.rows()
            )));
        }
        let mut c = exec.mover.copy_of::<_, _, Resident>(b, exec.location(), Order::RowMajor)?;
        self.qr.reflectors().conj_if(op.needs_conjugates()).apply(
            exec,
            op.transposes,
            c.members_mut(self.qr.size().0),
        )?;
        exec.mover.moved_to(c, b.location())
    }
}

impl<T: Scalar, P: Place> fmt::Debug for Qr<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Qr({:?})", self.qr.packed.view())
    }
}

/// What [`qr_into`] writes.
pub enum QrOutputs<'a, T: Scalar, P: Place> {
    /// LAPACK's packed factors, and a column of scalars for each matrix.
    Packed([BatchMut<'a, T, P>; 2]),
    /// The first rows of R.
    R(BatchMut<'a, T, P>),
    /// The first columns of Q, at least one for each reflection, and as many rows of R.
    Both([BatchMut<'a, T, P>; 2]),
}

/// Factors each matrix of a batch, for front ends that allocate their own results. It does not wait.
pub fn qr_into<T: Scalar, P: Place>(device: &Device, a: BatchRef<T, P>, mut outputs: QrOutputs<T, P>) -> Result<()> {
    let (a, (m, n), len) = (a.placed(), a.shape(), a.len());
    let (_span, side) = (span("qr", a), m.min(n));
    device.run(work(a), &[a.location()], |exec| {
        let widths = widths::<T>(exec, side, None);
        let (q, r) = match &mut outputs {
            QrOutputs::Packed([factors, taus]) => {
                return exec.write(factors.view_mut().placed(), (false, Order::RowMajor), |factors| {
                    exec.write(taus.view_mut().placed(), (false, Order::RowMajor), |taus| {
                        geqrf(exec, Some(a), factors, (taus, None), widths)
                    })
                });
            }
            QrOutputs::R(r) => (None, r),
            QrOutputs::Both([q, r]) => (Some(q), r),
        };
        let (mut packed, mut taus) = (exec.allocate(m.saturating_mul(len), n)?, exec.allocate(len * side, 1)?);
        let mut grams = exec.allocate(if q.is_some() { len * side } else { 0 }, widths.block)?;
        let kept = (taus.members_mut(len), q.is_some().then(|| grams.members_mut(len)));
        geqrf(exec, Some(a), packed.members_mut(len), kept, widths)?;
        write_r(exec, packed.members(len), r.view_mut().placed())?;
        let reflectors = Reflectors { packed: packed.members(len), grams: grams.members(len) };
        q.map_or(Ok(()), |q| exec.write(q.view_mut().placed(), (false, Order::RowMajor), |q| reflectors.form(exec, q)))
    })
}
