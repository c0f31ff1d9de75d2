//! The factorisation of a whole matrix by a team: while the caller factors the next panel, the others update the rest.
//!
//! This is the right-looking algorithm of `linalg::blocked` again. It differs in keeping each strip or block in one core's cache
//! across several primitives, which the shared ones cannot express.

use super::panel::Panel;
use super::triangle::solve_strip;
use super::{FLOPS_PER_MOVE, small};
use crate::core::primitive::{Diagonal, Direction, Gemm};
use crate::engine::cpu::gemm::{block_cols, multiply_block, task_shape};
use crate::engine::cpu::memory::{Name, l2_bytes, with_scratch};
use crate::engine::cpu::simd::{CACHE_LINE, Cache, Kernels};
use crate::engine::cpu::threads::Team;
use crate::engine::cpu::{Cpu, copy};
use crate::{Float, MatMut, MatRef, Pivoting, Result};

/// A matrix this small is factored where it lies.
const SMALL_BYTES: usize = 320 << 10;
/// Fewer lose more by passing such a matrix between their caches than they gain.
const LEAST_THREADS_TO_LEAVE_CACHE: usize = 8;
/// Up to here a second thread saves a quarter of the time, but adds a half if its core has another L3 cache.
const MOST_BYTES_NOT_FOR_TWO: usize = 2 << 20;
const NARROWEST_PANEL: usize = 48;
const WIDEST_PANEL: usize = 240;
/// A factorisation has so many steps that it keeps only as many threads busy as a product this many times smaller.
const STEPS_PENALTY: f64 = 12.0;
/// A panel that takes one thread fewer operations than this is done before its data could reach another.
const LEAST_SHARED_FLOPS: f64 = 3e6;
/// A thread that finishes early takes such parts of another's share.
const STRIPS_PER_MEMBER: usize = 3;
/// Rows of a panel that are updated and copied together, while they are in the cache.
const PANEL_TASK_BYTES: usize = 64 << 10;

/// The next panel's width, when so many columns are left. A wide one makes the update faster, but is itself work that
/// only one thread can do. It does not depend on the threads, so neither do the result's bits.
fn panel_width(left: usize) -> usize {
    match left / 10 {
        narrow @ ..=80 => narrow.next_multiple_of(16).max(NARROWEST_PANEL).min(left),
        wide => ((wide + 24) / 48 * 48).min(WIDEST_PANEL),
    }
}

/// Whether a matrix is best left to one core. `threads` is asked only if it matters.
pub(super) fn is_for_one_thread<T>((rows, cols): (usize, usize), threads: impl FnOnce() -> usize) -> bool {
    let bytes = rows.saturating_mul(cols).saturating_mul(size_of::<T>());
    if bytes <= SMALL_BYTES || bytes < l2_bytes() / 2 {
        true
    } else if bytes < l2_bytes() {
        threads() < LEAST_THREADS_TO_LEAVE_CACHE
    } else {
        bytes <= MOST_BYTES_NOT_FOR_TWO && threads() <= 2
    }
}

