//! Chooses how a product is computed. It is a pure function of the shape and the card, so results repeat.

use std::fmt;

use super::residues::{Guard, Moduli};
use super::tiles::{Tile, tiles};
use super::{Needed, parts, residues};
use crate::core::primitive::Sizes;
use crate::engine::cuda::runtime::{PACK_BYTES, Rates};
use crate::{CudaTier, DType};

/// The kernels count steps of k, and tiles, in 32 bits.
const LONGEST_SLAB: usize = 1 << 30;
/// A split of k shorter than this spends its time starting and finishing.
const LEAST_SPLIT_DEPTH: usize = 32;
/// The halves' own error is up to about 56 u, which the bound of (k + 16) u must cover with room to spare.
const LEAST_PARTS_DEPTH: usize = 128;
/// A line's 1-norm is counted in 32 bits.
const MOST_PARTS_DEPTH: usize = 1 << 23;
/// Balancing, and a survey by itself, take some microseconds, which a shorter product than this would notice.
const LONG_MICROSECONDS: f64 = 250.0;
/// Down to this depth, cutting k is the cheapest way to make slabs, since nothing is then prepared twice.
const DEEP: usize = 4096;
/// The residues' own error is up to about 14 u, and rarely more, which the bound must cover likewise.
const LEAST_RESIDUES_DEPTH: usize = 128;
/// Residues are chosen only if they gain this much on data that suits them, since other data costs more.
const LEAST_RESIDUES_GAIN: f64 = 1.08;
/// Slabs are cut at multiples of this, which keeps their tiles whole.
const SLAB_UNIT: usize = 128;

/// All that a plan depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub sizes: Sizes,
    /// Products in the batch.
    pub count: usize,
    pub dtype: DType,
    pub needed: Needed,
    pub reads_c: bool,
    /// Whether a factor has no unit stride, so that the tiled kernels need a copy of it.
    pub copies_factors: bool,
    /// Whether B is complex. Some tiles expand it as they read it, residues take it as it is, and parts need a copy.
    pub expands: bool,
    /// Whether every line of both factors is aligned to four values.
    pub is_aligned: bool,
    pub tier: CudaTier,
    pub may_split: bool,
    pub multiprocessors: usize,
    pub rates: Rates,
    pub has_clusters: bool,
    pub workspace_limit: usize,
    /// The same for residues, which need far more.
    pub residues_limit: usize,
}

/// How a tiled kernel covers C.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tiling {
    /// The kernel's configuration.
    pub tile: Tile,
    /// Rows that fill the card in whole waves of blocks, each with all of k.
    pub whole_rows: usize,
    /// The steps of k that a block takes in the other rows, which alone would leave the card part empty.
    pub split_depth: usize,
}

/// How one slab is computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    /// Matrix × vector.
    Vector,
    /// A tiled kernel in the operands' own type.
    Tiled(Tiling),
    /// Products of 16-bit parts.
    Parts {
        /// Whether the factors are balanced and surveyed before they are measured.
        is_long: bool,
    },
    /// The same for too few tiles to fill the card: stretches of k make a batch, whose results are summed.
    SplitParts {
        /// The steps in each stretch.
        depth: usize,
    },
    /// Products of 8-bit residues.
    Residues(Guard),
}

/// How one product is computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    /// The largest part that is done at once, so that its workspace stays within the limit.
    pub slab: Sizes,
    /// The method for each part.
    pub method: Method,
}

/// The thin kernels expect few columns, not few rows.
pub(super) fn prefers_transpose((m, _, n): Sizes) -> bool {
    m < n && m <= 32
}

impl Plan {
    pub(super) fn choose(request: &Request) -> Self {
        if request.sizes.2 == 1 {
            return Self { slab: request.sizes, method: Method::Vector };
        }
        let slabs = |slab: Sizes| request.slabs(slab);
        let slab = request.slab(|slab| request.copy_bytes(slab) <= request.workspace_limit, DEEP);
        let (time, tiling) = request.best_tiled(slab, request.workspace_limit);
        let native = Self { slab, method: Method::Tiled(tiling) };
        let slab = request.slab(|slab| parts::workspace_bytes(slab, 1) <= request.workspace_limit, DEEP);
        let whole = request.allows_parts(slab).then(|| {
            let method = Method::Parts { is_long: request.parts(slab) > LONG_MICROSECONDS };
            (request.parts(slab) * slabs(slab), Self { slab, method })
        });
        let split = request.best_split_parts().map(|(time, method)| (time, Self { slab: request.sizes, method }));
        let parts = [whole, split].into_iter().flatten().map(|(time, plan)| (time + request.expanding(), plan));
        fastest([(time * slabs(native.slab), native)].into_iter().chain(parts).chain(request.best_residues())).1
    }
}

