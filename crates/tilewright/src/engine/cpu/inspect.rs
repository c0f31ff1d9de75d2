//! The passes that visit each matrix of a batch with its summary.

use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Cpu, combine, update};
use crate::core::alloc::zeroed;
use crate::core::complex::Arithmetic;
use crate::core::primitive::{Inspection, Probe, larger};
use crate::core::summary::{Summary, Verdict};
use crate::core::{View, ViewMut, ViewsMut};
use crate::{BatchMut, Host, MatMut, MatRef, Order, Result, Scalar};

/// Visiting a matrix, or one of its rows, takes about as long as this many operations in a product.
const FLOPS_PER_VISIT: f64 = 100.0;

fn read(summaries: View<'_, f64>) -> &[Summary] {
    cast_slice(summaries.placed::<Host>().dense_slice(Order::RowMajor).expect("summaries are dense"))
}

pub(super) fn write(summaries: ViewMut<'_, f64>) -> &mut [Summary] {
    cast_slice_mut(summaries.placed::<Host>().into_dense_slice(Order::RowMajor).expect("summaries are dense"))
}

/// Has `work` change the summaries, and raises the verdict if it notes any flags.
pub(super) fn with_verdict(
    summaries: ViewMut<f64>,
    work: impl FnOnce(ViewsMut<f64>, &(dyn Fn(u32) + Sync)) -> Result<()>,
) -> Result<()> {
    let (len, has_flags) = (summaries.rows() - 1, AtomicBool::new(false));
    let (each, verdict) = summaries.split_rows(len);
    work(BatchMut::stacked(each, len)?, &|found| _ = (found != 0).then(|| has_flags.store(true, Ordering::Relaxed)))?;
    if has_flags.into_inner() {
        cast_slice_mut::<_, Verdict>(write(verdict))[0].raise();
    }
    Ok(())
}

/// For square factors, or the square that others start with.
#[inline(always)]
pub(super) fn summarise<T: Scalar>(factors: MatRef<T>, swaps: MatRef<i64>, sums: &[f64], tops: &[f64]) -> Summary {
    Summary::of((0..swaps.rows()).map(|j| (factors.at(j, j), swaps.at(j, 0) != 0, sums[j], tops[j])))
}

