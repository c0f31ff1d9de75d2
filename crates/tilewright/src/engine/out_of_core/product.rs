//! Products on host operands.

use super::OutOfCore;
use super::pipeline::DEPTH;
use super::product_plan::{Plan, Request, Slices, Strips};
use crate::core::layout::blocks;
use crate::core::primitive::Gemm;
use crate::{MatMut, Result, Scalar};

impl OutOfCore {
    /// Needs all three sizes above zero.
    pub(super) fn stream_product<T: Scalar>(&self, product: Gemm<T>) -> Result<()> {
        let as_given = self.plan(&product);
        let product = product.transposed();
        let (plan, product) = match (as_given, self.plan(&product)) {
            (Some(given), Some(turned)) if turned.1 < given.1 => (turned.0, product),
            (Some((plan, _)), _) => (plan, product.transposed()),
            (None, _) => return Err(self.too_small(((1 + 2 * DEPTH) * size_of::<T>()) as u128)),
        };
        log::debug!("{} product of {:?} from the host: {plan:?}", T::DTYPE, product.sizes());
        match plan {
            Plan::Strips(strips) => self.by_strips(product, strips),
            Plan::Slices(slices) => self.by_slices(product, slices),
        }
    }

    fn plan<T: Scalar>(&self, product: &Gemm<T>) -> Option<(Plan, f64)> {
        Plan::choose(&Request {
            sizes: product.sizes(),
            orders: [product.a, product.b, product.c.view()].map(|operand| operand.layout().nearest_order()),
            value_bytes: size_of::<T>(),
            reads_c: !product.beta.is_zero(),
            room: self.room_for::<T>(),
        })
    }

    fn by_strips<T: Scalar>(&self, product: Gemm<T>, plan: Strips) -> Result<()> {
        let ((_, k, n), Gemm { alpha, a, b, beta, c }) = (product.sizes(), product);
        let Strips { block_rows, panel, kept } = plan;
        let (mut a_buffer, mut b_buffer) = (self.buffer(block_rows * k)?, self.buffer(k * kept)?);
        let mut passing = self.ring(k * panel.1, (n - kept).div_ceil(panel.1))?;
        let mut strips = self.ring(plan.strip_len(), block_rows.div_ceil(panel.0) + n.div_ceil(panel.1) - 1)?;

        let (order, reads_c) = (c.layout().nearest_order(), !beta.is_zero());

        self.pipeline(|pipeline| {
            for (rows, _, block) in c.into_pieces_of((block_rows, n)) {
                // The block before must be done with the buffers that stay.
                pipeline.drain()?;
                let (a, height, (square, rest)) = (a.sub(rows.clone(), 0..k), rows.len(), block.split_cols(kept));
                let mut left = a_buffer.matrix((height, k), a.layout().nearest_order());
                let mut right = b_buffer.matrix((k, kept), b.layout().nearest_order());
                let mut have = (0, 0);
                for (corner, strip) in growing_strips(square, panel) {
                    pipeline.next_step()?;
                    let (new_rows, new_cols) = (have.0..corner.0, have.1..corner.1);
                    pipeline.upload(a.stored().sub(new_rows.clone(), 0..k), left.view_mut().sub(new_rows, 0..k))?;
                    pipeline.upload(b.stored().sub(0..k, new_cols.clone()), right.view_mut().sub(0..k, new_cols))?;
                    let a = left.view().sub(corner.0 - strip.rows()..corner.0, 0..k).conj_if(a.is_conjugated());
                    let b = right.view().sub(0..k, corner.1 - strip.cols()..corner.1).conj_if(b.is_conjugated());
                    let room = strips.next(strip.shape(), order);
                    pipeline.update((strip, reads_c), room, |c| self.gemm_inside(Gemm { alpha, a, b, beta, c }))?;
                    have = corner;
                }
                for (_, cols, strip) in rest.into_pieces_of((height, panel.1)) {
                    pipeline.next_step()?;
                    let (a, b) = (
                        left.view().conj_if(a.is_conjugated()),
                        pipeline.fetch(b.sub(0..k, kept + cols.start..kept + cols.end), &mut passing)?,
                    );
                    let room = strips.next(strip.shape(), order);
                    pipeline.update((strip, reads_c), room, |c| self.gemm_inside(Gemm { alpha, a, b, beta, c }))?;
                }
            }
            Ok(())
        })
    }

    fn by_slices<T: Scalar>(&self, product: Gemm<T>, Slices { block, depth }: Slices) -> Result<()> {
        let ((_, k, _), Gemm { alpha, a, b, beta, c }) = (product.sizes(), product);
        let (slices, order) = (k.div_ceil(depth), c.layout().nearest_order());
        let (mut lefts, mut rights) = (self.ring(block.0 * depth, slices)?, self.ring(depth * block.1, slices)?);
        let mut c_buffer = self.buffer(block.0 * block.1)?;

        self.pipeline(|pipeline| {
            for (rows, cols, target) in c.into_pieces_of(block) {
                pipeline.drain()?;
                let mut sum = c_buffer.matrix(target.shape(), order);
                if !beta.is_zero() {
                    pipeline.upload_output(&target, sum.view_mut())?;
                }
                for steps in blocks(k, depth) {
                    pipeline.next_step()?;
                    let beta = if steps.start == 0 { beta } else { T::one() };
                    let a = pipeline.fetch(a.sub(rows.clone(), steps.clone()), &mut lefts)?;
                    let b = pipeline.fetch(b.sub(steps, cols.clone()), &mut rights)?;
                    pipeline.compute(|| self.gemm_inside(Gemm { alpha, a, b, beta, c: sum.view_mut() }))?;
                }
                pipeline.download(sum.view(), target)?;
            }
            Ok(())
        })
    }
}

/// Cuts `c` into strips that each add a panel of rows or of columns to a growing rectangle at its corner, which keeps
/// its shape. Each comes with the size that the rectangle then has.
fn growing_strips<T: Scalar>(mut c: MatMut<'_, T>, panel: (usize, usize)) -> Vec<((usize, usize), MatMut<'_, T>)> {
    let (whole, mut strips) = (c.shape(), Vec::new());
    loop {
        let corner = c.shape();
        let before = ((corner.0 - 1) / panel.0 * panel.0, (corner.1 - 1) / panel.1 * panel.1);
        let strip;
        (c, strip) = match before {
            (0, 0) => break,
            (rows, cols) if rows * whole.1 > cols * whole.0 => c.split_rows(rows),
            (_, cols) => c.split_cols(cols),
        };
        strips.push((corner, strip));
    }
    strips.push((c.shape(), c));
    strips.reverse();
    strips
}
