//! A matrix or a vector whose element type is known only at run time.

use tilewright::{Complex, DType, Element, Mat, Order};

use crate::number::{Number, print_complex, print_integer, print_real};
use crate::{Labels, memory};

/// What a file holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub(crate) values: Values,
    pub(crate) is_vector: bool,
    pub(crate) planes: Option<usize>,
    pub(crate) names: Option<Vec<String>>,
    pub(crate) labels: Vec<Labels>,
    pub(crate) groups: Vec<Vec<usize>>,
    pub(crate) notices: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    F32(Mat<f32>),
    F64(Mat<f64>),
    I32(Mat<i32>),
    I64(Mat<i64>),
    Complex64(Mat<Complex<f32>>),
    Complex128(Mat<Complex<f64>>),
}

/// Evaluates `$body` with `$matrix` bound to the matrix inside `$values`, whatever its type.
macro_rules! with_matrix {
    ($values:expr, $matrix:ident => $body:expr) => {
        match $values {
            $crate::array::Values::F32($matrix) => $body,
            $crate::array::Values::F64($matrix) => $body,
            $crate::array::Values::I32($matrix) => $body,
            $crate::array::Values::I64($matrix) => $body,
            $crate::array::Values::Complex64($matrix) => $body,
            $crate::array::Values::Complex128($matrix) => $body,
        }
    };
}
pub(crate) use with_matrix;

/// An element type that files can hold: any [`Element`].
pub trait Scalar: Element + Stored {}

/// Not exported, which keeps its methods out of the API.
pub trait Stored: Element {
    fn wrap(matrix: Mat<Self>) -> Values;
    fn unwrap(values: Values) -> Result<Mat<Self>, Values>;
    fn number(self) -> Number;
    /// `None` if more than rounding would be lost.
    fn from_number(number: Number) -> Option<Self>;
    /// Appends the shortest text that reads back to this value.
    fn print(self, text: &mut Vec<u8>);
}

macro_rules! scalar {
    ($type:ty, $variant:ident, $kind:expr, $from:expr, $print:expr) => {
        impl Scalar for $type {}
        impl Stored for $type {
            fn wrap(matrix: Mat<Self>) -> Values {
                Values::$variant(matrix)
            }
            fn unwrap(values: Values) -> Result<Mat<Self>, Values> {
                if let Values::$variant(matrix) = values { Ok(matrix) } else { Err(values) }
            }
            fn number(self) -> Number {
                $kind(self)
            }
            fn from_number(number: Number) -> Option<Self> {
                $from(number)
            }
            fn print(self, text: &mut Vec<u8>) {
                $print(self, text)
            }
        }
    };
}
scalar!(f32, F32, |value: f32| Number::Real(value.into()), Number::to_f32, print_real);
scalar!(f64, F64, Number::Real, Number::to_f64, print_real);
scalar!(
    i32,
    I32,
    |value: i32| Number::Integer(value.into()),
    |number: Number| number.to_i64()?.try_into().ok(),
    print_integer
);
scalar!(i64, I64, Number::Integer, Number::to_i64, print_integer);
scalar!(
    Complex<f32>,
    Complex64,
    |value| Number::Complex(tilewright::Scalar::to_complex128(value)),
    |number: Number| number.to_complex(Number::to_f32),
    print_complex
);
scalar!(Complex<f64>, Complex128, Number::Complex, |number: Number| number.to_complex(Number::to_f64), print_complex);

impl Array {
    /// A two-dimensional array.
    pub fn matrix<T: Scalar>(matrix: Mat<T>) -> Self {
        let (labels, groups, notices) = Default::default();
        Self { values: T::wrap(matrix), is_vector: false, planes: None, names: None, labels, groups, notices }
    }

    /// A one-dimensional array. Its shape is that of a column.
    pub fn vector<T: Scalar>(values: Vec<T>) -> Self {
        let len = values.len();
        let column = Mat::from_vec(values, len, 1, Order::RowMajor).expect("a column of its own length");
        Self { is_vector: true, ..Self::matrix(column) }
    }

