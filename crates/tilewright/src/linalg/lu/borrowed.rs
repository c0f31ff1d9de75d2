//! Solutions and inverses from factors that the caller holds.

use super::getrs::getrs;
use super::status::LuStatus;
use crate::core::primitive::{Inspection, Sides};
use crate::core::summary::Summary;
use crate::core::view::Location;
use crate::core::{View, ViewsMut, trace};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::linalg::triangular::summarise;
use crate::linalg::verdict::{Report, read_flagged};
use crate::{BatchRef, Device, Error, Host, Mat, MatRef, Operand, Order, Place, Result, Scalar};

/// Borrowed factors `P * A = L * U` of square matrices, as [`Lu::into_parts`](crate::Lu::into_parts), SciPy's
/// `lu_factor` or a stored file gives them.
///
/// ```
/// use tilewright::{Device, Factors, MatRef};
///
/// let dev = Device::cpu();
/// let (lu, pivots) = dev.lu(MatRef::row_major(&[0.0, 2.0, 4.0, 1.0], 2, 2)?)?.into_parts()?;
/// let factors = Factors::new(lu.view(), pivots.as_slice())?;
/// assert_eq!(dev.lu_solve(factors, &[4.0, 6.0])?.as_slice(), [1.0, 2.0]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Debug)]
pub struct Factors<'a, T: Scalar, P = Host> {
    packed: BatchRef<'a, T, P>,
    /// A column, which lives anywhere.
    pivots: View<'a, i32>,
    is_transposed: bool,
}

impl<T: Scalar, P> Copy for Factors<'_, T, P> {}
impl<T: Scalar, P> Clone for Factors<'_, T, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T: Scalar, P: Place> Factors<'a, T, P> {
    /// L and U [packed](crate::Lu::factors) in one matrix, and the [pivots](crate::Lu::pivots), counted from 0.
    pub fn new(packed: MatRef<'a, T, P>, pivots: &'a [i32]) -> Result<Self> {
        Self::batched(BatchRef::repeated(packed, 1), pivots)
    }

    /// The same for many matrices, with the pivots of each in turn.
    pub fn batched(packed: BatchRef<'a, T, P>, pivots: &'a [i32]) -> Result<Self> {
        let factors = Self::from_column(packed, MatRef::column(pivots))?;
        check_pivots(pivots, packed.shape().0).map(|()| factors)
    }

    /// The same for a column of pivots that may be on a GPU. The solve checks their range.
    #[doc(hidden)]
    pub fn from_column<Q: Place>(packed: BatchRef<'a, T, P>, pivots: MatRef<'a, i32, Q>) -> Result<Self> {
        let ((n, cols), len) = (packed.shape(), packed.len());
        if n != cols {
            return Err(Error::Shape(format!("solving needs square factors, not {n}×{cols}")));
        }
        if n.checked_mul(len).map(|rows| (rows, 1)) != Some(pivots.shape()) {
            let (wanted, found) = (n as u128 * len as u128, pivots.rows());
            return Err(Error::Shape(format!("the factors need {wanted} pivots, not {found}")));
        }
        Ok(Self { packed, pivots: pivots.placed(), is_transposed: false })
    }

