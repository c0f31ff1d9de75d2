//! Missing values keep their places and are counted, however far into a table they are.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use tilewright_io::{Array, ReadOptions, read_from};

/// More than the reader looks at to find the layout.
const FIRST_ROWS: usize = 203;
const WORDS: &[&str] = &["NA", "n/a", "#N/A", "null", "\"\"", "\"NA\"", " NA"];

fn options() -> ReadOptions {
    ReadOptions::new().empty_is_nan(true)
}

/// The values, row after row, and the count in the notice about missing values.
fn contents(array: Array) -> (Vec<Option<f64>>, usize) {
    let count = |notice: &String| notice.strip_prefix("read ")?.split(' ').next()?.parse().ok();
    let missing = array.notices().iter().find_map(count).unwrap_or(0);
    (array.into_mat::<f64>().unwrap().view().iter().map(|x| (!x.is_nan()).then_some(x)).collect(), missing)
}

/// The contents that `last` adds to many copies of `row`, which has `cols` values.
fn after_many(row: &str, cols: usize, last: &str, options: &ReadOptions) -> Result<(Vec<Option<f64>>, usize), String> {
    let array = read_from((row.repeat(FIRST_ROWS) + last).as_bytes(), "table", options);
    let (mut values, missing) = contents(array.map_err(|error| error.to_string())?);
    Ok((values.split_off(FIRST_ROWS * cols), missing))
}

#[test]
fn blank_lines_count_only_inside_one_column() {
    let one_column = after_many("0.5\n", 1, "\n\n2\n\n# a comment\n3\n\n\n", &options());
    assert_eq!(one_column, Ok((vec![None, None, Some(2.0), None, Some(3.0)], 3)));
    assert_eq!(after_many("0.5,1\n", 2, "\n\n2,3\n\n", &options()), Ok((vec![Some(2.0), Some(3.0)], 0)));
    assert_eq!(after_many("0.5\n", 1, "\n\n2\n", &ReadOptions::new()), Ok((vec![Some(2.0)], 0)));
}

#[test]
fn a_long_run_of_blank_lines_keeps_its_length() {
    for blanks in [1023, 1024, 1025, 5000] {
        let (run, mut expected) = ("\n".repeat(blanks), vec![None; blanks]);
        expected.push(Some(2.0));
        assert_eq!(after_many("0.5\n", 1, &format!("{run}2\n{run}"), &options()), Ok((expected, blanks)));
    }
}

#[test]
fn a_gap_keeps_its_place_after_any_count_of_rows() {
    for rows in 0..1100 {
        let mut expected = vec![Some(1.0); 2 * rows];
        expected.extend([Some(2.0), None, Some(3.0), Some(4.0)]);
        assert_eq!(after_many("0.5,1\n", 2, &("1,1\n".repeat(rows) + "2,\n3,4\n"), &options()), Ok((expected, 1)));
    }
}

#[test]
fn a_written_nan_is_a_value_and_no_gap() {
    for options in [options(), ReadOptions::new()] {
        assert_eq!(
            after_many("0.5,1\n", 2, "nan,2\n3,NaN\n", &options),
            Ok((vec![None, Some(2.0), Some(3.0), None], 0))
        );
    }
}

#[test]
fn a_gap_is_refused_unless_it_may_be_nan() {
    for gap in WORDS.iter().chain(&[""]) {
        let message = after_many("0.5,1\n", 2, &format!("2,{gap}\n3,4\n"), &ReadOptions::new()).unwrap_err();
        assert!(message.contains("row 204, column 2"), "{gap:?}: {message}");
    }
}

#[test]
fn a_comment_is_no_gap() {
    assert_eq!(after_many("0.5\n", 1, "#later\n2\n", &options()), Ok((vec![Some(2.0)], 0)));
    let third = options().columns(["3"]);
    assert_eq!(after_many("a\tb\t0.5\n", 1, "\t# b\t7\n", &third), Ok((vec![Some(7.0)], 0)));
}

#[test]
fn a_row_of_gaps_needs_its_label() {
    assert_eq!(after_many("2024-01-31,0.5,1\n", 2, "2024-02-01,,\n,,\n", &options()), Ok((vec![None, None], 2)));
}

#[test]
fn gaps_in_columns_that_are_left_out_do_not_count() {
    let second = options().columns(["2"]);
    assert_eq!(after_many("1,0.5,2\n", 1, ",3,\nNA,,4\n", &second), Ok((vec![Some(3.0), None], 1)));
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn gaps_keep_their_places(
        (separator, end) in (select(&[",", ", ", ";", "\t", " "]), select(&["\n", "\r\n", "\r"])),
        (cols, first, word) in (1..4usize, select(&["4", "0.25"]), prop::option::of(select(WORDS))),
        values in prop::collection::vec(prop::option::of(-99..99i32), 24),
    ) {
        let gap = word.unwrap_or(if separator == " " && cols > 1 { "NA" } else { "" });
        let cells: Vec<_> = values.iter().map(|value| value.map_or(gap.into(), |value| value.to_string())).collect();
        let full_row = vec![first; cols].join(separator) + end;
        let last = cells.chunks(cols).map(|row| row.join(separator) + end).collect::<String>() + &full_row;

        let mut expected: Vec<_> = values.iter().map(|value| value.map(f64::from)).collect();
        expected.extend(vec![first.parse::<f64>().ok(); cols]);
        let gaps = values.iter().filter(|value| value.is_none()).count();
        prop_assert_eq!(after_many(&full_row, cols, &last, &options()), Ok((expected, gaps)));
    }
}