    /// The element type. Text is `i64` if every value is written as an integer, complex128 if any is written as complex,
    /// and `f64` otherwise.
    pub fn dtype(&self) -> DType {
        fn dtype_of<T: Element>(_: &Mat<T>) -> DType {
            T::DTYPE
        }
        with_matrix!(&self.values, matrix => dtype_of(matrix))
    }

    /// `(rows, cols)`.
    pub fn shape(&self) -> (usize, usize) {
        with_matrix!(&self.values, matrix => matrix.shape())
    }

    /// Whether the array has one dimension, which only .npy can say.
    pub fn is_vector(&self) -> bool {
        self.is_vector
    }

    /// For a grid of three dimensions, the number of its planes. They lie one below the other.
    pub fn planes(&self) -> Option<usize> {
        self.planes
    }

    /// Takes the rows of a row-major matrix for so many planes. Only .npy and .npz can hold such a grid.
    pub fn with_planes(self, planes: usize) -> tilewright::Result<Self> {
        let is_row_major = with_matrix!(&self.values, matrix => matrix.order() == tilewright::Order::RowMajor);
        if !is_row_major || planes == 0 || !self.shape().0.is_multiple_of(planes) {
            return Err(tilewright::Error::Shape(format!("this is not a row-major matrix of {planes} equal planes")));
        }
        Ok(Self { planes: Some(planes), is_vector: false, ..self })
    }

    /// The names of the columns, from a table's header.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// Gives the columns names, which tables keep and the other formats do not. There must be one for each.
    pub fn with_names(self, names: Vec<String>) -> tilewright::Result<Self> {
        match (names.len(), self.shape().1) {
            (count, cols) if count != cols => {
                Err(tilewright::Error::Shape(format!("{count} names for {cols} columns")))
            }
            _ => Ok(Self { names: Some(names), ..self }),
        }
    }

    /// A table's columns of text, if they were [kept](crate::ReadOptions::keep_labels).
    pub fn labels(&self) -> &[Labels] {
        &self.labels
    }

    /// Gives the rows labels, which tables keep and the other formats do not. Each column must have one for each row.
    pub fn with_labels(self, labels: Vec<Labels>) -> tilewright::Result<Self> {
        match labels.iter().map(|column| column.iter().len()).find(|&len| len != self.shape().0) {
            Some(len) => Err(tilewright::Error::Shape(format!("{len} labels for {} rows", self.shape().0))),
            None => Ok(Self { labels, ..self }),
        }
    }

    /// The rows that agree in the columns that it was read [by](crate::ReadOptions::by), in the order of the file.
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    /// What was left out of a table, or read as NaN, in words for the person who gave the file. The header is not
    /// among them; see [`names`](Self::names).
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The values as `T`, rounded to the nearest if `T` is a float. A value outside `T`'s range is an error, and so
    /// is an imaginary part that would be lost.
    pub fn into_mat<T: Scalar>(self) -> tilewright::Result<Mat<T>> {
        T::unwrap(self.values).or_else(|values| with_matrix!(values, matrix => convert(matrix)))
    }
}

fn text_of(value: impl Scalar) -> String {
    let mut text = Vec::new();
    value.print(&mut text);
    String::from_utf8_lossy(&text).into()
}

/// Between types of one size, the values stay in their memory.
fn convert<S: Scalar, T: Scalar>(source: Mat<S>) -> tilewright::Result<Mat<T>> {
    let ((rows, cols), order) = (source.shape(), source.order());
    let invalid = tilewright::Error::InvalidArgument;
    if size_of::<S>() != size_of::<T>() {
        memory::check_room(source.as_slice().len() as u128 * size_of::<T>() as u128)
            .map_err(|cause| invalid(cause.0))?;
    }
    let convert_one = |(index, value): (usize, S)| {
        T::from_number(value.number()).ok_or_else(|| {
            let (row, col) =
                if order == Order::RowMajor { (index / cols, index % cols) } else { (index % rows, index / rows) };
            invalid(format!("row {}, column {}: {} does not fit {}", row + 1, col + 1, text_of(value), T::DTYPE))
        })
    };
    Mat::from_vec(
        source.into_vec().into_iter().enumerate().map(convert_one).collect::<Result<_, _>>()?,
        rows,
        cols,
        order,
    )
}
