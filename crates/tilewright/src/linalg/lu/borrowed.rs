//! Solutions and inverses from factors that the caller holds.

use super::getrs::getrs;
use super::status::LuStatus;
use crate::core::primitive::Sides;
use crate::core::summary::Summary;
use crate::core::view::Location;
use crate::core::{ViewsMut, trace};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::{BatchRef, Device, DeviceMat, Error, Host, Mat, MatRef, Operand, Order, Place, Result, Scalar};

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
    pivots: &'a [i32],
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
        let ((n, cols), len) = (packed.shape(), packed.len());
        if n != cols {
            return Err(Error::Shape(format!("solving needs square factors, not {n}×{cols}")));
        }
        if n.checked_mul(len) != Some(pivots.len()) {
            let (wanted, found) = (n as u128 * len as u128, pivots.len());
            return Err(Error::Shape(format!("the factors need {wanted} pivots, not {found}")));
        }
        let is_wrong =
            |&(row, &pivot): &(usize, &i32)| !usize::try_from(pivot).is_ok_and(|pivot| (row..n).contains(&pivot));
        if let Some((row, pivot)) = (0..n).cycle().zip(pivots).find(is_wrong) {
            let last = n - 1;
            return Err(Error::InvalidArgument(format!(
                "pivot {row} is {pivot}, but must be from {row} to {last}; pivots count from 0"
            )));
        }
        Ok(Self { packed, pivots, is_transposed: false })
    }

    /// The same factors, standing for `Aᵀ`.
    pub fn t(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// The same factors, standing for `Aᴴ`.
    pub fn adjoint(self) -> Self {
        Self { packed: self.packed.conj(), ..self.t() }
    }

    /// The first matrix that cannot be solved with.
    pub(super) fn first_irregular(self, device: &Device) -> Result<Option<(usize, LuStatus)>> {
        if self.pivots.is_empty() {
            return Ok(None);
        }
        let diagonals: Mat<T> = device.mover()?.copy_of(self.packed.diagonals(), Location::Host, Order::RowMajor)?;
        let status =
            |diagonal: &[T]| LuStatus::of(&Summary::of(diagonal.iter().map(|&pivot| (pivot, false, 0.0, 0.0))));
        Ok(diagonals
            .as_slice()
            .chunks(diagonals.cols())
            .map(status)
            .enumerate()
            .find(|&(_, status)| status != LuStatus::Regular))
    }

    /// Brings the factors to the engine that suits so many right sides at `location`, and lends `work` the solve.
    pub(super) fn on_engine<R>(
        self,
        device: &Device,
        (location, sides): (Location, usize),
        mut work: impl FnMut(&Exec, &dyn Fn(Sides<T>, ViewsMut<T>) -> Result<()>) -> Result<R>,
    ) -> Result<R> {
        let (Self { packed, pivots, is_transposed }, n, len) = (self, self.packed.shape().0, self.packed.len());
        device.run(Work::substitution::<T>(n, sides, 2).times(len), &[packed.location(), location], |exec| {
            let distances = Mat::from_fn(pivots.len(), 1, |row, _| i64::from(pivots[row]) - (row % n) as i64)?;
            let (factors, swaps): (_, DeviceMat<i64>) =
                (exec.read(packed.placed())?, exec.mover.moved_to(distances, exec.location())?);
            work(exec, &|b, x| getrs(exec, (factors.view(), swaps.members(len)), is_transposed, b, x))
        })
    }

    #[inline(never)]
    fn solution(self, device: &Device, b: Sides<T>, (location, sides): (Location, usize)) -> Result<Mat<T, P>> {
        let len = self.packed.len();
        match self.first_irregular(device)? {
            Some((index, LuStatus::Singular { pivot })) => {
                return Err(Error::Singular { pivot, member: (len > 1).then_some(index) });
            }
            found => found.map_or(Ok(()), |(_, status)| status.into_result())?,
        }
        self.on_engine(device, (location, sides), |exec, solve| {
            let mut x = exec.allocate_at(location, (self.pivots.len(), sides), Order::RowMajor)?;
            solve(b, x.members_mut(len)).map(|()| x)
        })
    }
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
        if b.rows() != factors.pivots.len() {
            let (wanted, found) = (factors.pivots.len(), b.rows());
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
