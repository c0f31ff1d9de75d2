//! NumPy's .npy format. `npyz` reads and writes the header; the values move as one block of bytes.

use std::io::{self, Read, Write};

use npyz::{DType, Endianness, NpyHeader, TypeChar, TypeStr, WriterBuilder};
use tilewright::{Complex, Mat, Order};

use crate::array::with_matrix;
use crate::error::{Problem, problem};
use crate::{Array, Scalar, memory};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MOST_HEADER_BYTES: usize = 10_000;
/// A plain array's header nests two deep. The header parser's time grows exponentially with the depth.
const MOST_BRACKETS: usize = 2;

/// The values that follow a header.
struct Body<R> {
    reader: R,
    shape: (usize, usize),
    is_vector: bool,
    planes: Option<usize>,
    order: Order,
    swap_bytes: bool,
}

/// `size` is the length of the whole stream, if it is known.
pub(crate) fn read(mut reader: impl Read, size: Option<u64>, takes_grids: bool) -> Result<Array, Problem> {
    let header_bytes = read_header_bytes(&mut reader)?;
    let header =
        NpyHeader::from_reader(&header_bytes[..]).map_err(|cause| problem!("the header is damaged: {cause}"))?;
    let DType::Plain(element) = header.dtype() else { return Err(unsupported("structured")) };
    let (rows, cols) = match *header.shape() {
        [] => (1, 1),
        [len] => (len, 1),
        [rows, cols] => (rows, cols),
        [planes, rows, cols] if takes_grids && planes > 0 => (planes.saturating_mul(rows), cols),
        ref shape => return Err(problem!("the array has {} dimensions; a matrix has 2 and a vector 1", shape.len())),
    };
    let read_values = value_reader(&element)?;
    let promised = (u128::from(rows) * u128::from(cols)).saturating_mul(element.size_field().into());
    let present = size.map(|size| size.saturating_sub(header_bytes.len() as u64));
    if let Some(present) = present.filter(|&present| u128::from(present) < promised) {
        return Err(problem!(
            "the file is cut short: its header promises {promised} bytes of values, but {present} follow"
        ));
    }
    read_values(Body {
        reader: &mut reader,
        shape: (rows.try_into()?, cols.try_into()?),
        is_vector: header.shape().len() < 2,
        planes: if let [planes, _, _] = *header.shape() { Some(planes.try_into()?) } else { None },
        order: if header.order() == npyz::Order::Fortran { Order::ColMajor } else { Order::RowMajor },
        swap_bytes: ![Endianness::Irrelevant, Endianness::of_machine()].contains(&element.endianness()),
    })
}

/// The header, with the `L` that Python 2 wrote after long integers blanked out.
fn read_header_bytes(reader: &mut impl Read) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    let mut extend = |bytes: &mut Vec<u8>, count: usize| -> Result<usize, Problem> {
        let start = bytes.len();
        if reader.take(count as u64).read_to_end(bytes)? < count {
            return Err(problem!("the file ends inside its .npy header"));
        }
        Ok(start)
    };
    extend(&mut bytes, MAGIC.len() + 2)?;
    if !bytes.starts_with(MAGIC) {
        return Err(problem!("this is not a .npy file: it does not start with NumPy's signature"));
    }
    let length_bytes = if bytes[MAGIC.len()] == 1 { 2 } else { 4 };
    let start = extend(&mut bytes, length_bytes)?;
    let length = bytes[start..].iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    if length > MOST_HEADER_BYTES {
        return Err(problem!("the header claims {length} bytes, more than the {MOST_HEADER_BYTES} that NumPy allows"));
    }
    let start = extend(&mut bytes, length)?;
    if bytes[start..].iter().filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
        return Err(unsupported("structured or dated"));
    }
    for index in start + 1..bytes.len() {
        if bytes[index] == b'L' && bytes[index - 1].is_ascii_digit() {
            bytes[index] = b' ';
        }
    }
    // The header parser multiplies the dimensions without checking.
    let numbers = bytes[start..]
        .split(|byte| !byte.is_ascii_digit())
        .filter_map(|digits| std::str::from_utf8(digits).ok()?.parse().ok());
    if numbers.map(|number: f64| number.max(1.0)).product::<f64>() >= u64::MAX as f64 {
        return Err(problem!("the header gives a shape that is too large"));
    }
    Ok(bytes)
}

type ValueReader = fn(Body<&mut dyn Read>) -> Result<Array, Problem>;

