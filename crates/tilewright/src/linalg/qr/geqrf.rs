//! Householder's method, as steps of the blocked driver. Wide panels are halved, and their block reflectors joined.

use std::ops::Range;

use crate::core::primitive::{BatchedGemm, BlockReflector, Diagonal, QrPanel, Trsm, Uplo, Widths};
use crate::core::{Views, ViewsMut};
use crate::engine::primitives::Engine;
use crate::exec::stage::Exec;
use crate::linalg::blocked::{self, Steps};
use crate::linalg::triangular::{halve, solve};
use crate::{DeviceMat, Result, Scalar};

/// The widths for so many reflections, unless the caller has asked for a `block`.
pub(super) fn widths<T: Scalar>(exec: &Exec, side: usize, block: Option<usize>) -> Widths {
    let widths = exec.engine().blocking(T::DTYPE, side).qr;
    Widths { block: block.unwrap_or(widths.block).min(side).max(1), ..widths }
}

/// Overwrites `a`, in the engine's memory, with the factors of `source`, or else of itself. Only as many columns are
/// factored as `taus` has rows, and their reflections are applied to the rest. `grams` gets each block step's G, one
/// below the other.
#[inline(never)]
pub(super) fn geqrf<T: Scalar>(
    exec: &Exec,
    source: Option<Views<T>>,
    mut a: ViewsMut<T>,
    (taus, grams): (ViewsMut<T>, Option<ViewsMut<T>>),
    widths: Widths,
) -> Result<()> {
    let (engine, (m, n), len, side) = (exec.engine(), a.shape(), a.len(), taus.shape().0);
    if taus.has_no_entries() {
        return source.map_or(Ok(()), |source| exec.copy(source, a.view_mut()));
    }
    let is_one_leaf = n == side && side <= widths.leaf.min(widths.block) && grams.is_none();
    if is_one_leaf && source.is_none_or(|source| exec.is_at_hand(source)) {
        return engine.of().qr_panel(QrPanel { source, factors: a, taus, block: None });
    }
    let mut unkept = exec.allocate(if grams.is_none() { len * side } else { 0 }, widths.block)?;
    let grams = grams.map_or_else(|| unkept.members_mut(len), |grams| grams.block(0..side, 0..widths.block));
    let flops = 2.0 * len as f64 * m as f64 * n as f64 * (side + 32) as f64;
    exec.in_parts((a, (taus, grams)), flops, &|start, (mut a, (taus, grams))| {
        let (len, block) = (a.len(), widths.block);
        source.map_or(Ok(()), |source| exec.copy(source.sub(start..start + len), a.view_mut()))?;
        // With look-ahead, one panel is factored while the one before is still being applied.
        let buffers = if side > block && engine.looks_ahead((m - block, n - block), len) { 2 } else { 1 };
        let vectors = (0..buffers).map(|_| exec.allocate(len * m, block)).collect::<Result<Vec<DeviceMat<T>>>>()?;
        let mut steps =
            Reflections { taus, grams, vectors, products: exec.allocate(len * block, aligned(block + n))?, widths };
        if block > widths.leaf {
            // Nothing writes the zeros above the leaves.
            for vectors in &mut steps.vectors {
                engine.scale_by(vectors.members_mut(len).block(0..block, 0..block), T::zero())?;
            }
        }
        blocked::factor(engine, &mut steps, a, true)
    })
}

/// A pitch whose rows start on the boundaries that vector loads need.
pub(super) fn aligned(len: usize) -> usize {
    len.next_multiple_of(4)
}

