//! Long and wide tables, however their bytes arrive.

use std::io::{self, Read};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use tilewright_io::{ReadOptions, read_from, write_csv};

/// More than the reader looks at to find the layout.
const FIRST_ROWS: usize = 203;
const ODD_CELLS: &[&str] = &[
    "",
    " ",
    "-0",
    "+1",
    "1e",
    "1D2",
    "nan",
    "NA",
    "1e999",
    "9007199254740993",
    "# 1",
    "total",
    "7 kg",
    "\"2\"",
    "\0",
];

/// Gives at most so many bytes at a time.
struct Pipe<'a>(&'a [u8], usize);

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(self.1 as u64).read(buffer)
    }
}

fn outcome(reader: impl Read, options: &ReadOptions) -> Result<(String, Vec<String>), String> {
    let (array, mut clean) = (read_from(reader, "table", options).map_err(|error| error.to_string())?, Vec::new());
    write_csv(&mut clean, &array).unwrap();
    Ok((String::from_utf8(clean).unwrap(), array.notices().to_vec()))
}

#[test]
fn a_late_fault_has_the_right_row() {
    for end in ["\n", "\r\n", "\r"] {
        let text = format!("1.5,2{end}").repeat(30_000) + "1.5,x";
        let message = outcome(text.as_bytes(), &ReadOptions::new()).unwrap_err();
        assert!(message.contains("row 30001, column 2"), "{end:?}: {message}");
    }
}

#[test]
fn a_second_thread_changes_neither_the_values_nor_the_first_fault() {
    let rows: Vec<_> = (0..90_000).map(|row| format!("{row},0.5\n")).collect();
    let (early, late) = (rows[..50_000].concat(), rows[50_000..].concat());
    for (middle, end, cause) in [("", "", ""), ("1,2,3\n", "\0", "row 50001"), ("", "\"1", "never closed")] {
        let text = [&early, middle, &late, end].concat();
        let [one, two] = [1, 2].map(|threads| outcome(text.as_bytes(), &ReadOptions::new().threads(threads)));
        assert!(one == two);
        match two {
            Ok((clean, _)) => assert!(cause.is_empty() && clean.lines().count() == rows.len()),
            Err(message) => assert!(!cause.is_empty() && message.contains(cause), "{message}"),
        }
    }
}

#[test]
fn digits_keep_their_places_in_rows_of_any_width() {
    for (cols, rows) in [(1, 5000), (3, 5000), (1023, 220), (1024, 220), (1025, 220)] {
        let expected: Vec<_> = (0..rows * cols).map(|at| (at % 7) as f64).collect();
        let cells: Vec<_> = expected.iter().map(f64::to_string).collect();
        for (label, last_end) in [("", ""), ("", "\n"), ("2024-01-31,", "\n")] {
            let lines: Vec<_> = cells.chunks(cols).map(|row| label.to_owned() + &row.join(",")).collect();
            let found = read_from((lines.join("\n") + last_end).as_bytes(), "table", &ReadOptions::new()).unwrap();
            assert_eq!(found.shape(), (rows, cols));
            let values: Vec<_> = found.into_mat::<f64>().unwrap().view().iter().collect();
            assert!(values == expected, "{cols} columns, {label:?}, {last_end:?}");
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_does_not_matter_how_much_has_been_read_ahead(
        (separator, end) in (select(&[",", ", ", ";", "\t", " ", "  "]), select(&["\n", "\r\n", "\r"])),
        first_cells in (select(&["-3", "2.5", "2024-01-31", "\"a, b\""]), select(&["4", "0.25", "1e-3"])),
        changes in prop::collection::vec((0..16usize, select(ODD_CELLS)), 0..3),
        (step, empty_is_nan) in (2..40usize, any::<bool>()),
    ) {
        let mut cells = [first_cells.0, first_cells.1].repeat(FIRST_ROWS + 8);
        changes.into_iter().for_each(|(place, cell)| cells[2 * FIRST_ROWS + place] = cell);
        let text: String = cells.chunks(2).map(|row| row.join(separator) + end).collect();
        let options = ReadOptions::new().empty_is_nan(empty_is_nan);
        let line_by_line = outcome(Pipe(text.as_bytes(), 1), &options);
        prop_assert_eq!(&outcome(text.as_bytes(), &options), &line_by_line);
        prop_assert_eq!(&outcome(Pipe(text.as_bytes(), step), &options), &line_by_line);
    }

    #[test]
    fn numbers_are_rounded_as_the_standard_library_rounds_them(
        (sign, digits, len, decimals) in (select(&["", "-"]), any::<u128>(), 1..30u32, 0..30usize),
        (exponent, mark) in (prop::option::of(-340..275), select(&[".", ","])),
    ) {
        let mut text = format!("{:01$}", digits % 10u128.pow(len), len as usize);
        text.insert(text.len().saturating_sub(decimals), '.');
        let text = format!("{sign}{text}") + &exponent.map_or(String::new(), |exponent| format!("e{exponent}"));
        let table = format!("0.5;0.5\n{text};0\n").replace('.', mark);
        let market = format!("%%MatrixMarket matrix array real general\n2 1\n0.5\n{text}\n");
        for file in [table, market] {
            let found = read_from(file.as_bytes(), "file", &ReadOptions::new()).unwrap().into_mat::<f64>().unwrap();
            prop_assert_eq!(found[(1, 0)].to_bits(), text.parse::<f64>().unwrap().to_bits(), "{}", file);
        }
    }
}
