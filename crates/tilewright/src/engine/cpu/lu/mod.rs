//! The CPU's primitives for LU and for solving from the factors.

mod blocked;
mod exchange;
mod panel;
mod recursion;
mod small;
mod tiny;
mod triangle;

use super::gemm::block_cols;
use super::inspect::{summarise, with_verdict, write};
use super::memory::with_scratch;
use super::simd::CACHE_LINE;
use super::threads::Team;
use super::{Cpu, Stores, Threads, copy, update};
use crate::core::ViewsMut;
use crate::core::layout::Order;
use crate::core::primitive::{Diagonal, Getrs, LuPanel, Norm, Rows, Sides};
use crate::{Float, Host, MatMut, MatRef, Pivoting, Result, Scalar};

/// The largest triangle that is solved without products, which are faster beyond it, and shared by more threads.
pub(super) fn largest_triangle<T: Float>(triangle: MatRef<T>, sides: usize) -> usize {
    match sides {
        _ if triangle.strides().1.abs() != 1 => 192,
        1 => 256,
        2..8 => 128,
        _ => 512,
    }
}

/// Whether a whole solve should keep each strip of right sides in one core's cache throughout, or else use products.
fn suits_strips<T: Float>(factors: MatRef<T>, sides: usize) -> bool {
    // These give the threads a strip each, and no waits between products.
    let largest = if (64..=256).contains(&sides) { 1024 } else { largest_triangle(factors, sides) };
    sides >= 2 && (1..=largest).contains(&factors.rows()) && factors.strides().1 == 1
}

/// Whether one right side needs no products. A small solve would spend half its time finding that out step by step.
fn suits_one<T: Float>(factors: MatRef<T>, sides: usize) -> bool {
    sides == 1 && factors.strides().1 == 1 && (2..=largest_triangle(factors, 1)).contains(&factors.rows())
}

/// From here on, a triangle is copied if its rows are not contiguous, which the kernel is slower at.
const LEAST_SIDES_TO_COPY: usize = 40;
/// Moving an entry takes about as long as this many operations in a product.
pub(super) const FLOPS_PER_MOVE: f64 = 12.0;
/// Up to this order, a pass over a matrix costs less than the call that starts it.
const SMALL_ORDER: usize = 64;

impl Cpu {
    /// This processor with one thread, if more would only pass a matrix of this shape from cache to cache.
    pub fn for_factoring<T: Float>(&self, shape: (usize, usize)) -> Option<Self> {
        blocked::is_for_one_thread::<T>(shape, || self.thread_count())
            .then_some(Self { isa: self.isa, threads: Threads::One })
    }

    /// Factors each panel whole. Small matrices are summarised too, while they are in the cache.
    pub(super) fn factor_each<T: Scalar>(&self, panel: LuPanel<T>) -> Result<Rows> {
        let LuPanel { source, factors, swaps, pivoting, summaries } = panel;
        let (m, n) = factors.shape();
        // Each entry of a small matrix costs far more than its share of the arithmetic.
        let flops = factors.len() as f64 * m as f64 * n as f64 * (n as f64 + 64.0);
        let tiny = (m == n && n <= tiny::MOST_ORDER && pivoting == Pivoting::Partial).then(|| tiny::factor_for::<T>(n));
        let factor = |index: usize, factors: &mut ViewsMut<T>, swaps: &mut ViewsMut<i64>| {
            if let Some(factor) = tiny {
                let source = source.map(|source| source.at(index).placed());
                return Ok(Some(factor(source, factors.at_mut(0).placed(), dense_mut(swaps.at_mut(0).placed()))));
            }
            source.inspect(|source| self.copy(source.at(index).placed(), factors.at_mut(0).placed(), Stores::Cached));
            let (a, swaps) = (factors.at_mut(0).placed(), dense_mut(swaps.at_mut(0).placed()));
            if T::IS_COMPLEX {
                self.factor_complex(a, swaps, pivoting)
            } else {
                self.factor(a.part(0), swaps, pivoting)
            }
            .map(|()| None)
        };
        let Some((summaries, source)) = summaries.zip(source).filter(|_| n <= SMALL_ORDER) else {
            self.deal_out((factors, swaps), flops, &|index, (mut factors, mut swaps)| {
                factor(index, &mut factors, &mut swaps).map(drop)
            })?;
            return Ok(Rows::Exchanged);
        };
        with_verdict(summaries, |each, note| {
            self.deal_out(((factors, swaps), each), flops, &|index, ((mut factors, mut swaps), summary)| {
                let found = factor(index, &mut factors, &mut swaps)?.unwrap_or_else(|| {
                    let (mut norms, factors) = ([0.0; 2 * SMALL_ORDER], factors.into_first().placed::<Host>());
                    let (sums, tops) = norms[..2 * n].split_at_mut(n);
                    self.measure(source.at(index).placed(), 0, Norm::Sum, sums);
                    self.measure(factors.view(), 0, Norm::LargestUpper, tops);
                    summarise(factors.view(), swaps.view().at(0).placed(), sums, tops)
                });
                write(summary.into_first())[0] = found;
                note(found.flags);
                Ok(())
            })
        })?;
        Ok(Rows::Summarised)
    }

