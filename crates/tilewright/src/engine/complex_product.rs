//! A complex product as one real product of twice the size in two dimensions, on any engine. Whatever speeds up or
//! guards the real one carries over. `docs/products.md` has both forms.

use num_traits::{One, Zero};

use super::primitives::Engine;
use crate::core::complex::Arithmetic;
use crate::core::layout::{blocks, even_part};
use crate::core::primitive::{BatchedGemm, Combination, Divisible, Sizes};
use crate::core::{ViewMut, Views, ViewsMut};
use crate::{BatchMut, BatchRef, Order, Resident, Result, Scalar};

/// Slabs are cut at multiples of this, which keeps the real product's tiles whole.
const SLAB_UNIT: usize = 64;

/// Lends some work a column of so many arbitrary values.
pub(super) type Lend<'a, T> = &'a dyn Fn(usize, &mut dyn FnMut(ViewMut<T>) -> Result<()>) -> Result<()>;

/// The memory for the copies that a product needs.
pub(super) struct Workspace<'a, T> {
    /// In values.
    pub limit: usize,
    pub lend: Lend<'a, T>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    /// A's parts lie along its rows, and each row of B is followed by `i` times itself. This is Van Zee's 1m method.
    Expanded,
    /// A's parts lie down its columns, so each row of C comes as two, which are then added.
    Folded,
}

/// A form, and which of A, B and C need a place in the workspace for it.
#[derive(Clone, Copy)]
struct Plan {
    form: Form,
    is_staged: [bool; 3],
}

/// Rows of a copy start on the boundaries that vector loads need.
fn pitch(cols: usize) -> usize {
    if cols > 2 { cols.next_multiple_of(2) } else { cols }
}

impl Plan {
    fn of<T: Scalar>(form: Form, [a, b, c]: [Views<T>; 3]) -> Self {
        let is_staged = match form {
            Form::Expanded => [!a.has_adjacent_cols(), true, !c.has_adjacent_cols()],
            Form::Folded => [!a.t().has_adjacent_cols(), !b.has_adjacent_cols(), true],
        };
        Self { form, is_staged }
    }

    /// The values that one product needs for each of A, B and C.
    fn lens(self, (m, k, n): Sizes) -> [usize; 3] {
        let shapes = match self.form {
            Form::Expanded => [(m, k), (2 * k, n), (m, n)],
            Form::Folded => [(k, m), (k, n), (2 * m, n)],
        };
        std::array::from_fn(|i| if self.is_staged[i] { shapes[i].0.saturating_mul(pitch(shapes[i].1)) } else { 0 })
    }

    fn len(self, sizes: Sizes) -> usize {
        self.lens(sizes).into_iter().fold(0, usize::saturating_add)
    }

    /// Halves the longest side of the largest copy until all fit.
    fn slab(self, mut slab: Sizes, limit: usize) -> Sizes {
        while self.len(slab) > limit {
            let ([a, b, c], (m, k, n)) = (self.lens(slab), &mut slab);
            let (first, second) = if b >= a.max(c) {
                (n, k)
            } else if a >= c {
                (m, k)
            } else {
                (m, n)
            };
            let longer = if *first > *second { first } else { second };
            *longer = even_part(*longer, longer.div_ceil(2).next_multiple_of(SLAB_UNIT).min(*longer - 1), SLAB_UNIT);
        }
        slab
    }
}

/// Needs all three sizes and the count above zero. It takes the form, of C or of its transpose, that copies least.
pub(super) fn multiply<T: Scalar>(
    engine: &dyn Engine,
    workspace: Workspace<T>,
    batch: BatchedGemm<T, Resident>,
) -> Result<()> {
    let BatchedGemm { alpha, a, b, beta, c } = batch.row_oriented();
    let (m, k, n) = (a.shape().0, a.shape().1, b.shape().1);
    let (given, turned) = ([a, b, c.view()], [b.t(), a.t(), c.view().t()]);
    let plans = [Form::Expanded, Form::Folded]
        .map(|form| [(Plan::of(form, given), false, (m, k, n)), (Plan::of(form, turned), true, (n, k, m))]);
    // A product that comes out across C's lines is slow to add to it, so that counts again.
    let cost = |&(plan, is_turned, sizes): &(Plan, bool, Sizes)| {
        plan.len(sizes).saturating_add(if is_turned { plan.lens(sizes)[2] } else { 0 })
    };
    let (plan, is_turned, sizes) = plans.into_iter().flatten().min_by_key(cost).expect("there are four");
    let (a, b, c) = if is_turned { (b.t(), a.t(), c.t()) } else { (a, b, c) };

    let slab = plan.slab(sizes, workspace.limit);
    let run = (workspace.limit / (plan.len(slab) + 3)).clamp(1, a.len());
    let lens = plan.lens(slab).map(|len| (len * run).next_multiple_of(2));
    let mut batch = Some(BatchedGemm { alpha, a, b, beta, c });
    (workspace.lend)(lens.iter().sum(), &mut |mut room| {
        for (_, BatchedGemm { a, b, mut c, .. }) in batch.take().expect("it is lent once").into_runs(run) {
            for (cols, rows) in
                blocks(sizes.2, slab.2).flat_map(|cols| blocks(sizes.0, slab.0).map(move |rows| (cols.clone(), rows)))
            {
                for steps in blocks(sizes.1, slab.1) {
                    let part = BatchedGemm {
                        alpha,
                        beta: if steps.start == 0 { beta } else { T::one() },
                        a: a.block(rows.clone(), steps.clone()),
                        b: b.block(steps, cols.clone()),
                        c: c.view_mut().block(rows.clone(), cols.clone()),
                    };
                    let (for_a, rest) = room.view_mut().split_rows(lens[0]);
                    let (for_b, for_c) = rest.split_rows(lens[1]);
                    match plan.form {
                        Form::Expanded => expanded(engine, part, [for_a, for_b, for_c]),
                        Form::Folded => folded(engine, part, [for_a, for_b, for_c]),
                    }?;
                }
            }
        }
        Ok(())
    })
}