/// How a batch is computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BatchMethod {
    /// Each product by its own plan.
    OneByOne,
    /// One launch of a tiled kernel.
    Tiled(Tile),
    /// Products of 16-bit parts.
    Parts {
        /// The products whose workspace fits at once.
        run: usize,
    },
}

impl BatchMethod {
    pub(super) fn choose(request: &Request) -> Self {
        let (single, sizes @ (m, k, n)) = (Request { count: 1, ..*request }, request.sizes);
        let each = match Plan::choose(&single).method {
            Method::Parts { is_long: true } | Method::Residues(_) => return Self::OneByOne,
            Method::Parts { .. } => single.parts(sizes),
            Method::SplitParts { depth } => single.split_parts(sizes, depth),
            Method::Vector | Method::Tiled(_) => single.best_tiled(sizes, request.workspace_limit).0,
        };
        let (time, tile) = request.best_unsplit(sizes);
        let fits = !request.copies_factors
            && k <= LONGEST_SLAB
            && tile.count(m, n).saturating_mul(request.count) <= LONGEST_SLAB;
        let run = request.workspace_limit / parts::workspace_bytes(sizes, 1);
        let parts = (request.allows_parts(sizes) && run > 1).then(|| {
            let runs = request.count.div_ceil(run);
            let run = request.count.div_ceil(runs);
            (Request { count: run, ..*request }.parts(sizes) * runs as f64, Self::Parts { run })
        });
        let one_by_one = (each * request.count as f64, Self::OneByOne);
        fastest([Some(one_by_one), fits.then_some((time, Self::Tiled(tile))), parts].into_iter().flatten()).1
    }
}

impl Request {
    /// How many times faster than the tiled kernels parts or residues are expected to be, where they are allowed.
    pub(super) fn gain(&self) -> f64 {
        let tiled = match self.count {
            1 => self.best_tiled(self.sizes, self.workspace_limit).0,
            _ => self.best_unsplit(self.sizes).0,
        };
        if let Some((time, _)) = self.best_residues() {
            return tiled / (self.count as f64 * time);
        }
        let split = self.best_split_parts().map_or(f64::INFINITY, |(time, _)| time);
        if self.allows_parts(self.sizes) { tiled / self.parts(self.sizes).min(split) } else { 1.0 }
    }

    pub(super) fn moduli(&self) -> Moduli {
        Moduli::of(self.expands)
    }

    /// The sizes of a slab in complex entries, if the product has those.
    pub(super) fn entries(&self, (m, k, n): Sizes) -> Sizes {
        (m, k >> u8::from(self.expands), n >> u8::from(self.expands))
    }

    /// With a time that is raised by the least gain.
    fn best_residues(&self) -> Option<(f64, Plan)> {
        let is_allowed =
            self.may_split && self.tier > CudaTier::Portable && self.dtype == DType::F64 && !self.copies_factors;
        let most_depth = self.moduli().parts * residues::MOST_DEPTH;
        let fits = |slab: Sizes| {
            // The tiles that expand B may need a copy of A.
            let copy = if self.expands { slab.0.saturating_mul(slab.1 * self.dtype.size()) } else { 0 };
            let bytes = residues::workspace_bytes(self.entries(slab), self.moduli());
            slab.1 <= most_depth && bytes.saturating_add(copy) <= self.residues_limit
        };
        let slab = self.slab(fits, most_depth);
        (is_allowed && slab.1 >= LEAST_RESIDUES_DEPTH && fits(slab)).then(|| {
            let (time, guard) = self.residues(self.entries(slab), self.fallback(slab));
            (LEAST_RESIDUES_GAIN * time * self.slabs(slab), Plan { slab, method: Method::Residues(guard) })
        })
    }

    /// How many such slabs the product has.
    fn slabs(&self, slab: Sizes) -> f64 {
        let (m, k, n) = self.sizes;
        m.div_ceil(slab.0) as f64 * k.div_ceil(slab.1) as f64 * n.div_ceil(slab.2) as f64
    }

