//! A large file is parsed on several threads, which must change nothing.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use tilewright_io::{ReadOptions, read_with};

/// Enough for several rounds of pieces.
const LINES: usize = 200_000;
const ENDS: &[&str] = &["\n", "\r\n", "\r"];

/// The values with their notices, or the message.
fn outcome(text: &str, threads: usize) -> Result<(Vec<f64>, Vec<String>), String> {
    let file = tempfile::Builder::new().prefix("text").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    let array = read_with(&file, &ReadOptions::new().empty_is_nan(true).threads(threads))
        .map_err(|error| error.to_string().replace(file.path().to_str().unwrap(), ""))?;
    let notices = array.notices().to_vec();
    Ok((array.into_mat::<f64>().unwrap().view().iter().map(|x| if x.is_nan() { -1.0 } else { x }).collect(), notices))
}

fn table(fraction: &str) -> Vec<String> {
    (0..LINES).map(|row| format!("{}{fraction},{}{fraction}", 2 * row + 5, 2 * row + 6)).collect()
}

fn market(entries: usize) -> Vec<String> {
    let header = ["%%MatrixMarket matrix coordinate real general".into(), format!("{} 2 {entries}", LINES / 2)];
    header.into_iter().chain((0..LINES).map(|at| format!("{} {} {}.5", at / 2 + 1, at % 2 + 1, at + 5))).collect()
}

#[test]
fn values_keep_their_order() {
    for (lines, fraction, len) in
        [(table(""), 0.0, 2 * LINES), (table(".5"), 0.5, 2 * LINES), (market(LINES), 0.5, LINES)]
    {
        let expected: Vec<_> = (0..len).map(|at| (at + 5) as f64 + fraction).collect();
        for (end, threads) in ENDS.iter().flat_map(|end| [0, 2, 3, 8].map(|threads| (end, threads))) {
            assert!(outcome(&lines.join(end), threads).unwrap().0 == expected, "{end:?} on {threads} threads");
        }
    }
}

#[test]
fn a_late_fault_has_the_right_line() {
    for (mut lines, fault, place) in
        [(table(".5"), "1,x", "row 150001, column 2"), (market(LINES), "1 3 0.5", "line 150001: entry (1, 3)")]
    {
        lines[150_000] = fault.into();
        let message = outcome(&lines.join("\n"), 4).unwrap_err();
        assert!(message.contains(place), "{message}");
    }
    let message = outcome(&market(149_998).join("\n"), 4).unwrap_err();
    assert!(message.contains("line 150001: there are more entries"), "{message}");
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(4), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    #[test]
    fn odd_lines_are_read_as_on_one_thread(
        (kind, end, threads) in (0..3, select(ENDS), 2..9usize),
        changes in prop::collection::vec((any::<Index>(), 0..6usize), 1..6),
    ) {
        let in_table = ["", "# 1,2", "1,", "+1,1D2", "\"2\",0.5", "1,2,3"];
        let in_market = ["1 1 1\n", "% 1\n1 1 1", "1\t2\t3", "1 1 1D2", "2 2 7 ", "0 1 1"];
        let (mut lines, odd) = match kind {
            0 => (table(""), in_table),
            1 => (table(".5"), in_table),
            _ => (market(LINES), in_market),
        };
        changes.into_iter().for_each(|(place, which)| *place.get_mut(&mut lines[2..]) = odd[which].into());
        let text = lines.join(end);
        prop_assert!(outcome(&text, threads) == outcome(&text, 1));
    }
}
