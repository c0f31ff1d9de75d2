//! The arguments of the back ends' primitives.

use std::ops::Range;

use crate::layout::{Order, blocks};
use crate::{Align, BatchMut, BatchRef, Element, Float, Host, MatMut, MatRef, Place, Resident};

/// `(m, k, n)`, for a product of m×k by k×n.
pub(crate) type Sizes = (usize, usize, usize);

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

    pub fn sizes(&self) -> Sizes {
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

    /// The terms `steps` of one block of C. Parts must be done in the order of `steps`: only the first applies beta.
    pub fn part(&mut self, rows: Range<usize>, steps: Range<usize>, cols: Range<usize>) -> Gemm<'_, T, P> {
        Gemm {
            alpha: self.alpha,
            beta: if steps.start == 0 { self.beta } else { T::one() },
            a: self.a.sub(rows.clone(), steps.clone()),
            b: self.b.sub(steps, cols.clone()),
            c: self.c.view_mut().sub(rows, cols),
        }
    }

    /// The same update, for code that has found out which type `T` is.
    pub fn known_as<U: Float>(self) -> Gemm<'a, U, P> {
        let (alpha, beta) = (U::narrow(self.alpha.widen()), U::narrow(self.beta.widen()));
        Gemm { alpha, a: self.a.known_as(), b: self.b.known_as(), beta, c: self.c.known_as() }
    }

    pub fn placed<Q: Place>(self) -> Gemm<'a, T, Q> {
        Gemm { alpha: self.alpha, a: self.a.placed(), b: self.b.placed(), beta: self.beta, c: self.c.placed() }
    }
}

/// A [`Gemm`] for each index of three batches of one length.
pub(crate) struct BatchedGemm<'a, T: Float, P = Host> {
    pub alpha: T,
    pub a: BatchRef<'a, T, P>,
    pub b: BatchRef<'a, T, P>,
    pub beta: T,
    pub c: BatchMut<'a, T, P>,
}

impl<'a, T: Float, P: Place> BatchedGemm<'a, T, P> {
    pub fn product(&mut self, index: usize) -> Gemm<'_, T, P> {
        Gemm { alpha: self.alpha, a: self.a.at(index), b: self.b.at(index), beta: self.beta, c: self.c.at_mut(index) }
    }

    /// As [`Gemm::row_oriented`].
    pub fn row_oriented(self) -> Self {
        match self.c.view().nearest_order() {
            Order::RowMajor => self,
            Order::ColMajor => Self { a: self.b.t(), b: self.a.t(), c: self.c.t(), ..self },
        }
    }

    pub fn placed<Q: Place>(self) -> BatchedGemm<'a, T, Q> {
        BatchedGemm { alpha: self.alpha, a: self.a.placed(), b: self.b.placed(), beta: self.beta, c: self.c.placed() }
    }
}

/// Work on a batch, which threads can share by taking different matrices.
pub(crate) trait Divisible: Sized + Send {
    fn len(&self) -> usize;
    fn split_at(self, index: usize) -> (Self, Self);

    /// Runs of `len` matrices, each with the index that it starts at.
    fn into_runs(self, len: usize) -> impl Iterator<Item = (usize, Self)> {
        let (runs, mut rest) = (blocks(self.len(), len), Some(self));
        runs.map_while(move |run| {
            let (first, later) = rest.take()?.split_at(run.len());
            rest = Some(later);
            Some((run.start, first))
        })
    }
}

impl<T: Element, P: Place> Divisible for BatchMut<'_, T, P> {
    fn len(&self) -> usize {
        self.len()
    }

    fn split_at(self, index: usize) -> (Self, Self) {
        self.split_at(index)
    }
}

impl<A: Divisible, B: Divisible> Divisible for (A, B) {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn split_at(self, index: usize) -> (Self, Self) {
        let (a, b) = (self.0.split_at(index), self.1.split_at(index));
        ((a.0, b.0), (a.1, b.1))
    }
}