    pub(super) fn solve_lower<T: Float>(&self, lower: MatRef<T>, diagonal: Diagonal, b: MatMut<T>) -> Result<()> {
        let (kernels, (n, sides)) = (self.kernels::<T>(), b.shape());
        if lower.strides().1.abs() != 1 && sides >= LEAST_SIDES_TO_COPY && n >= LEAST_SIDES_TO_COPY {
            return with_scratch(n * n, |values| {
                let mut rows = MatMut::at_start_of(values, (n, n), Order::RowMajor);
                copy(lower, rows.view_mut());
                self.solve_lower(rows.view(), diagonal, b)
            })?;
        }
        let Some(b) = kernels.solve_vector(lower, diagonal, b) else { return Ok(()) };
        let (team, width) = self.strips::<T>((n, sides), n as f64);
        team.try_for_each_part(b.into_pieces_of((n, width)), &|(_, _, strip)| {
            triangle::solve_strip(kernels, lower, diagonal, strip, |_| {})
        })
    }

    /// Solves with plain loops, if the systems are tiny.
    pub(super) fn solve_tiny<T: Scalar>(
        &self,
        Getrs { factors, swaps, is_transposed, b, x }: Getrs<T>,
    ) -> Result<bool> {
        if !tiny::takes(x.shape()) {
            return Ok(false);
        }
        let flops = solving_flops(x.len(), x.shape());
        self.deal_out(x, flops, &|index, x| {
            let factors = (factors.at(index).placed(), dense(swaps.at(index).placed()));
            tiny::solve_one(factors, is_transposed, (b, index), x.into_first().placed());
            Ok(())
        })
        .map(|()| true)
    }

    /// Solves strip by strip, unless the shapes call for products.
    pub(super) fn solve_each<T: Float>(&self, job: Getrs<T>) -> Result<bool> {
        if tiny::takes(job.x.shape()) {
            return self.solve_tiny(job);
        }
        let Getrs { factors, swaps, is_transposed, b, x } = job;
        let (kernels, (n, sides), first) = (self.kernels::<T>(), x.shape(), factors.at(0).placed());
        let is_one = !is_transposed && suits_one(first, sides) && x.view().at(0).strides().0 == 1;
        let is_small = n <= if x.len() > 1 { 2 * SMALL_ORDER } else { SMALL_ORDER / 2 };
        if !(is_one || is_small || (!is_transposed && suits_strips(first, sides))) {
            return Ok(false);
        }
        let flops = solving_flops(x.len(), x.shape());
        self.deal_out(x, flops, &|index, x| {
            let (factors, swaps) = (factors.at(index).placed(), dense(swaps.at(index).placed()));
            let mut x = x.into_first().placed::<Host>();
            let b = match b {
                Sides::Given(b) => Some(b.at(index).placed()),
                Sides::InPlace => None,
                Sides::Identity => {
                    update(x.view_mut(), |_| T::zero());
                    (0..n).for_each(|i| *x.at_mut(i, i) = T::one());
                    None
                }
            };
            if is_one {
                let x = x.into_dense_slice(Order::ColMajor).expect("a contiguous column");
                b.inspect(|b| x.iter_mut().enumerate().for_each(|(row, value)| *value = b.at(row, 0)));
                triangle::solve_one(kernels, (factors, swaps), x);
                return Ok(());
            }
            // Each thread reads its strip of `b` itself, since a copy would put all of it in one core's cache.
            let (team, width) = self.strips::<T>((n, sides), 2.0 * n as f64);
            team.try_for_each_part(x.into_pieces_of((n, width)), &|(rows, cols, strip)| {
                with_scratch(kernels.packed_len(strip.shape()), |packed| {
                    kernels.pack_right(b.map_or(strip.view(), |b| b.sub(rows, cols)), packed);
                    triangle::solve_packed(kernels, (factors, swaps, is_transposed), packed, strip.cols());
                    kernels.unpack_right(packed, strip);
                })
            })
        })?;
        Ok(true)
    }

    /// As many threads as the right sides can keep busy, and a width for their strips that fits the cache.
    fn strips<T: Float>(&self, (n, sides): (usize, usize), flops_per_entry: f64) -> (Team<'_>, usize) {
        let kernels = self.kernels::<T>();
        // Narrow strips run at about half the speed of a product.
        let team = self.team_for::<T>(2.0 * (flops_per_entry + FLOPS_PER_MOVE) * n as f64 * sides as f64);
        let width = sides.div_ceil(team.size()).next_multiple_of(CACHE_LINE / size_of::<T>());
        (team, width.min(block_cols(kernels, n.max(kernels.depth))))
    }
}

fn solving_flops(len: usize, (n, sides): (usize, usize)) -> f64 {
    len as f64 * n as f64 * (sides + 8) as f64 * (2.0 * n as f64 + FLOPS_PER_MOVE)
}

fn dense(pivots: MatRef<'_, i64>) -> &[i64] {
    pivots.dense_slice(Order::RowMajor).expect("the pivots are a dense column")
}

fn dense_mut(pivots: MatMut<'_, i64>) -> &mut [i64] {
    pivots.into_dense_slice(Order::RowMajor).expect("the pivots are a dense column")
}
