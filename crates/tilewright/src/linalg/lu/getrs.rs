//! Forward and back substitution with the factors of one matrix or many.

use super::getrf::is_worth_transposing;
use crate::core::layout::blocks;
use crate::core::primitive::{Diagonal, Direction, Getrs, Sides, Trsm, Uplo};
use crate::core::{Views, ViewsMut};
use crate::engine::primitives::Engine;
use crate::exec::stage::Exec;
use crate::linalg::triangular::solve;
use crate::{Result, Scalar};

/// A smaller matrix stays in the caches, where the direction of its rows matters little.
const LEAST_TURNED_ORDER: usize = 1536;

/// Solves from square factors and their swaps, which are in the engine's memory. `b` and `x` may live anywhere.
#[inline(never)]
pub(super) fn getrs<T: Scalar>(
    exec: &Exec,
    (factors, swaps): (Views<T>, Views<i64>),
    is_transposed: bool,
    b: Sides<T>,
    x: ViewsMut<T>,
) -> Result<()> {
    if x.has_no_entries() {
        return Ok(());
    }
    // An inverse comes from X * A = I, which keeps the left residual small: the one that LAPACK's inverse bounds.
    let (is_transposed, x) =
        if matches!(b, Sides::Identity) && !is_transposed { (true, x.t()) } else { (is_transposed, x) };
    let held = factors.len() * x.shape().0 * (x.shape().0 * size_of::<T>() + size_of::<i64>());
    exec.transform(held, b, x, &|engine, members, b, mut x| {
        let (factors, swaps) = (factors.sub(members.clone()), swaps.sub(members));
        if engine.of().getrs(Getrs { factors, swaps, is_transposed, b, x: x.view_mut() }, None)? {
            return Ok(());
        }
        // The identity is its own transpose, so a large inverse can be found where its rows run along memory.
        let is_turned = matches!(b, Sides::Identity)
            && x.len() == 1
            && x.shape().0 >= LEAST_TURNED_ORDER
            && is_worth_transposing(x.view());
        let mut x = if is_turned { x.t() } else { x };
        exec.load(b, x.view_mut())?;
        substitute(engine, Getrs { factors, swaps, is_transposed, b, x: x.view_mut() })?;
        if is_turned { engine.of().transpose(x.into_first()) } else { Ok(()) }
    })
}

/// The right sides are in `x` already.
fn substitute<T: Scalar>(
    engine: &dyn Engine,
    Getrs { factors, swaps, is_transposed, b, mut x }: Getrs<T>,
) -> Result<()> {
    if !is_transposed {
        engine.of().swap_rows(x.view_mut(), swaps, Direction::Forward)?;
        solve(engine, Trsm { a: factors, uplo: Uplo::Lower, diagonal: Diagonal::Unit, b: x.view_mut() })?;
        return solve(engine, Trsm { a: factors, uplo: Uplo::Upper, diagonal: Diagonal::Stored, b: x });
    }
    let (n, sides) = x.shape();
    // The first solve leaves the zeros above the identity's diagonal, so it skips them.
    for cols in blocks(sides, if matches!(b, Sides::Identity) { engine.inverse_step(n) } else { sides }) {
        let (a, b) = (factors.t().block(cols.start..n, cols.start..n), x.view_mut().block(cols.start..n, cols));
        solve(engine, Trsm { a, uplo: Uplo::Lower, diagonal: Diagonal::Stored, b })?;
    }
    solve(engine, Trsm { a: factors.t(), uplo: Uplo::Upper, diagonal: Diagonal::Unit, b: x.view_mut() })?;
    engine.of().swap_rows(x, swaps, Direction::Backward)
}
