//! Cholesky's method, as steps of the blocked driver. Wide panels are halved by the same driver.

use std::ops::Range;

use crate::core::primitive::{Above, Diagonal, Trsm, Uplo, Widths};
use crate::core::{Views, ViewsMut};
use crate::engine::primitives::Engine;
use crate::exec::stage::Exec;
use crate::linalg::blocked::{self, Steps};
use crate::linalg::symmetric::update_lower;
use crate::linalg::triangular::{halve, solve};
use crate::{Result, Scalar};

/// Overwrites `factors`, in the engine's memory, with those of the lower triangles of `source`, or else of itself. The
/// first pivot that is not positive and finite leaves the first zero on the diagonal.
#[inline(never)]
pub(in crate::linalg) fn potrf<T: Scalar>(
    exec: &Exec,
    source: Option<Views<T>>,
    factors: ViewsMut<T>,
    block: Option<usize>,
) -> Result<()> {
    let (engine, n) = (exec.engine(), factors.shape().0);
    let widths = engine.blocking(T::DTYPE, n).cholesky;
    let widths = Widths { block: block.unwrap_or(widths.block), ..widths };
    if factors.has_no_entries() {
        return Ok(());
    }
    if n <= widths.leaf.min(widths.block) && source.is_none_or(|source| exec.is_at_hand(source)) {
        return engine.of().cholesky_panel(source, factors);
    }
    let flops = factors.len() as f64 * (n as f64).powi(2) * (n + 64) as f64;
    exec.in_parts(factors, flops, &|start, mut factors| {
        let members = start..start + factors.len();
        source.map_or(Ok(()), |source| exec.copy_lower(source.sub(members), factors.view_mut(), Above::Zero))?;
        blocked::factor(engine, &mut Elimination(widths), factors.view_mut(), true)?;
        engine.of().copy_lower(None, factors, Above::Zero)
    })
}

struct Elimination(Widths);

impl<T: Scalar> Steps<T> for Elimination {
    fn panel_width(&self, _: &dyn Engine, _: (usize, usize), _: usize) -> Result<usize> {
        Ok(self.0.block)
    }

    fn factor_panel(&mut self, engine: &dyn Engine, columns: Range<usize>, panel: ViewsMut<T>) -> Result<()> {
        let (width, leaf) = (columns.len(), self.0.leaf);
        if width > leaf {
            return blocked::factor(engine, &mut Self(Widths { block: halve(width, leaf), leaf }), panel, false);
        }
        let (mut l11, l21) = panel.split_rows(width);
        engine.of().cholesky_panel(None, l11.view_mut())?;
        solve(engine, Trsm { a: l11.view().conj(), uplo: Uplo::Lower, diagonal: Diagonal::Stored, b: l21.t() })
    }

    fn update(
        &mut self,
        engine: &dyn Engine,
        _: Range<usize>,
        panel: Views<T>,
        skipped: usize,
        right: ViewsMut<T>,
    ) -> Result<()> {
        let (rows, width) = panel.shape();
        let (l21, a22) = (panel.block(width + skipped..rows, 0..width), right.split_rows(width + skipped).1);
        update_lower(engine, Above::Adjoint, -T::one(), l21, T::one(), a22)
    }
}
