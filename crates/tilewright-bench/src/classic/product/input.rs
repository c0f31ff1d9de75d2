//! The three programs' operands, and the right answers.

use anyhow::Result;
use tilewright::{Float, Mat};
use tilewright_conformance::data::{Random, constant};
use tilewright_conformance::reference::product::Update;

use crate::classic::compare::check_entries;
use crate::gemm::Sizes;

const POLYBENCH_SCALAR: f64 = 1.1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Polybench,
    OnesTimesTwos,
    Random,
}

pub(super) struct Input<T: Float> {
    pub kind: Kind,
    pub alpha: T,
    pub a: Mat<T>,
    pub b: Mat<T>,
    pub beta: T,
    pub c: Mat<T>,
}

impl<T: Float> Input<T> {
    pub fn polybench(Sizes { m, k, n }: Sizes) -> Result<Self> {
        let ramp = |rows, cols, offset: usize, scale: usize| {
            Mat::from_fn(rows, cols, |i, j| T::narrow((i * j + offset) as f64 / scale as f64))
        };
        let scalar = T::narrow(POLYBENCH_SCALAR);
        Ok(Self {
            kind: Kind::Polybench,
            alpha: scalar,
            a: ramp(m, k, 0, m)?,
            b: ramp(k, n, 1, n)?,
            beta: scalar,
            c: ramp(m, n, 2, n)?,
        })
    }

    pub fn ones_times_twos(Sizes { m, k, n }: Sizes) -> Result<Self> {
        let (a, b, c) = (constant(m, k, 1.0)?, constant(k, n, 2.0)?, constant(m, n, f64::NAN)?);
        Ok(Self { kind: Kind::OnesTimesTwos, alpha: T::one(), a, b, beta: T::zero(), c })
    }

    /// Random operands of these sizes, with this input's scalars.
    pub fn randomised(&self, Sizes { m, k, n }: Sizes) -> Result<Self> {
        let mut random = Random::new(1);
        let c = if self.beta.is_zero() { constant(m, n, f64::NAN)? } else { random.uniform(m, n)? };
        Ok(Self { kind: Kind::Random, a: random.uniform(m, k)?, b: random.uniform(k, n)?, c, ..*self })
    }

    pub fn check(&self, result: &Mat<T>) -> Result<()> {
        let ((m, k), n) = (self.a.shape(), self.b.cols());
        let check = |wanted: &(dyn Fn(usize, usize) -> f64 + Sync), agree: fn(f64, f64) -> bool| {
            check_entries((m, n), |i, j| {
                Some((result[(i, j)], wanted(i, j))).filter(|&(found, wanted)| !agree(found.widen(), wanted))
            })
        };
        match self.kind {
            Kind::Polybench => check(&|i, j| polybench_answer(Sizes { m, k, n }, i, j), polybench_agree),
            Kind::OnesTimesTwos => check(&|_, _| 2.0 * k as f64, |found, wanted| found == wanted),
            Kind::Random => Update::product(self.a.view(), self.b.view())
                .scaled(self.alpha, self.beta, self.c.view())
                .check(result.view())
                .map(drop),
        }
    }
}

/// The sum over k in closed form.
fn polybench_answer(Sizes { m, k, n }: Sizes, i: usize, j: usize) -> f64 {
    let [m, k, n, i, j] = [m, k, n, i, j].map(|value| value as f64);
    let (sum, sum_of_squares) = (k * (k - 1.0) / 2.0, k * (k - 1.0) * (2.0 * k - 1.0) / 6.0);
    POLYBENCH_SCALAR * ((i * j + 2.0) / n + i * (j * sum_of_squares + sum) / (m * n))
}

/// PolyBench's rule: within 0.05%, or both under 0.01.
fn polybench_agree(found: f64, wanted: f64) -> bool {
    (found.abs() < 0.01 && wanted.abs() < 0.01) || (found - wanted).abs() <= 0.0005 * wanted.abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polybench_has_its_known_value() {
        assert!((polybench_answer(Sizes::cube(4096), 7, 9) - 94_586.819).abs() < 1e-3);
    }

    #[test]
    fn an_untouched_output_fails_every_check() {
        let sizes = Sizes { m: 9, k: 5, n: 7 };
        let polybench = Input::<f32>::polybench(sizes).unwrap();
        for input in [polybench.randomised(sizes).unwrap(), polybench, Input::ones_times_twos(sizes).unwrap()] {
            assert!(input.check(&input.c).is_err());
        }
    }
}
