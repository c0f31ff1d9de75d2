//! Stencils on grids in host memory. A slab with its halo is a grid of its own, whose false edges reach only the halo.

use std::array::from_fn;
use std::ops::Range;

use super::OutOfCore;
use crate::core::grid::{Block, Boundary, Lens, Sweep, block_lens, blocks_of};
use crate::core::{Views, ViewsMut};
use crate::{DeviceMat, Float, Mat, Resident, Result};

/// Each pass sends the grid there and back, so it takes as many steps as keep the halos to this share of a slab.
const MOST_HALO: f64 = 0.5;

/// The cells of one axis that a slab holds. In a grid that wraps they may go past its ends.
fn held(cells: &Range<usize>, origin: isize, halo: usize, len: usize, boundary: Boundary) -> Range<isize> {
    let (start, end) = (cells.start as isize + origin - halo as isize, (cells.end + halo) as isize + origin);
    match boundary {
        _ if (end - start) as usize >= len + 2 * halo => 0..len as isize,
        Boundary::Wrap => start..end,
        // A ghost's source is as far inside as it is outside.
        _ => start.min(2 * len as isize - end - 2).max(0)..end.max(1 - start).min(len as isize),
    }
}

/// The runs of `held` that do not wrap: where each lies in the grid, and in the slab.
fn runs(held: Range<isize>, len: usize) -> Vec<[Range<usize>; 2]> {
    let (mut at, mut all) = (held.start, Vec::new());
    while at < held.end {
        let (start, done) = (at.rem_euclid(len as isize) as usize, (at - held.start) as usize);
        let count = (len - start).min((held.end - at) as usize);
        all.push([start..start + count, done..done + count]);
        at += count as isize;
    }
    all
}

impl OutOfCore {
    pub(super) fn stream_sweep<T: Float>(&self, job: Sweep<T>) -> Result<()> {
        let (stencil, lens) = (job.stencil, job.output.view().lens());
        // The input, the output, the inner engine's spare grid and its frames, and the source term.
        let room = self.room_for::<T>() / (4 + usize::from(job.add.is_some()));
        let halo = |steps: usize| from_fn(|axis| steps.saturating_mul(stencil.reach(axis)).min(usize::MAX / 8));
        let slab = |steps: usize| block_lens(lens, halo(steps), |cells| cells <= room);
        let with_halo = |steps: usize| {
            let (slab, halo): (_, Lens) = (slab(steps), halo(steps));
            let sides =
                from_fn::<_, 3, _>(|axis| slab[axis] + if slab[axis] < lens[axis] { 2 * halo[axis] } else { 0 });
            [sides, slab].map(|lens| lens.iter().map(|&len| len as f64).product::<f64>())
        };
        let pays = |&steps: &usize| matches!(with_halo(steps), [all, own] if all <= room as f64 && all <= own * (1.0 + MOST_HALO));
        let most = std::iter::successors(Some(job.steps), |&steps| (steps > 1).then(|| steps.div_ceil(2)))
            .find(pays)
            .unwrap_or(1);
        if with_halo(most)[0] > room as f64 {
            return Err(self.too_small((4.0 * with_halo(most)[0]) as u128 * size_of::<T>() as u128));
        }
        let planes = if job.steps > most { lens[0] } else { 0 };
        let mut spare = Mat::zeros(planes * lens[1], lens[2])?.placed::<Resident>();
        job.in_passes(most, spare.members_mut(planes), &mut |mut pass| {
            blocks_of(lens, slab(most)).try_for_each(|cells| self.sweep_slab(&mut pass, cells))
        })
    }

    fn sweep_slab<T: Float>(&self, pass: &mut Sweep<T>, cells: Block) -> Result<()> {
        let (Sweep { stencil, steps, input, origin, .. }, lens) = (&*pass, pass.input.lens());
        let held: [_; 3] =
            from_fn(|axis| held(&cells[axis], origin[axis], steps * stencil.reach(axis), lens[axis], stencil.boundary));
        let own_lens: Lens = from_fn(|axis| held[axis].len());
        let start: [_; 3] = from_fn(|axis| cells[axis].start as isize + origin[axis] - held[axis].start);
        let gather = |grid: Views<T>| -> Result<DeviceMat<T>> {
            let mut slab = self.allocate(own_lens[0] * own_lens[1], own_lens[2])?;
            let runs: [_; 3] = from_fn(|axis| runs(held[axis].clone(), lens[axis]));
            for index in blocks_of(from_fn(|axis| runs[axis].len()), [1; 3]) {
                let [from, to] = [0, 1].map(|side| from_fn(|axis| runs[axis][index[axis].start][side].clone()));
                self.mover.copy_batch(grid.cells(from), slab.members_mut(own_lens[0]).cells(to))?;
            }
            Ok(slab)
        };
        // A single step computes only the slab's own cells.
        let (result_lens, origin) =
            if *steps == 1 { (from_fn(|axis| cells[axis].len()), start) } else { (own_lens, [0; 3]) };
        let add = pass.add.map(|add| match steps {
            1 => self.mover.stack_of(add.cells(cells.clone()), self.inner.location()),
            _ => gather(add),
        });
        let (slab, add) = (gather(*input)?, add.transpose()?);
        let mut result = self.allocate(result_lens[0] * result_lens[1], result_lens[2])?;
        let output: ViewsMut<T> = result.members_mut(result_lens[0]);
        let add = add.as_ref().map(|add| add.members(result_lens[0]));
        self.inner().of().sweep(Sweep {
            stencil,
            steps: *steps,
            input: slab.members(own_lens[0]),
            add,
            output,
            origin,
        })?;
        let own = from_fn(|axis| {
            (start[axis] - origin[axis]) as usize..(start[axis] - origin[axis]) as usize + cells[axis].len()
        });
        self.mover.copy_batch(result.members(result_lens[0]).cells(own), pass.output.view_mut().cells(cells))
    }
}
