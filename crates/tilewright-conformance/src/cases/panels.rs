//! Hard matrices at every height where a GPU changes its way of factoring a panel.

use anyhow::{Context, Result, ensure};
use tilewright::{Device, LuOptions, Mat, Scalar};

use super::lu::{factor_and_check, with_condition};
use crate::checked::Checked;
use crate::data::{Random, constant, converted, mapped};
use crate::reference::product::plain;

/// Lanes of a warp, one block with one or two rows a thread, clusters with one to eight, and the whole card. Each is
/// wider than what its threads hold at once.
const SHAPES: [(usize, usize); 12] = [
    (4, 4),
    (7, 7),
    (15, 13),
    (32, 32),
    (100, 100),
    (250, 100),
    (1500, 70),
    (3000, 70),
    (7000, 36),
    (12_000, 36),
    (17_000, 20),
    (33_000, 9),
];

/// The new value of an entry, from its row, its column and its old value.
type Change<'a> = &'a dyn Fn(usize, usize, f64) -> f64;

fn for_each_shape(check: impl Fn(usize, usize, LuOptions) -> Result<()>) -> Result<()> {
    SHAPES.into_iter().try_for_each(|(m, n)| check(m, n, LuOptions::new().block(n)).with_context(|| format!("{m}×{n}")))
}

pub fn families<T: Scalar>(device: &Device) -> Result<()> {
    let (u, tiny) = (T::U, T::least_normal() / T::U);
    for_each_shape(|m, n, options| {
        let base = Random::new(50).uniform::<T>(m, n)?;
        let mixed = plain(base.view(), with_condition::<T>(n, 1.0 / u)?.view())?;
        let grades = |len: usize| (0..len).map(|index| u.powf(index as f64 / len as f64)).collect::<Vec<_>>();
        let (by_row, by_col) = (grades(m), grades(n));
        let families: [(&str, Change); 6] = [
            ("random", &|_, _, x| x),
            ("graded rows", &|i, _, x| x * by_row[m - 1 - i]),
            ("graded columns", &|_, j, x| x * by_col[j]),
            ("near underflow", &|_, _, x| x * tiny),
            ("near overflow", &|_, _, x| x / tiny),
            ("equal leading bits", &|_, _, x| 1f64.copysign(x) + x * 64.0 * u),
        ];
        factor_and_check(device, &converted::<_, T>(mixed.view())?, options).context("ill-conditioned")?;
        for (family, entry) in families {
            factor_and_check(device, &mapped(&base, entry)?, options).context(family)?;
        }
        Ok(())
    })
}

pub fn zero_columns<T: Scalar>(device: &Device) -> Result<()> {
    for_each_shape(|m, n, options| {
        let base = Random::new(51).uniform::<T>(m, n)?;
        for zero in [0, n / 2, n - 1] {
            let lu = factor_and_check(device, &mapped(&base, |_, j, x| if j == zero { 0.0 } else { x })?, options)?;
            let found = (lu.first_zero_pivot(), lu.pivots()[zero]);
            ensure!(
                found == (Some(zero), zero),
                "column {zero} is zero, but the first zero and its pivot are {found:?}"
            );
        }
        Ok(())
    })
}

/// The pivots of the textbook's elimination, which takes the first of equal entries.
fn textbook_pivots(mut rows: Vec<Vec<f64>>) -> Vec<usize> {
    let steps = rows[0].len();
    let step = |k: usize| {
        let best = (k..rows.len()).fold(k, |best, i| if rows[i][k].abs() > rows[best][k].abs() { i } else { best });
        rows.swap(k, best);
        let (done, below) = rows.split_at_mut(k + 1);
        for row in below.iter_mut().filter(|row| row[k] != 0.0) {
            let multiplier = row[k] / done[k][k];
            row.iter_mut().zip(&done[k]).skip(k).for_each(|(entry, above)| *entry -= multiplier * above);
        }
        best
    };
    (0..steps).map(step).collect()
}

pub fn ties<T: Scalar>(device: &Device) -> Result<()> {
    for_each_shape(|m, n, options| {
        // In Wilkinson's matrix the diagonal wins every tie, and the last column doubles at each step.
        let entry = |i, j| if j == n - 1 || i == j { 1.0 } else { -f64::from(i > j) };
        let lu = factor_and_check(device, &Mat::from_fn(m, n, |i, j| T::nearest(entry(i, j)))?, options)?;
        ensure!(lu.pivots().iter().copied().eq(0..n), "Wilkinson's pivots are {:?}", lu.pivots());
        let growth = lu.factors()?[(n - 1, n - 1)].to_complex128().re / 2f64.powi(n as i32 - 1);
        ensure!((growth - 1.0).abs() <= n as f64 * T::U, "the growth is {growth} × 2^(n-1)");

        // A graph's incidence matrix stays in -1, 0 and 1. Ties are then among rows that have been moved, and far apart.
        let (mut random, mut rows) = (Random::new(52), vec![vec![0.0; n]; m]);
        for edge in 0..4 * n {
            let row = &mut rows[if edge < n { edge } else { random.index(..m) }];
            row.fill(0.0);
            row[random.index(..n)] = -1.0;
            row[random.index(..n)] = 1.0;
        }
        let lu = factor_and_check(device, &Mat::from_fn(m, n, |i, j| T::nearest(rows[i][j]))?, options)?;
        let expected = textbook_pivots(rows);
        ensure!(lu.pivots() == expected, "the pivots are {:?}, not {expected:?}", lu.pivots());
        Ok(())
    })
}

pub fn non_finite<T: Scalar>(device: &Device) -> Result<()> {
    for_each_shape(|m, n, options| {
        let base = Random::new(53).uniform::<T>(m, n)?;
        let planted = |place, bad| mapped(&base, |i, j, x| if (i, j) == place { bad } else { x });
        for a in [constant(m, n, f64::NAN)?, planted((m - 1, 0), f64::NAN)?, planted((m / 2, n / 2), f64::INFINITY)?] {
            let lu = device.lu_with(a, options)?;
            ensure!(
                lu.pivots().iter().enumerate().all(|(row, partner)| (row..m).contains(partner)),
                "{:?}",
                lu.pivots()
            );
            ensure!(lu.factors()?.as_slice().iter().any(|value| !value.is_bounded()), "the factors are finite");
        }
        Ok(())
    })
}