/// Overwrites `c` with `Qᴴ * c`, or else `Q * c`, for the block reflector with these `vectors` and this `gram`. `room`
/// has at least a row for each vector and a column for each of `c`.
#[doc(alias = "larfb")]
pub(super) fn reflect<T: Scalar>(
    engine: &dyn Engine,
    (vectors, gram): (Views<T>, Views<T>),
    is_adjoint: bool,
    c: ViewsMut<T>,
    room: ViewsMut<T>,
) -> Result<()> {
    let mut products = room.block(0..vectors.shape().1, 0..c.shape().1);
    engine.multiply(BatchedGemm {
        alpha: T::one(),
        a: vectors.adjoint(),
        b: c.view(),
        beta: T::zero(),
        c: products.view_mut(),
    })?;
    let (a, uplo) = if is_adjoint { (gram, Uplo::Lower) } else { (gram.adjoint(), Uplo::Upper) };
    solve(engine, Trsm { a, uplo, diagonal: Diagonal::Stored, b: products.view_mut() })?;
    engine.subtract_products(vectors, products.view(), c)
}

struct Reflections<'a, T: Scalar> {
    taus: ViewsMut<'a, T>,
    grams: ViewsMut<'a, T>,
    /// The panels take these in turn.
    vectors: Vec<DeviceMat<T>>,
    /// Room for a panel's own products, and beside that for an update's.
    products: DeviceMat<T>,
    widths: Widths,
}

impl<T: Scalar> Steps<T> for Reflections<'_, T> {
    fn panel_width(&self, _: &dyn Engine, (rows, _): (usize, usize), len: usize) -> Result<usize> {
        let done = self.vectors[0].rows() / len - rows;
        Ok(self.widths.block.min(self.taus.shape().0 - done))
    }

    fn factor_panel(&mut self, engine: &dyn Engine, columns: Range<usize>, panel: ViewsMut<T>) -> Result<()> {
        let ((rows, width), len, turn) = (panel.shape(), panel.len(), self.turn(&columns));
        let vectors = self.vectors[turn].members_mut(len).block(0..rows, 0..width);
        let block = BlockReflector { vectors, gram: self.grams.view_mut().block(columns.clone(), 0..width) };
        let taus = self.taus.view_mut().block(columns, 0..1);
        factor_halves(engine, self.widths.leaf, (panel, taus), block, self.products.members_mut(len))
    }

    fn update(
        &mut self,
        engine: &dyn Engine,
        columns: Range<usize>,
        panel: Views<T>,
        _: usize,
        right: ViewsMut<T>,
    ) -> Result<()> {
        let ((rows, width), len) = (panel.shape(), panel.len());
        let vectors = self.vectors[self.turn(&columns)].members(len).block(0..rows, 0..width);
        let room = self.products.members_mut(len).split_cols(self.widths.block).1;
        reflect(engine, (vectors, self.grams.view().block(columns, 0..width)), true, right, room)
    }
}

impl<T: Scalar> Reflections<'_, T> {
    fn turn(&self, columns: &Range<usize>) -> usize {
        columns.start / self.widths.block % self.vectors.len()
    }
}

#[doc(alias = "geqrt3")]
fn factor_halves<T: Scalar>(
    engine: &dyn Engine,
    leaf: usize,
    (factors, taus): (ViewsMut<T>, ViewsMut<T>),
    mut block: BlockReflector<T>,
    mut room: ViewsMut<T>,
) -> Result<()> {
    let (rows, width) = factors.shape();
    if width <= leaf {
        return engine.of().qr_panel(QrPanel { source: None, factors, taus, block: Some(block) });
    }
    let half = halve(width, leaf);
    let ((left, mut right), (left_taus, right_taus)) = (factors.split_cols(half), taus.split_rows(half));
    factor_halves(engine, leaf, (left, left_taus), block.part(0..half), room.view_mut())?;
    let first = block.part(0..half);
    reflect(engine, (first.vectors.view(), first.gram.view()), true, right.view_mut(), room.view_mut())?;
    factor_halves(engine, leaf, (right.split_rows(half).1, right_taus), block.part(half..width), room)?;
    let [v1, v2] = [0..half, half..width].map(|cols| block.vectors.view().block(half..rows, cols));
    let g21 = block.gram.view_mut().block(half..width, 0..half);
    engine.multiply(BatchedGemm { alpha: T::one(), a: v2.adjoint(), b: v1, beta: T::zero(), c: g21 })
}
