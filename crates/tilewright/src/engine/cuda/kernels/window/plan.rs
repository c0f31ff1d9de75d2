//! Chooses how windows are computed. It is a pure function of the layout and the card, so results repeat.

use crate::core::layout::{Layout, Order};
use crate::engine::cuda::runtime::WARP;

/// The results that a thread usually makes.
pub(super) const CHUNK: usize = 15;
pub(super) const LONG_CHUNK: usize = 25;
pub(super) const MOST_THREADS: usize = 512;
/// The widest window of `shuffles.cu`.
pub(super) const WIDEST_IN_REGISTERS: usize = 5;

/// Small blocks are at different stages at any time, so some always have loads in flight.
const USUAL_THREADS: usize = 128;
/// The most series that a block takes if they lie side by side.
const MOST_ACROSS: usize = 16;
/// Up to this width a short tile will do, and small values are taken twice as many across, to fill a cache line.
const NARROW: usize = 32;
const FEW_SERIES: usize = 4 * MOST_ACROSS;
/// Shorter series are taken side by side even if each is contiguous, since one would leave most of a warp idle.
const LEAST_CONTIGUOUS: usize = 24;
/// Room to shift a tile so that it is aligned as it is in global memory, and for the pack that then sticks out.
const SLACK_BYTES: usize = 32;

/// All that a plan depends on. Each column is a series.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub input: Layout,
    /// The other series of each pair.
    pub second: Option<Layout>,
    pub output: Layout,
    pub width: usize,
    /// The sizes of a value, a result and a `Part`.
    pub bytes: [usize; 3],
    /// The results that a thread makes, and the most threads in a block: across memory, and along it.
    pub blocks: [(usize, usize); 2],
    pub shared_bytes: usize,
}

/// How blocks cover the results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tiling {
    pub is_contiguous: bool,
    /// Series in a block, and threads for each.
    pub across: usize,
    pub chunks: usize,
    /// The results that each thread makes.
    pub chunk: usize,
    /// Whether the windows reach beyond the next tile, so that the middles are found first.
    pub is_long: bool,
    /// Shared memory for the values and the results, and then for the chunks' totals.
    pub room_bytes: usize,
    pub totals_bytes: usize,
}

impl Tiling {
    /// The results of each series that a block makes.
    pub fn span(self) -> usize {
        self.chunks * self.chunk
    }

    pub fn threads(self) -> usize {
        self.across * self.chunks
    }

    /// For a long window, the whole tiles between a tile and the values ahead of it.
    pub fn whole_tiles(self, width: usize) -> usize {
        (width - 1) / self.span() - 1
    }

    /// The parts that each series then needs: those middle, the tiles' totals, and the totals joined in fours.
    pub fn scratch_parts(self, results: usize, width: usize) -> [usize; 3] {
        let (tiles, whole) = (results.div_ceil(self.span()), self.whole_tiles(width));
        [tiles, tiles + whole + 1, if whole < 4 { 0 } else { tiles + whole - 2 }]
    }

    pub fn choose(request: &Request) -> Self {
        let Request { input, output, width, .. } = *request;
        let is_unit = |layout: Layout| layout.rows == 1 || layout.row_stride == 1;
        let is_short = input.rows < LEAST_CONTIGUOUS && input.cols > 1;
        let is_contiguous = is_unit(input) && request.second.is_none_or(is_unit) && is_unit(output) && !is_short;
        let is_across = !is_contiguous && (is_short || input.nearest_order() == Order::RowMajor);
        // A few series are shared out evenly. Many are cut at whole sectors, and the last block is left part empty.
        let (chunk, most_threads) = request.blocks[usize::from(is_contiguous)];
        let is_short_enough =
            width <= NARROW || (request.bytes[2] == 4 && width <= chunk * most_threads / (2 * MOST_ACROSS));
        let most_across = if request.bytes[0] == 4 && is_short_enough { 2 * MOST_ACROSS } else { MOST_ACROSS };
        let across = match input.cols {
            _ if !is_across => 1,
            few @ ..FEW_SERIES => few.div_ceil(few.div_ceil(most_across)),
            _ => most_across,
        };
        let fits = |tiling: &Self| tiling.room_bytes + tiling.totals_bytes <= request.shared_bytes;

        // The values beyond a tile are read twice, so a tile is several windows long if it can be.
        let threads_for = |len: usize| len.div_ceil(chunk).saturating_mul(across).min(most_threads);
        let wanted = threads_for(width.saturating_mul(3)).next_power_of_two().clamp(USUAL_THREADS, most_threads);
        let needed = threads_for(output.rows.max(width)).next_multiple_of(WARP);
        let short = Self::new(request, is_contiguous, across, wanted.min(needed) / across);
        if !short.is_long && fits(&short) {
            return short;
        }
        let (across, most_warps) = (across.next_power_of_two(), USUAL_THREADS / WARP * if across > 4 { 2 } else { 1 });
        let mut long = (1..=most_warps.min(most_threads / WARP))
            .rev()
            .map(|warps| Self::new(request, is_contiguous, across, warps * WARP / across));
        long.find(fits).expect("a block of one warp fits any card")
    }

