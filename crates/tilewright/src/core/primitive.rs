//! The arguments of the engines' primitives.

use std::ops::Range;

use super::erased::{AnyView, AnyViewMut};
use super::layout::{Order, blocks};
use super::{View, ViewMut, Views, ViewsMut};
use crate::{Align, BatchMut, BatchRef, Element, Host, MatMut, MatRef, Pivoting, Place, Scalar};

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

impl<'a, T: Scalar, P: Place> Gemm<'a, T, P> {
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
    #[inline(always)]
    pub fn known_as<U: Scalar>(self) -> Gemm<'a, U, P> {
        let (alpha, beta) = (bytemuck::cast(self.alpha), bytemuck::cast(self.beta));
        Gemm { alpha, a: self.a.known_as(), b: self.b.known_as(), beta, c: self.c.known_as() }
    }

    pub fn placed<Q: Place>(self) -> Gemm<'a, T, Q> {
        Gemm { alpha: self.alpha, a: self.a.placed(), b: self.b.placed(), beta: self.beta, c: self.c.placed() }
    }
}

/// A [`Gemm`] for each index of three batches of one length.
pub(crate) struct BatchedGemm<'a, T: Scalar, P = Host> {
    pub alpha: T,
    pub a: BatchRef<'a, T, P>,
    pub b: BatchRef<'a, T, P>,
    pub beta: T,
    pub c: BatchMut<'a, T, P>,
}

impl<'a, T: Scalar, P: Place> BatchedGemm<'a, T, P> {
    pub fn single(Gemm { alpha, a, b, beta, c }: Gemm<'a, T, P>) -> Self {
        Self { alpha, a: BatchRef::single(a), b: BatchRef::single(b), beta, c: BatchMut::single(c) }
    }

    pub fn product(&mut self, index: usize) -> Gemm<'_, T, P> {
        Gemm { alpha: self.alpha, a: self.a.at(index), b: self.b.at(index), beta: self.beta, c: self.c.at_mut(index) }
    }

    /// Whether there is anything to multiply.
    pub fn has_terms(&self) -> bool {
        !(self.c.has_no_entries() || self.alpha.is_zero() || self.a.shape().1 == 0)
    }

    /// As [`Gemm::row_oriented`].
    pub fn row_oriented(self) -> Self {
        match self.c.view().nearest_order() {
            Order::RowMajor => self,
            Order::ColMajor => Self { a: self.b.t(), b: self.a.t(), c: self.c.t(), ..self },
        }
    }

    /// The same updates, for code that has found out which type `T` is.
    pub fn known_as<U: Scalar>(self) -> BatchedGemm<'a, U, P> {
        let (alpha, beta) = (bytemuck::cast(self.alpha), bytemuck::cast(self.beta));
        BatchedGemm { alpha, a: self.a.known_as(), b: self.b.known_as(), beta, c: self.c.known_as() }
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

impl<T: Scalar, P: Place> Divisible for BatchedGemm<'_, T, P> {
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

/// A triangle of a square matrix, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Uplo {
    Lower,
    Upper,
}

/// The systems `a * x = b` of a batch, for one triangle of `a`. The solutions overwrite `b`.
pub(crate) struct Trsm<'a, T: Scalar> {
    pub a: Views<'a, T>,
    pub uplo: Uplo,
    pub diagonal: Diagonal,
    pub b: ViewsMut<'a, T>,
}

impl<T: Scalar> Trsm<'_, T> {
    /// The systems in these rows and the same unknowns.
    pub fn part(&mut self, rows: Range<usize>) -> Trsm<'_, T> {
        let (a, sides) = (self.a.block(rows.clone(), rows.clone()), self.b.shape().1);
        Trsm { a, b: self.b.view_mut().block(rows, 0..sides), ..*self }
    }

    /// The same systems with a lower triangle: an upper one is read backwards.
    pub fn as_lower(&mut self) -> Trsm<'_, T> {
        let (a, b) = match self.uplo {
            Uplo::Lower => (self.a, self.b.view_mut()),
            Uplo::Upper => (self.a.half_turned(), self.b.view_mut().reverse_rows()),
        };
        Trsm { a, uplo: Uplo::Lower, diagonal: self.diagonal, b }
    }
}

