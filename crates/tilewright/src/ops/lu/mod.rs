//! LU factorisation, and what follows from the factors.

mod batch;
mod borrowed;
mod condition;
mod determinant;
mod factor;
mod in_place;
mod refine;
mod solve;
mod status;
mod substitute;

use std::fmt;
use std::marker::PhantomData;

pub use batch::LuBatch;
pub use borrowed::Factors;
pub use refine::{Fallback, Refined};
pub use status::LuStatus;

use crate::backend::Backend;
use crate::choice::Work;
use crate::cuda::Route;
use crate::primitive::{Norm, larger};
use crate::streaming::Reason;
use crate::trace;
use crate::view::Location;
use crate::{BatchMut, Device, DeviceMat, Error, Float, Host, Mat, Operand, Order, Pivoting, Place, Result};
use factor::Elimination;

/// Settings for [`Device::lu_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct LuOptions {
    pivoting: Pivoting,
    block: Option<usize>,
}

impl LuOptions {
    /// Partial pivoting, and the block size that suits the device.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how pivots are chosen.
    pub fn pivoting(self, pivoting: Pivoting) -> Self {
        Self { pivoting, ..self }
    }

    /// Sets the number of columns in each block step.
    pub fn block(self, columns: usize) -> Self {
        Self { block: Some(columns), ..self }
    }
}

/// The factors `P * A = L * U` of an m×n matrix. They stay on the device that computed them; `P` is where `A` lived.
pub struct Lu<T: Float, P: Place = Host> {
    backend: Backend,
    factors: DeviceMat<T>,
    /// The pivots as the back end reads them: each row's distance to its partner.
    swaps: DeviceMat<i64>,
    pivots: Vec<usize>,
    diagonal: Vec<T>,
    status: LuStatus,
    /// For the 1-norm of a square `A`, taken before it was overwritten.
    column_sums: DeviceMat<f64>,
    /// How `A` was stored.
    order: Order,
    place: PhantomData<P>,
}

impl Device {
    /// Factors `a` with partial pivoting. An owned [`Mat`] is factored in place, and anything else is copied.
    ///
    /// The factorisation finishes on a singular matrix, and records its [first zero pivot](Lu::first_zero_pivot).
    /// The call waits for the device, since it reads the pivots back. A host matrix that does not fit the
    /// [memory limit](Self::with_memory_limit) stays on the host, as its factors then do.
    ///
    /// ```
    /// use tilewright::{Device, MatRef};
    ///
    /// let lu = Device::cpu().lu(MatRef::row_major(&[0.0, 2.0, 4.0, 1.0], 2, 2)?)?;
    /// assert_eq!(lu.solve(&[4.0, 6.0])?.as_slice(), [1.0, 2.0]);
    /// assert_eq!(lu.det()?, -8.0);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn lu<T: Float, P: Place>(&self, a: impl Operand<Elem = T, Place = P>) -> Result<Lu<T, P>> {
        self.lu_with(a, LuOptions::new())
    }

    /// As [`lu`](Self::lu), with a choice of pivoting and block size.
    pub fn lu_with<T: Float, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        options: LuOptions,
    ) -> Result<Lu<T, P>> {
        if options.block == Some(0) {
            return Err(Error::InvalidArgument("the block size must be at least 1".into()));
        }
        let ((m, n), locations) = (a.as_view().shape(), [a.as_view().location()]);
        let _span = trace::host_span(|| format!("lu {} {m}×{n}", T::DTYPE));
        let backend = self.backend(&locations, Work::factoring::<T>((m, n)))?;
        let bytes = bytes_on_card::<T>((m, n));
        Lu::new(if P::IS_HOST { backend.for_operands(&locations, Reason::Size, bytes)? } else { backend }, a, options)
    }
}

/// Beside the matrix, there is a pivot and a sum for each column.
fn bytes_on_card<T>((m, n): (usize, usize)) -> f64 {
    (m as f64 * size_of::<T>() as f64 + 16.0) * n as f64
}

/// The operand as a matrix on the back end that may be overwritten.
fn take<T: Float>(a: impl Operand<Elem = T>, backend: &Backend) -> Result<DeviceMat<T>> {
    backend.arrange_for_lu(match a.try_into_owned() {
        Ok(owned) => backend.mover.moved_to(owned, backend.location())?,
        Err(borrowed) => backend.copy_of(borrowed.as_view(), Order::RowMajor)?,
    })
}

/// NaN if there is one.
fn largest(magnitudes: &[f64]) -> f64 {
    magnitudes.iter().copied().fold(0.0, larger)
}