    fn new(request: &Request, is_contiguous: bool, across: usize, chunks: usize) -> Self {
        let chunk = request.blocks[usize::from(is_contiguous)].0;
        let (span, [value_bytes, result_bytes, part_bytes]) = (chunks * chunk, request.bytes);
        let is_long = request.width - 1 > span;
        let room = |len: usize, bytes: usize| (len * across * bytes).next_multiple_of(16) + SLACK_BYTES;
        let values = if is_long { 2 * room(span, value_bytes) } else { room(span + request.width - 1, value_bytes) };
        // An even number of packs, so that the second half is aligned too.
        let room_bytes =
            values.max(room(span, result_bytes)).next_multiple_of(32) << usize::from(request.second.is_some());
        let totals_bytes = (chunks + chunks.min(request.width / chunk)) * across * part_bytes;
        Self { is_contiguous, across, chunks, chunk, is_long, room_bytes, totals_bytes }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn request(rows: usize, cols: usize, order: Order, width: usize, bytes: [usize; 3]) -> Request {
        let (input, output) = (Layout::dense(rows, cols, order), Layout::dense(rows - width + 1, cols, order));
        Request {
            input,
            second: None,
            output,
            width,
            bytes,
            blocks: [(CHUNK, MOST_THREADS); 2],
            shared_bytes: 227 << 10,
        }
    }

    #[test]
    fn one_pass_takes_4096_values_along_memory_and_256_across_it() {
        for bytes in [[4, 4, 4], [4, 8, 8], [8, 8, 16]] {
            let along = Tiling::choose(&request(1 << 28, 1, Order::RowMajor, 4096, bytes));
            let across = Tiling::choose(&request(1 << 14, 1 << 14, Order::RowMajor, 256, bytes));
            assert!(along.is_contiguous && !along.is_long, "{along:?}");
            assert!(across.across >= MOST_ACROSS && !across.is_long, "{across:?}");
        }
    }

    #[test]
    fn pairs_fit_the_smallest_card() {
        for (cols, width) in [1, 5, 300].into_iter().flat_map(|cols| [2, 33, 500, 4000, 1 << 20].map(|it| (cols, it))) {
            let request = request(1 << 22, cols, Order::RowMajor, width, [8, 8, 64]);
            let request = Request {
                second: Some(request.input),
                blocks: [(LONG_CHUNK, 192); 2],
                shared_bytes: 64 << 10,
                ..request
            };
            assert!(Tiling::choose(&Request { shared_bytes: 227 << 10, ..request }).threads() <= 192);
            let tiling = Tiling::choose(&request);
            let held = 2 * 8 * tiling.across * (tiling.span() + (width - 1).min(tiling.span()));
            assert!(held <= tiling.room_bytes && tiling.room_bytes + tiling.totals_bytes <= 64 << 10, "{tiling:?}");
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 50_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_block_fits_the_card_and_scratch_stays_under_a_twentieth(
            logs in [0.0..24f64, 0.0..24.0, 0.0..8.0], is_col_major: bool, is_small_card: bool, is_padded: bool,
            bytes in prop::sample::select(vec![[4, 4, 4], [4, 4, 8], [4, 8, 8], [8, 8, 8], [8, 8, 16]]),
        ) {
            let [width, more, cols] = logs.map(|log| log.exp2() as usize);
            let rows = width + more - 1;
            let request = request(rows, cols, if is_col_major { Order::ColMajor } else { Order::RowMajor }, width, bytes);
            let request = Request { shared_bytes: if is_small_card { 64 << 10 } else { 227 << 10 }, ..request };
            let request = Request { output: if is_padded { request.input } else { request.output }, ..request };
            let tiling = Tiling::choose(&request);
            prop_assert!(tiling.room_bytes + tiling.totals_bytes <= request.shared_bytes);
            prop_assert!((1..=MOST_THREADS).contains(&tiling.threads()) && (!tiling.is_long || tiling.across.is_power_of_two()));
            let parts = if tiling.is_long { tiling.scratch_parts(request.output.rows, width) } else { [0; 3] };
            prop_assert!(20 * parts.iter().sum::<usize>() * bytes[2] < rows * bytes[0], "{:?}", tiling);
        }
    }
}