/// Panels for LU, no wider than they are tall, and square if there is no pivoting.
pub(crate) struct LuPanel<'a, T: Scalar> {
    /// Where their values are, unless they are in `factors` already.
    pub source: Option<Views<'a, T>>,
    pub factors: ViewsMut<'a, T>,
    /// Entry `j` becomes the distance from row `j` down to the row it was exchanged with, which stays valid for any
    /// view that starts at the same row.
    pub swaps: ViewsMut<'a, i64>,
    pub pivoting: Pivoting,
    /// For an engine that can [summarise](super::summary::Summary) whole square matrices as it factors them.
    pub summaries: Option<ViewMut<'a, f64>>,
}

/// What a copy of a lower triangle has above its diagonal. Kernels get it as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Above {
    /// The same as its source, so this is a plain copy.
    Copied,
    Zero,
    /// Zeros, and ones on the diagonal.
    Unit,
    /// The mirror image of the lower triangle of a square.
    Mirrored,
    /// The conjugate of that. The diagonal loses its imaginary parts.
    Adjoint,
}

impl Above {
    /// What a square is the same as: its transpose, or its adjoint.
    pub fn reflection<'a, T: Element>(self, of: Views<'a, T>) -> Views<'a, T> {
        of.t().conj_if(self == Self::Adjoint)
    }
}

/// A pass over complex matrices of one shape: `target = Σ factor * term + beta * target`. A factor of zero leaves its
/// matrices unread, and a zero part of one turns no Inf into NaN.
#[doc(alias = "geam")]
pub(crate) struct Combination<'a, T: Scalar> {
    pub terms: [(T, Views<'a, T>); 2],
    pub beta: T,
    pub target: ViewsMut<'a, T>,
    /// A second target, which gets the first term times this factor.
    pub twin: Option<(T, ViewsMut<'a, T>)>,
    /// Whether a sum with NaN in one part gets it in both.
    pub spreads_nan: bool,
}

impl<'a, T: Scalar> Combination<'a, T> {
    /// `target = alpha * source + beta * target`.
    pub fn of(alpha: T, source: Views<'a, T>, beta: T, target: ViewsMut<'a, T>) -> Self {
        Self { terms: [(alpha, source), (T::zero(), source)], beta, target, twin: None, spreads_nan: false }
    }
}

/// The block sizes that suit an engine, for a matrix with a given shorter side.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocking {
    pub cholesky: Widths,
    pub qr: Widths,
    /// The rows of a tall matrix that are best factored by themselves.
    pub tall_block: usize,
    /// The order up to which halving a triangular product gains nothing over one `gemm_lower`.
    pub whole_square: usize,
}

/// The columns in a block step, and the most that a panel primitive takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Widths {
    pub block: usize,
    pub leaf: usize,
}

/// The product of some Householder reflections, as `I - V * G⁻ᴴ * Vᴴ`. G is the inverse of LAPACK's Tᴴ.
pub(crate) struct BlockReflector<'a, T: Scalar> {
    /// V, with its ones and zeros.
    pub vectors: ViewsMut<'a, T>,
    /// G: the lower triangle of `Vᴴ * V`, with the conjugate of each `1 / tau` on its diagonal.
    pub gram: ViewsMut<'a, T>,
}

/// Two to this power stands for `1 / tau` where tau is zero. What the reflection then changes is lost in rounding.
pub(crate) const IDENTITY_EXPONENT: usize = 100;

impl<T: Scalar> BlockReflector<'_, T> {
    /// These of the reflections, from the first one's row down.
    pub fn part(&mut self, columns: Range<usize>) -> BlockReflector<'_, T> {
        let rows = columns.start..self.vectors.shape().0;
        let vectors = self.vectors.view_mut().block(rows, columns.clone());
        BlockReflector { vectors, gram: self.gram.view_mut().block(columns.clone(), columns) }
    }
}

