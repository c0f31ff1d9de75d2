//! The Matrix Market exchange format: coordinate and array; real, complex, integer and pattern; general, symmetric,
//! Hermitian and skew.

use std::io::{self, Write};

use tilewright::{Complex, DType, Mat};

use crate::array::with_matrix;
use crate::error::{Problem, problem, quoted};
use crate::lines::Lines;
use crate::number::Number;
use crate::{Array, Scalar, memory};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Real,
    Complex,
    Integer,
    /// Positions only; each stands for a 1.
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Hermitian,
    Skew,
}

#[derive(Clone, Copy)]
struct Banner {
    is_coordinate: bool,
    field: Field,
    symmetry: Symmetry,
}

impl Banner {
    fn parse(line: &str) -> Result<Self, Problem> {
        let text = line.trim_start().trim_start_matches('%').to_ascii_lowercase();
        let words: Vec<&str> = text.split_whitespace().collect();
        let ["matrixmarket", "matrix", storage, field, symmetry] = words[..] else {
            return Err(problem!("expected a banner like `%%MatrixMarket matrix coordinate real general`"));
        };
        let unknown = |word: &str, known| Err(problem!("{} is not supported; it must be {known}", quoted(word)));
        let is_coordinate = match storage {
            "coordinate" => true,
            "array" => false,
            _ => return unknown(storage, "coordinate or array"),
        };
        let field = match field {
            "real" | "double" => Field::Real,
            "complex" => Field::Complex,
            "integer" | "unsigned-integer" => Field::Integer,
            "pattern" if is_coordinate => Field::Pattern,
            _ => return unknown(field, "real, complex, integer or, with coordinate, pattern"),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" => Symmetry::Symmetric,
            "hermitian" => Symmetry::Hermitian,
            "skew-symmetric" => Symmetry::Skew,
            _ => return unknown(symmetry, "general, symmetric, hermitian or skew-symmetric"),
        };
        Ok(Self { is_coordinate, field, symmetry })
    }

    /// The first stored row of a column of an array.
    fn first_row(self, col: usize) -> usize {
        match self.symmetry {
            Symmetry::General => 0,
            Symmetry::Symmetric | Symmetry::Hermitian => col,
            Symmetry::Skew => col + 1,
        }
    }
}

pub(crate) fn is_banner(line: &str) -> bool {
    let name = line.trim_start().strip_prefix('%').and_then(|rest| rest.trim_start_matches('%').get(..12));
    name.is_some_and(|name| name.eq_ignore_ascii_case("matrixmarket"))
}

