//! Stencils on grids. A thread copies a block with its halo, and takes it through several steps in its own cache.

use std::array::from_fn;
use std::ops::Range;

use super::Cpu;
use super::copy::copy;
use crate::core::alloc::filled;
use crate::core::grid::{Block, Boundary, Lens, Stencil, Sweep, block_lens};
use crate::core::{Views, ViewsMut};
use crate::{Float, Host, Mat, MatMut, MatRef, Resident, Result};

/// A block's two copies stay in L2.
const BLOCK_BYTES: usize = 224 << 10;
const MOST_STEPS: usize = 12;
/// More steps at a time are not worth more than this share of work on halos.
const MOST_HALO: f64 = 0.3;

impl Cpu {
    pub(super) fn sweep_grid<T: Float>(&self, job: Sweep<T>) -> Result<()> {
        let (stencil, lens) = (job.stencil, job.output.view().lens());
        let halo = |steps: usize| from_fn(|axis| steps * stencil.reach(axis));
        let block = |steps: usize| block_lens(lens, halo(steps), |cells| cells <= BLOCK_BYTES / size_of::<T>());
        // Each step's ghost cells must be images of cells in the block.
        let may_repeat = (0..3).all(|axis| stencil.reach(axis) < lens[axis]);
        let pays = |&steps: &usize| {
            let (block, halo): (_, Lens) = (block(steps), halo(steps - 1));
            let is_cut = |&axis: &usize| block[axis] < lens[axis] || stencil.boundary == Boundary::Wrap;
            (0..3).filter(is_cut).map(|axis| halo[axis] as f64 / block[axis] as f64).sum::<f64>() <= MOST_HALO
        };
        let most = (2..=job.steps.min(MOST_STEPS)).rev().filter(|_| may_repeat).find(pays).unwrap_or(1);
        let planes = if job.steps > most { lens[0] } else { 0 };
        let mut spare = Mat::zeros(planes * lens[1], lens[2])?.placed::<Resident>();
        job.in_passes(most, spare.members_mut(planes), &mut |pass| {
            let flops = 2.0 * (pass.steps * (stencil.taps.len() + 8)) as f64 * lens.iter().product::<usize>() as f64;
            let (team, mut blocks) = (self.team_for::<T>(4.0 * flops), pass.output.into_blocks(block(pass.steps)));
            let share = blocks.len().div_ceil(4 * team.size());
            team.try_for_each_part(blocks.chunks_mut(share), &|blocks| {
                let mut room = Vec::new();
                blocks.iter_mut().try_for_each(|(block, output)| {
                    self.sweep_block(
                        (stencil, pass.steps),
                        (pass.input, pass.add),
                        (block, pass.origin),
                        output.view_mut(),
                        &mut room,
                    )
                })
            })
        })
    }

    fn sweep_block<T: Float>(
        &self,
        (stencil, steps): (&Stencil<T>, usize),
        (input, add): (Views<T>, Option<Views<T>>),
        (block, origin): (&Block, [isize; 3]),
        mut output: ViewsMut<T>,
        room: &mut Vec<T>,
    ) -> Result<()> {
        let frame = Frame::around(stencil, input.lens(), (block, origin), steps);
        let (cells, [_, rows, cols]) = (frame.cells(), frame.lens());
        if room.len() < 3 * cells {
            *room = filled(3, cells, T::zero())?;
        }
        let (mut old, rest) = room.split_at_mut(cells);
        let (mut new, sources) = rest.split_at_mut(cells);
        frame.gather(input, [0; 3], stencil.boundary, old);
        if let Some(add) = add {
            frame.gather(add, origin, stencil.boundary, sources);
        }
        let offset = |[plane, row, col]: Lens| (plane * rows + row) * cols + col;
        let taps: Vec<_> = stencil.taps.iter().map(|tap| (offset(tap.place), tap.weight)).collect();
        let to_centre = offset(from_fn(|axis| stencil.reach(axis)));
        for left in (0..steps).rev() {
            // A plane's rows are one line, with ghost cells between them.
            let [planes, due_rows, due_cols] = frame.due(stencil, left);
            for plane in planes {
                let line =
                    offset([plane, due_rows.start, due_cols.start])..offset([plane, due_rows.end - 1, due_cols.end]);
                let add = add.map(|_| &sources[line.clone()]);
                self.kernels::<T>().sum_taps(&taps, &old[line.start - to_centre..], add, &mut new[line]);
            }
            frame.restore_edges(stencil, old, new, left > 0);
            std::mem::swap(&mut old, &mut new);
        }
        let [planes, due_rows, due_cols] = frame.due(stencil, 0);
        for (index, plane) in planes.enumerate() {
            let values = &old[offset([plane, due_rows.start, due_cols.start])..];
            let values = MatRef::strided(values, due_rows.len(), due_cols.len(), cols as isize, 1)?;
            copy(values, output.at_mut(index).placed());
        }
        Ok(())
    }
}