impl<T: Scalar> Divisible for Option<BlockReflector<'_, T>> {
    fn len(&self) -> usize {
        self.as_ref().map_or(0, |block| block.gram.len())
    }

    fn split_at(self, index: usize) -> (Self, Self) {
        let Some(BlockReflector { vectors, gram }) = self else { return (None, None) };
        let (before, after) = (vectors, gram).split_at(index);
        [before, after].map(|(vectors, gram)| Some(BlockReflector { vectors, gram })).into()
    }
}

/// Panels for QR, no wider than they are tall. The factors and the column of scalars are stored as LAPACK stores them.
pub(crate) struct QrPanel<'a, T: Scalar> {
    /// Where their values are, unless they are in `factors` already.
    pub source: Option<Views<'a, T>>,
    pub factors: ViewsMut<'a, T>,
    pub taus: ViewsMut<'a, T>,
    /// Written too, if the reflections are to be applied to other columns.
    pub block: Option<BlockReflector<'a, T>>,
}

/// The solution of `A * X = B`, or of `Aᵀ * X = B`, from the LU factors of each A.
pub(crate) struct Getrs<'a, T: Scalar> {
    pub factors: Views<'a, T>,
    pub swaps: Views<'a, i64>,
    pub is_transposed: bool,
    pub b: Sides<'a, T>,
    pub x: ViewsMut<'a, T>,
}

impl<'a, T: Scalar> Getrs<'a, T> {
    /// The same, for code that has found out which type `T` is.
    pub fn known_as<U: Scalar>(self) -> Getrs<'a, U> {
        let Self { factors, swaps, is_transposed, b, x } = self;
        let b = match b {
            Sides::InPlace => Sides::InPlace,
            Sides::Given(b) => Sides::Given(b.known_as()),
            Sides::Identity => Sides::Identity,
        };
        Getrs { factors: factors.known_as(), swaps, is_transposed, b, x: x.known_as() }
    }
}

/// The random right sides that a screen solves for.
pub(crate) const PROBES: usize = 3;

/// A screen that goes with a solve and leaves no matrix in doubt. If ‖A‖₁ times the 1-norm of the solution for one of
/// the [`PROBES`] is above `most`, the inverse gives the condition, which is flagged if it is above 1/u.
pub(crate) struct Screen<'a> {
    pub most: f64,
    pub summaries: ViewMut<'a, f64>,
}

/// Where right sides come from.
#[derive(Clone, Copy)]
pub(crate) enum Sides<'a, T: Scalar> {
    /// They are where the solutions go.
    InPlace,
    Given(Views<'a, T>),
    Identity,
}