impl Lines<'_> {
    /// Moves to the next line that is neither blank nor a comment.
    fn advance_to_data(&mut self) -> Result<bool, Problem> {
        while self.advance()? {
            if self.text.trim_ascii().starts_with(|first| first != '%') {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The current line's words, of which there must be `count`, at most four.
    fn words(&self, count: usize, what: &str) -> Result<[&str; 4], Problem> {
        let mut words = self.text.split_ascii_whitespace();
        let first: [&str; 4] = std::array::from_fn(|_| words.next().unwrap_or_default());
        if first.iter().filter(|word| !word.is_empty()).count() != count || words.next().is_some() {
            return Err(problem!("expected {what}, found {}", quoted(self.text.trim_ascii())));
        }
        Ok(first)
    }
}

fn count(word: &str) -> Result<usize, Problem> {
    word.parse().map_err(|_| problem!("{} is not a size or an index", quoted(word)))
}

/// The arithmetic that mirrored and repeated entries need.
trait Entry: Scalar {
    /// `self + value`, or `self - value` if `negate`.
    fn accumulate(self, value: Self, negate: bool) -> Option<Self>;

    fn conjugated(self) -> Self {
        self
    }
}

impl Entry for f64 {
    fn accumulate(self, value: Self, negate: bool) -> Option<Self> {
        // Adding to the initial zero would lose the sign of -0.
        Some(if negate {
            self - value
        } else if self == 0.0 {
            value
        } else {
            self + value
        })
    }
}

impl Entry for Complex<f64> {
    fn accumulate(self, value: Self, negate: bool) -> Option<Self> {
        Some(Self::new(self.re.accumulate(value.re, negate)?, self.im.accumulate(value.im, negate)?))
    }

    fn conjugated(self) -> Self {
        self.conj()
    }
}

impl Entry for i64 {
    fn accumulate(self, value: Self, negate: bool) -> Option<Self> {
        if negate { self.checked_sub(value) } else { self.checked_add(value) }
    }
}

/// The first line must be current.
pub(crate) fn read(mut lines: Lines) -> Result<Array, Problem> {
    while lines.text.trim_ascii().is_empty() && lines.advance()? {}
    let banner = Banner::parse(&lines.text).map_err(|problem| lines.locate(problem))?;
    if !lines.advance_to_data()? {
        return Err(problem!("the file ends before the line that gives the size"));
    }
    match banner.field {
        Field::Real => read_entries::<f64>(&mut lines, banner),
        Field::Complex => read_entries::<Complex<f64>>(&mut lines, banner),
        Field::Integer | Field::Pattern => read_entries::<i64>(&mut lines, banner),
    }
}

/// The zero matrix that the size line asks for, and the number of entries to come.
fn start_matrix<T: Entry>(lines: &Lines, banner: Banner) -> Result<(Mat<T>, usize), Problem> {
    let words = if banner.is_coordinate {
        lines.words(3, "rows, columns and entries")
    } else {
        lines.words(2, "rows and columns")
    }?;
    let (rows, cols) = (count(words[0])?, count(words[1])?);
    if banner.symmetry != Symmetry::General && rows != cols {
        return Err(problem!("a symmetric or skew-symmetric matrix must be square, not {rows}×{cols}"));
    }
    let matrix = memory::zeros((rows, cols))?;
    let entries = match banner.symmetry {
        _ if banner.is_coordinate => count(words[2])?,
        Symmetry::General => rows * cols,
        Symmetry::Symmetric | Symmetry::Hermitian => rows * (rows + 1) / 2,
        Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
    };
    Ok((matrix, entries))
}

fn read_entries<T: Entry>(lines: &mut Lines, banner: Banner) -> Result<Array, Problem> {
    let (mut matrix, entries) = start_matrix::<T>(lines, banner).map_err(|problem| lines.locate(problem))?;
    let (rows, cols) = matrix.shape();
    let mut array_places = (0..cols).flat_map(|col| (banner.first_row(col)..rows).map(move |row| (row + 1, col + 1)));
    let (mut done, mut listed) = (0, Listed::default());
    while lines.advance_to_data()? {
        done += 1;
        let mut add = || {
            if done > entries {
                return Err(problem!("there are more entries than the {entries} that the header promises"));
            }
            let (indices, value) = entry(lines, banner)?;
            let place = indices.or_else(|| array_places.next()).expect("a place for each value of an array");
            add_entry(&mut matrix, banner.symmetry, place, value)?;
            if banner.is_coordinate && banner.symmetry != Symmetry::General { listed.add(place, rows) } else { Ok(()) }
        };
        add().map_err(|problem| lines.locate(problem))?;
    }
    if done < entries {
        return Err(problem!("the file is cut short: its header promises {entries} entries, but it ends after {done}"));
    }
    Ok(Array::matrix(matrix))
}

/// Indices as the file counts them, from 1.
type Indices = (usize, usize);

/// A bit for each entry of a symmetric matrix that the file has listed.
#[derive(Default)]
struct Listed(Vec<u64>);

impl Listed {
    /// Either triangle may be listed, but an entry beside its mirror image would count twice.
    fn add(&mut self, (row, col): Indices, order: usize) -> Result<(), Problem> {
        if self.0.is_empty() {
            self.0 = vec![0; (order * order).div_ceil(64)];
        }
        let [own, mirror] = [(row, col), (col, row)].map(|(row, col)| (row - 1) * order + col - 1);
        if row != col && self.0[mirror / 64] >> (mirror % 64) & 1 == 1 {
            return Err(problem!(
                "both ({col}, {row}) and ({row}, {col}) are listed; list one triangle, or call the matrix general"
            ));
        }
        self.0[own / 64] |= 1 << (own % 64);
        Ok(())
    }
}

/// What the current line holds. An array's has no indices.
fn entry<T: Entry>(lines: &Lines, banner: Banner) -> Result<(Option<Indices>, T), Problem> {
    let indices = |words: [&str; 4]| Ok::<_, Problem>(Some((count(words[0])?, count(words[1])?)));
    let number = |word: &str| Number::parse(word).ok_or_else(|| problem!("{} is not a number", quoted(word)))?;
    if banner.field == Field::Complex {
        let (first, what) = if banner.is_coordinate { (2, "a row, a column and two parts") } else { (0, "two parts") };
        let words = lines.words(first + 2, what)?;
        let value = Complex::new(number(words[first])?.among_floats()?, number(words[first + 1])?.among_floats()?);
        let value = T::from_number(Number::Complex(value)).expect("the matrix is complex");
        return Ok((if banner.is_coordinate { indices(words)? } else { None }, value));
    }
    let (indices, word) = if !banner.is_coordinate {
        (None, lines.words(1, "one value")?[0])
    } else if banner.field == Field::Pattern {
        (indices(lines.words(2, "a row and a column")?)?, "1")
    } else {
        let words = lines.words(3, "a row, a column and a value")?;
        (indices(words)?, words[2])
    };
    let number = number(word)?;
    let value = T::from_number(if banner.field == Field::Real { Number::Real(number.among_floats()?) } else { number });
    Ok((indices, value.ok_or_else(|| problem!("{} is not a 64-bit integer", quoted(word)))?))
}

/// Repeated coordinates add up, as they do in SciPy and MATLAB.
fn add_entry<T: Entry>(matrix: &mut Mat<T>, symmetry: Symmetry, (row, col): Indices, value: T) -> Result<(), Problem> {
    let (rows, cols) = matrix.shape();
    if !(1..=rows).contains(&row) || !(1..=cols).contains(&col) {
        return Err(problem!("entry ({row}, {col}) is outside the {rows}×{cols} matrix, whose indices start at 1"));
    }
    let (row, col) = (row - 1, col - 1);
    if symmetry == Symmetry::Skew && row == col && value != T::default() {
        return Err(problem!("a skew-symmetric matrix has only zeros on its diagonal"));
    }
    let mut add = |place: (usize, usize), value, negate| -> Result<(), Problem> {
        matrix[place] = matrix[place].accumulate(value, negate).ok_or_else(|| problem!("the entry overflows i64"))?;
        Ok(())
    };
    if symmetry != Symmetry::General && row != col {
        add(
            (col, row),
            if symmetry == Symmetry::Hermitian { value.conjugated() } else { value },
            symmetry == Symmetry::Skew,
        )?;
    }
    add((row, col), value, false)
}

pub(crate) fn write(mut writer: impl Write, array: &Array) -> io::Result<()> {
    let field = match array.dtype() {
        DType::I32 | DType::I64 => "integer",
        dtype if dtype.is_complex() => "complex",
        _ => "real",
    };
    let (rows, cols) = array.shape();
    writeln!(writer, "%%MatrixMarket matrix array {field} general\n{rows} {cols}")?;
    with_matrix!(&array.values, matrix => write_columns(writer, matrix))
}

fn write_columns<T: Scalar>(mut writer: impl Write, matrix: &Mat<T>) -> io::Result<()> {
    let mut text = Vec::new();
    matrix.t().iter().try_for_each(|value| {
        text.clear();
        match value.number() {
            Number::Complex(_) if T::DTYPE == DType::Complex64 => print_parts::<f32>(bytemuck::cast(value), &mut text),
            Number::Complex(value) => print_parts([value.re, value.im], &mut text),
            Number::Integer(_) | Number::Real(_) => value.print(&mut text),
        }
        text.push(b'\n');
        writer.write_all(&text)
    })
}

fn print_parts<R: Scalar>([re, im]: [R; 2], text: &mut Vec<u8>) {
    re.print(text);
    text.push(b' ');
    im.print(text);
}
