//! The corrected seminormal equations of Björck, for a tall matrix whose columns are far from dependent. R comes from
//! `Aᴴ * A`, at half of Householder's arithmetic and in one pass, and refinement wins back the digits that this loses.

use num_traits::Float as _;

use crate::core::complex::Arithmetic;
use crate::core::primitive::{Above, BatchedGemm, Diagonal, Norm, Sides, Trsm, Uplo, larger};
use crate::core::{Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::linalg::cholesky::potrf;
use crate::linalg::symmetric::update_lower;
use crate::linalg::triangular::{solve, substitute};
use crate::{BatchRef, Float, Result, Scalar};

/// Each correction reads the matrix twice, and this many cost about what Householder's method does.
const MOST_CORRECTIONS: f64 = 6.0;
/// In a smaller matrix, the further steps cost more than they save.
const LEAST_ENTRIES: usize = 1 << 18;

/// Solves one system in the engine's memory, and gives its residuals. If it cannot show beforehand that the matrix has
/// full rank and that the solution will be as accurate as QR's, it gives nothing and leaves `x` alone.
#[inline(never)]
pub(super) fn lstsq<T: Scalar>(
    exec: &Exec,
    a: Views<T>,
    b: Views<T>,
    x: ViewsMut<T>,
    rcond: f64,
) -> Result<Option<Vec<f64>>> {
    let (engine, (m, n), sides) = (exec.engine(), a.shape(), b.shape().1);
    let suits = a.len() == 1 && m >= 4 * n && m * n >= LEAST_ENTRIES && (1..=n.div_ceil(8)).contains(&sides);
    // The bound on the error of Aᴴ * A, which `corrections` needs to be small, is at least this.
    if !suits || corrections::<T>(m, n, n as f64).is_none() {
        return Ok(None);
    }
    let (mut lower, mut inverse) = (exec.allocate(n, n)?, exec.allocate(n, n)?);
    update_lower(engine, Above::Adjoint, T::one(), a.adjoint(), T::zero(), lower.members_mut(1))?;
    engine.of().copy_lower(None, lower.members_mut(1), Above::Zero)?;
    potrf(exec, None, lower.members_mut(1), None)?;
    engine.set_identity(inverse.members_mut(1))?;
    let lower = lower.members(1);
    solve(engine, Trsm { a: lower, uplo: Uplo::Lower, diagonal: Diagonal::Stored, b: inverse.members_mut(1) })?;

    // The rows of L are as long as the columns of A.
    let squares = |of: Views<T>| exec.column_norms(of, Norm::Squares).and_then(|sums| exec.to_host(sums));
    let (columns, inverses, tops) =
        (squares(lower.t())?, squares(inverse.members(1))?, tall_norms(exec, b, Norm::Largest, larger)?);
    let (columns, inverses) = (columns.as_slice(), inverses.as_slice());
    let most = T::Real::max_value().widen().powf(0.25);
    let is_moderate = |size: f64| (1.0 / most..most).contains(&size);
    let is_in_range = columns.iter().all(|square| is_moderate(square.sqrt()))
        && tops.iter().all(|&top| top == 0.0 || is_moderate(top));
    let has_full_rank = (columns.iter().sum::<f64>() * inverses.iter().sum::<f64>()).sqrt() * 2.0 * rcond < 1.0;
    let steps = corrections::<T>(m, n, columns.iter().zip(inverses).map(|(column, inverse)| column * inverse).sum());
    let Some(steps) = steps.filter(|_| is_in_range && has_full_rank) else { return Ok(None) };

    let (mut solution, mut step, mut residual) =
        (exec.allocate(n, sides)?, exec.allocate(n, sides)?, exec.allocate(m, sides)?);
    // A product with this adds a step to the solution.
    let mut identity = exec.allocate(sides, sides)?;
    engine.set_identity(identity.members_mut(1))?;
    exec.copy(b, residual.members_mut(1))?;
    for turn in 0..=steps {
        let (alpha, beta) = (T::one(), T::zero());
        engine.multiply(BatchedGemm { alpha, a: a.adjoint(), b: residual.members(1), beta, c: step.members_mut(1) })?;
        let triangles = [(false, Uplo::Lower), (true, Uplo::Upper)];
        substitute(exec, lower, Diagonal::Stored, &triangles, Sides::InPlace, step.members_mut(1))?;
        let (a_step, kept) = (step.members(1), if turn == 0 { beta } else { alpha });
        engine.multiply(BatchedGemm {
            alpha,
            a: a_step,
            b: identity.members(1),
            beta: kept,
            c: solution.members_mut(1),
        })?;
        exec.copy(b, residual.members_mut(1))?;
        engine.subtract_products(a, solution.members(1), residual.members_mut(1))?;
    }
    exec.copy(solution.members(1), x)?;
    tall_norms(exec, residual.members(1), Norm::Squares, |a, b| a + b).map(Some)
}

/// A few long columns keep a GPU busy only as a batch of their stretches.
fn tall_norms<T: Scalar>(exec: &Exec, a: Views<T>, norm: Norm, join: fn(f64, f64) -> f64) -> Result<Vec<f64>> {
    const STRETCH: usize = 1024;
    let ((rows, cols), count) = (a.shape(), a.shape().0 / STRETCH);
    let whole = BatchRef::stacked(a.at(0).sub(0..count * STRETCH, 0..cols), count)?;
    let mut norms = vec![0.0; cols];
    for part in [whole, a.block(count * STRETCH..rows, 0..cols)].into_iter().filter(|part| part.shape().0 > 0) {
        let part = exec.to_host(exec.column_norms(part, norm)?)?;
        (0..cols).cycle().zip(part.as_slice()).for_each(|(col, &value)| norms[col] = join(norms[col], value));
    }
    Ok(norms)
}

/// The corrections after which the error is within rounding of the condition, for an m×n matrix. `trace` is that of the
/// inverse of `Aᴴ * A` once A's columns have length 1.
fn corrections<T: Scalar>(m: usize, n: usize, trace: f64) -> Option<usize> {
    let contraction = (m + 3 * n) as f64 * n as f64 * if T::IS_COMPLEX { 3.0 * T::U } else { T::U } * trace;
    let steps = ((T::U * trace.sqrt()).ln() / contraction.ln()).ceil() - 1.0;
    (contraction < 1.0 && steps <= MOST_CORRECTIONS).then(|| steps.max(1.0) as usize)
}