enum Task<'a, 'p, T: Float> {
    /// With the panel's strip, unless the team has brought it up to date already.
    Factor(&'a mut Panel<'p, T>, &'a mut [i64], Option<MatMut<'a, T>>),
    /// All that a strip on the right needs.
    Strip(MatMut<'a, T>),
    /// Only the product, for a block of one.
    Block(Name, Gemm<'a, T>),
    /// The exchanges of a strip on the left.
    Exchange(MatMut<'a, T>),
}

/// A factored panel, as the columns beside it need it.
#[derive(Clone, Copy)]
struct Step<'a, T: Float> {
    cpu: &'a Cpu,
    kernels: &'a Kernels<T>,
    team: Team<'a>,
    l11: MatRef<'a, T>,
    l21: MatRef<'a, T>,
    pivots: &'a [i64],
    pivoting: Pivoting,
}

/// The columns beside a factored panel, from its first row down, and the room for factoring the next.
struct Around<'a, 'p, T: Float> {
    left: MatMut<'a, T>,
    right: MatMut<'a, T>,
    panel: &'a mut Panel<'p, T>,
    pivots: &'a mut [i64],
}

impl Cpu {
    /// Factors a matrix that is no wider than it is tall. It is fastest if its rows are contiguous.
    pub(super) fn factor<T: Float>(&self, mut a: MatMut<T>, pivots: &mut [i64], pivoting: Pivoting) -> Result<()> {
        let ((m, n), kernels, has_rows) = (a.shape(), self.kernels::<T>(), a.view().strides().1 == 1);
        if m * n * size_of::<T>() <= SMALL_BYTES && has_rows {
            return small::factor(kernels, a, pivots, pivoting);
        }
        let team = self.team_for::<T>(m as f64 * n as f64 * n as f64 / STEPS_PENALTY);
        with_scratch(Panel::<T>::len((m, panel_width(n))), |scratch| {
            let mut done = 0..panel_width(n);
            let (mut panel, first) =
                (Panel::new(kernels, scratch, (m, done.end)), a.view_mut().sub(0..m, done.clone()));
            copy_rows(team, first.view(), panel.matrix());
            panel.factor(&mut pivots[done.clone()], pivoting)?;
            copy_rows(team, panel.matrix().view(), first);

            while done.start < n {
                let (width, next_width) = (done.len(), panel_width(n - done.end));
                let (left, rest) = a.view_mut().split_rows(done.start).1.split_cols(done.start);
                let (factored, right) = rest.split_cols(width);
                let ((l11, l21), (known, later)) =
                    (factored.split_rows(width), pivots[done.start..].split_at_mut(width));
                let step = Step { cpu: self, kernels, team, l11: l11.view(), l21: l21.view(), pivots: known, pivoting };
                let panel = &mut Panel::new(kernels, scratch, (m - done.end, next_width));

                let is_large = 4.0 * l21.rows() as f64 * width as f64 * next_width as f64 > LEAST_SHARED_FLOPS;
                let around = Around { left, right, panel, pivots: &mut later[..next_width] };
                if team.size() > 1 && is_large && has_rows {
                    step.by_blocks(around)?
                } else {
                    step.by_strips(around)?
                }
                done = done.end..done.end + next_width;
            }
            Ok(())
        })?
    }
}

fn panel_task_shape<T: Float>(team: Team, (rows, cols): (usize, usize)) -> (usize, usize) {
    (rows.div_ceil(team.size()).clamp(1, PANEL_TASK_BYTES / size_of::<T>() / cols).next_multiple_of(48), cols)
}

fn copy_rows<T: Float>(team: Team, source: MatRef<T>, target: MatMut<T>) {
    team.for_each_block(target, panel_task_shape::<T>(team, source.shape()), &|row, _, part| {
        copy(source.sub(row..row + part.rows(), 0..part.cols()), part)
    });
}

impl<T: Float> Step<'_, T> {
    /// For one thread or small panels: each takes whole strips, and the caller that of the next panel.
    fn by_strips(self, Around { left, right, panel, pivots }: Around<T>) -> Result<()> {
        let (rows, (next, far)) = (right.rows(), right.split_cols(pivots.len()));
        let shares = if self.team.size() == 1 { 1 } else { STRIPS_PER_MEMBER * self.team.size() };
        let strip = far.cols().div_ceil(shares).max(1).next_multiple_of(self.kernels.tile_cols);
        let strips = far.into_pieces_of((rows, strip.min(block_cols(self.kernels, self.pivots.len()))));
        let factor = (!pivots.is_empty()).then_some(Task::Factor(panel, pivots, Some(next)));
        self.run(factor, strips.map(|(_, _, strip)| Task::Strip(strip)), left)
    }

    /// Strips that share the work evenly would be too narrow to pay for reading L. So all solve for U, all prepare the next
    /// panel, and the others then update wide blocks.
    fn by_blocks(self, Around { left, mut right, panel, pivots }: Around<T>) -> Result<()> {
        let (team, kernels, width, (rows, cols)) = (self.team, self.kernels, self.pivots.len(), right.shape());
        let strip =
            cols.div_ceil(team.size()).next_multiple_of(CACHE_LINE / size_of::<T>()).min(block_cols(kernels, width));
        team.try_for_each_part(right.view_mut().into_pieces_of((rows, strip)), &|(_, _, strip)| {
            self.solve(strip, |_, _| {})
        })?;

        let (u12, a22) = right.split_rows(width);
        let ((mut next, far), u12, name) = (a22.split_cols(pivots.len()), u12.view(), Name::fresh());
        let block = |rows, cols: std::ops::Range<usize>, c| {
            Gemm::subtract(self.l21.sub(rows, 0..width), u12.sub(0..width, cols), c)
        };
        let shape = panel_task_shape::<T>(team, next.shape());
        let parts = next.view_mut().into_pieces_of(shape).zip(panel.matrix().into_pieces_of(shape));
        team.try_for_each_part(parts, &|((rows, cols, mut part), (_, _, copied))| {
            let product = Gemm::subtract(self.l21.sub(rows, 0..width), u12.sub(0..width, cols), part.view_mut());
            multiply_block(kernels, Some(name), product, Cache::Cold).map(|()| copy(part.view(), copied))
        })?;

        let (skipped, shape) = (pivots.len(), task_shape(kernels, (far.rows(), width, far.cols()), team.size()));
        let blocks = far.t().into_pieces_of((shape.1, shape.0)).map(|(cols, rows, c)| {
            Task::Block(name.part(skipped + cols.start), block(rows, skipped + cols.start..skipped + cols.end, c.t()))
        });
        self.run(Some(Task::Factor(panel, pivots, None)), blocks, left)?;
        copy_rows(team, panel.matrix().view(), next);
        Ok(())
    }

    /// The exchanges on the left are mixed in with the updates, so that each thread's share has as many of each.
    fn run<'a, 'p: 'a>(
        self,
        factor: Option<Task<'a, 'p, T>>,
        updates: impl Iterator<Item = Task<'a, 'p, T>>,
        left: MatMut<'a, T>,
    ) -> Result<()> {
        let (updates, (rows, cols)): (Vec<_>, _) = (updates.collect(), left.shape());
        let threads =
            self.cpu.team(FLOPS_PER_MOVE * self.pivots.len() as f64 * cols as f64).size().min(self.team.size());
        let mut exchanges = left
            .into_pieces_of((rows, cols.div_ceil(threads).max(1).next_multiple_of(64)))
            .map(|(_, _, strip)| Task::Exchange(strip));
        let (every, mut tasks) = (updates.len().div_ceil(threads), Vec::from_iter(factor));
        for (index, update) in updates.into_iter().enumerate() {
            tasks.push(update);
            tasks.extend(((index + 1) % every == 0).then(|| exchanges.next()).flatten());
        }
        self.team.try_for_each_part(tasks.into_iter().chain(exchanges), &|task| match task {
            Task::Factor(panel, pivots, None) => panel.factor(pivots, self.pivoting),
            Task::Factor(panel, pivots, Some(mut strip)) => {
                self.update(strip.view_mut())?;
                let below = strip.split_rows(self.pivots.len()).1;
                copy_rows(Team::SOLO, below.view(), panel.matrix());
                panel.factor(pivots, self.pivoting).map(|()| copy_rows(Team::SOLO, panel.matrix().view(), below))
            }
            Task::Strip(strip) => self.update(strip),
            Task::Block(name, product) => multiply_block(self.kernels, Some(name), product, Cache::Cold),
            Task::Exchange(strip) => {
                self.kernels.swap_rows(strip, self.pivots, Direction::Forward);
                Ok(())
            }
        })
    }

    /// Exchanges the rows of a strip, and solves for its part of U, which `then` gets as it was packed.
    fn solve(self, mut strip: MatMut<T>, then: impl FnOnce(&[T], MatMut<T>)) -> Result<()> {
        self.kernels.swap_rows(strip.view_mut(), self.pivots, Direction::Forward);
        let (u12, a22) = strip.split_rows(self.pivots.len());
        solve_strip(self.kernels, self.l11, Diagonal::Unit, u12, |packed| then(packed, a22))
    }

    fn update(self, mut strip: MatMut<T>) -> Result<()> {
        let (kernels, width) = (self.kernels, self.pivots.len());
        if strip.view().strides().1 == 1 {
            return self.solve(strip, |packed, a22| {
                let u12 = kernels.packed_right(packed, (width, a22.cols()));
                kernels.multiply((-T::one(), T::one()), self.l21, u12, a22, Cache::Cold);
            });
        }
        self.solve(strip.view_mut(), |_, _| {})?;
        let (u12, a22) = strip.split_rows(width);
        self.cpu.gemm_in_one_pass(Gemm::subtract(self.l21, u12.view(), a22))
    }
}