/// A block and its halo, in the coordinates of the input, which has `grid` cells along each axis.
struct Frame {
    block: [Range<isize>; 3],
    all: [Range<isize>; 3],
    grid: Lens,
}

impl Frame {
    /// Beyond an edge there is one step's halo, which is made again after each step, unless the grid wraps.
    fn around<T>(stencil: &Stencil<T>, grid: Lens, (block, origin): (&Block, [isize; 3]), steps: usize) -> Self {
        let block: [_; 3] =
            from_fn(|axis| block[axis].start as isize + origin[axis]..block[axis].end as isize + origin[axis]);
        let all = from_fn(|axis| {
            let reach = stencil.reach(axis) as isize;
            let (start, end) = (block[axis].start - steps as isize * reach, block[axis].end + steps as isize * reach);
            match steps == 1 || stencil.boundary == Boundary::Wrap {
                true => start..end,
                false => start.max(-reach)..end.min(grid[axis] as isize + reach),
            }
        });
        Self { block, all, grid }
    }

    fn lens(&self) -> Lens {
        from_fn(|axis| self.all[axis].len())
    }

    fn cells(&self) -> usize {
        self.lens().iter().product()
    }

    /// The cells that a step must compute if so many follow it, counted within the frame.
    fn due<T>(&self, stencil: &Stencil<T>, left: usize) -> Block {
        from_fn(|axis| {
            let (all, block, reach) = (&self.all[axis], &self.block[axis], stencil.reach(axis) as isize);
            let start = (block.start - left as isize * reach).max(all.start + reach);
            (start - all.start) as usize
                ..((block.end + left as isize * reach).min(all.end - reach) - all.start) as usize
        })
    }

    /// Fills the frame from a grid that starts at `origin`.
    fn gather<T: Float>(&self, grid: Views<T>, origin: [isize; 3], boundary: Boundary, values: &mut [T]) {
        let (lens, [_, rows, cols], constant) = (grid.lens(), self.lens(), T::narrow(boundary.constant()));
        let source =
            |axis: usize, at: usize| boundary.source(self.all[axis].start + at as isize - origin[axis], lens[axis]);
        let first = self.all[2].start - origin[2];
        let [start, end] = [0, lens[2] as isize].map(|edge| (edge - first).clamp(0, cols as isize) as usize);
        let ghosts: Vec<_> = (0..start).chain(end..cols).map(|col| (col, source(2, col))).collect();
        for (index, line) in values[..self.cells()].chunks_exact_mut(cols).enumerate() {
            let Some((plane, row)) = source(0, index / rows).zip(source(1, index % rows)) else {
                line.fill(constant);
                continue;
            };
            let from = grid.at(plane).placed::<Host>().sub(row..row + 1, 0..lens[2]);
            if start < end {
                let inside = (first + start as isize) as usize;
                let target = MatMut::column(&mut line[start..end]).t();
                copy(from.sub(0..1, inside..inside + end - start), target);
            }
            ghosts.iter().for_each(|&(col, source)| line[col] = source.map_or(constant, |source| from.at(0, source)));
        }
    }

    /// After a step, puts back the cells that are fixed, and makes the ghost cells again if another step `follows`.
    fn restore_edges<T: Float>(&self, stencil: &Stencil<T>, old: &[T], new: &mut [T], follows: bool) {
        let (boundary, lens) = (stencil.boundary, self.lens());
        if boundary == Boundary::Wrap || !(follows || boundary == Boundary::Fixed) {
            return;
        }
        // The last axis goes first, so that the others carry its ghosts into the corners.
        for axis in (0..3).rev() {
            let (all, run) = (&self.all[axis], lens[axis + 1..].iter().product::<usize>());
            let kept =
                if boundary == Boundary::Fixed { stencil.free(axis, self.grid[axis]) } else { 0..self.grid[axis] };
            for index in (all.start..all.end.min(kept.start as isize)).chain(all.start.max(kept.end as isize)..all.end)
            {
                let source = boundary.source(index, self.grid[axis]).map(|source| source as isize - all.start);
                for start in (0..self.cells()).step_by(run * lens[axis]) {
                    let place = |at: isize| start + at as usize * run..start + (at as usize + 1) * run;
                    let target = place(index - all.start);
                    match source {
                        _ if boundary == Boundary::Fixed => new[target.clone()].copy_from_slice(&old[target]),
                        Some(source) if (0..lens[axis] as isize).contains(&source) => {
                            new.copy_within(place(source), target.start)
                        }
                        // No cell of the block depends on a ghost whose source lies beyond the halo.
                        Some(_) => {}
                        None => new[target].fill(T::narrow(boundary.constant())),
                    }
                }
            }
        }
    }
}
