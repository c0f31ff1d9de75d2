//! Views accept exactly the layouts that are sound.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tilewright::{Device, Lu, Mat, MatMut, MatRef, Order, Resident};

#[test]
fn sizes_that_overflow_are_refused() {
    let data = [0.0; 4];
    assert!(MatRef::row_major(&data, usize::MAX / 2 + 3, 2).is_err());
    assert!(MatRef::row_major(&data, 1, 3).is_err());
    assert!(MatRef::strided(&data, 3, 3, isize::MIN, isize::MAX).is_err());
    assert!(MatRef::strided(&data, usize::MAX, usize::MAX, isize::MIN, isize::MIN).is_err());
    assert!(MatRef::strided(&data, usize::MAX, 1, 0, 0).is_err());
    assert!(Mat::<f64>::zeros(usize::MAX, usize::MAX).is_err());
}

#[test]
fn a_block_is_a_view_of_its_part() {
    let matrix = Mat::from_fn(3, 4, |i, j| (10 * i + j) as i32).unwrap();
    assert_eq!(matrix.t().block(1..3, 1..3).unwrap().to_mat(Order::RowMajor).unwrap().as_slice(), [11, 21, 12, 22]);
    assert!(matrix.view().block(0..4, 0..1).is_err());
    assert!(matrix.strided_view(12, (1, 1), (1, 1)).is_err());
}

#[test]
fn handles_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Device, Mat<f32, Resident>, Lu<f64>, MatMut<f32>, tilewright::Error)>();
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_view_is_accepted_exactly_when_it_is_sound(
        rows in 0..6isize, cols in 0..6isize, down in -8..9isize, across in -8..9isize, len in 0..50i64,
    ) {
        let offsets: Vec<isize> = (0..rows).flat_map(|i| (0..cols).map(move |j| i * down + j * across)).collect();
        let lowest = offsets.iter().copied().min().unwrap_or(0);
        let indices: Vec<i64> = offsets.iter().map(|offset| (offset - lowest) as i64).collect();
        let fits = indices.iter().all(|&index| index < len);
        let distinct = indices.iter().collect::<HashSet<_>>().len() == indices.len();

        let mut data: Vec<i64> = (0..len).collect();
        let entries = MatRef::strided(&data, rows as usize, cols as usize, down, across).ok().map(|view| view.iter().collect());
        prop_assert_eq!(entries, fits.then_some(indices));
        prop_assert_eq!(MatMut::strided(&mut data, rows as usize, cols as usize, down, across).is_ok(), fits && distinct);
    }
}
