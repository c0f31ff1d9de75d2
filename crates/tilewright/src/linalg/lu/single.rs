//! The factors of one matrix.

use std::fmt;
use std::marker::PhantomData;

use super::factored::{Factored, read_pivots};
use super::getrf::{LuOptions, getrf, is_worth_transposing};
use crate::core::primitive::Sides;
use crate::core::summary::Summary;
use crate::core::view::Op;
use crate::core::{Views, ViewsMut, trace};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::exec::stage::overwriting;
use crate::linalg::blocked::check_block;
use crate::linalg::condition::Solver;
use crate::{
    BatchMut, BatchRef, Device, DeviceMat, Error, Host, Mat, MatMut, MatRef, Operand, Order, Pivoting, Place, Resident,
    Result, Scalar,
};

/// A smaller matrix is copied even if it was moved in, which costs little and lets its solutions be refined.
const LEAST_BYTES_IN_PLACE: usize = 1 << 20;

/// The factors `P * A = L * U` of an m×n matrix. They stay on the device that computed them; `P` is where `A` lived.
pub struct Lu<T: Scalar, P: Place = Host> {
    lu: Factored<T>,
    pivots: Vec<usize>,
    /// How `A` was stored.
    order: Order,
    place: PhantomData<P>,
}

impl Device {
    /// Factors `a` with partial pivoting. An owned [`Mat`] of over 1 MiB is factored in place, and anything else is
    /// copied.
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
    #[doc(alias = "getrf")]
    pub fn lu<T: Scalar, P: Place>(&self, a: impl Operand<Elem = T, Place = P>) -> Result<Lu<T, P>> {
        self.lu_with(a, LuOptions::new())
    }

    /// As [`lu`](Self::lu), with a choice of pivoting and block size.
    pub fn lu_with<T: Scalar, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        options: LuOptions,
    ) -> Result<Lu<T, P>> {
        options.block.map(check_block).transpose()?;
        let ((m, n), location, mut a) = (a.as_view().shape(), a.as_view().location(), a.try_into_owned());
        let _span = trace::host_span(|| format!("lu {} {m}×{n}", T::DTYPE));
        let is_large = m * n * size_of::<T>() > LEAST_BYTES_IN_PLACE;
        let outcome = self.run(Work::factoring::<T>((m, n)), &[location], |exec| match &mut a {
            Ok(owned) if is_large && location == exec.location() => {
                Ok(Err((exec.clone(), overwriting(|| factor_in_place(exec, owned.members_mut(1), options, false))?)))
            }
            Ok(owned) => Lu::of(exec, owned.members(1), options).map(Ok),
            Err(borrowed) => Lu::of(exec, BatchRef::single(borrowed.as_view().placed()), options).map(Ok),
        })?;
        outcome.or_else(|(exec, found)| {
            let Ok(owned) = a else { unreachable!("only an owned matrix is factored in place") };
            let (order, is_transposed) =
                (owned.view().layout().nearest_order(), is_worth_transposing(owned.members(1)));
            let factors = if is_transposed { owned.into_transposed() } else { owned }.placed();
            Lu::new(Factored::from_parts(&exec, factors, found, 1), None, order, options)
        })
    }

    /// Overwrites `a` with its [factors](Lu::factors), as LAPACK's `getrf` does, and returns the
    /// [pivots](Lu::pivots). It needs no second matrix where `a` lives.
    ///
    /// If a GPU fails on the way, an `a` in host memory is unchanged unless the error is
    /// [`PartlyWritten`](crate::Error::PartlyWritten).
    ///
    /// ```
    /// let mut a = [0.0, 2.0, 4.0, 1.0];
    /// let pivots = tilewright::Device::cpu().lu_in_place(tilewright::MatMut::row_major(&mut a, 2, 2)?)?;
    /// assert_eq!((a, pivots), ([4.0, 1.0, 0.0, 2.0], vec![1, 1]));
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn lu_in_place<T: Scalar, P: Place>(&self, a: MatMut<'_, T, P>) -> Result<Vec<usize>> {
        let ((m, n), location, mut a) = (a.shape(), a.view().location(), BatchMut::single(a.placed::<Resident>()));
        let _span = trace::host_span(|| format!("lu {} {m}×{n}", T::DTYPE));
        self.run(Work::factoring::<T>((m, n)), &[location], |exec| {
            overwriting(|| {
                exec.write(a.view_mut(), (true, Order::RowMajor), |a| {
                    read_pivots(exec, &factor_in_place(exec, a, LuOptions::new(), true)?.0, m.min(n))
                })
            })
        })
    }
}

