//! Products.

use super::{Backend, Engine, Views, ViewsMut};
use crate::primitive::{BatchedGemm, Gemm};
use crate::{Float, Resident, Result};

impl Backend {
    /// `c = alpha * a * b + beta * c`, for any shapes that agree.
    pub fn gemm<T: Float>(&self, product: Gemm<T, Resident>) -> Result<()> {
        let Gemm { alpha, beta, .. } = product;
        if product.c.view().is_empty() {
            return Ok(());
        }
        if alpha.is_zero() || product.a.is_empty() {
            return self.scale(product.c, beta);
        }
        if let Some(card) = self.card() {
            return card.gemm(product.placed());
        }
        match self.engine() {
            Engine::Cpu(cpu) => cpu.gemm(product.placed()),
            Engine::Cuda(cuda) => cuda.gemm(product),
        }
    }

    /// Needs at least one product, with at least one entry.
    pub fn gemm_batched<T: Float>(&self, mut batch: BatchedGemm<T, Resident>) -> Result<()> {
        if batch.a.len() == 1 {
            return self.gemm(batch.product(0));
        }
        if batch.alpha.is_zero() || batch.a.shape().1 == 0 {
            return match batch.c.as_stack_mut() {
                Some(stack) => self.scale(stack, batch.beta),
                None => (0..batch.a.len()).try_for_each(|index| self.gemm(batch.product(index))),
            };
        }
        if let Some(card) = self.card() {
            return card.gemm_batched(batch.placed());
        }
        match self.engine() {
            Engine::Cpu(cpu) => cpu.gemm_batched(batch.placed()),
            Engine::Cuda(cuda) => cuda.gemm_batched(batch),
        }
    }

    /// `c -= a * b` for each matrix of a batch that is not empty.
    pub fn subtract_products<T: Float>(&self, a: Views<T>, b: Views<T>, c: ViewsMut<T>) -> Result<()> {
        match c.shape() {
            (0, _) | (_, 0) => Ok(()),
            _ => self.gemm_batched(BatchedGemm { alpha: -T::one(), a, b, beta: T::one(), c }),
        }
    }
}
