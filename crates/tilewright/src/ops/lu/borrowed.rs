//! Solutions and inverses from factors that the caller holds.

use super::LuStatus;
use super::substitute::{Substitution, System};
use crate::choice::Work;
use crate::streaming::Reason;
use crate::view::Location;
use crate::{BatchMut, BatchRef, Device, DeviceMat, Error, Float, Host, Mat, MatRef, Operand, Order, Place, Result};
use crate::{Resident, trace};

/// Borrowed factors `P * A = L * U` of square matrices, as [`Lu::into_parts`](super::Lu::into_parts), SciPy's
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
pub struct Factors<'a, T: Float, P = Host> {
    packed: BatchRef<'a, T, P>,
    pivots: &'a [i32],
    system: System,
}

impl<T: Float, P> Copy for Factors<'_, T, P> {}
impl<T: Float, P> Clone for Factors<'_, T, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T: Float, P: Place> Factors<'a, T, P> {
    /// L and U [packed](super::Lu::factors) in one matrix, and the [pivots](super::Lu::pivots), counted from 0.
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
        Ok(Self { packed, pivots, system: System::Plain })
    }

    /// The same factors, standing for `Aᵀ`.
    pub fn t(self) -> Self {
        Self { system: if self.system == System::Plain { System::Transposed } else { System::Plain }, ..self }
    }
}

impl Device {
    /// Solves `A * X = B` as [`Lu::solve`](super::Lu::solve) does. For a batch, the right sides and the solutions lie
    /// one below the other, and any matrix that cannot be solved with fails the call.
    pub fn lu_solve<T: Float, P: Place>(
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
        self.substitute(factors, (b.location(), b.cols()), |substitution| {
            let mut x = substitution.backend.copy_of(b, Order::RowMajor)?;
            substitution.solve(factors.system, BatchMut::stacked(x.view_mut(), len)?).map(|()| x)
        })
    }

    /// The inverse, as [`Lu::inverse`](super::Lu::inverse) gives it. Those of a batch lie one below the other.
    pub fn lu_inverse<T: Float, P: Place>(&self, factors: Factors<'_, T, P>) -> Result<Mat<T, P>> {
        let ((n, _), len) = (factors.packed.shape(), factors.packed.len());
        let _span = trace::host_span(|| format!("inverse {} {n}×{n}", T::DTYPE));
        self.substitute(factors, (factors.packed.location(), n), |substitution| {
            let (backend, inverses) = (substitution.backend, substitution.inverses()?);
            match factors.system {
                System::Plain => Ok(inverses),
                System::Transposed => {
                    backend.mover.stack_of(BatchRef::stacked(inverses.view(), len)?.t(), backend.location())
                }
            }
        })
    }

    /// Checks the factors, and brings them to the back end that suits so many right sides.
    fn substitute<T: Float, P: Place>(
        &self,
        given @ Factors { packed, pivots, .. }: Factors<T, P>,
        (location, sides): (Location, usize),
        solve: impl FnOnce(Substitution<T>) -> Result<DeviceMat<T>>,
    ) -> Result<Mat<T, P>> {
        let (n, len, locations) = (packed.shape().0, packed.len(), [packed.location(), location]);
        let work = Work::substitution::<T>(n, sides, 2).times(len);
        let mut backend = self.backend(&locations, work)?;
        if pivots.is_empty() {
            return backend.mover.deliver(backend.allocate(0, sides)?);
        }
        let diagonals: Mat<T> = backend.mover.copy_of(packed.diagonals(), Location::Host, Order::RowMajor)?;
        diagonals.as_slice().chunks(n).try_for_each(|diagonal| LuStatus::of(diagonal).into_result())?;
        if P::IS_HOST {
            backend = backend.for_operands(&locations, Reason::Size, work.held_bytes + 8.0 * pivots.len() as f64)?;
        }
        if let Some(card) = backend.card().filter(|_| len > 1) {
            let cpu = self.cpu_if_auto().ok_or_else(|| card.too_small(work.held_bytes as u128))?;
            return cpu.substitute(given, (location, sides), solve);
        }

        let distances = Mat::from_fn(pivots.len(), 1, |row, _| i64::from(pivots[row]) - (row % n) as i64)?;
        let swaps: DeviceMat<i64> = backend.mover.moved_to(distances, backend.location())?;
        let is_elsewhere = packed.location() != backend.location();
        let copy =
            is_elsewhere.then(|| backend.mover.stack_of::<_, _, Resident>(packed, backend.location())).transpose()?;
        let factors = copy.as_ref().map_or(Ok(packed.placed()), |copy| BatchRef::stacked(copy.view(), len))?;
        let x = solve(Substitution { backend: &backend, factors, swaps: BatchRef::stacked(swaps.view(), len)? })?;
        backend.mover.deliver(x)
    }
}
