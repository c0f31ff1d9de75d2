//! The method of van Herk, Gil and Werman. The windows that start in one segment of a series are each a suffix of it,
//! a middle, and a prefix of the segment `width - 1` further on.

use std::array::from_fn;

use super::layout::Laned;
use super::reducers::Reducer;

/// The longest segment. For windows up to one longer, there is no middle.
pub(super) const SPAN: usize = 512;
/// The rows of a bundle whose buffers stay in L1.
const SHORT_SPAN: usize = 96;
const MOST_DIRECT: usize = 3;
/// Values that are joined in a row before they join the total, which bounds a sum's error.
const RUN: usize = 16;

pub(super) type Values<R> = <<R as Reducer>::Entry as Laned>::Lanes;
pub(super) type Parts<R> = <<R as Reducer>::Part as Laned>::Lanes;

#[inline(always)]
pub(super) fn none<R: Reducer>() -> Parts<R> {
    R::Part::in_lanes(|_| R::none())
}

#[inline(always)]
fn join<R: Reducer>(a: Parts<R>, b: Parts<R>) -> Parts<R> {
    R::Part::in_lanes(
        #[inline(always)]
        |lane| R::join(Laned::in_lane(&a, lane), Laned::in_lane(&b, lane)),
    )
}

#[inline(always)]
fn parts<R: Reducer>(values: Values<R>) -> Parts<R> {
    R::Part::in_lanes(
        #[inline(always)]
        |lane| R::part(Laned::in_lane(&values, lane)),
    )
}

/// The rows that a bundle takes: whole segments, and no more than `results` need.
pub(super) fn span_for(width: usize, results: usize) -> usize {
    let segment = (width - 1).clamp(1, SPAN);
    SHORT_SPAN.div_ceil(segment).min(results.div_ceil(segment)) * segment
}

/// Calls `emit(i, window)` for each window that starts in `own` and ends in `ahead`, with `suffixes` as room for a
/// segment. Only a window that is wider than a segment has a `middle`.
#[inline(always)]
pub(super) fn scan_segments<R: Reducer>(
    width: usize,
    (own, middle, ahead): (&[Values<R>], Parts<R>, &[Values<R>]),
    suffixes: &mut [Parts<R>],
    mut emit: impl FnMut(usize, Parts<R>),
) {
    let (none, len) = (none::<R>(), (width - 1).min(SPAN));
    // The loops over so short a segment would cost more than joining each window by itself.
    if len <= MOST_DIRECT {
        for (i, values) in own.windows(width).enumerate() {
            let mut window = parts::<R>(values[0]);
            for &values in values[1..].iter().take(MOST_DIRECT) {
                window = join::<R>(window, parts::<R>(values));
            }
            emit(i, window);
        }
        return;
    }
    let suffixes = &mut suffixes[..len];
    for (segment, (own, ahead)) in own.chunks_exact(len).zip(ahead.chunks_exact(len)).enumerate() {
        // The middle is kept out of the running total, where it would be rounded again and again.
        let mut total = none;
        for (suffixes, own) in suffixes.rchunks_mut(RUN).zip(own.rchunks(RUN)) {
            let (after, mut run) = (join::<R>(middle, total), none);
            for (suffix, &values) in suffixes.iter_mut().zip(own).rev() {
                run = join::<R>(run, parts::<R>(values));
                *suffix = join::<R>(after, run);
            }
            total = join::<R>(total, run);
        }
        let (mut total, mut index) = (none, segment * len);
        for (suffixes, ahead) in suffixes.chunks(RUN).zip(ahead.chunks(RUN)) {
            let mut run = none;
            for (&suffix, &values) in suffixes.iter().zip(ahead) {
                run = join::<R>(run, parts::<R>(values));
                emit(index, join::<R>(suffix, join::<R>(total, run)));
                index += 1;
            }
            total = join::<R>(total, run);
        }
    }
}

/// Joins at most [`SPAN`] rows, in three levels of eight.
#[inline(always)]
fn join_rows<R: Reducer>(rows: &[Values<R>]) -> Parts<R> {
    let (none, mut all) = (none::<R>(), none::<R>());
    for group in rows.chunks(64) {
        let mut of_group = none;
        for run in group.chunks(8) {
            let mut of_run = none;
            for &values in run {
                of_run = join::<R>(of_run, parts::<R>(values));
            }
            of_group = join::<R>(of_group, of_run);
        }
        all = join::<R>(all, of_group);
    }
    all
}

/// For windows wider than a segment: each lane's total over [`SPAN`] rows, and the part of it that ends a window's
/// middle.
#[inline(always)]
pub(super) fn total_and_head<R: Reducer>(rows: &[Values<R>], width: usize) -> [Parts<R>; 2] {
    let (head, tail) = rows.split_at((width - 1) % SPAN);
    let head = join_rows::<R>(head);
    [join::<R>(head, join_rows::<R>(tail)), head]
}

/// Turns a series' totals and heads into the middle of each segment, which takes the place
/// of its head. It takes one base-4 digit of the number of whole segments at a time, and joins the totals in fours.
pub(super) fn find_middles<R: Reducer>(segments: &mut [[R::Part; 2]], width: usize) {
    let whole = (width - 1) / SPAN - 1;
    let count = segments.len() - whole - 1;
    (0..count).for_each(|i| segments[i][1] = segments[i + whole + 1][1]);
    let (mut left, mut next, mut reach) = (whole, 1, 1);
    while left > 0 {
        for _ in 0..left % 4 {
            (0..count).for_each(|i| segments[i][1] = R::join(segments[i][1], segments[i + next][0]));
            next += reach;
        }
        for i in 0..segments.len().saturating_sub(3 * reach) {
            let [a, b, c, d] = from_fn(|step| segments[i + step * reach][0]);
            segments[i][0] = R::join(R::join(a, b), R::join(c, d));
        }
        (left, reach) = (left / 4, 4 * reach);
    }
}