/// A pass that visits each matrix of a batch with its [summary](super::summary::Summary).
pub(crate) enum Inspection<'a, T: Scalar> {
    /// Writes the summaries and the verdict, from the diagonals of square factors. `sums` and `tops` have a row for each
    /// matrix, with the 1-norms of A's columns and the largest magnitudes in U's. What is missing counts as zeros.
    Summarise {
        factors: Views<'a, T>,
        swaps: Option<Views<'a, i64>>,
        sums: Option<View<'a, f64>>,
        tops: Option<View<'a, f64>>,
        into: ViewMut<'a, f64>,
    },
    /// Turns a column of pivots, `n` for each matrix, into each row's distance to its partner. A pivot that is out of
    /// range gives zero, and a flag in its matrix's summary.
    Swaps { n: usize, pivots: View<'a, i32>, swaps: ViewMut<'a, i64>, summaries: ViewMut<'a, f64> },
    /// Sets each condition to the norm times the largest in that row of `norms`, and flags those above `most`.
    Screen { norms: View<'a, f64>, most: f64, summaries: ViewMut<'a, f64> },
    /// Copies the summaries that have a flag, in any order, while there is room. One more row, which starts as zeros,
    /// gets their number in its first word.
    Gather { summaries: View<'a, f64>, into: ViewMut<'a, f64> },
    /// Copies the matrices that a column of `members` names.
    Pick { members: View<'a, i64>, a: Views<'a, T>, copy: ViewsMut<'a, T> },
    /// Overwrites the vectors `x` that an inverse is probed with.
    Probe { kind: Probe, summaries: View<'a, f64>, x: ViewsMut<'a, T> },
    /// Fills the result of each matrix that is not regular with NaN.
    Invalidate { summaries: View<'a, f64>, x: ViewsMut<'a, T> },
    /// Copies the batch `a` if the verdict is raised.
    Keep { summaries: View<'a, f64>, a: Views<'a, T>, copy: ViewsMut<'a, T> },
    /// Writes a column of determinants, or of their signs if there is a column for the logarithms.
    Determinants { summaries: View<'a, f64>, values: ViewMut<'a, T>, logs: Option<ViewMut<'a, T::Real>> },
}

/// Vectors that an inverse is applied to, to learn its norm. Kernels get the kind as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Probe {
    /// Values that are uniform in [-1, 1], and the same each time.
    Random,
    /// A constant column and a ramp of alternating sign, each with a 1-norm of the summary's `probe_scale`.
    Start,
    /// That scale, with the sign or the phase of each entry.
    Signs,
    /// That scale in place of each column's largest entry, and zeros elsewhere.
    Corner,
    /// That scale times the identity.
    Identity,
}

/// A conversion between matrices of floats, each a batch with one matrix below the other.
pub(crate) struct Rescale<'a> {
    pub source: AnyView<'a>,
    /// A row for each matrix, and a value for each column. A scale of zero gives zero.
    pub scales: View<'a, f64>,
    /// Whether this is `target += source * scale`, and not `target = source / scale`.
    pub accumulates: bool,
    pub target: AnyViewMut<'a>,
}

/// A window that slides down each column of `input`, which has some. A mean has the type `T::Mean`, a sum of i32 may
/// be i64, and all else is the input's type.
pub(crate) struct Windows<'a> {
    pub operation: Operation<'a>,
    pub slide: Slide,
    pub input: AnyView<'a>,
    /// The other series of each pair, in the same shape and type.
    pub second: Option<AnyView<'a>>,
    pub output: AnyViewMut<'a>,
}

/// What a window gives.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Reduce(Reduction),
    /// The sum that is weighted by a column. A mean divides it by the weights of the values that are present.
    Correlate {
        weights: AnyView<'a>,
        is_mean: bool,
    },
    /// The mean of all finite values so far, whose weights shrink by this factor at each step. The width is 1.
    Decay(f64),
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
    /// They are exchanged, and the summaries are written.
    Summarised,
}

/// What is computed over a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The mean.
    Mean,
    /// The least value.
    Min,
    /// The greatest value.
    Max,
    /// The variance. This and those below are for floats only.
    Variance,
    /// The standard deviation.
    Deviation,
    /// The covariance of a pair of series.
    Covariance,
    /// Their correlation.
    Correlation,
}

impl Reduction {
    /// Whether it comes from sums of squared deviations.
    pub fn is_of_moments(self) -> bool {
        matches!(self, Self::Variance | Self::Deviation) || self.inputs() == 2
    }

    /// Whether it is the root of a variance, or a covariance over such roots.
    pub(crate) fn takes_root(self) -> bool {
        matches!(self, Self::Deviation | Self::Correlation)
    }

    /// The series that each result comes from.
    pub fn inputs(self) -> usize {
        if matches!(self, Self::Covariance | Self::Correlation) { 2 } else { 1 }
    }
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
    /// What a variance's divisor lacks of the count.
    pub ddof: usize,
}

impl Slide {
    pub fn new(width: usize, align: Align, least: Option<usize>) -> Self {
        let (lead, trail) = match align {
            Align::Full => (0, 0),
            Align::Trailing => (width - 1, 0),
            Align::Centered => (width / 2, (width - 1) / 2),
        };
        Self { width, lead, trail, least, ddof: 0 }
    }

    /// Whether the first window on a series of `len` has too few values for a result, whatever they are.
    pub fn starts_with_nan(self, len: usize) -> bool {
        self.least.unwrap_or(self.width) > len.min(self.width - self.lead)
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

/// A measure of a column. Kernels get it as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Norm {
    /// The sum of its magnitudes.
    Sum,
    /// The largest magnitude.
    Largest,
    /// The largest magnitude on or above the diagonal.
    LargestUpper,
    /// The least magnitude that is not zero, or infinity.
    Least,
    /// The sum of its squares.
    Squares,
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