    /// The same factors, standing for `Aᵀ`.
    pub fn t(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// The same factors, standing for `Aᴴ`.
    pub fn adjoint(self) -> Self {
        Self { packed: self.packed.conj(), ..self.t() }
    }

    /// Brings the factors to the engine that suits so many right sides at `location`, and lends `work` the solve. The
    /// engine checks the factors too, so the call waits only once, at its end.
    pub(super) fn on_engine<R>(
        self,
        device: &Device,
        (location, sides): (Location, usize),
        mut work: impl FnMut(&Exec, &dyn Fn(Sides<T>, ViewsMut<T>) -> Result<()>) -> Result<R>,
    ) -> Result<(R, Report)> {
        let (Self { packed, pivots, is_transposed }, n, len) = (self, self.packed.shape().0, self.packed.len());
        device.run(Work::substitution::<T>(n, sides, 2).times(len), &[packed.location(), location], |exec| {
            let (factors, rows) = (exec.read(packed.placed())?, exec.read(BatchRef::single(pivots))?);
            let (mut summaries, mut swaps) = (summarise(exec, factors.view(), None)?, exec.allocate(n * len, 1)?);
            if !pivots.is_empty() {
                let (pivots, swaps, summaries) = (rows.view().at(0), swaps.view_mut(), summaries.view_mut());
                exec.engine().of::<T>().inspect(Inspection::Swaps { n, pivots, swaps, summaries })?;
            }
            let found = work(exec, &|b, x| getrs(exec, (factors.view(), swaps.members(len)), is_transposed, b, x))?;
            let flagged = read_flagged(exec, summaries.view())?;
            if flagged.iter().any(|summary| summary.has(Summary::SUSPECT)) {
                check_pivots(exec.mover.on_host(pivots)?.as_slice(), n)?;
            }
            Ok((found, Report::of(&flagged)))
        })
    }

    #[inline(never)]
    fn solution(self, device: &Device, b: Sides<T>, (location, sides): (Location, usize)) -> Result<Mat<T, P>> {
        let len = self.packed.len();
        let (x, report) = self.on_engine(device, (location, sides), |exec, solve| {
            let mut x = exec.allocate_at(location, (self.pivots.rows(), sides), Order::RowMajor)?;
            solve(b, x.members_mut(len)).map(|()| x)
        })?;
        match report.irregular {
            Some((index, LuStatus::Singular { pivot })) => {
                Err(Error::Singular { pivot, member: (len > 1).then_some(index) })
            }
            found => found.map_or(Ok(()), |(_, status)| status.into_result()).map(|()| x),
        }
    }
}

fn check_pivots(pivots: &[i32], n: usize) -> Result<()> {
    let is_wrong = |&(row, &pivot): &(usize, &i32)| !usize::try_from(pivot).is_ok_and(|it| (row..n).contains(&it));
    (0..n).cycle().zip(pivots).find(is_wrong).map_or(Ok(()), |(row, pivot)| {
        let last = n - 1;
        Err(Error::InvalidArgument(format!(
            "pivot {row} is {pivot}, but must be from {row} to {last}; pivots count from 0"
        )))
    })
}

impl Device {
    /// Solves `A * X = B` as [`Lu::solve`](crate::Lu::solve) does. For a batch, the right sides and the solutions lie
    /// one below the other, and any matrix that cannot be solved with fails the call.
    pub fn lu_solve<T: Scalar, P: Place>(
        &self,
        factors: Factors<'_, T, P>,
        b: impl Operand<Elem = T, Place = P>,
    ) -> Result<Mat<T, P>> {
        let (b, len) = (b.as_view(), factors.packed.len());
        if b.rows() != factors.pivots.rows() {
            let (wanted, found) = (factors.pivots.rows(), b.rows());
            return Err(Error::Shape(format!("the factors have {wanted} rows, but the right side has {found}")));
        }
        let _span = trace::host_span(|| format!("solve {} {}×{}", T::DTYPE, b.rows(), b.cols()));
        factors.solution(self, Sides::Given(BatchRef::stacked(b.placed(), len)?), (b.location(), b.cols()))
    }

    /// The inverse, as [`Lu::inverse`](crate::Lu::inverse) gives it. Those of a batch lie one below the other.
    pub fn lu_inverse<T: Scalar, P: Place>(&self, factors: Factors<'_, T, P>) -> Result<Mat<T, P>> {
        let n = factors.packed.shape().0;
        let _span = trace::host_span(|| format!("inverse {} {n}×{n}", T::DTYPE));
        factors.solution(self, Sides::Identity, (factors.packed.location(), n))
    }
}