impl Cpu {
    pub(super) fn inspect_each<T: Scalar>(&self, pass: Inspection<T>) -> Result<()> {
        fn row(of: View<'_, f64>, index: usize) -> &[f64] {
            of.placed::<Host>().row_slice(index).expect("norms are dense")
        }
        let flops = |len: usize, rows: usize| FLOPS_PER_VISIT * len as f64 * (rows + 1) as f64;
        match pass {
            Inspection::Summarise { factors, swaps, sums, tops, into } => with_verdict(into, |each, note| {
                let (n, zeros) = (factors.shape().0, zeroed::<f64>(factors.shape().0, 1)?);
                let unswapped = MatRef::column(cast_slice(&zeros));
                self.deal_out(each, flops(factors.len(), n), &|index, into| {
                    let [sums, tops] = [sums, tops].map(|norms| norms.map_or(&zeros[..], |norms| row(norms, index)));
                    let swaps = swaps.map_or(unswapped, |swaps| swaps.at(index).placed());
                    let found = summarise(factors.at(index).placed(), swaps, sums, tops);
                    write(into.into_first())[0] = found;
                    note(found.flags);
                    Ok(())
                })
            }),
            Inspection::Swaps { n, pivots, swaps, summaries } => with_verdict(summaries, |mut each, note| {
                let each = write(each.as_stack_mut().expect("a stack"));
                let (pivots, mut swaps) = (pivots.placed::<Host>(), swaps.placed::<Host>());
                for (index, (row, pivot)) in (0..n as i64).cycle().zip(pivots.iter().map(i64::from)).enumerate() {
                    let is_in_range = (row..n as i64).contains(&pivot);
                    *swaps.at_mut(index, 0) = if is_in_range { pivot - row } else { 0 };
                    if !is_in_range {
                        each[index / n].flags |= Summary::SUSPECT;
                        note(Summary::SUSPECT);
                    }
                }
                Ok(())
            }),
            Inspection::Gather { summaries, into } => {
                let (room, each) = (into.rows() - 1, &read(summaries)[..summaries.rows() - 1]);
                let ((list, count), mut found) = (write(into).split_at_mut(room), 0);
                for (member, summary) in each.iter().enumerate().filter(|(_, summary)| summary.flags != 0) {
                    if let Some(slot) = list.get_mut(found) {
                        (*slot, slot.member) = (*summary, member);
                    }
                    found += 1;
                }
                cast_slice_mut(count)[0] = found as u64;
                Ok(())
            }
            Inspection::Pick { members, a, mut copy } => {
                for (index, member) in members.placed::<Host>().iter().enumerate() {
                    combine(a.at(member as usize).placed(), copy.at_mut(index).placed(), |_, value, _| value);
                }
                Ok(())
            }
            Inspection::Screen { norms, most, summaries } => with_verdict(summaries, |mut each, note| {
                for (index, summary) in write(each.as_stack_mut().expect("a stack")).iter_mut().enumerate() {
                    let condition = summary.norm * row(norms, index).iter().copied().fold(0.0, larger);
                    summary.condition = condition as f32;
                    summary.flags |= if condition <= most { 0 } else { Summary::SUSPECT };
                    note(summary.flags);
                }
                Ok(())
            }),
            // Every matrix gets the same ones.
            Inspection::Probe { kind: Probe::Random, x, .. } if x.len() > 1 => {
                let ((rows, cols), mut x) = (x.shape(), x.placed::<Host>());
                let entries =
                    crate::Mat::from_fn(rows, cols, |row, col| T::nearest(uniform((row * cols + col) as u64)))?;
                for index in 0..x.len() {
                    let mut x = x.at_mut(index);
                    for (row, entries) in entries.as_slice().chunks(cols).enumerate() {
                        entries.iter().enumerate().for_each(|(col, &entry)| *x.at_mut(row, col) = entry);
                    }
                }
                Ok(())
            }
            Inspection::Probe { kind, summaries, x } => {
                let flops = flops(x.len(), x.shape().0 / 4);
                self.deal_out(x, flops, &|index, x| {
                    probe(kind, read(summaries)[index].probe_scale::<T>(), x.into_first().placed());
                    Ok(())
                })
            }
            Inspection::Invalidate { summaries, mut x } => {
                let irregular = (0..x.len()).filter(|&index| !read(summaries)[index].is_regular());
                irregular.for_each(|index| update(x.at_mut(index).placed(), |_| T::not_a_number()));
                Ok(())
            }
            Inspection::Keep { .. } => unreachable!("the CPU's verdict is read at once"),
            Inspection::Determinants { summaries, values, logs } => {
                let (mut values, mut logs) = (values.placed::<Host>(), logs.map(MatMut::placed::<Host>));
                for (index, summary) in read(summaries).iter().enumerate().take(values.rows()) {
                    match &mut logs {
                        Some(logs) => (*values.at_mut(index, 0), *logs.at_mut(index, 0)) = summary.slogdet(),
                        None => *values.at_mut(index, 0) = summary.det(),
                    }
                }
                Ok(())
            }
        }
    }
}

fn probe<T: Scalar>(kind: Probe, scale: f64, mut x: MatMut<T>) {
    let ((rows, cols), n) = (x.shape(), x.rows() as f64);
    for col in 0..cols {
        let size = |row: usize| x.view().at(row, col).modulus();
        let corner =
            (kind == Probe::Corner).then(|| (0..rows).rev().max_by(|&i, &j| size(i).total_cmp(&size(j)))).flatten();
        for row in 0..rows {
            let entry = x.at_mut(row, col);
            let size = match kind {
                Probe::Random => uniform((row * cols + col) as u64),
                Probe::Start if col == 0 => scale / n,
                Probe::Start => {
                    scale * (1.0 + row as f64 / n) / (1.5 * n - 0.5) * if row % 2 == 0 { 1.0 } else { -1.0 }
                }
                Probe::Signs => scale,
                Probe::Identity => scale * f64::from(row == col),
                Probe::Corner => scale * f64::from(corner == Some(row)),
            };
            *entry = if kind == Probe::Signs { entry.phase().times(T::nearest(size)) } else { T::nearest(size) };
        }
    }
}

/// A hash of `index` in [-1, 1), by multiplying and folding.
fn uniform(index: u64) -> f64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |bits: u64| (bits ^ (bits >> 29)).wrapping_mul(ODD);
    mix(mix((index + 1).wrapping_mul(ODD))).cast_signed() as f64 / 2f64.powi(63)
}
