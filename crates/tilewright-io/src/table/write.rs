//! Writes a table.

use std::io::{self, Write};

use tilewright::Mat;

use super::cell;
use crate::array::with_matrix;
use crate::{Array, Labels, Scalar, Separator};

#[derive(Clone, Copy)]
enum Column<'a> {
    Values(usize),
    Labels(&'a Labels),
}

/// Each column of labels stands before the values that it stood before when it was read.
fn columns(array: &Array) -> impl Iterator<Item = Column<'_>> {
    let (cols, mut labels, mut col) = (array.shape().1, array.labels.iter().peekable(), 0);
    std::iter::from_fn(move || {
        labels.next_if(|labels| labels.place.min(cols) <= col).map(Column::Labels).or_else(|| {
            col += 1;
            (col <= cols).then_some(Column::Values(col - 1))
        })
    })
}

pub(crate) fn write(writer: impl Write, array: &Array, separator: Separator) -> io::Result<()> {
    let (mut writer, separator) = (io::BufWriter::with_capacity(1 << 16, writer), separator.byte());
    if let Some(names) = &array.names {
        let cell_of = |column| match column {
            Column::Values(col) => as_name(&names[col]),
            Column::Labels(labels) => labels.name().filter(|name| !name.is_empty()).map_or(String::new(), as_name),
        };
        writeln!(
            writer,
            "{}",
            columns(array).map(cell_of).collect::<Vec<_>>().join(&char::from(separator).to_string())
        )?;
    }
    with_matrix!(&array.values, matrix => write_rows(&mut writer, matrix, array, separator))?;
    writer.flush()
}

/// An apostrophe keeps a spreadsheet from taking a name for a formula, a number or a date. It also keeps the name from
/// reading back as a value, a comment or the head of row labels.
fn as_name(name: &str) -> String {
    let is_word = name.starts_with(|c: char| c.is_alphabetic() || c == '_') && cell::read(name).0.is_text();
    as_cell(name, !is_word && !name.starts_with('\''))
}

/// A date or a row's number stays as it is. The apostrophe is for what a spreadsheet would run or change.
fn as_label(label: &str) -> String {
    let is_number = label.starts_with(|c: char| c.is_ascii_digit()) && label.parse::<f64>().is_ok();
    let is_padded = matches!(label.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let would_change = is_number && (is_padded || label.len() > 15 || label.contains(['e', 'E']));
    as_cell(label, would_change || label.starts_with(['=', '+', '-', '@']))
}

fn as_cell(text: &str, needs_apostrophe: bool) -> String {
    let quote = if text.contains([',', ';', '"', '\t', '\n', '\r']) { "\"" } else { "" };
    format!("{quote}{}{}{quote}", if needs_apostrophe { "'" } else { "" }, text.replace('"', "\"\""))
}

fn write_rows<T: Scalar>(writer: &mut impl Write, matrix: &Mat<T>, array: &Array, separator: u8) -> io::Result<()> {
    let (mut text, len) = (Vec::new(), matrix.cols() + array.labels.len());
    for row in (0..matrix.rows()).take_while(|_| len > 0) {
        for (index, column) in columns(array).enumerate() {
            text.clear();
            match column {
                Column::Values(col) => matrix[(row, col)].print(&mut text),
                Column::Labels(labels) => text.extend(as_label(labels.cells.get(row)).bytes()),
            }
            text.push(if index + 1 == len { b'\n' } else { separator });
            writer.write_all(&text)?;
        }
    }
    Ok(())
}
