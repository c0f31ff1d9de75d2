//! Deals a call's series out to threads, and takes each bundle of lanes through the scans.

use super::lanes::{Bundle, LANES};
use super::layout::{Entry, Laned};
use super::reducers::{Count, Reducer};
use super::scans::{self, Parts, SPAN, Values};
use crate::core::alloc;
use crate::core::primitive::Slide;
use crate::engine::cpu::Cpu;
use crate::engine::cpu::simd::with_isa;
use crate::{Element, MatMut, MatRef, Result};

/// About the results in a task: enough that two threads seldom touch one new huge page.
const TASK_RESULTS: usize = 1 << 20;
/// Fewer for a small job, so that it has this many tasks.
const LEAST_TASKS: usize = 64;
/// The segments whose totals one task finds.
const TASK_SEGMENTS: usize = 32 * LANES;
/// A value takes about as long as this many operations in a product.
pub(super) const FLOPS_PER_VALUE: f64 = 32.0;

/// One call's arguments. Each column is a series.
pub(super) struct Job<'a, T, U> {
    pub cpu: &'a Cpu,
    pub slide: Slide,
    pub input: MatRef<'a, T>,
    /// The other series of each pair, or else the input again.
    pub second: MatRef<'a, T>,
    pub output: MatMut<'a, U>,
}

/// A task's buffers, a row of each for each place along its lanes.
struct Buffers<R: Reducer> {
    values: Vec<Values<R>>,
    suffixes: Vec<Parts<R>>,
    results: Vec<[R::Value; LANES]>,
}

fn rows<R: Reducer>(len: usize) -> Vec<Values<R>> {
    vec![R::Entry::in_lanes(|_| Default::default()); len]
}

impl<R: Reducer> Buffers<R> {
    fn new(span: usize, width: usize) -> Self {
        Self {
            values: rows::<R>(span + (width - 1).min(SPAN)),
            suffixes: vec![scans::none::<R>(); (width - 1).min(SPAN)],
            results: vec![Default::default(); span],
        }
    }

    fn gather(&mut self, slide: Slide, inputs: [MatRef<R::Value>; 2], bundle: Bundle) {
        let from = -slide.lead.cast_signed();
        if slide.width - 1 > SPAN {
            let (own, ahead) = self.values.split_at_mut(SPAN);
            R::Entry::gather(bundle, inputs, from, R::missing(), own);
            R::Entry::gather(bundle, inputs, from + (slide.width - 1).cast_signed(), R::missing(), ahead);
        } else {
            R::Entry::gather(bundle, inputs, from, R::missing(), &mut self.values);
        }
    }

    /// Turns the values into results.
    #[inline(always)]
    fn scan(&mut self, reducer: R, width: usize, middle: Parts<R>, prefetch: impl Fn(usize)) {
        let (parts, results) = ((&self.values[..], middle, &self.values[self.suffixes.len()..]), &mut self.results[..]);
        let count = Count::of(width as f64);
        scans::scan_segments::<R>(
            width,
            parts,
            &mut self.suffixes,
            #[inline(always)]
            |i, windows| {
                prefetch(i);
                results[i] = R::Value::in_lanes(
                    #[inline(always)]
                    |lane| reducer.finish(Laned::in_lane(&windows, lane), count),
                );
            },
        );
    }
}

impl<'a, T: Element, U: Element> Job<'a, T, U> {
    pub fn task_results(rows: usize, cols: usize) -> usize {
        (rows * cols / LEAST_TASKS).clamp(1 << 12, TASK_RESULTS)
    }

    /// Calls `work` with blocks of the output, and the bundle at the corner of each. Their rows are cut at multiples of
    /// `span`, so the threads do not change the result.
    pub fn for_each_task(self, span: usize, more_flops: f64, work: &(dyn Fn(Bundle, MatMut<U>) + Sync)) {
        let (step, (rows, cols)) = (Bundle::step_for(self.input, span), self.output.shape());
        let stretches = Self::task_results(rows, cols).div_ceil(span.min(rows)).next_multiple_of(LANES);
        let across = if step.1 == 0 { 1 } else { cols.next_multiple_of(LANES).min(stretches) };
        let team = self.cpu.team((FLOPS_PER_VALUE + more_flops) * rows as f64 * cols as f64);
        team.for_each_block(self.output, (stretches / across * span, across), &|row, col, block| {
            work(Bundle { row, col, step, isa: self.cpu.isa }, block)
        });
    }
}