/// A matrix that [is worth transposing](is_worth_transposing) is left so, unless its caller `keeps_layout`. Such a caller
/// has no use for the summary.
#[inline(never)]
fn factor_in_place<T: Scalar>(
    exec: &Exec,
    a: ViewsMut<T>,
    options: LuOptions,
    keeps_layout: bool,
) -> Result<(DeviceMat<i64>, DeviceMat<f64>)> {
    let (exec, is_transposed) = (&exec.for_factoring::<T>(a.shape(), 1), is_worth_transposing(a.view()));
    let mut a = if is_transposed { a.t() } else { a };
    let transpose =
        |a: &mut ViewsMut<T>| if is_transposed { exec.engine().of().transpose(a.at_mut(0)) } else { Ok(()) };
    transpose(&mut a)?;
    let found = getrf(exec, None, a.view_mut(), options, !keeps_layout);
    if keeps_layout || found.is_err() { transpose(&mut a).and(found) } else { found }
}

pub(in crate::linalg) fn not_square(wanted: &str, (m, n): (usize, usize)) -> Error {
    let advice = if wanted == "solving" { "; `lstsq` takes any shape" } else { "" };
    Error::Shape(format!("{wanted} needs a square matrix, not {m}×{n}{advice}"))
}

pub(in crate::linalg) fn check_right_side(n: usize, rows: usize) -> Result<()> {
    if rows != n {
        return Err(Error::Shape(format!("the matrix is {n}×{n}, but the right side has {rows} rows")));
    }
    Ok(())
}

impl<T: Scalar, P: Place> Lu<T, P> {
    pub(super) fn of(exec: &Exec, a: Views<T>, options: LuOptions) -> Result<Self> {
        Self::new(Factored::of(exec, a, options)?, Some(a), a.nearest_order(), options)
    }

    /// `a` is what was factored, if that still exists.
    #[inline(never)]
    fn new(mut lu: Factored<T>, a: Option<Views<T>>, order: Order, options: LuOptions) -> Result<Self> {
        let pivots = if options.pivoting == Pivoting::Partial {
            lu.review_with_pivots(a)?
        } else {
            lu.review_in_place(a)?;
            (0..lu.swaps.rows()).collect()
        };
        let lu = Self { lu, pivots, order, place: PhantomData };
        if options.pivoting == Pivoting::None && lu.first_zero_pivot().is_some() {
            lu.check_no_breakdown()?;
        }
        Ok(lu)
    }

    /// The shape of the factored matrix.
    pub fn shape(&self) -> (usize, usize) {
        self.lu.factors.shape()
    }

    /// A copy of both factors in one matrix, as LAPACK packs them: U on and above the diagonal, and L, without its
    /// diagonal of ones, below.
    pub fn factors(&self) -> Result<Mat<T, P>> {
        self.lu.exec.mover.copy_of(self.lu.factors.view(), self.lu.exec.location_for::<P>(), self.order)
    }