    /// The stretches are short enough for the fastest split, and keep the alignment of the first.
    fn best_split_parts(&self) -> Option<(f64, Method)> {
        let (m, k, n) = self.sizes;
        let depth = k / k.div_ceil(parts::CLUSTER_DEPTH).max(2) / 4 * 4;
        let is_wanted = self.count == 1 && m.div_ceil(parts::PANEL) * n.div_ceil(parts::PANEL) < self.multiprocessors;
        if !is_wanted || !self.allows_parts((m, depth, n)) {
            return None;
        }
        let each = parts::workspace_bytes((m, depth, n), 1) + m * (n * self.dtype.size()).next_multiple_of(PACK_BYTES);
        (k / depth <= self.workspace_limit / each)
            .then(|| (self.split_parts(self.sizes, depth), Method::SplitParts { depth }))
    }

    fn allows_parts(&self, (_, k, _): Sizes) -> bool {
        let is_in_range = (LEAST_PARTS_DEPTH..=MOST_PARTS_DEPTH).contains(&k);
        self.may_split && self.tier > CudaTier::Portable && self.dtype == DType::F32 && is_in_range
    }

    fn copy_bytes(&self, (m, k, n): Sizes) -> usize {
        if self.copies_factors {
            (m + n).saturating_mul((k * self.dtype.size()).next_multiple_of(PACK_BYTES))
        } else {
            0
        }
    }

    /// Halves the product until a part's workspace fits. Cutting a k beyond `deep` comes first.
    fn slab(&self, fits: impl Fn(Sizes) -> bool, deep: usize) -> Sizes {
        let halve = |len: usize| len.div_ceil(2).next_multiple_of(SLAB_UNIT);
        let (m, k, n) = self.sizes;
        let mut slab = (m.min(LONGEST_SLAB), k.min(LONGEST_SLAB), n.min(LONGEST_SLAB));
        while !fits(slab) && slab.0.max(slab.1).max(slab.2) > SLAB_UNIT {
            match slab {
                (m, k, n) if k > deep || k >= m.max(n) => slab.1 = halve(k),
                (m, _, n) if m >= n => slab.0 = halve(m),
                (_, _, n) => slab.2 = halve(n),
            }
        }
        slab
    }

    fn usable_tiles(&self) -> impl Iterator<Item = &'static Tile> {
        tiles(self.tier, self.dtype, self.rates.has_fast_f64()).filter(|tile| !self.expands || tile.can_expand())
    }

    /// The native way beside residues. Power limits a product this long, and the largest tile draws the least.
    fn fallback(&self, sizes: Sizes) -> (f64, Tile) {
        let (best, largest) = (self.best_unsplit(sizes), self.usable_tiles().next().expect("every table has a tile"));
        if self.tiled(largest, sizes, sizes.1) < 1.1 * best.0 { (best.0, *largest) } else { best }
    }

    fn best_unsplit(&self, sizes: Sizes) -> (f64, Tile) {
        fastest(self.usable_tiles().map(|tile| (self.tiled(tile, sizes, sizes.1), *tile)))
    }

    fn best_tiled(&self, sizes: Sizes, workspace: usize) -> (f64, Tiling) {
        let (m, k, n) = sizes;
        let (time, tile) = self.best_unsplit(sizes);
        let unsplit = (time, Tiling { tile, whole_rows: m, split_depth: k });
        let spare_bytes = workspace.saturating_sub(self.copy_bytes(sizes));
        let split = self
            .usable_tiles()
            .filter(|_| k >= 2 * LEAST_SPLIT_DEPTH)
            // The rows that are not split give each multiprocessor as many blocks as it holds, or all the same number.
            .flat_map(|&tile| [tile.resident, 1].map(|blocks| (tile, blocks * self.multiprocessors)))
            .flat_map(|(tile, wave)| {
                let across = n.div_ceil(tile.block.1);
                let waves = if self.needed == Needed::All { tile.count(m, n) / wave } else { 0 };
                let whole_rows = (waves * wave / across * tile.block.0).min(m);
                let head = if whole_rows > 0 { self.tiled(&tile, (whole_rows, k, n), k) } else { 0.0 };
                let (rest, left) = ((m - whole_rows, k, n), self.tiles(&tile, m - whole_rows, n));
                let partial_bytes = rest.0 * (n * self.dtype.size()).next_multiple_of(PACK_BYTES);
                // Enough splits to give every multiprocessor one block, or two, and so on.
                let counts =
                    (1..=2 * tile.resident).filter_map(move |each| (each * self.multiprocessors).checked_div(left));
                let counts =
                    counts.map(move |splits| splits.min(k / LEAST_SPLIT_DEPTH).min(spare_bytes / partial_bytes));
                counts.filter(|&splits| splits > 1).map(move |splits| {
                    let split_depth = k.div_ceil(splits).next_multiple_of(tile.depth);
                    (head + self.tiled(&tile, rest, split_depth), Tiling { tile, whole_rows, split_depth })
                })
            });
        fastest([unsplit].into_iter().chain(split))
    }
}

