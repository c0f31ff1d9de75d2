//! Comma-separated values.

use std::io::{self, BufRead, Write};

use tilewright::Mat;

use crate::array::with_matrix;
use crate::error::{Problem, problem};
use crate::number::{Number, Numbers};
use crate::{Array, Scalar};

pub(crate) fn read(reader: impl BufRead) -> Result<Array, Problem> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(reader);
    let (mut record, mut numbers) = (csv::ByteRecord::new(), Numbers::Integers(Vec::new()));
    let (mut rows, mut cols) = (0, 0);
    while reader.read_byte_record(&mut record)? {
        let row = rows + 1;
        if rows > 0 && record.len() != cols {
            return Err(problem!("row {row} has {} values, but the rows before it have {cols}", record.len()));
        }
        for (col, field) in record.iter().map(<[u8]>::trim_ascii).enumerate() {
            let number = if field.is_empty() { Err(problem!("the cell is empty")) } else { Number::parse(field) };
            numbers.push(number.map_err(|problem| problem.at(format_args!("row {row}, column {}", col + 1)))?);
        }
        (rows, cols) = (row, record.len());
    }
    if rows == 0 {
        return Err(problem!("the file holds no values"));
    }
    numbers.into_rows(rows, cols)
}

pub(crate) fn write(writer: impl Write, array: &Array) -> io::Result<()> {
    with_matrix!(&array.values, matrix => write_rows(writer, matrix))
}

fn write_rows<T: Scalar>(writer: impl Write, matrix: &Mat<T>) -> io::Result<()> {
    let (mut writer, mut text) = (io::BufWriter::with_capacity(1 << 16, writer), Vec::new());
    for (value, col) in matrix.view().iter().zip((1..=matrix.cols()).cycle()) {
        text.clear();
        value.print(&mut text);
        text.push(if col == matrix.cols() { b'\n' } else { b',' });
        writer.write_all(&text)?;
    }
    writer.flush()
}
