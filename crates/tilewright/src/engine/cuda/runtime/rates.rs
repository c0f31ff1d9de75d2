//! What each kind of card can do in a second, as NVIDIA publishes it. Plans for cards that were never timed rest on it.

use crate::CudaTier;

/// GFLOP/s of dense arithmetic, and MB/s of memory, for each multiprocessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rates {
    pub f32: u32,
    pub f64: u32,
    pub tensor_f64: u32,
    /// With sums in f32, which halves the rate of a GeForce.
    pub tensor_f16: u32,
    pub tensor_i8: u32,
    pub memory: u32,
}

/// From a whole card's rates, in the same order. Its memory is in GB/s.
const fn card(multiprocessors: u32, [f32, f64, tensor_f64, tensor_f16, tensor_i8, memory]: [u32; 6]) -> Rates {
    Rates {
        f32: f32 / multiprocessors,
        f64: f64 / multiprocessors,
        tensor_f64: tensor_f64 / multiprocessors,
        tensor_f16: tensor_f16 / multiprocessors,
        tensor_i8: tensor_i8 / multiprocessors,
        memory: 1000 * memory / multiprocessors,
    }
}

impl Rates {
    pub const H100: Self = card(132, [67_000, 34_000, 67_000, 989_000, 1_979_000, 3350]);

    /// One card stands for the others of its kind. A kind that is not known counts as the newest with few f64 units.
    pub fn of(capability: (u32, u32), name: &str) -> Self {
        let is = |word: &str| name.split([' ', '-']).any(|part| part == word);
        match capability {
            (..8, _) => card(40, [8100, 254, 254, 65_000, 130_000, 320]), // T4
            (8, 0) => card(108, [19_500, 9700, 19_500, 312_000, 624_000, 1555]), // A100
            (8, 9) if is("GeForce") => card(128, [82_600, 1290, 1290, 165_000, 661_000, 1008]), // RTX 4090
            (8, 9) => card(58, [30_300, 473, 473, 121_000, 242_000, 300]), // L4
            (8, _) if is("GeForce") => card(82, [35_600, 556, 556, 71_000, 284_000, 936]), // RTX 3090
            (8, _) => card(72, [31_200, 490, 490, 125_000, 250_000, 600]), // A10
            (9, _) if is("H20") => card(78, [44_000, 1000, 1000, 148_000, 296_000, 4000]),
            (9, _) if is("H800") => Self { f64: 8, tensor_f64: 8, ..Self::H100 },
            (9, _) => Self::H100,
            // Their published rates need instructions that we do not use, so half is taken for f16 and the B200's int8.
            (10, 0) => card(148, [75_000, 37_000, 37_000, 1_125_000, 2_250_000, 8000]), // B200
            (10, _) => card(148, [75_000, 1200, 1200, 1_125_000, 125_000, 8000]),       // B300
            _ if is("GeForce") => card(170, [104_800, 1640, 1640, 209_500, 838_000, 1792]), // RTX 5090
            _ => card(188, [125_000, 1950, 1950, 500_000, 1_000_000, 1792]),            // RTX PRO 6000
        }
    }

    /// What is left of them with the instructions of `tier`, on a card whose best is `best`.
    pub fn under(self, tier: CudaTier, best: CudaTier) -> Self {
        // As measured on Hopper: the older instructions reach 0.7 of the newer, and half in f64.
        match (tier, best) {
            (CudaTier::Ampere, CudaTier::Hopper) => Self {
                tensor_f64: self.tensor_f64 / 2,
                tensor_f16: self.tensor_f16 * 7 / 10,
                tensor_i8: self.tensor_i8 * 7 / 10,
                ..self
            },
            _ => self,
        }
    }

    /// Whether f64 tensor cores beat the multiply-add units, which they do only where there are many of both.
    pub fn has_fast_f64(self) -> bool {
        4 * self.tensor_f64 > self.f32
    }
}
