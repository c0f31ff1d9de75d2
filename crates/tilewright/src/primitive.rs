//! The arguments of the back ends' primitives.

use crate::layout::Order;
use crate::{Float, Host, MatMut, MatRef, Place};

/// The update `c = alpha * a * b + beta * c`.
pub(crate) struct Gemm<'a, T, P = Host> {
    pub alpha: T,
    pub a: MatRef<'a, T, P>,
    pub b: MatRef<'a, T, P>,
    pub beta: T,
    pub c: MatMut<'a, T, P>,
}

impl<'a, T: Float, P: Place> Gemm<'a, T, P> {
    /// `c -= a * b`.
    pub fn subtract(a: MatRef<'a, T, P>, b: MatRef<'a, T, P>, c: MatMut<'a, T, P>) -> Self {
        Self { alpha: -T::one(), a, b, beta: T::one(), c }
    }

    /// `(m, k, n)`: `a` is m×k and `b` is k×n.
    pub fn sizes(&self) -> (usize, usize, usize) {
        (self.a.rows(), self.a.cols(), self.b.cols())
    }

    pub fn flops(&self) -> f64 {
        let (m, k, n) = self.sizes();
        2.0 * m as f64 * k as f64 * n as f64
    }

    /// The same update, written for the transpose of `c`.
    pub fn transposed(self) -> Self {
        Self { a: self.b.t(), b: self.a.t(), c: self.c.t(), ..self }
    }

    /// The same update, transposed if need be so that the rows of `c` run along memory.
    pub fn row_oriented(self) -> Self {
        match self.c.layout().nearest_order() {
            Order::RowMajor => self,
            Order::ColMajor => self.transposed(),
        }
    }

    pub fn placed<Q: Place>(self) -> Gemm<'a, T, Q> {
        Gemm { alpha: self.alpha, a: self.a.placed(), b: self.b.placed(), beta: self.beta, c: self.c.placed() }
    }
}

/// Whether a triangle's diagonal is stored, or taken to be all ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Diagonal {
    Stored,
    Unit,
}

/// The order in which row exchanges are made. `Backward` undoes `Forward`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}
