//! Comma-separated values.

use std::io::{self, BufRead, Write};

use tilewright::Mat;

use crate::array::with_matrix;
use crate::error::{Problem, problem};
use crate::number::{Number, Numbers};
use crate::{Array, ReadOptions, Scalar};

/// Calls `visit` with each line, whatever ends it. A line end inside quotes belongs to its cell.
fn for_each_line(mut reader: impl BufRead, mut visit: impl FnMut(&[u8]) -> Result<(), Problem>) -> Result<(), Problem> {
    let (mut text, mut is_first) = (Vec::new(), true);
    let mut is_quoted = false;
    loop {
        let start = text.len();
        let is_last = reader.read_until(b'\n', &mut text)? == 0;
        is_quoted ^= text[start..].iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        if is_quoted && !is_last {
            continue;
        }
        if text.is_empty() {
            return Ok(());
        }
        let lines = text.strip_prefix("\u{feff}".as_bytes()).filter(|_| is_first).unwrap_or(&text);
        let lines = lines.strip_suffix(b"\n").unwrap_or(lines);
        let mut inside = false;
        let is_end = |&byte: &u8| {
            inside ^= byte == b'"';
            byte == b'\r' && !inside
        };
        lines.strip_suffix(b"\r").unwrap_or(lines).split(is_end).try_for_each(&mut visit)?;
        text.clear();
        is_first = false;
    }
}

/// The cells of a line, without the space and the quotes around them.
fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut inside = false;
    let is_separator = move |&byte: &u8| {
        inside ^= byte == b'"';
        byte == b',' && !inside
    };
    line.split(is_separator).map(|cell| match cell.trim_ascii() {
        [b'"', quoted @ .., b'"'] => quoted.trim_ascii(),
        bare => bare,
    })
}

/// Whether a cell can only be a name, and not a damaged number or a way to write a missing one.
fn is_name(cell: &str) -> bool {
    const MISSING: [&str; 6] = ["na", "n/a", "null", "none", "-", "?"];
    let has_word =
        cell.contains(|c: char| c.is_alphabetic() && !"eEdD".contains(c)) || cell.starts_with(char::is_alphabetic);
    let is_spreadsheet_error = cell.starts_with('#') && (cell.ends_with(['!', '?']) || cell == "#N/A");
    (has_word || !cell.contains(char::is_numeric))
        && !(is_spreadsheet_error || cell.contains('\0') || MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word)))
        && Number::parse(cell.as_bytes()).is_err()
}

/// The names in a line that has some, and nothing else.
fn header(line: &[u8]) -> Option<Vec<String>> {
    let name = |cell| Some(std::str::from_utf8(cell).ok().filter(|cell| is_name(cell))?.replace("\"\"", "\""));
    let names: Vec<String> = cells(line).map(name).collect::<Option<_>>()?;
    names.iter().any(|name| !name.is_empty()).then_some(names)
}

pub(crate) fn read(reader: impl BufRead, options: ReadOptions) -> Result<Array, Problem> {
    let (mut numbers, mut names) = (Numbers::Integers(Vec::new()), None);
    let (mut line_number, mut rows, mut cols, mut blank_lines, mut missing) = (0, 0, None, 0, 0);
    for_each_line(reader, |line| {
        line_number += 1;
        if line.trim_ascii().is_empty() {
            blank_lines += 1;
            return Ok(());
        }
        // Between the values of one column, a blank line is how an empty cell looks.
        if options.empty_is_nan && cols == Some(1) {
            (0..blank_lines).for_each(|_| numbers.push(Number::Real(f64::NAN)));
            (rows, missing) = (rows + blank_lines, missing + blank_lines);
        }
        blank_lines = 0;
        if let Some(found) = cols.is_none().then(|| header(line)).flatten() {
            (cols, names) = (Some(found.len()), Some(found));
            return Ok(());
        }
        let mut len = 0;
        for cell in cells(line) {
            len += 1;
            missing += usize::from(cell.is_empty());
            let number = match cell {
                [] if options.empty_is_nan => Ok(Number::Real(f64::NAN)),
                [] => Err(problem!("the cell is empty")),
                _ => Number::parse(cell),
            };
            numbers.push(number.map_err(|problem| problem.at(format_args!("row {line_number}, column {len}")))?);
        }
        rows += 1;
        match *cols.get_or_insert(len) {
            cols if cols == len => Ok(()),
            cols => Err(problem!("row {line_number} has {len} values, but the rows before it have {cols}")),
        }
    })?;
    match cols {
        Some(cols) if rows > 0 => Ok(Array { names, missing, ..numbers.into_rows(rows, cols)? }),
        Some(_) => Err(problem!("the file holds no values, only a line of text")),
        None => Err(problem!("the file holds no values")),
    }
}

pub(crate) fn write(writer: impl Write, array: &Array) -> io::Result<()> {
    let mut writer = io::BufWriter::with_capacity(1 << 16, writer);
    if let Some(names) = &array.names {
        writeln!(writer, "{}", names.iter().map(|name| as_cell(name)).collect::<Vec<_>>().join(","))?;
    }
    with_matrix!(&array.values, matrix => write_rows(&mut writer, matrix))?;
    writer.flush()
}

/// An apostrophe keeps a spreadsheet from running a name as a formula.
fn as_cell(name: &str) -> String {
    let guard = if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    let quote = if name.contains([',', '"', '\n', '\r']) { "\"" } else { "" };
    format!("{quote}{guard}{}{quote}", name.replace('"', "\"\""))
}

fn write_rows<T: Scalar>(writer: &mut impl Write, matrix: &Mat<T>) -> io::Result<()> {
    let mut text = Vec::new();
    for (value, col) in matrix.view().iter().zip((1..=matrix.cols()).cycle()) {
        text.clear();
        value.print(&mut text);
        text.push(if col == matrix.cols() { b'\n' } else { b',' });
        writer.write_all(&text)?;
    }
    Ok(())
}
