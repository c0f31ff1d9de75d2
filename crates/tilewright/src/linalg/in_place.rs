//! The BLAS's and LAPACK's jobs on one triangle of a matrix in host memory. The other triangle is never written.
//!
//! If a GPU fails on the way, the output is unchanged unless the error is [`Error::PartlyWritten`](crate::Error).

use super::cholesky::factors::invert;
use super::cholesky::potrf::potrf;
use super::symmetric::update_lower;
use super::triangular::{Triangle, halve, summarise};
use super::verdict::read_flagged;
use crate::core::primitive::{Above, BatchedGemm, Diagonal, Norm, Uplo};
use crate::core::summary::Summary;
use crate::core::{Views, ViewsMut};
use crate::exec::cost::Work;
use crate::exec::stage::{Exec, overwriting};
use crate::{BatchMut, BatchRef, Device, DeviceMat, MatMut, MatRef, Result, Scalar};

/// The largest square on the diagonal that is taken whole.
const LEAF: usize = 256;

/// Room for a square in the engine's memory, in the order that `like` is quickest to copy in.
fn square_like<T: Scalar>(exec: &Exec, like: MatRef<T>) -> Result<DeviceMat<T>> {
    exec.allocate_at(exec.location(), like.shape(), like.layout().nearest_order())
}

fn store_lower<T: Scalar>(exec: &Exec, source: Views<T>, mut target: MatMut<T>) -> Result<()> {
    let n = target.rows();
    if n <= LEAF {
        let square = exec.mover.on_host(source.at(0))?;
        for (i, j) in (0..n).flat_map(|j| (j..n).map(move |i| (i, j))) {
            *target.get_mut(i, j).expect("it is square") = square[(i, j)];
        }
        return Ok(());
    }
    let half = halve(n, LEAF);
    exec.copy(source.block(half..n, 0..half), BatchMut::single(target.view_mut().block(half..n, 0..half)?.placed()))?;
    [0..half, half..n].into_iter().try_for_each(|part| {
        store_lower(exec, source.block(part.clone(), part.clone()), target.view_mut().block(part.clone(), part)?)
    })
}

/// The lower triangle of `c = alpha * a * aᵀ + beta * c`, or of the same with `aᴴ`.
#[doc(alias = "syrk")]
pub fn update_triangle<T: Scalar>(
    device: &Device,
    is_hermitian: bool,
    (alpha, beta): (T, T),
    a: MatRef<T>,
    mut c: MatMut<T>,
) -> Result<()> {
    let above = if is_hermitian { Above::Adjoint } else { Above::Mirrored };
    device.run(Work::symmetric_product::<T>(a.rows(), a.cols()), &[], |exec| {
        let (a, mut result) = (exec.read(BatchRef::single(a.placed()))?, square_like(exec, c.view())?);
        if !beta.is_zero() {
            exec.copy_lower(BatchRef::single(c.view().placed()), result.members_mut(1), above)?;
        }
        update_lower(exec.engine(), above, alpha, a.view(), beta, result.members_mut(1))?;
        if is_hermitian && T::IS_COMPLEX {
            exec.engine().of().copy_lower(None, result.members_mut(1), above)?;
        }
        overwriting(|| store_lower(exec, result.members(1), c.view_mut()))
    })
}

/// Overwrites a lower triangle with its Cholesky factor. It gives the row of the first pivot that is not positive, and
/// then only the rows before that one are right.
#[doc(alias = "potrf")]
pub fn cholesky_in_place<T: Scalar>(device: &Device, mut a: MatMut<T>) -> Result<Option<usize>> {
    device.run(Work::cholesky::<T>(a.rows(), 0), &[], |exec| {
        let mut factor = square_like(exec, a.view())?;
        potrf(exec, Some(BatchRef::single(a.view().placed())), factor.members_mut(1), None)?;
        let flagged = read_flagged(exec, summarise(exec, factor.members(1), None)?.view())?;
        overwriting(|| store_lower(exec, factor.members(1), a.view_mut()))?;
        Ok(flagged.first().filter(|summary| summary.has(Summary::SINGULAR)).map(|summary| summary.first_zero as usize))
    })
}

/// Overwrites a lower Cholesky factor with the lower triangle of its matrix's inverse.
#[doc(alias = "potri")]
pub fn invert_cholesky<T: Scalar>(device: &Device, mut factor: MatMut<T>) -> Result<()> {
    device.run(Work::solving::<T>(factor.rows(), factor.rows()), &[], |exec| {
        let mut inverse = square_like(exec, factor.view())?;
        invert(exec, exec.read(BatchRef::single(factor.view().placed()))?.view(), inverse.members_mut(1))?;
        overwriting(|| store_lower(exec, inverse.members(1), factor.view_mut()))
    })
}

/// Overwrites `b` with its product with a triangle of `a`, times `alpha`. The shapes must agree.
#[doc(alias = "trmm")]
pub fn multiply_triangular<T: Scalar>(
    device: &Device,
    alpha: T,
    a: MatRef<T>,
    triangle: Triangle,
    b: MatMut<T>,
) -> Result<()> {
    let (a, mut b) = if triangle.is_on_the_right { (a.t(), b.t()) } else { (a, b) };
    device.run(Work::substitution::<T>(b.rows(), b.cols(), 1), &[], |exec| {
        let (a, order) = (exec.read(BatchRef::single(a.placed()))?, b.view().layout().nearest_order());
        let mut product: DeviceMat<T> = exec.allocate_at(exec.location(), b.shape(), order)?;
        let given = exec.read(BatchRef::single(b.view().placed()))?;
        // The zeros of a square that is taken whole would spread an Inf or a NaN of `b`.
        let sums = exec.to_host(exec.column_norms(given.view(), Norm::Sum)?)?;
        let leaf = if sums.as_slice().iter().all(|sum| sum.is_finite()) { LEAF } else { 1 };
        multiply(exec, alpha, (a.view(), triangle.on_the_left(), leaf), given.view(), product.members_mut(1))?;
        drop(given);
        overwriting(|| exec.copy(product.members(1), BatchMut::single(b.view_mut().placed())))
    })
}

fn multiply<T: Scalar>(
    exec: &Exec,
    alpha: T,
    (a, form, leaf): (Views<T>, (Uplo, Diagonal), usize),
    b: Views<T>,
    mut c: ViewsMut<T>,
) -> Result<()> {
    let ((n, sides), (uplo, diagonal)) = (b.shape(), form);
    if n <= leaf {
        let (mut square, is_upper) = (exec.allocate(n, n)?, uplo == Uplo::Upper);
        let above = if diagonal == Diagonal::Unit { Above::Unit } else { Above::Zero };
        exec.copy_lower(if is_upper { a.t() } else { a }, square.members_mut(1), above)?;
        let a = if is_upper { square.members(1).t() } else { square.members(1) };
        return exec.engine().multiply(BatchedGemm { alpha, a, b, beta: T::zero(), c });
    }
    let half = halve(n, leaf);
    for part in [0..half, half..n] {
        let (a, b) = (a.block(part.clone(), part.clone()), b.block(part.clone(), 0..sides));
        multiply(exec, alpha, (a, form, leaf), b, c.view_mut().block(part, 0..sides))?;
    }
    let (rows, cols) = if uplo == Uplo::Lower { (half..n, 0..half) } else { (0..half, half..n) };
    let (a, b, c) = (a.block(rows.clone(), cols.clone()), b.block(cols, 0..sides), c.block(rows, 0..sides));
    exec.engine().multiply(BatchedGemm { alpha, a, b, beta: T::one(), c })
}
