//! The factorisation of a whole matrix by a team: while the caller factors the next panel, the others update the rest.
//!
//! This is the right-looking algorithm of `ops::lu` again. It differs in doing a strip's exchanges, solve and update in
//! one task, while the strip is in one core's cache, which the shared primitives cannot express.

use super::panel::Panel;
use super::triangle::solve_strip;
use crate::cpu::gemm::block_cols;
use crate::cpu::memory::with_scratch;
use crate::cpu::simd::{Cache, Kernels};
use crate::cpu::threads::Team;
use crate::cpu::{Cpu, copy};
use crate::primitive::{Diagonal, Direction, Gemm};
use crate::{Float, MatMut, MatRef, Pivoting, Result};

/// A matrix this small is factored where it lies, by one thread.
const SMALL_BYTES: usize = 320 << 10;
/// Up to this many columns are left to one panel.
const LAST_PANEL: usize = 48;
const WIDEST_PANEL: usize = 240;
/// Panels that would take one thread fewer operations than this are over before their data could reach another.
const LEAST_SHARED_FLOPS: f64 = 3e6;
/// A factorisation has so many steps that it keeps only as many threads busy as a product this many times smaller.
const STEPS_PENALTY: f64 = 12.0;
/// A thread that finishes early takes such parts of another's share.
const STRIPS_PER_MEMBER: usize = 2;
/// Rows of a panel that are updated and copied together, while they are in the cache.
const PANEL_TASK_BYTES: usize = 64 << 10;

/// The next panel's width, when so many columns are left. A wide one makes the update faster, but is itself work that
/// only one thread can do. It does not depend on the threads, so neither do the result's bits.
fn panel_width(left: usize) -> usize {
    let width = left / 11;
    match left {
        ..=LAST_PANEL => left,
        _ if width <= 80 => width.next_multiple_of(16).max(LAST_PANEL),
        _ => ((width + 24) / 48 * 48).min(WIDEST_PANEL),
    }
}

enum Task<'a, 'p, T: Float> {
    /// With the panel's strip, unless the team has brought it up to date already.
    Factor(&'a mut Panel<'p, T>, &'a mut [i64], Option<MatMut<'a, T>>),
    Update(MatMut<'a, T>),
    Exchange(MatMut<'a, T>),
}

/// A factored panel, as the columns beside it need it.
#[derive(Clone, Copy)]
struct Step<'a, T: Float> {
    cpu: &'a Cpu,
    kernels: &'a Kernels<T>,
    l11: MatRef<'a, T>,
    l21: MatRef<'a, T>,
    pivots: &'a [i64],
}

impl Cpu {
    /// Factors a matrix that is no wider than it is tall. It is fastest if its rows are contiguous.
    pub(super) fn factor<T: Float>(&self, mut a: MatMut<T>, pivots: &mut [i64], pivoting: Pivoting) -> Result<()> {
        let ((m, n), kernels) = (a.shape(), self.kernels::<T>());
        if m * n * size_of::<T>() <= SMALL_BYTES && a.view().strides().1 == 1 {
            return super::small::factor(kernels, a, pivots, pivoting);
        }
        let team = self.team_for::<T>(m as f64 * n as f64 * n as f64 / STEPS_PENALTY);
        with_scratch(Panel::<T>::len((m, panel_width(n))), |scratch| {
            let mut done = 0..panel_width(n);
            let (mut panel, mut first) =
                (Panel::new(kernels, scratch, (m, done.end)), a.view_mut().sub(0..m, done.clone()));
            copy_rows(team, first.view(), panel.matrix());
            panel.factor(&mut pivots[done.clone()], pivoting)?;
            copy_rows(team, panel.matrix().view(), first.view_mut());

            while done.start < n {
                let (width, next_width) = (done.len(), panel_width(n - done.end));
                let (left, rest) = a.view_mut().split_rows(done.start).1.split_cols(done.start);
                let (factored, right) = rest.split_cols(width);
                let ((l11, l21), (mut next, far)) = (factored.split_rows(width), right.split_cols(next_width));
                let (known, later) = pivots[done.start..].split_at_mut(width);
                let step = Step { cpu: self, kernels, l11: l11.view(), l21: l21.view(), pivots: known };
                let mut panel = Panel::new(kernels, scratch, (m - done.end, next_width));
                // The team prepares the panel only if the caller would otherwise keep it waiting.
                let own_flops = 4.0 * (m - done.end) as f64 * width as f64 * next_width as f64;
                let is_shared = own_flops > LEAST_SHARED_FLOPS && 4 * next_width * (team.size() - 1) > far.cols();
                if is_shared {
                    step.update_into(team, next.view_mut(), panel.matrix())?;
                }

                let strip = far.cols().div_ceil(STRIPS_PER_MEMBER * team.size()).next_multiple_of(kernels.tile_cols);
                let strip = if team.size() == 1 { usize::MAX } else { strip.max(1) }.min(block_cols(kernels, width));
                let tasks = (next_width > 0)
                    .then(|| Task::Factor(&mut panel, &mut later[..next_width], (!is_shared).then(|| next.view_mut())))
                    .into_iter();
                let tasks = tasks.chain(interleaved(far, left, strip));
                team.try_for_each_part(tasks, &|task| match task {
                    Task::Factor(panel, pivots, None) => panel.factor(pivots, pivoting),
                    Task::Factor(panel, pivots, Some(mut strip)) => {
                        step.update_into(Team::SOLO, strip.view_mut(), panel.matrix())?;
                        panel.factor(pivots, pivoting).map(|()| copy(panel.matrix().view(), strip.split_rows(width).1))
                    }
                    Task::Update(strip) => step.update(strip),
                    Task::Exchange(strip) => {
                        kernels.swap_rows(strip, step.pivots, Direction::Forward);
                        Ok(())
                    }
                })?;
                if is_shared {
                    copy_rows(team, panel.matrix().view(), next.split_rows(width).1);
                }
                done = done.end..done.end + next_width;
            }
            Ok(())
        })?
    }
}

/// The strips on both sides of a panel, mixed so that each thread's share has as many of the slow ones on the right.
fn interleaved<'a, 'p: 'a, T: Float>(
    right: MatMut<'a, T>,
    left: MatMut<'a, T>,
    strip: usize,
) -> impl Iterator<Item = Task<'a, 'p, T>> {
    let (rows, count) = (right.rows(), right.cols().div_ceil(strip));
    let left_strip = left.cols().div_ceil(count.max(1)).next_multiple_of(64).clamp(64, 1024);
    let mut updates = right.into_pieces_of((rows, strip)).map(|(_, _, strip)| Task::Update(strip));
    let mut exchanges = left.into_pieces_of((rows, left_strip)).map(|(_, _, strip)| Task::Exchange(strip));
    std::iter::from_fn(move || Some([updates.next(), exchanges.next()]).filter(|pair| pair.iter().any(Option::is_some)))
        .flatten()
        .flatten()
}

