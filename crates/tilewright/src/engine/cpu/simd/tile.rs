//! The micro-kernel: a tile of C in registers. Every entry is one chain of multiply-adds in the order of k, so its bits
//! do not depend on where the tiles fall, or on whether the factors were packed.

use num_traits::Zero;

use super::pack::Right;
use super::table::Kernels;
use super::vector::Vector;
use super::{CACHE_LINE, PAGE, prefetch};
use crate::{Float, MatMut, MatRef};

/// Steps along k per loop iteration.
const UNROLL: usize = 4;
const B_STEPS_AHEAD: isize = 8;
/// More of the next rows of A than this, between two tiles, would stall the second.
const MOST_LINES_AHEAD: usize = 6;

/// Whether C and A are in the cache already, or should be asked for ahead of their use.
#[derive(Clone, Copy)]
pub(in crate::engine::cpu) enum Cache {
    Warm,
    Cold,
}

/// Tiles side by side that share their rows of A. Distances are in values.
pub(super) struct TileRow<T> {
    a: *const T,
    /// To the next row, and to the next step of k.
    a_strides: (isize, isize),
    b: *const T,
    c: *mut T,
    /// For B and for C: to the next row, and to the next tile.
    b_strides: (isize, isize),
    c_strides: (isize, isize),
    depth: usize,
    count: usize,
    /// The values in the last vector of a ragged tile.
    ragged: usize,
    alpha: T,
    beta: T,
    /// Where the next rows of A start, the distance between them, and the cache lines of each to ask for before each
    /// tile. With none, nothing is asked for.
    ahead: (*const T, isize, usize),
    /// Whether the next rows of A are asked for during the tile, since there is only one to wait for it.
    streams_a: bool,
}

/// Tiles of C that are `step` apart, each with contiguous rows.
#[derive(Clone, Copy)]
pub(super) struct Target<T> {
    pub origin: *mut T,
    pub pitch: isize,
    pub step: isize,
}

impl<T: Float> Kernels<T> {
    /// `c = alpha * a * b + beta * c`, for a `c` with contiguous rows.
    #[inline(always)]
    pub fn multiply(&self, scalars: (T, T), a: MatRef<T>, b: Right<T>, mut c: MatMut<T>, cache: Cache) {
        let (pitch, col_stride) = c.view().strides();
        assert!(c.shape() == (a.rows(), b.cols) && (col_stride == 1 || b.cols <= 1));
        let target = Target { origin: c.as_mut_ptr(), pitch, step: self.tile_cols as isize };
        // SAFETY: the target is the borrowed matrix, whose shape was checked.
        unsafe { self.multiply_into(scalars, a, b, target, cache) }
    }

    /// # Safety
    /// `c` must reach the rows of `a` and the columns of `b`, which nothing else may use meanwhile.
    #[inline(always)]
    pub(super) unsafe fn multiply_into(
        &self,
        (alpha, beta): (T, T),
        a: MatRef<T>,
        b: Right<T>,
        c: Target<T>,
        cache: Cache,
    ) {
        assert_eq!(a.cols(), b.depth);
        // There are two or three vectors in a tile, and constant divisors are far faster.
        let shift = self.lanes.trailing_zeros();
        let (whole_vectors, ragged, most) = (b.cols >> shift, b.cols & (self.lanes - 1), self.tile_cols >> shift);
        let whole = if most == 2 { whole_vectors / 2 } else { whole_vectors / 3 };
        let last_vectors = whole_vectors - whole * most + usize::from(ragged > 0);
        // Processors with narrower vectors follow rows by themselves, unless several share a page.
        let needs_help =
            self.lanes * size_of::<T>() == CACHE_LINE || a.strides().0.unsigned_abs() * size_of::<T>() <= PAGE;
        let streams_a = matches!(cache, Cache::Cold) && b.cols <= 2 * self.lanes && a.strides().1 == 1 && needs_help;
        let lines_ahead = match cache {
            Cache::Cold if !streams_a => {
                (a.cols() * size_of::<T>()).div_ceil(CACHE_LINE * whole.max(1)).clamp(1, MOST_LINES_AHEAD)
            }
            _ => 0,
        };
        let (mut done, (mut left, mut target)) = (0, (a.as_ptr(), c.origin));
        while done < a.rows() {
            // Two tiles of middling height are faster than a full one and a very low one.
            let rows = match a.rows() - done {
                rest if rest <= self.tile_rows => rest,
                rest if rest < 2 * self.tile_rows => rest / 2,
                _ => self.tile_rows,
            };
            let next = left.wrapping_offset(rows as isize * a.strides().0);
            let mut row = TileRow {
                a: left,
                a_strides: a.strides(),
                b: b.origin,
                c: target,
                b_strides: (b.pitch, b.step),
                c_strides: (c.pitch, c.step),
                depth: a.cols(),
                count: whole,
                ragged,
                alpha,
                beta,
                ahead: (next, a.strides().0, lines_ahead),
                streams_a,
            };
            let widths = &self.tiles[(rows - 1) * most..][..most];
            // SAFETY: tables are handed out only if the processor can run them, and these tiles cover C once.
            unsafe {
                if whole > 0 {
                    widths[most - 1][0](&row);
                }
                if last_vectors > 0 {
                    (row.b, row.c, row.count) =
                        (row.b.offset(whole as isize * b.step), row.c.offset(whole as isize * c.step), 1);
                    widths[last_vectors - 1][usize::from(ragged > 0)](&row);
                }
            }
            (done, left, target) = (done + rows, next, target.wrapping_offset(rows as isize * c.pitch));
        }
    }
}

