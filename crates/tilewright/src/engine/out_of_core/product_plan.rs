//! Chooses how a product on host operands is cut up. It is a pure function of the sizes and the room.

use super::LINE_BYTES;
use super::pipeline::DEPTH;
use crate::Order;
use crate::core::layout::even_part;
use crate::core::primitive::Sizes;

/// Only the proportions of these three matter.
const BYTES_PER_SECOND: f64 = 35e9;
const FLOPS_PER_SECOND: f64 = 55e12;
const SECONDS_PER_STEP: f64 = 25e-6;
/// A product this thin runs at half speed.
const THIN: f64 = 32.0;
/// Cuts fall on the kernels' tiles.
const UNIT: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub sizes: Sizes,
    /// How A, B and C lie on the host.
    pub orders: [Order; 3],
    pub value_bytes: usize,
    pub reads_c: bool,
    /// In values.
    pub room: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Plan {
    Strips(Strips),
    Slices(Slices),
}

/// A block of A's rows stays on the GPU, with the first `kept` columns of B. They arrive in panels, by turns, and each
/// completes a strip of C, so the arithmetic starts at once. B's other columns then pass through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Strips {
    pub block_rows: usize,
    /// The rows in a panel of A, and the columns in one of B.
    pub panel: (usize, usize),
    pub kept: usize,
}

/// A block of C stays on the GPU, while A and B pass through in slices of k.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slices {
    pub block: (usize, usize),
    pub depth: usize,
}

impl Strips {
    /// The values in the largest strip of C.
    pub fn strip_len(self) -> usize {
        (self.block_rows * self.panel.1).max(self.panel.0 * self.kept)
    }
}

impl Plan {
    /// The plan and its predicted time. `None` only if there is room for next to nothing.
    pub fn choose(request: &Request) -> Option<(Self, f64)> {
        let (_, k, n) = request.sizes;
        let strips = shrinking(n).flat_map(|cols| request.strips(cols));
        let slices = shrinking(k).flat_map(|depth| request.slices(depth));
        let plans = strips.chain(slices).filter(|plan| plan.len(request.sizes) <= request.room as u128);
        plans.map(|plan| (plan, request.seconds(plan))).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The values on the GPU.
    pub fn len(self, (_, k, n): Sizes) -> u128 {
        let area = |rows: usize, cols: usize| rows as u128 * cols as u128;
        match self {
            Self::Strips(Strips { block_rows, panel, kept }) => {
                let passing = DEPTH.min((n - kept).div_ceil(panel.1)) * panel.1;
                area(block_rows + kept + passing, k)
                    + DEPTH as u128 * area(block_rows, panel.1).max(area(panel.0, kept))
            }
            Self::Slices(Slices { block, depth }) => {
                area(block.0, block.1) + area(DEPTH.min(k.div_ceil(depth)) * depth, block.0 + block.1)
            }
        }
    }
}

/// Even parts of `len`, from all of it down to 1, each about two thirds of the last.
fn shrinking(len: usize) -> impl Iterator<Item = usize> {
    let smaller = move |&part: &usize| {
        (part > 1).then(|| if part > UNIT { even_part(len, (part / 4 * 3).max(UNIT), UNIT) } else { part / 2 })
    };
    std::iter::successors(Some(len), smaller)
}

impl Request {
    /// With a square of C growing from its corner, and with the tallest block of A, sent in panels or at once.
    fn strips(&self, cols: usize) -> [Plan; 3] {
        let (m, k, n) = self.sizes;
        let tallest = self.room.saturating_sub(((1 + DEPTH) * cols).min(n).saturating_mul(k)) / (k + DEPTH * cols);
        let (block, panel) = (even_part(m, tallest, UNIT), cols.max(UNIT));
        [(m, panel, m.next_multiple_of(cols).min(n)), (block, panel, cols), (block, block, cols)].map(
            |(block_rows, rows, kept)| Plan::Strips(Strips { block_rows, panel: (rows.min(block_rows), cols), kept }),
        )
    }

    /// With the widest block of C of its whole height, and with the largest square one.
    fn slices(&self, depth: usize) -> [Plan; 2] {
        let ((m, k, n), room) = (self.sizes, self.room);
        let ring = DEPTH.min(k.div_ceil(depth)) * depth;
        let side = (room as u128 + (ring as u128).pow(2)).isqrt() as usize - ring;
        [m, even_part(m, side, UNIT)].map(|rows| {
            let cols = room.saturating_sub(ring.saturating_mul(rows)) / (rows + ring);
            Plan::Slices(Slices { block: (rows, even_part(n, cols, UNIT)), depth })
        })
    }