impl<T: Float, P: Place> Lu<T, P> {
    fn new(backend: Backend, a: impl Operand<Elem = T>, options: LuOptions) -> Result<Self> {
        let ((m, n), order) = (a.as_view().shape(), a.as_view().layout().nearest_order());
        // Looking ahead needs the priority of our own stream, which a caller's may lack.
        let _route = backend.looks_ahead((m, n), 1).then(Route::own);
        let own = backend.for_factoring::<T>((m, n));
        let worker = own.as_ref().unwrap_or(&backend);
        let (mut factors, mut swaps) = (take(a, worker)?, worker.allocate(m.min(n), 1)?);
        let column_sums = worker.column_norms(factors.view().sub(0..m, 0..if m == n { n } else { 0 }), Norm::Sum)?;
        let elimination =
            Elimination { backend: worker, pivoting: options.pivoting, block: options.block, may_look_ahead: true };
        elimination.factor(BatchMut::single(factors.view_mut()), BatchMut::single(swaps.view_mut()))?;

        let diagonal = backend.mover.read_column(factors.view().diagonal(), |_, pivot| pivot)?;
        let pivots = match options.pivoting {
            Pivoting::Partial => backend.mover.read_column(swaps.view(), |row, distance| row + distance as usize)?,
            Pivoting::None => (0..m.min(n)).collect(),
        };
        let status = LuStatus::of(&diagonal);
        let lu = Self { backend, factors, swaps, pivots, diagonal, status, column_sums, order, place: PhantomData };
        if options.pivoting == Pivoting::None {
            lu.check_no_breakdown()?;
        }
        Ok(lu)
    }

    /// The shape of the factored matrix.
    pub fn shape(&self) -> (usize, usize) {
        self.factors.shape()
    }

    /// A copy of both factors in one matrix, as LAPACK packs them: U on and above the diagonal, and L, without its
    /// diagonal of ones, below.
    pub fn factors(&self) -> Result<Mat<T, P>> {
        let location = if P::IS_HOST { Location::Host } else { self.backend.location() };
        self.backend.mover.copy_of(self.factors.view(), location, self.order)
    }

    /// The [factors](Self::factors) and a row of the [pivots](Self::pivots), as SciPy's `lu_factor` gives them. Factors
    /// that are already where `A` lived are not copied.
    pub fn into_parts(self) -> Result<(Mat<T, P>, Mat<i32, P>)> {
        let narrow =
            |&row: &usize| i32::try_from(row).map_err(|_| Error::Shape(format!("pivot {row} does not fit i32")));
        let pivots = self.pivots.iter().map(narrow).collect::<Result<Vec<_>>>()?;
        let pivots = Mat::from_vec(pivots, 1, self.pivots.len(), Order::RowMajor)?;
        let (mover, location) =
            (&self.backend.mover, if P::IS_HOST { Location::Host } else { self.backend.location() });
        Ok((mover.deliver(self.factors)?, mover.moved_to(pivots, location)?))
    }

    /// Row `i` was exchanged with row `pivots()[i]`, for each `i` in turn. This is LAPACK's convention, counted from
    /// 0 as in SciPy.
    pub fn pivots(&self) -> &[usize] {
        &self.pivots
    }

    /// The index of the first exact zero on the diagonal of U, if there is one.
    pub fn first_zero_pivot(&self) -> Option<usize> {
        self.diagonal.iter().position(T::is_zero)
    }

    /// Without row exchanges, a zero pivot is harmless only if there is nothing below it to eliminate.
    fn check_no_breakdown(&self) -> Result<()> {
        for pivot in (0..self.diagonal.len()).filter(|&pivot| self.diagonal[pivot].is_zero()) {
            let below = self
                .backend
                .mover
                .on_host(self.factors.view().sub(pivot + 1..self.factors.rows(), pivot..pivot + 1))?;
            if !below.as_slice().iter().all(T::is_zero) {
                return Err(Error::NeedsPivoting { pivot });
            }
        }
        Ok(())
    }

    /// The order of a square matrix. `wanted` names what a rectangular one does not have.
    fn order(&self, wanted: &str) -> Result<usize> {
        match self.shape() {
            (m, n) if m == n => Ok(n),
            (m, n) => Err(Error::Shape(format!("{wanted} needs a square matrix, not {m}×{n}"))),
        }
    }
}

impl<T: Float, P: Place> fmt::Debug for Lu<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lu({:?})", self.factors.view())
    }
}