/// `len` matrices in `room`, each with `width` rows of this shape side by side.
fn stack<'a, T: Scalar>(
    room: ViewMut<'a, T>,
    len: usize,
    (rows, cols): (usize, usize),
    width: usize,
) -> Result<ViewsMut<'a, T>> {
    let layout = crate::core::layout::Layout::dense(len * rows, width * pitch(cols), Order::RowMajor);
    BatchMut::stacked(room.restride(0, layout)?, len)
}

/// The matrices of a batch that differ.
fn distinct<T: Scalar>(batch: Views<T>) -> Views<T> {
    if batch.stride() == 0 { batch.sub(0..1) } else { batch }
}

/// The batch of `len` that has these distinct matrices.
fn repeated<T: Scalar>(distinct: Views<T>, len: usize) -> Views<T> {
    if distinct.len() == len { distinct } else { BatchRef::repeated(distinct.at(0), len) }
}

/// The stored values of a factor, with adjacent columns: where they lie, or copied to `room`.
fn in_rows<'a, T: Scalar>(engine: &dyn Engine, factor: Views<'a, T>, room: ViewMut<'a, T>) -> Result<Views<'a, T>> {
    let (source, (rows, cols)) = (distinct(factor.stored()), factor.shape());
    if factor.has_adjacent_cols() {
        return Ok(factor.stored());
    }
    let mut copy = stack(room, source.len(), (rows, cols), 1)?.block(0..rows, 0..cols);
    engine.of().combine(Combination::of(T::one(), source, T::zero(), copy.view_mut()))?;
    Ok(repeated(copy.into_view(), factor.len()))
}

/// The even and the odd rows of matrices that lie in `room`, and a use of them all.
struct Doubled<'a, T: Scalar> {
    room: ViewMut<'a, T>,
    len: usize,
    shape: (usize, usize),
}

impl<T: Scalar> Doubled<'_, T> {
    fn whole(&mut self) -> Result<ViewsMut<'_, T>> {
        let (rows, cols) = self.shape;
        Ok(stack(self.room.view_mut(), self.len, (2 * rows, cols), 1)?.block(0..2 * rows, 0..cols))
    }

    fn halves(&mut self) -> Result<[ViewsMut<'_, T>; 2]> {
        let (rows, cols) = self.shape;
        let (even, odd) = stack(self.room.view_mut(), self.len, self.shape, 2)?.split_cols(pitch(cols));
        Ok([even, odd].map(|half| half.block(0..rows, 0..cols)))
    }
}

/// `i` times `value`, or `-i` times it.
fn turned<T: Scalar>(value: T, is_backwards: bool) -> T {
    if is_backwards { -value.rotated() } else { value.rotated() }
}

fn expanded<T: Scalar>(
    engine: &dyn Engine,
    BatchedGemm { alpha, a, b, beta, mut c }: BatchedGemm<T, Resident>,
    [for_a, for_b, for_c]: [ViewMut<T>; 3],
) -> Result<()> {
    // A real alpha is left to the real product, which applies it last.
    let is_real = |value: T| value.parts().1.is_zero();
    let (factor, alpha) = if is_real(alpha) { (T::one(), alpha.parts().0) } else { (alpha, T::Real::one()) };
    let mut doubled = Doubled { room: for_b, len: distinct(b).len(), shape: b.shape() };
    let [even, odd] = doubled.halves()?;
    let twin = Some((turned(factor, a.is_conjugated()), odd));
    engine.of().combine(Combination { twin, ..Combination::of(factor, distinct(b), T::zero(), even) })?;
    let (left, right) = (in_rows(engine, a, for_a)?, repeated(doubled.whole()?.into_view(), a.len()));
    let update = |beta: T, c: ViewsMut<T>| {
        let (a, b, beta, c) = (left.interleaved(), right.interleaved(), beta.parts().0, c.interleaved());
        engine.multiply(BatchedGemm { alpha, a, b, beta, c })
    };
    if !c.view().has_adjacent_cols() {
        let mut product = stack(for_c, c.len(), c.shape(), 1)?.block(0..c.shape().0, 0..c.shape().1);
        update(T::zero(), product.view_mut())?;
        return engine.of().combine(Combination::of(T::one(), product.view(), beta, c));
    }
    if is_real(beta) { update(beta, c) } else { engine.scale_by(c.view_mut(), beta).and_then(|()| update(T::one(), c)) }
}

fn folded<T: Scalar>(
    engine: &dyn Engine,
    BatchedGemm { alpha, a, b, beta, c }: BatchedGemm<T, Resident>,
    [for_a, for_b, for_c]: [ViewMut<T>; 3],
) -> Result<()> {
    let mut products = Doubled { room: for_c, len: c.len(), shape: c.shape() };
    engine.multiply(BatchedGemm {
        alpha: T::Real::one(),
        a: in_rows(engine, a.t(), for_a)?.interleaved().t(),
        b: in_rows(engine, b, for_b)?.interleaved(),
        beta: T::Real::zero(),
        c: products.whole()?.interleaved(),
    })?;
    let [of_real, of_imaginary] = products.halves()?.map(|half| half.into_view().conj_if(b.is_conjugated()));
    let terms = [(alpha, of_real), (turned(alpha, a.is_conjugated()), of_imaginary)];
    engine.of().combine(Combination { terms, ..Combination::of(alpha, of_real, beta, c) })
}
