//! Pairs of factors that test a product's accuracy, and that try to fool a method which scales and splits its input.

use fastrand::Rng;
use tilewright::{Float, Mat, Result, Scalar};

use crate::data::{Random, mapped, normal, phased};
use crate::realistic::Source;

/// A kind of input. All are finite, and no true result overflows or underflows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// Standard normal entries.
    Normal,
    /// Uniform on `[0, 1)`, so that rounding toward zero would add up.
    Positive,
    /// Normal times `exp(spread * normal)`.
    LogNormal(u8),
    /// A's columns grow by 2^120 along k, and B's rows shrink to match.
    Graded,
    /// Each row of A and column of B has a scale of its own, up to 2^±50.
    ScaledLines,
    /// Each line's largest entry is 2^`gap` above the rest, and meets only zeros.
    HugeMeetsZero(u8),
    /// An identity times log-normal entries.
    Identity,
    /// Log-normal entries times a permutation.
    Permutation,
    /// Whole numbers up to 2048 whose sums stay under 2^24, so the product is exact.
    Integers,
    /// A is subnormal and B is large.
    Subnormal,
    /// A reaches the top of the range.
    NearOverflow,
    /// Nine entries in ten are zero, and so are some whole lines.
    Sparse,
    /// A few tiny entries of both factors are the only terms of some results, and some meet each other.
    TinyTerms,
    /// Constant factors that are as far from a sum of two f16 values as any f32 is.
    Halfway,
    /// Terms cancel in pairs, far apart along k.
    Cancelling,
    /// One term is about 2^23 times each of the many others, which all have its sign.
    Dominant,
    /// What people really multiply.
    Realistic(Source),
}

