//! Writes a table.

use std::io::{self, Write};

use tilewright::Mat;

use crate::array::with_matrix;
use crate::{Array, Scalar, Separator};

pub(crate) fn write(writer: impl Write, array: &Array, separator: Separator) -> io::Result<()> {
    let (mut writer, separator) = (io::BufWriter::with_capacity(1 << 16, writer), separator.byte());
    if let Some(names) = &array.names {
        let cells: Vec<_> = names.iter().map(|name| as_cell(name)).collect();
        writeln!(writer, "{}", cells.join(&char::from(separator).to_string()))?;
    }
    with_matrix!(&array.values, matrix => write_rows(&mut writer, matrix, separator))?;
    writer.flush()
}

/// An apostrophe keeps a spreadsheet from taking a name for a formula, a number or a date. It also keeps the name from
/// reading back as a value, a comment or the head of row labels.
fn as_cell(name: &str) -> String {
    let is_plain = name.starts_with('\'')
        || (name.starts_with(|c: char| c.is_alphabetic() || c == '_') && super::cell::read(name).0.is_text());
    let quote = if name.contains([',', ';', '"', '\t', '\n', '\r']) { "\"" } else { "" };
    format!("{quote}{}{}{quote}", if is_plain { "" } else { "'" }, name.replace('"', "\"\""))
}

fn write_rows<T: Scalar>(writer: &mut impl Write, matrix: &Mat<T>, separator: u8) -> io::Result<()> {
    let mut text = Vec::new();
    for (value, col) in matrix.view().iter().zip((1..=matrix.cols()).cycle()) {
        text.clear();
        value.print(&mut text);
        text.push(if col == matrix.cols() { b'\n' } else { separator });
        writer.write_all(&text)?;
    }
    Ok(())
}
