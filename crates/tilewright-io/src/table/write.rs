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

pub(crate) fn write(writer: impl Write, array: &Array, separator: Separator) -> io::Result<()> {
    let (mut writer, separator) = (io::BufWriter::with_capacity(1 << 16, writer), separator.byte());
    let mut columns: Vec<_> = (0..array.shape().1).map(Column::Values).collect();
    for labels in array.labels.iter().rev() {
        columns.insert(labels.place.min(array.shape().1), Column::Labels(labels));
    }
    if let Some(names) = &array.names {
        let cell_of = |column: &Column| match *column {
            Column::Values(col) => as_name(&names[col]),
            Column::Labels(labels) => labels.name().filter(|name| !name.is_empty()).map_or(String::new(), as_name),
        };
        writeln!(
            writer,
            "{}",
            columns.iter().map(cell_of).collect::<Vec<_>>().join(&char::from(separator).to_string())
        )?;
    }
    with_matrix!(&array.values, matrix => write_rows(&mut writer, matrix, &columns, separator))?;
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

fn write_rows<T: Scalar>(
    writer: &mut impl Write,
    matrix: &Mat<T>,
    columns: &[Column],
    separator: u8,
) -> io::Result<()> {
    let mut text = Vec::new();
    for row in (0..matrix.rows()).take_while(|_| !columns.is_empty()) {
        for (index, &column) in columns.iter().enumerate() {
            text.clear();
            match column {
                Column::Values(col) => matrix[(row, col)].print(&mut text),
                Column::Labels(labels) => text.extend(as_label(labels.cells.get(row)).bytes()),
            }
            text.push(if index + 1 == columns.len() { b'\n' } else { separator });
            writer.write_all(&text)?;
        }
    }
    Ok(())
}