impl<T: Element> Job<'_, T, T> {
    pub fn scan<R: Reducer<Value = T>>(self, reducer: R) -> Result<()> {
        let (isa, slide, input, results) = (self.cpu.isa, self.slide, self.input, self.output.rows());
        let (span, segments_each) =
            (scans::span_for(slide.width, results), results.div_ceil(SPAN) + (slide.width - 1) / SPAN);
        let (is_long, inputs) = (slide.width - 1 > SPAN, [input, self.second]);
        let segments = if is_long { self.segments::<R>(segments_each)? } else { Vec::new() };

        self.for_each_task(span, 0.0, &|corner, mut block| {
            let mut buffers = Buffers::<R>::new(span, slide.width);
            for bundle in corner.covering(block.shape(), span) {
                let middle = R::Part::in_lanes(|lane| match bundle.start(lane) {
                    (row, col) if is_long && row < results && col < input.cols() => {
                        segments[col * segments_each + row / SPAN][1]
                    }
                    _ => R::none(),
                });
                buffers.gather(slide, inputs, bundle);
                let from = -slide.lead.cast_signed();
                let [own, ahead] =
                    [from, from + (slide.width - 1).cast_signed()].map(|offset| bundle.prefetcher(input, offset));
                with_isa(
                    isa,
                    #[inline(always)]
                    |_| {
                        buffers.scan(reducer, slide.width, middle, |i| {
                            own(i);
                            ahead(i);
                        })
                    },
                );
                bundle.scatter(&buffers.results, &mut block, (corner.row, corner.col));
            }
        });
        Ok(())
    }

    /// For each series in turn, `each` pairs whose second is the middle of that segment.
    fn segments<R: Reducer<Value = T>>(&self, each: usize) -> Result<Vec<[R::Part; 2]>> {
        let Self { cpu, slide, input, second, .. } = *self;
        let (step, mut all) = (Bundle::step_for(input, SPAN), alloc::filled(each, input.cols(), [R::none(); 2])?);
        // A task takes a run of one series' segments, or all segments of a bundle of series.
        let fill = |start: usize, part: &mut [[R::Part; 2]]| {
            let (corner, mut rows) =
                (Bundle { row: start % each * SPAN, col: start / each, step, isa: cpu.isa }, rows::<R>(SPAN));
            for bundle in corner.covering((part.len().min(each) * SPAN, part.len().div_ceil(each)), SPAN) {
                let [totals, heads] = with_isa(
                    cpu.isa,
                    #[inline(always)]
                    |_| {
                        (0..SPAN).for_each(bundle.prefetcher(input, -slide.lead.cast_signed()));
                        R::Entry::gather(bundle, [input, second], -slide.lead.cast_signed(), R::missing(), &mut rows);
                        scans::total_and_head::<R>(&rows, slide.width)
                    },
                );
                for lane in 0..LANES {
                    let (row, col) = bundle.start(lane);
                    if let Some(pair) = part.get_mut(col * each + row / SPAN - start) {
                        *pair = [Laned::in_lane(&totals, lane), Laned::in_lane(&heads, lane)];
                    }
                }
            }
        };
        let (outer, inner) = if step.1 == 0 { (each, TASK_SEGMENTS) } else { (LANES * each, LANES * each) };
        let team = cpu.team(FLOPS_PER_VALUE * input.rows() as f64 * input.cols() as f64);
        let parts = all.chunks_mut(outer).enumerate().flat_map(|(group, segments)| {
            segments.chunks_mut(inner).enumerate().map(move |(index, part)| (group * outer + index * inner, part))
        });
        team.for_each_part(parts, &|(start, part)| fill(start, part));
        team.for_each_part(all.chunks_mut(outer), &|group| {
            group.chunks_mut(each).for_each(|series| scans::find_middles::<R>(series, slide.width));
        });
        Ok(all)
    }
}