fn value_reader(element: &TypeStr) -> Result<ValueReader, Problem> {
    Ok(match (element.type_char(), element.size_field()) {
        (TypeChar::Float, 4) => |body| body.direct::<f32>(),
        (TypeChar::Float, 8) => |body| body.direct::<f64>(),
        (TypeChar::Complex, 8) => |body| body.direct::<Complex<f32>>(),
        (TypeChar::Complex, 16) => |body| body.direct::<Complex<f64>>(),
        (TypeChar::Int, 4) => |body| body.direct::<i32>(),
        (TypeChar::Int, 8) => |body| body.direct::<i64>(),
        (TypeChar::Int, 1) => |body| body.widened::<i8, i32>(),
        (TypeChar::Int, 2) => |body| body.widened::<i16, i32>(),
        (TypeChar::Uint | TypeChar::Bool, 1) => |body| body.widened::<u8, i32>(),
        (TypeChar::Uint, 2) => |body| body.widened::<u16, i32>(),
        (TypeChar::Uint, 4) => |body| body.widened::<u32, i64>(),
        (TypeChar::Uint, 8) => |body| body.widened::<u64, i64>(),
        (TypeChar::Float, bytes) => return Err(unsupported(&format!("float{}", bytes.saturating_mul(8)))),
        (TypeChar::Complex, bytes) => return Err(unsupported(&format!("complex{}", bytes.saturating_mul(8)))),
        (TypeChar::Object, _) => return Err(unsupported("object")),
        _ => return Err(unsupported(&format!("`{element}`"))),
    })
}

fn unsupported(name: &str) -> Problem {
    problem!(
        "the array holds {name} values; only float32, float64, complex64, complex128, integers and booleans are supported"
    )
}

impl<R: Read> Body<R> {
    /// Each part of a value has `part_bytes`, and is swapped by itself.
    fn fill<S: bytemuck::Pod>(&mut self, values: &mut [S], part_bytes: usize) -> Result<(), Problem> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(values);
        self.reader.read_exact(bytes).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => problem!("the file is cut short: it ends before its last value"),
            _ => cause.into(),
        })?;
        if self.swap_bytes {
            bytes.chunks_exact_mut(part_bytes).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    fn finish<T: Scalar>(self, values: Vec<T>) -> Result<Array, Problem> {
        let matrix = Mat::from_vec(values, self.shape.0, self.shape.1, self.order)?;
        let matrix = match (self.planes, self.order) {
            // In Fortran's order the planes alternate.
            (Some(planes), Order::ColMajor) => {
                let rows = self.shape.0 / planes;
                Mat::from_fn(self.shape.0, self.shape.1, |i, j| matrix[(i % rows * planes + i / rows, j)])?
            }
            _ => matrix,
        };
        Ok(Array { is_vector: self.is_vector, planes: self.planes, ..Array::matrix(matrix) })
    }

    fn direct<T: Scalar>(mut self) -> Result<Array, Problem> {
        let mut values = memory::zeros::<T>(self.shape)?.into_vec();
        self.fill(&mut values, T::DTYPE.real().size())?;
        self.finish(values)
    }

    fn widened<S: bytemuck::Pod + std::fmt::Display, T: Scalar + TryFrom<S>>(mut self) -> Result<Array, Problem> {
        const CHUNK: usize = 4096;
        let (mut values, mut stored) = (memory::zeros::<T>(self.shape)?.into_vec(), [S::zeroed(); CHUNK]);
        for (chunk, values) in values.chunks_mut(CHUNK).enumerate() {
            self.fill(&mut stored[..values.len()], size_of::<S>())?;
            for (index, (value, &source)) in values.iter_mut().zip(&stored).enumerate() {
                let misfit = |_| problem!("value {}: {source} does not fit {}", chunk * CHUNK + index + 1, T::DTYPE);
                *value = T::try_from(source).map_err(misfit)?;
            }
        }
        self.finish(values)
    }
}

pub(crate) fn write(writer: impl Write, array: &Array) -> io::Result<()> {
    with_matrix!(&array.values, matrix => write_matrix(writer, matrix, array))
}

fn write_matrix<T: Scalar + npyz::AutoSerialize>(
    mut writer: impl Write,
    matrix: &Mat<T>,
    array: &Array,
) -> io::Result<()> {
    let shape = match array.planes {
        Some(planes) => vec![planes, matrix.rows() / planes, matrix.cols()],
        None if array.is_vector => vec![matrix.rows()],
        None => vec![matrix.rows(), matrix.cols()],
    };
    npyz::WriteOptions::new_header_only()
        .dtype(T::default_dtype())
        .shape(&shape.into_iter().map(|len| len as u64).collect::<Vec<_>>())
        .order(if matrix.order() == Order::ColMajor { npyz::Order::Fortran } else { npyz::Order::C })
        .writer(&mut writer)
        .write_header_only()?;
    writer.write_all(bytemuck::cast_slice(matrix.as_slice()))
}