fn panel_task_rows<T: Float>(team: Team, (rows, cols): (usize, usize)) -> usize {
    rows.div_ceil(team.size()).clamp(1, PANEL_TASK_BYTES / size_of::<T>() / cols.max(1)).next_multiple_of(48)
}

fn copy_rows<T: Float>(team: Team, source: MatRef<T>, target: MatMut<T>) {
    match source.shape() {
        (_, 0) => {}
        _ if team.size() == 1 => copy(source, target),
        (rows, cols) => {
            team.for_each_block(target, (panel_task_rows::<T>(team, (rows, cols)), cols), &|row, _, part| {
                copy(source.sub(row..row + part.rows(), 0..cols), part)
            })
        }
    }
}

impl<T: Float> Step<'_, T> {
    /// Exchanges the rows of a strip, and solves for its part of U, which `then` gets as it was packed.
    fn solve(self, mut strip: MatMut<T>, then: impl FnOnce(&[T], MatMut<T>)) -> Result<()> {
        self.kernels.swap_rows(strip.view_mut(), self.pivots, Direction::Forward);
        let (u12, a22) = strip.split_rows(self.pivots.len());
        solve_strip(self.kernels, self.l11, Diagonal::Unit, u12, |packed| then(packed, a22))
    }

    fn subtract(self, first_row: usize, packed: &[T], c: MatMut<T>) {
        let (width, scalars) = (self.pivots.len(), (-T::one(), T::one()));
        let (l21, u12) = (
            self.l21.sub(first_row..first_row + c.rows(), 0..width),
            self.kernels.packed_right(packed, (width, c.cols())),
        );
        self.kernels.multiply(scalars, l21, u12, c, Cache::Cold);
    }

    fn update(self, mut strip: MatMut<T>) -> Result<()> {
        if strip.view().strides().1 == 1 {
            return self.solve(strip, |packed, a22| self.subtract(0, packed, a22));
        }
        self.solve(strip.view_mut(), |_, _| {})?;
        let (u12, a22) = strip.split_rows(self.pivots.len());
        self.cpu.gemm(Gemm::subtract(self.l21, u12.view(), a22))
    }

    /// Updates the next panel, by all threads since the caller waits for it, and copies it to `columns`.
    fn update_into(self, team: Team, mut strip: MatMut<T>, columns: MatMut<T>) -> Result<()> {
        if strip.view().strides().1 != 1 {
            self.update(strip.view_mut())?;
            copy_rows(team, strip.split_rows(self.pivots.len()).1.view(), columns);
            return Ok(());
        }
        self.solve(strip, |packed, a22| {
            let step = (panel_task_rows::<T>(team, a22.shape()), a22.cols());
            team.for_each_part(a22.into_pieces_of(step).zip(columns.into_pieces_of(step)), &|(
                (rows, _, mut part),
                (_, _, copied),
            )| {
                self.subtract(rows.start, packed, part.view_mut());
                copy(part.view(), copied);
            });
        })
    }
}