impl Family {
    /// Every family, by name.
    pub const ALL: [(&'static str, Self); 32] = [
        ("normal", Self::Normal),
        ("positive", Self::Positive),
        ("log-normal-1", Self::LogNormal(1)),
        ("log-normal-2", Self::LogNormal(2)),
        ("log-normal-8", Self::LogNormal(8)),
        ("graded", Self::Graded),
        ("scaled-lines", Self::ScaledLines),
        ("huge-meets-zero-24", Self::HugeMeetsZero(24)),
        ("huge-meets-zero-60", Self::HugeMeetsZero(60)),
        ("identity", Self::Identity),
        ("permutation", Self::Permutation),
        ("integers", Self::Integers),
        ("subnormal", Self::Subnormal),
        ("near-overflow", Self::NearOverflow),
        ("sparse", Self::Sparse),
        ("tiny-terms", Self::TinyTerms),
        ("halfway", Self::Halfway),
        ("cancelling", Self::Cancelling),
        ("dominant", Self::Dominant),
        ("activations", Self::Realistic(Source::Activations)),
        ("loss-gradient", Self::Realistic(Source::LossGradient)),
        ("weight-gradient", Self::Realistic(Source::WeightGradient)),
        ("softmax", Self::Realistic(Source::Softmax)),
        ("softmax-squared", Self::Realistic(Source::SoftmaxSquared)),
        ("wide-kernel", Self::Realistic(Source::WideKernel)),
        ("narrow-kernel", Self::Realistic(Source::NarrowKernel)),
        ("narrow-kernel-squared", Self::Realistic(Source::NarrowKernelSquared)),
        ("kernel-factor", Self::Realistic(Source::KernelFactor)),
        ("autoregression", Self::Realistic(Source::Autoregression)),
        ("sine-transform", Self::Realistic(Source::SineTransform)),
        ("features", Self::Realistic(Source::Features)),
        ("features-and-weights", Self::Realistic(Source::FeaturesAndWeights)),
    ];

    /// The families that people really multiply.
    pub fn realistic() -> impl Iterator<Item = (&'static str, Self)> {
        Self::ALL.into_iter().filter(|(_, family)| family.is_realistic())
    }

    /// Whether this is one of those.
    pub fn is_realistic(self) -> bool {
        matches!(self, Self::Realistic(_))
    }

    /// The same for any scalar. Complex entries keep their moduli and get phases that change along both axes.
    pub fn turned_factors<T: Scalar>(self, sizes @ (m, k, n): (usize, usize, usize)) -> Result<(Mat<T>, Mat<T>)> {
        if T::IS_COMPLEX && self == Self::Normal {
            let mut random = Random::new(1);
            return Ok((random.normal(m, k)?, random.normal(k, n)?));
        }
        let (a, b) = self.factors::<T::Real>(sizes)?;
        Ok((phased(&a)?, phased(&b)?))
    }

    /// An m×k and a k×n matrix, both row-major.
    pub fn factors<T: Float>(self, (m, k, n): (usize, usize, usize)) -> Result<(Mat<T>, Mat<T>)> {
        if let Self::Realistic(source) = self {
            return source.factors((m, k, n));
        }
        let mut random = Random::new(1);
        let mut draw = |draw: &(dyn Fn(&mut Rng) -> f64 + Sync)| {
            let mut matrix = |rows, cols| random.matrix(rows, cols, |rng| T::narrow(draw(rng)));
            Ok::<_, tilewright::Error>((matrix(m, k)?, matrix(k, n)?))
        };
        let log_normal =
            |spread: f64| move |rng: &mut Rng| normal(rng) * (spread * normal(rng)).clamp(-35.0, 35.0).exp();
        let near_one = |rng: &mut Rng| (1.0 + rng.f64()) * if rng.bool() { 1.0 } else { -1.0 };
        let (a, b) = match self {
            Self::Positive => draw(&Rng::f64),
            Self::LogNormal(spread) => draw(&log_normal(spread.into())),
            Self::Identity | Self::Permutation => draw(&log_normal(1.0)),
            Self::HugeMeetsZero(_) | Self::NearOverflow | Self::TinyTerms | Self::Dominant => draw(&near_one),
            Self::Integers => draw(&|rng| rng.i32(-2048..=2048).into()),
            Self::Sparse => draw(&|rng| if rng.u8(..10) == 0 { normal(rng) } else { 0.0 }),
            _ => draw(&normal),
        }?;
        // Each takes a line (a row of A, a column of B), a step of k and the value drawn there.
        let change = |left: &dyn Fn(usize, usize, f64) -> f64, right: &dyn Fn(usize, usize, f64) -> f64| {
            Ok((mapped(&a, left)?, mapped(&b, |step, col, x| right(col, step, x))?))
        };
        let both = |each: &dyn Fn(usize, usize, f64) -> f64| change(each, each);
        let (tiny, huge, two_to) =
            (T::min_positive_value().widen(), T::max_value().widen(), |power: i32| 2f64.powi(power));
        match self {
            Self::Normal | Self::Positive | Self::LogNormal(_) | Self::Realistic(_) => Ok((a, b)),
            Self::Graded => {
                let grade = |step: usize| two_to((step * 120 / k) as i32 - 60);
                change(&|_, step, x| x * grade(step), &|_, step, x| x / grade(step))
            }
            Self::ScaledLines => both(&|line, _, x| x * two_to((line * 37 % 101) as i32 - 50)),
            Self::HugeMeetsZero(gap) => {
                // Every run of 16 steps has a huge entry on each side, so that every instruction sees both.
                let entry = |own: usize, step: usize, x: f64| match step % 16 {
                    place if place == own => x * two_to(gap.into()),
                    3 | 9 => 0.0,
                    _ => x,
                };
                change(&|_, step, x| entry(3, step, x), &|_, step, x| entry(9, step, x))
            }
            Self::Identity => change(&|row, step, _| f64::from(row == step), &|_, _, x| x),
            Self::Permutation => change(&|_, _, x| x, &|col, step, _| f64::from(step == (k - 1 - col % k + k / 3) % k)),
            Self::Integers => {
                // Three terms of up to 2^22, and at most 2048 more of up to 2^11.
                let small = |step: usize, x: f64| if step < 2048 { x % 2.0 } else { 0.0 };
                change(&|_, _, x| x, &|col, step, x| if (step + col) % k < 3 { x } else { small(step, x) })
            }
            Self::Subnormal => change(&|_, _, x| x * tiny / 64.0, &|_, _, x| x * two_to(60)),
            Self::NearOverflow => change(&|_, _, x| x * (huge / 2.5), &|_, _, x| x / (k * n * 16) as f64),
            Self::Sparse => both(&|line, _, x| if line % 7 == 2 { 0.0 } else { x }),
            Self::TinyTerms => {
                // Lines 1 to 5 each have one large entry, which meets a zero in the other factor's such lines.
                let entry = |own: usize, line: usize, step: usize, x: f64| match (line, step) {
                    (1..=5, _) if step == own => x,
                    (1..=5, _) if step == k - 1 || step == k / 2 + line % 2 => x * 1e-15,
                    (1..=5, _) => 0.0,
                    (_, 0 | 1) if line.is_multiple_of(2) => 0.0,
                    _ => x,
                };
                change(&|row, step, x| entry(0, row, step, x), &|col, step, x| entry(1, col, step, x))
            }
            Self::Halfway => both(&|_, _, _| 1.0 + two_to(-11) - 3.0 * two_to(-23)),
            Self::Cancelling => {
                let mirrored = |step: usize| step.min(k - 1 - step);
                let sign = |step: usize| if step == mirrored(step) { 1.0 } else { -1.0 };
                change(&|row, step, _| a[(row, mirrored(step))].widen() * sign(step), &|col, step, _| {
                    b[(mirrored(step), col)].widen()
                })
            }
            Self::Dominant => both(&|_, step, x| x.abs() * if step == k / 128 * 64 { 1.0 } else { two_to(-23).sqrt() }),
        }
    }
}