    /// The same factors, where they are kept.
    #[doc(hidden)]
    pub fn packed(&self) -> MatRef<'_, T, Resident> {
        self.lu.factors.view()
    }

    /// Whether element growth has spoiled the factors, so that a solve needs the matrix too.
    #[doc(hidden)]
    pub fn has_grown(&self) -> bool {
        self.lu.flagged.iter().any(Summary::is_spoiled)
    }

    /// The [factors](Self::factors) and a row of the [pivots](Self::pivots), as SciPy's `lu_factor` gives them. Factors
    /// that are already where `A` lived are not copied.
    pub fn into_parts(self) -> Result<(Mat<T, P>, Mat<i32, P>)> {
        if let Some(row) = self.pivots.iter().find(|&&row| i32::try_from(row).is_err()) {
            return Err(Error::Shape(format!("pivot {row} does not fit i32")));
        }
        self.lu.into_parts()
    }

    /// Row `i` was exchanged with row `pivots()[i]`, for each `i` in turn. This is LAPACK's convention, counted from
    /// 0 as in SciPy.
    pub fn pivots(&self) -> &[usize] {
        &self.pivots
    }

    /// The index of the first exact zero on the diagonal of U, if there is one.
    pub fn first_zero_pivot(&self) -> Option<usize> {
        self.lu
            .flagged
            .first()
            .filter(|summary| summary.has(Summary::SINGULAR))
            .map(|summary| summary.first_zero as usize)
    }

    /// Solves `A * X = B` for every column of `b`. The solution lives where `b` does.
    ///
    /// A zero pivot gives [`Error::Singular`]. A matrix that is singular but for rounding does not:
    /// compare [`rcond`](Self::rcond) with [`UNIT_ROUNDOFF`](crate::Float::UNIT_ROUNDOFF) to find out. If element growth has spoiled the
    /// factors, or has made a pivot zero, the solution is refined, or else found by QR.
    #[doc(alias = "getrs")]
    pub fn solve<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.solve_system(Op::PLAIN, b.as_view())
    }

    /// Solves `Aᵀ * X = B`, as [`solve`](Self::solve) does for `A`.
    pub fn solve_transposed<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.solve_system(Op::TRANSPOSE, b.as_view())
    }

    /// The same for `Aᴴ * X = B`.
    pub fn solve_adjoint<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.solve_system(Op::ADJOINT, b.as_view())
    }

    /// The inverse of `A`. To solve a system, [`solve`](Self::solve) is faster and more accurate.
    #[doc(alias = "getri")]
    pub fn inverse(&self) -> Result<Mat<T, P>> {
        let n = self.order("an inverse")?;
        let _span = trace::host_span(|| format!("inverse {} {n}×{n}", T::DTYPE));
        self.lu.check_solvable()?;
        self.lu.solution(Op::PLAIN, Sides::Identity, self.lu.exec.location_for::<P>())
    }

    /// An estimate of `1 / (‖A‖₁ * ‖A⁻¹‖₁)`, from a few solves. Below [`UNIT_ROUNDOFF`](crate::Float::UNIT_ROUNDOFF), a solution may have no
    /// correct digit. It is 0 for a singular matrix and NaN for one that is not finite.
    #[doc(alias = "gecon")]
    pub fn rcond(&self) -> Result<T::Real> {
        self.order("a condition number")?;
        Ok(self.lu.rconds()?[0])
    }

    /// The determinant. It is infinite or zero only if the true value is out of range; then use
    /// [`slogdet`](Self::slogdet).
    pub fn det(&self) -> Result<T> {
        self.order("a determinant")?;
        Ok(self.lu.determinants()?[0].det())
    }

    /// The determinant's sign, whose modulus is 1, and the natural logarithm of its magnitude. A singular matrix gives
    /// `(0, -inf)`.
    pub fn slogdet(&self) -> Result<(T, T::Real)> {
        self.order("a determinant")?;
        Ok(self.lu.determinants()?[0].slogdet())
    }

    fn solve_system<Q: Place>(&self, op: Op, b: MatRef<T, Q>) -> Result<Mat<T, Q>> {
        check_right_side(self.order("solving")?, b.rows())?;
        let _span = trace::host_span(|| format!("solve {} {}×{}", T::DTYPE, b.rows(), b.cols()));
        self.lu.check_solvable()?;
        self.lu.solution(op, Sides::Given(BatchRef::single(b.placed())), b.location())
    }

    /// Without row exchanges, a zero pivot is harmless only if there is nothing below it to eliminate.
    fn check_no_breakdown(&self) -> Result<()> {
        let (factors, mover) = (self.lu.factors.view(), &self.lu.exec.mover);
        for (pivot, _) in
            mover.on_host(factors.diagonal())?.as_slice().iter().enumerate().filter(|(_, value)| value.is_zero())
        {
            if !mover
                .on_host(factors.sub(pivot + 1..factors.rows(), pivot..pivot + 1))?
                .as_slice()
                .iter()
                .all(T::is_zero)
            {
                return Err(Error::NeedsPivoting { pivot });
            }
        }
        Ok(())
    }

    /// The order of a square matrix. `wanted` names what a rectangular one does not have.
    fn order(&self, wanted: &str) -> Result<usize> {
        match self.shape() {
            (m, n) if m == n => Ok(n),
            (m, n) => Err(not_square(wanted, (m, n))),
        }
    }
}

impl<T: Scalar, P: Place> fmt::Debug for Lu<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lu({:?})", self.lu.factors.view())
    }
}