    /// The time to send A, B or C once, in blocks of a shape. A cut across its lines leaves short ones, which are slow.
    fn sending(&self, operand: usize, block: (usize, usize)) -> f64 {
        let (m, k, n) = self.sizes;
        let (rows, cols) = [(m, k), (k, n), (m, n)][operand];
        let (line, whole) = if self.orders[operand] == Order::RowMajor { (block.1, cols) } else { (block.0, rows) };
        let slowdown = if line < whole { 1.0 + LINE_BYTES as f64 / (line * self.value_bytes) as f64 } else { 1.0 };
        rows as f64 * cols as f64 * self.value_bytes as f64 * slowdown / BYTES_PER_SECOND
    }

    fn seconds(&self, plan: Plan) -> f64 {
        let (m, k, n) = self.sizes;
        let parts = |len: usize, step: usize| len.div_ceil(step) as f64;
        let arithmetic =
            |thinnest: usize| 2.0 * m as f64 * k as f64 * n as f64 / FLOPS_PER_SECOND * (1.0 + THIN / thinnest as f64);
        let c_uploads = f64::from(self.reads_c);
        match plan {
            Plan::Strips(Strips { block_rows, panel, kept }) => {
                let (blocks, share, arithmetic) = (parts(m, block_rows), kept as f64 / n as f64, arithmetic(panel.1));
                let (a, b) = (self.sending(0, (panel.0, k)), blocks * self.sending(1, (k, panel.1)));
                let c = self.sending(2, (block_rows, panel.1)) * (1.0 - share / 2.0)
                    + self.sending(2, (panel.0, kept)) * share / 2.0;
                // When a part x of each side has come, x² of the square can be computed. The GPU idles until that catches up.
                let (linear, square) = (a + share * b, share * (arithmetic - c_uploads * c));
                let idle = match linear / 2.0 / square {
                    _ if panel.0 == block_rows => linear + share * c_uploads * c,
                    x if (0.0..1.0).contains(&x) => linear * x / 2.0,
                    _ => linear - square,
                };
                // Downloads share the host's memory with uploads, but not the bus.
                let busiest = (a + b + (c_uploads + 0.5) * c).max(c).max(idle + arithmetic);
                let (last_strip, steps) =
                    ((arithmetic + c) / parts(n, panel.1), parts(m, panel.0) + blocks * (parts(n, panel.1) - 1.0));
                busiest + last_strip + steps * SECONDS_PER_STEP
            }
            Plan::Slices(Slices { block, depth }) => {
                let (down, across, slices) = (parts(m, block.0), parts(n, block.1), parts(k, depth));
                let factors = across * self.sending(0, (block.0, depth)) + down * self.sending(1, (depth, block.1));
                let (arithmetic, c) = (arithmetic(depth), (c_uploads + 1.0) * self.sending(2, block));
                factors.max(arithmetic)
                    + factors.min(arithmetic) / slices
                    + c
                    + down * across * slices * SECONDS_PER_STEP
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn plan(sizes: Sizes, room: usize) -> Plan {
        Plan::choose(&Request { sizes, orders: [Order::ColMajor; 3], value_bytes: 8, reads_c: true, room }).unwrap().0
    }

    #[test]
    fn a_cube_that_the_bus_limits_is_sent_in_whole_lines() {
        let plan = plan((8192, 8192, 8192), 1 << 33);
        assert!(matches!(plan, Plan::Strips(Strips { panel: (8192, 128..=512), .. })), "{plan:?}");
    }

    #[test]
    fn a_cube_that_the_arithmetic_limits_grows_from_a_corner() {
        let plan = plan((32768, 32768, 32768), 1 << 33);
        assert!(matches!(plan, Plan::Strips(Strips { kept: 32768, panel: (..=4096, _), .. })), "{plan:?}");
    }

    #[test]
    fn a_cube_of_four_times_the_room_sends_one_factor_twice() {
        let plan = plan((32768, 32768, 32768), (3 << 28) / 8 * 7);
        assert!(matches!(plan, Plan::Strips(Strips { block_rows: 16384, .. })), "{plan:?}");
    }

    #[test]
    fn downloads_overlap_even_if_c_is_not_read() {
        for n in [1024, 2048, 4096, 8192] {
            let request = Request {
                sizes: (n, n, n),
                orders: [Order::ColMajor; 3],
                value_bytes: 8,
                reads_c: false,
                room: 1 << 33,
            };
            let plan = Plan::choose(&request).unwrap().0;
            assert!(matches!(plan, Plan::Strips(Strips { panel, .. }) if panel.1 <= n / 3 + UNIT), "{plan:?}");
        }
    }

    #[test]
    fn a_long_product_is_cut_along_k() {
        let plan = plan((128, 1 << 30, 128), 1 << 28);
        assert!(matches!(plan, Plan::Slices(Slices { block: (128, 128), .. })), "{plan:?}");
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn there_is_always_a_plan_that_fits(logs in [0.0..31f64, 0.0..40.0, 0.0..31.0, 12.0..34.0]) {
            let [m, k, n, room] = logs.map(|log| log.exp2() as usize);
            let sizes = (m, k, n);
            prop_assert!(plan(sizes, room).len(sizes) <= room as u128);
        }
    }
}
