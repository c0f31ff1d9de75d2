//! The matrices that blocked-lu factors, and the check of their factors.

use anyhow::Result;
use tilewright::{Float, Mat};
use tilewright_conformance::data::{Random, mapped};
use tilewright_conformance::reference::lu::{permutation, unpack};
use tilewright_conformance::reference::one_norm;
use tilewright_conformance::reference::product::plain;

use crate::classic::compare::check_entries;
use crate::report::Findings;

/// POSIX's `lrand48` after `srand48(seed)`.
fn lrand48(seed: u64) -> impl FnMut() -> u64 {
    let mut state = seed << 16 | 0x330e;
    move || {
        state = state.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) & ((1 << 48) - 1);
        state >> 17
    }
}

pub(super) fn original<T: Float>(order: usize) -> Result<Mat<T>> {
    let mut draw = lrand48(1);
    Ok(Mat::from_fn(order, order, |i, j| {
        T::narrow(draw() as f64 / 32768.0) * T::narrow(if i == j { 10.0 } else { 1.0 })
    })?)
}

/// Its diagonal dominates, so elimination is stable without pivoting and the check is tight.
pub(super) fn random<T: Float>(order: usize) -> Result<Mat<T>> {
    Ok(mapped(
        &Random::new(1).uniform(order, order)?,
        |i, j, value| if i == j { value + order as f64 + 1.0 } else { value },
    )?)
}

/// Checks `|PA − LU| ≤ n·u·|L||U|` entry by entry, which holds with or without pivoting however large the factors grow.
pub(super) fn check<T: Float>(a: &Mat<T>, factors: &Mat<T>, pivots: &[usize]) -> Result<Findings> {
    let (n, [lower, upper]) = (a.rows(), unpack(factors)?);
    let (rows, product) = (permutation(n, pivots)?, plain(lower.view(), upper.view())?);
    let magnitudes = |matrix| mapped(matrix, |_, _, value| value.abs());
    let scale = plain(magnitudes(&lower)?.view(), magnitudes(&upper)?.view())?;
    // The second term is the rounding in this check's own product.
    let tolerance = (n + 1) as f64 * (T::UNIT_ROUNDOFF + f64::UNIT_ROUNDOFF);
    let errors = mapped(&product, |i, j, value| value - a[(rows[i], j)].widen())?;
    check_entries((n, n), |i, j| {
        let agrees = errors[(i, j)].is_finite() && errors[(i, j)].abs() <= tolerance * scale[(i, j)];
        (!agrees).then(|| (product[(i, j)], a[(rows[i], j)]))
    })?;
    let log_det = (0..n).map(|i| upper[(i, i)].abs().ln()).sum();
    Ok(Findings::default().with("residual", one_norm(errors.view()) / one_norm(a.view())).with("log|det|", log_det))
}

#[cfg(test)]
mod tests {
    use tilewright::{Device, LuOptions, Pivoting};

    use super::*;

    #[test]
    fn the_generator_is_lrand48() {
        let mut draw = lrand48(1);
        assert_eq!([draw(), draw()], [89_400_484, 976_015_093]);
    }

    #[test]
    fn the_original_matrix_has_its_known_determinant() {
        let a = original::<f32>(1024).unwrap();
        for (pivoting, tolerance) in [(Pivoting::Partial, 0.005), (Pivoting::None, 0.5)] {
            let lu = Device::cpu().lu_with(&a, LuOptions::new().pivoting(pivoting)).unwrap();
            let log_det = check(&a, &lu.factors().unwrap(), lu.pivots()).unwrap().figures["log|det|"];
            assert!((log_det - 13_270.495).abs() < tolerance, "{pivoting:?}: {log_det}");
        }
    }

    #[test]
    fn a_dropped_row_fails_the_check() {
        let a = random::<f32>(40).unwrap();
        let lu = Device::cpu().lu(&a).unwrap();
        let dropped =
            mapped(&lu.factors().unwrap(), |i, j, value| if i == 39 { a[(i, j)].into() } else { value }).unwrap();
        assert!(check(&a, &dropped, lu.pivots()).unwrap_err().to_string().contains("[39][0]"));
    }
}