/// Updates tiles of `ROWS` by `VECTORS`.
///
/// # Safety
/// The processor must have `V`'s instruction set, and `row` describe memory that is borrowed for this.
#[inline(always)]
pub(super) unsafe fn update_row<V: Vector, const ROWS: usize, const VECTORS: usize, const IS_RAGGED: bool>(
    row: &TileRow<V::Scalar>,
) {
    let line = CACHE_LINE / size_of::<V::Scalar>();
    let (mut first_b, mut c, (mut ahead, ahead_stride, lines_ahead)) = (row.b, row.c, row.ahead);
    // If the compiler saw how these are related, it would spend an addition on each value of A.
    let a_rows: [_; ROWS] =
        std::array::from_fn(|i| std::hint::black_box(row.a.wrapping_offset(i as isize * row.a_strides.0)));
    let is_partial = |vector: usize| IS_RAGGED && vector == VECTORS - 1;
    // SAFETY: step `p` reads `ROWS` values of A and one row of a tile of B, and only the tile's own part of C is touched.
    unsafe {
        for _ in 0..row.count {
            if lines_ahead > 0 {
                for i in 0..ROWS as isize {
                    let start = c.offset(i * row.c_strides.0);
                    (0..VECTORS * V::LANES).step_by(line).for_each(|col| V::prefetch(start.wrapping_add(col)));
                    V::prefetch(start.wrapping_add(VECTORS * V::LANES - 1));
                }
                for _ in 0..lines_ahead {
                    (0..ROWS as isize).for_each(|i| prefetch(ahead.wrapping_offset(i * ahead_stride)));
                    ahead = ahead.wrapping_add(line);
                }
            }

            let mut sums = [[V::splat(V::Scalar::zero()); VECTORS]; ROWS];
            let (mut b, mut step) = (first_b, 0);
            macro_rules! add_outer_product {
                ($offset:expr) => {
                    let mut b_row = [V::splat(V::Scalar::zero()); VECTORS];
                    for (v, vector) in b_row.iter_mut().enumerate() {
                        let from = b.add(v * V::LANES);
                        *vector = if is_partial(v) { V::load_first(from, row.ragged) } else { V::load(from) };
                        // A wide tile takes several lines a step, which outruns the processor's own prefetching.
                        if V::LANES == line {
                            V::prefetch(from.wrapping_offset(B_STEPS_AHEAD * row.b_strides.0));
                        }
                    }
                    for (a_row, sums) in a_rows.iter().zip(&mut sums) {
                        let a_value = V::splat(*a_row.offset($offset));
                        for (sum, b_vector) in sums.iter_mut().zip(b_row) {
                            *sum = a_value.mul_add(b_vector, *sum);
                        }
                    }
                    b = b.wrapping_offset(row.b_strides.0);
                };
            }
            while VECTORS <= 2 && row.streams_a && step + line <= row.depth {
                for a_row in a_rows {
                    prefetch(a_row.wrapping_offset(ROWS as isize * ahead_stride).wrapping_add(step));
                }
                for _ in 0..line / UNROLL {
                    for more in 0..UNROLL {
                        add_outer_product!((step + more) as isize);
                    }
                    step += UNROLL;
                }
            }
            while row.a_strides.1 == 1 && step + UNROLL <= row.depth {
                for more in 0..UNROLL {
                    add_outer_product!((step + more) as isize);
                }
                step += UNROLL;
            }
            for step in step..row.depth {
                add_outer_product!(step as isize * row.a_strides.1);
            }

            let (alpha, beta) = (V::splat(row.alpha), V::splat(row.beta));
            macro_rules! store_tile {
                (reads: $reads:literal) => {
                    for (i, sums) in sums.into_iter().enumerate() {
                        for (v, sum) in sums.into_iter().enumerate() {
                            let to = c.offset(i as isize * row.c_strides.0).add(v * V::LANES);
                            let result = match ($reads, is_partial(v)) {
                                (false, _) => sum.mul(alpha),
                                (true, true) => sum.mul_add(alpha, V::load_first(to, row.ragged).mul(beta)),
                                (true, false) => sum.mul_add(alpha, V::load(to).mul(beta)),
                            };
                            if is_partial(v) { result.store_first(to, row.ragged) } else { result.store(to) }
                        }
                    }
                };
            }
            if row.beta.is_zero() {
                store_tile!(reads: false);
            } else {
                store_tile!(reads: true);
            }
            (first_b, c) = (first_b.wrapping_offset(row.b_strides.1), c.wrapping_offset(row.c_strides.1));
        }
    }
}