fn fastest<T>(candidates: impl Iterator<Item = (f64, T)>) -> (f64, T) {
    candidates.min_by(|a, b| a.0.total_cmp(&b.0)).expect("every table has a tile")
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tiling { tile, whole_rows, split_depth } = match self.method {
            Method::Vector => return f.write_str("matrix × vector"),
            Method::Parts { .. } => return write!(f, "f16 halves on tensor cores, in slabs of {:?}", self.slab),
            Method::Residues(_) => return write!(f, "8-bit residues on tensor cores, in slabs of {:?}", self.slab),
            Method::SplitParts { depth } => return write!(f, "f16 halves on tensor cores, k split every {depth}"),
            Method::Tiled(tiling) => tiling,
        };
        write!(f, "{tile}")?;
        if whole_rows < self.slab.0 {
            write!(f, ", k split every {split_depth} from row {whole_rows}")?;
        }
        write!(f, ", in slabs of {:?}", self.slab)
    }
}

impl fmt::Display for BatchMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneByOne => f.write_str("one by one"),
            Self::Tiled(tile) => tile.fmt(f),
            Self::Parts { run } => write!(f, "f16 halves on tensor cores, {run} at a time"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::tiles::Access;
    use super::*;
    use crate::engine::cuda::runtime::Properties;

    fn on(card: &str, sizes: Sizes, dtype: DType) -> Request {
        let card = Properties::known(card);
        Request {
            sizes,
            count: 1,
            dtype,
            needed: Needed::All,
            reads_c: false,
            copies_factors: false,
            expands: false,
            is_aligned: true,
            tier: card.best_tier(),
            may_split: true,
            multiprocessors: card.multiprocessors,
            rates: card.rates,
            has_clusters: card.architecture().has_clusters(),
            workspace_limit: 2 << 30,
            residues_limit: card.memory_bytes / 6,
        }
    }

    fn h100(sizes: Sizes, dtype: DType) -> Request {
        on("H100", sizes, dtype)
    }

    #[test]
    fn each_card_gets_the_methods_that_its_rates_favour() {
        let [plain, tensor, halves, residues] = ["multiply-add", "f64 tensor", "halves", "residues"];
        for (card, wanted) in [
            ("T4", [plain, plain, plain, plain]),
            ("A100", [halves, tensor, tensor, residues]),
            ("L4", [halves, plain, residues, residues]),
            ("RTX 4090", [plain, plain, residues, residues]),
            ("H20", [halves, tensor, residues, residues]),
            ("B200", [halves, tensor, tensor, residues]),
            ("RTX 5090", [plain, plain, residues, residues]),
        ] {
            let sizes = [(8192, DType::F32), (64, DType::F64), (512, DType::F64), (8192, DType::F64)];
            for ((n, dtype), method) in sizes.into_iter().zip(wanted) {
                let plan = Plan::choose(&on(card, (n, n, n), dtype));
                assert!(plan.to_string().contains(method), "{card}, {dtype}, {n}: {plan}");
            }
        }
    }

    #[test]
    fn tiles_fit_the_shared_memory_of_every_card_in_their_tier() {
        for (tier, most) in [(CudaTier::Portable, 64 << 10), (CudaTier::Ampere, 99 << 10)] {
            for dtype in [DType::F32, DType::F64] {
                assert!(
                    tiles(tier, dtype, true)
                        .all(|tile| Access::all().all(|access| tile.shared_bytes(dtype, access) <= most))
                );
            }
        }
        assert!(parts::formats(CudaTier::Ampere).iter().all(|format| format.pipeline_bytes() <= 99 << 10));
    }

    fn uses_halves(request: Request) -> bool {
        matches!(Plan::choose(&request).method, Method::Parts { .. })
    }

    #[test]
    fn halves_are_for_large_f32_products_with_leave_to_use_them() {
        for sizes in
            [(2048, 2048, 2048), (2000, 500, 2000), (4097, 4097, 4097), (16384, 256, 16384), (40_000, 40_000, 40_000)]
        {
            let request = h100(sizes, DType::F32);
            assert!(uses_halves(request), "{sizes:?}");
            assert!(!uses_halves(Request { may_split: false, ..request }));
            assert!(!uses_halves(Request { tier: CudaTier::Portable, ..request }));
            assert!(!uses_halves(Request { dtype: DType::F64, ..request }));
        }
        for sizes in [(256, 256, 256), (8192, 100, 8192), (1 << 20, 1024, 8)] {
            assert!(!uses_halves(h100(sizes, DType::F32)), "{sizes:?}");
        }
    }

    #[test]
    fn residues_are_for_large_and_deep_f64_products() {
        let uses_residues = |request: Request| matches!(Plan::choose(&request).method, Method::Residues(_));
        for sizes in [(4096, 4096, 4096), (8193, 8193, 8193), (16384, 4096, 16384), (40_000, 40_000, 40_000)] {
            let request = h100(sizes, DType::F64);
            assert!(uses_residues(request), "{sizes:?}");
            assert!(!uses_residues(Request { may_split: false, ..request }));
        }
        for sizes in [(2048, 2048, 2048), (16384, 512, 16384), (16384, 128, 16384), (512, 1 << 20, 512)] {
            assert!(!uses_residues(h100(sizes, DType::F64)), "{sizes:?}");
        }
    }

    #[test]
    fn only_large_products_of_halves_are_expected_to_gain() {
        let large = h100((8192, 2048, 8192), DType::F32);
        assert!(large.gain() > 3.0);
        assert_eq!(Request { tier: CudaTier::Portable, ..large }.gain(), 1.0);
        assert!(h100((256, 256, 256), DType::F32).gain() < 1.0);
    }

    #[test]
    fn a_long_product_is_split_to_fill_the_card() {
        let plan = Plan::choose(&h100((128, 1 << 20, 128), DType::F64));
        let Method::Tiled(Tiling { tile, whole_rows: 0, split_depth }) = plan.method else { panic!("{plan}") };
        assert!(tile.count(128, 128) * (1usize << 20).div_ceil(split_depth) >= 128, "{plan}");
    }

    #[test]
    fn small_batches_take_one_launch_and_huge_matrices_do_not() {
        let batch = |count, sizes| Request { count, ..h100(sizes, DType::F32) };
        assert!(matches!(BatchMethod::choose(&batch(10_000, (16, 16, 16))), BatchMethod::Tiled(_)));
        assert_eq!(BatchMethod::choose(&batch(64, (1024, 1024, 1024))), BatchMethod::Parts { run: 64 });
        assert_eq!(BatchMethod::choose(&batch(2, (8192, 8192, 8192))), BatchMethod::OneByOne);
        assert_eq!(
            BatchMethod::choose(&Request { copies_factors: true, ..batch(10_000, (16, 16, 16)) }),
            BatchMethod::OneByOne
        );
    }

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_workspace_stays_within_its_limit(
            logs in [0.0..20f64, 0.0..33.0, 1.0..20.0], limit_log in 22..32u32, is_double: bool, copies_factors: bool,
        ) {
            let [m, k, n] = logs.map(|log| log.exp2() as usize);
            let request = h100((m, k, n), if is_double { DType::F64 } else { DType::F32 });
            let request = Request { workspace_limit: 1usize << limit_log, residues_limit: 8usize << limit_log, copies_factors, ..request };
            let Plan { slab, method } = Plan::choose(&request);
            let Tiling { whole_rows, split_depth, .. } = match method {
                Method::Vector => return Ok(()),
                Method::Parts { .. } => {
                    prop_assert!(parts::workspace_bytes(slab, 1) <= request.workspace_limit, "{:?}", slab);
                    return Ok(());
                }
                Method::Residues(_) => {
                    prop_assert!(residues::workspace_bytes(slab, request.moduli()) <= request.residues_limit && slab.1 <= residues::MOST_DEPTH);
                    return Ok(());
                }
                Method::SplitParts { depth } => {
                    let partials = k / depth * m * n * request.dtype.size();
                    prop_assert!(parts::workspace_bytes((m, depth, n), k / depth) + partials <= request.workspace_limit);
                    return Ok(());
                }
                Method::Tiled(tiling) => tiling,
            };
            prop_assert!(slab.1.div_ceil(split_depth) <= 65_535 && slab.1 <= LONGEST_SLAB);
            let own = slab.1.div_ceil(split_depth) * (slab.0 - whole_rows) * slab.2 * request.dtype.size();
            prop_assert!(own + request.copy_bytes(slab) <= request.workspace_limit, "{:?} {:?}", slab, method);
        }
    }
}
