//! Tables as people save them: each is read rightly, or refused with the cause and the cure.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tilewright::{DType, Mat};
use tilewright_io::{Array, Decimal, ReadOptions, Separator, read_from, write_csv};

fn matrix() -> ReadOptions {
    ReadOptions::new()
}

fn series() -> ReadOptions {
    ReadOptions::new().empty_is_nan(true)
}

fn read(text: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Array, String> {
    read_from(text.as_ref(), "table", options).map_err(|error| error.to_string())
}

/// The table as clean CSV with `|` between lines, and its notices.
fn cleaned(text: impl AsRef<[u8]>, options: &ReadOptions) -> Result<(String, String), String> {
    let (array, mut clean) = (read(text, options)?, Vec::new());
    write_csv(&mut clean, &array).unwrap();
    Ok((String::from_utf8(clean).unwrap().trim_end().replace('\n', "|"), array.notices().join("; ")))
}

#[track_caller]
fn check(options: &ReadOptions, cases: &[(&str, &str, &str)]) {
    let is_wrong = |(text, clean, notice): &(&str, &str, &str)| match cleaned(text, options) {
        Ok((found, notices))
            if found == *clean && notices.contains(notice) && notices.is_empty() == notice.is_empty() =>
        {
            None
        }
        found => Some(format!("{:.200} gave {:.200}", format!("{text:?}"), format!("{found:?}"))),
    };
    assert_eq!(cases.iter().filter_map(is_wrong).collect::<Vec<_>>(), [""; 0]);
}

#[track_caller]
fn check_refused(options: &ReadOptions, cases: &[(&str, &str)]) {
    let is_wrong = |(text, cause): &(&str, &str)| match cleaned(text, options) {
        Err(message) if message.contains(cause) => None,
        found => Some(format!("{:.200} gave {:.200}", format!("{text:?}"), format!("{found:?}"))),
    };
    assert_eq!(cases.iter().filter_map(is_wrong).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn separators_marks_and_line_ends() {
    let texts = [
        "1.5,2\n3,4",
        "\u{feff}1.5, 2\r\n\r\n\"3\",\t4\r\n\r\n",
        "1,5;2\r3;4\r",
        "1.5;2;\n3;4;\n;;\n",
        "sep=;\n1,5;2\n3;4",
        "1,5\t2\n3\t4\n",
        "\"1,5\",2\n3,4",
        "  1.5   2\n\t3 4 \n",
        "1,5 2\n3 4",
        "1.5,2,,\n3,4\n,,,\n",
        "0.15D+01,+2\n3.0q0,0.4+001",
    ];
    check(&matrix(), &texts.map(|text| (text, "1.5,2.0|3.0,4.0", "")));
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let wide: Vec<u8> = "\u{feff}é\tb\r\n−1\t2\r\n".encode_utf16().flat_map(to_bytes).collect();
        assert_eq!(cleaned(&wide, &matrix()).unwrap().0, "é,b|-1.0,2.0");
        assert!(read(&wide[2..], &matrix()).unwrap_err().contains("UTF-16"));
    }
    assert_eq!(["1,2,\n", "1,2.0\n"].map(|text| read(text, &matrix()).unwrap().dtype()), [DType::I64, DType::F64]);
}

#[test]
fn titles_headers_and_labels() {
    check(
        &matrix(),
        &[
            ("a,b\n1,2\n3,4", "a,b|1,2|3,4", ""),
            ("a,b\n1,2,\n3,4,", "a,b|1,2|3,4", ""),
            ("# x \"y\n1,2\n% z\n// w\n3,4", "1,2|3,4", "2 comment lines"),
            ("Results for 2024\n\n1.5 2\n3 4", "1.5,2.0|3.0,4.0", "line 1 as a title"),
            ("Rod 5\" long,,\n,,\na,b,c\n1,2,3", "a,b,c|1,2,3", "line 1 as a title"),
            ("Rod,,\n1,2,3\n4,5,6", "1,2,3|4,5,6", "line 1 as a title"),
            ("Run,7\nBy,me\nx;y\n1,5;2\n3;4\n5;6", "x,y|1.5,2.0|3.0,4.0|5.0,6.0", "2 lines as a title"),
            (",0,1\n0,5,6\n1,7,8", "'0,'1|5,6|7,8", "column 1 as labels"),
            (",0\n0,5\n1,7", "'0|5|7", "column 1 as labels"),
            (",2020,2021\nx,5,6\ny,7,8", "'2020,'2021|5,6|7,8", "column 1 as labels, such as `x`"),
            ("\"\",\"V1\",\"V2\"\n\"1\",5,6\n\"2\",7,8", "V1,V2|5,6|7,8", "column 1 as labels"),
            ("\"V1\" \"V2\"\n\"1\" 5 6\n\"2\" 7 8", "V1,V2|5,6|7,8", "column 1 as labels"),
            ("\"1\" 5 6\n\"2\" 7 8", "5,6|7,8", "column 1 as labels"),
            ("day,x\n2024-01-31,5\n2024-02-01,7", "x|5|7", "column 1 as labels"),
            ("31.01.2024 10:00;1,5\n01.02.2024 10:00;2", "1.5|2.0", "column 1 as labels"),
            ("5,1/31/24,up\n7,2/1/24,down", "5|7", "column 3 as labels"),
            ("Report,\n,\nday,x\n1 Feb 2024,5\n2 Feb 2024,7", "x|5|7", "line 1 as a title"),
            ("a,5\nb,7\nTotal,12", "5|7|12", "row 3 looks like a total"),
            (" 0 1\n0 5 6\n1 7 8", "'0,'1|5,6|7,8", "column 1 as labels"),
            ("0,1\n5,6", "0,1|5,6", "--header yes"),
            ("0,1\n2,3", "0,1|2,3", ""),
            ("Site 1\t5\nSite 2\t7", "5|7", "such as `Site 1`"),
            ("Site 1, 5, 6\nSite 2, 7, 8", "5,6|7,8", "such as `Site 1`"),
            ("Jan 5, 2024\t5\nJan 6, 2024\t7", "5|7", "such as `Jan 5, 2024`"),
            ("name,x\nSite 1,5\nSite 2,7", "x|5|7", "such as `Site 1`"),
            ("0\n0.5\n1.5", "0.0|0.5|1.5", "--header yes"),
        ],
    );
}

#[test]
fn missing_values_keep_their_place() {
    check(
        &series(),
        &[
            ("\n1\n\n3\n\n", "1.0|nan|3.0", "1 missing value"),
            ("x\n\n2\nNA\n#N/A\n\"\"", "x|nan|2.0|nan|nan|nan", "4 missing values"),
            ("1,\n\n3,\n", "1.0|nan|3.0", "1 missing value"),
            ("1,\n2,\n3,0.5\n", "1.0,nan|2.0,nan|3.0,0.5", "2 missing values"),
            ("a,b\n1,\n2,\n", "a,b|1.0,nan|2.0,nan", "2 missing values"),
            ("a,b\n1,2\n,\n\n3,4\n", "a,b|1.0,2.0|nan,nan|3.0,4.0", "2 missing values"),
            (",0.5\n1,2\n", "nan,0.5|1.0,2.0", "1 missing value"),
            ("day,x\n2024-01,\n2024-02,7", "x|nan|7.0", "1 missing value"),
            ("2024-01,\n2024-02,7\n,\n,", "nan|7.0", "1 missing value"),
            ("1,5\n2,25", "1,5|2,25", "--decimal comma"),
        ],
    );
    let late = "1,\n".repeat(500) + "2,3\n";
    assert!(cleaned(&late, &series()).unwrap().0.ends_with("1.0,nan|2.0,3.0"));
    assert!(read(&late, &matrix()).unwrap_err().contains("row 1, column 2: the cell is empty"));
}

#[test]
fn doubt_names_the_flag_that_settles_it() {
    let (point, comma) = (matrix().decimal(Decimal::Point), matrix().decimal(Decimal::Comma));
    let cases = [
        ("x\n1,5\n2,5", "--decimal", &comma, "x|1.5|2.5"),
        ("x\n3,5\n7,5", "--decimal", &point, "3,5|7,5"),
        ("x\n1,5e-3\n2,5e-3", "--decimal", &comma, "x|0.0015|0.0025"),
        ("Site 1,5\nSite 2,7", "--decimal", &comma, "1.5|2.7"),
        ("Site 1,5\nSite 2,7", "--decimal", &point, "5|7"),
        ("1,5\n2\n3,05", "--decimal", &comma, "1.5|2.0|3.05"),
        ("1.234;5\n6.789;1", "--decimal", &point, "1.234,5.0|6.789,1.0"),
        ("1,234\t5\n6,789\t1", "--decimal", &comma, "1.234,5.0|6.789,1.0"),
        ("0,1\n0.5,1.5", "--header", &matrix().header(true), "'0,'1|0.5,1.5"),
        ("0,1\n0.5,1.5", "--header", &matrix().header(false), "0.0,1.0|0.5,1.5"),
        (",0,1\n7,5,6\n3,7,8", "--header", &matrix().header(true), "'0,'1|5,6|7,8"),
        ("x,1\n2,3\n4,5", "--header yes", &matrix().header(true), "x,'1|2,3|4,5"),
        ("x,1\n2,3\n4,5", "--skip-lines 1", &matrix().skip_lines(1), "2,3|4,5"),
        ("a\n1,0.5\n2,0.7", "--row-labels", &matrix().row_labels(true), "a|0.5|0.7"),
        ("a\n1,0.5\n2,0.7", "--row-labels", &matrix().row_labels(false), "1.0,0.5|2.0,0.7"),
    ];
    for (text, flag, settled, clean) in cases {
        check_refused(&matrix(), &[(text, flag)]);
        assert_eq!(cleaned(text, settled).map(|(clean, _)| clean).as_deref(), Ok(clean), "{text:?}");
    }
    check_refused(&series(), &[(",0\n1,6\n5,7", "--header"), (",2020\n1990,0.5\n1991,0.7", "--header")]);
    check(&matrix().separator(Separator::Space), &[("1,5\n2,5", "1.5|2.5", "")]);
}

#[test]
fn columns_are_picked_by_name_or_position() {
    let text = "day,a,b,1\nMon,1,2,3\nTue,4,5,6";
    check(&matrix().header(true).columns(["b", "2-3"]), &[(text, "b,a,b|2,1,2|5,4,5", "")]);
    for (wanted, cause) in [("c", "no column `c`; use 1 to 4, or `day`"), ("0", "no column"), ("1", "several columns")]
    {
        check_refused(&matrix().header(true).columns([wanted]), &[(text, cause)]);
    }
}

#[test]
fn damage_is_never_skipped() {
    check_refused(
        &matrix(),
        &[
            ("1,2,3\n4,5\n6,7,8", "row 2, column 3: the row ends"),
            ("1,2\n3,x\n", "row 2, column 2: `x` is not a number"),
            ("1,2\nx,4\n", "row 2, column 1"),
            ("1.5,2\n3,4\nTotal,6\n", "row 3, column 1"),
            ("day,x,y\nMon,about 5,1\nTue,6,2\nWed,7,3", "row 2, column 2: `about 5`"),
            ("1,,2\n", "row 1, column 2: the cell is empty"),
            ("1,5;2.5\n", "decimal mark"),
            ("1e999\n", "too large"),
            ("\"1,2\n3,4\n", "never closed"),
            ("", "no values"),
            ("one\n", "no values"),
        ],
    );
    for first in ["1..5", "N/A", "#DIV/0!", "１．５", "-"] {
        check_refused(&matrix(), &[(&format!("{first}\n2\n"), "row 1, column 1")]);
    }
}

#[test]
fn rows_after_the_sample_are_held_to_the_same_rules() {
    let late = |row: &str, last: &str| row.repeat(300) + last;
    check_refused(
        &matrix(),
        &[
            (&late("day,0.5\n", "day,2,3"), "row 301 has 3 values"),
            (&late("day 0.5\n", "a\tb 2"), "row 301 has 3 values"),
            (&late("day 0.5\n", " 2"), "row 301, column 2: the row ends"),
            (&late("0.5,2,\n", "1,2,3"), "row 1, column 3: the cell is empty"),
        ],
    );
    let (clean, notices) = cleaned(late("day,1,up\n", "\"a,b\",2,down\n Total ,0.5,up"), &matrix()).unwrap();
    assert!(clean.ends_with("1.0|2.0|0.5") && notices.contains("row 302 looks like a total"), "{notices}");
}

#[test]
fn a_header_stays_text() {
    let text = "price, \"a,\"\"b\"\"\nc\",=A1+1,\"x;@y\",-z\r\n1,2,3,4,5\r\n";
    assert_eq!(read(text, &matrix()).unwrap().names().unwrap(), ["price", "a,\"b\"\nc", "=A1+1", "x;@y", "-z"]);
    assert_eq!(cleaned(text, &matrix()).unwrap().0, "price,\"a,\"\"b\"\"|c\",'=A1+1,\"x;@y\",'-z|1,2,3,4,5");
    assert!(read(text, &matrix()).unwrap().with_names(vec![]).is_err());
}

const PIECES: &[&str] = &[
    "0",
    "1",
    "25",
    "-3",
    "1.5",
    "1,5",
    "1,234",
    "1e5",
    "nan",
    "NA",
    "x",
    "é",
    "2024-01-31",
    "#",
    "sep=",
    "\"",
    "\"\"",
    ",",
    ",",
    ";",
    " ",
    "\t",
    "\n",
    "\n",
    "\n",
    "\r",
    "\u{feff}",
];

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_dressing_gives_the_same_values_or_names_a_flag(
        values in prop::collection::vec(prop::sample::select(&[0.0, 1.0, 2.0, -7.0, 0.5, 12.25, 1.234, -1e-30]), 20),
        (rows, cols) in (2..=5usize, 1..=4usize),
        separator in prop::sample::select(&[",", ", ", ";", "\t", " ", "   "]),
        end in prop::sample::select(&["\n", "\r\n", "\r"]),
        [title, header, labels, commas, trailing, comment] in any::<[bool; 6]>(),
    ) {
        let wanted = Mat::from_fn(rows, cols, |i, j| values[i * cols + j]).unwrap();
        let line = |label: String, cells: Vec<String>| {
            let cells: Vec<_> = labels.then_some(label).into_iter().chain(cells).collect();
            cells.join(separator) + if trailing { separator } else { "" } + end
        };
        let has_commas = commas && !separator.contains(',') && (cols > 1 || labels || header);
        let number = |value: f64| format!("{value:?}").replace('.', if has_commas { "," } else { "." });
        let mut text = [(title, "Some results"), (comment, "# a, b")].map(|(is_there, text)| if is_there { text.to_owned() + end } else { String::new() }).concat();
        text.extend(header.then(|| line("day".into(), (0..cols).map(|j| format!("c{j}")).collect())));
        text.extend((0..rows).map(|i| line(format!("2024-01-0{}", i + 1), (0..cols).map(|j| number(wanted[(i, j)])).collect())));
        match read(&text, &matrix()) {
            Ok(array) => prop_assert_eq!(array.into_mat::<f64>().unwrap(), wanted, "{:?}", text),
            Err(message) => prop_assert!(message.contains("--decimal"), "{:?}: {}", text, message),
        }
    }

    #[test]
    fn any_text_gives_one_line_or_a_table_that_reads_back(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..24),
        (empty_is_nan, header, row_labels) in any::<(bool, Option<bool>, Option<bool>)>(),
    ) {
        let text = pieces.concat();
        match read(&text, &matrix().empty_is_nan(empty_is_nan).header(header).row_labels(row_labels)) {
            Err(message) => prop_assert!(!message.contains('\n'), "{}", message),
            Ok(array) => {
                let mut clean = Vec::new();
                write_csv(&mut clean, &array).unwrap();
                let back = read(&clean, &matrix()).map_err(|message| TestCaseError::fail(format!("{text:?}: {message}")))?;
                let values = |array: Array| format!("{:?}", array.into_mat::<f64>());
                prop_assert_eq!(values(back), values(array), "{:?}", text);
            }
        }
    }
}