impl<T: Float, P: Place> Divisible for BatchedGemm<'_, T, P> {
    fn len(&self) -> usize {
        self.c.len()
    }

    fn split_at(self, index: usize) -> (Self, Self) {
        let Self { alpha, a, b, beta, c } = self;
        let (before, after) = c.split_at(index);
        let part = |range: Range<usize>, c| Self { alpha, a: a.sub(range.clone()), b: b.sub(range), beta, c };
        (part(0..index, before), part(index..a.len(), after))
    }
}

/// The systems `lower * x = b` of a batch, whose solutions overwrite `b`.
pub(crate) struct LowerSystem<'a, T: Float> {
    pub lower: BatchRef<'a, T, Resident>,
    pub diagonal: Diagonal,
    pub b: BatchMut<'a, T, Resident>,
}

impl<T: Float> LowerSystem<'_, T> {
    /// The systems in these rows and the same unknowns.
    pub fn part(&mut self, rows: Range<usize>) -> LowerSystem<'_, T> {
        let (lower, sides) = (self.lower.block(rows.clone(), rows.clone()), self.b.shape().1);
        LowerSystem { lower, diagonal: self.diagonal, b: self.b.view_mut().block(rows, 0..sides) }
    }
}

/// What a triangular solve divides by. Kernels get it as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Diagonal {
    Stored,
    /// Ones, whatever is stored.
    Unit,
    /// What is stored, except that a zero counts as one, as it does in elimination.
    Pivots,
}

/// Where the rows of a panel are after it has been factored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Rows {
    Exchanged,
    /// Its pivots are yet to be applied to it, which costs nothing if the columns beside it are done in the same pass.
    Unmoved,
}

/// What is computed over a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
}

/// How a window moves along a series.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slide {
    pub width: usize,
    /// Result `i` is for the values from `i - lead` on.
    pub lead: usize,
    /// How far the last window reaches past the end.
    pub trail: usize,
    /// If NaN is skipped, the fewest valid values that give a result.
    pub least: Option<usize>,
}

impl Slide {
    pub fn new(width: usize, align: Align, least: Option<usize>) -> Self {
        let (lead, trail) = match align {
            Align::Full => (0, 0),
            Align::Trailing => (width - 1, 0),
            Align::Centered => (width / 2, (width - 1) / 2),
        };
        Self { width, lead, trail, least }
    }

    /// Whether the first window has too few values for a result, whatever the series is.
    pub fn starts_with_nan(self) -> bool {
        self.least.unwrap_or(self.width) > self.width - self.lead
    }

    /// The number of results for a series of `len` values.
    pub fn results(self, len: usize) -> usize {
        len + self.lead + self.trail + 1 - self.width
    }

    /// The values under a run of the windows on a series of `len`, and the slide that gives that run from them alone.
    pub fn part(self, results: Range<usize>, len: usize) -> (Range<usize>, Self) {
        let end = results.end + self.width - 1 - self.lead;
        let (lead, trail) = (self.lead.saturating_sub(results.start), end.saturating_sub(len));
        (results.start.saturating_sub(self.lead)..end.min(len), Self { lead, trail, ..self })
    }

    /// The values in window `index` that a series of `len` has.
    pub fn overlap(self, index: usize, len: usize) -> usize {
        (index + self.width - self.lead).min(len).saturating_sub(index.saturating_sub(self.lead))
    }
}

/// A measure of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Norm {
    /// The sum of its magnitudes.
    Sum,
    /// The largest magnitude.
    Largest,
}

/// The larger of two magnitudes, or NaN if either is, which `f64::max` would drop.
#[inline(always)]
pub(crate) fn larger(most: f64, value: f64) -> f64 {
    if value > most || value.is_nan() { value } else { most }
}

/// The order in which row exchanges are made. `Backward` undoes `Forward`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}
