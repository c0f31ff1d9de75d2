//! The argument conventions of Fortran and of CBLAS. Whatever reads through a pointer needs the caller to keep to the
//! reference's contract.

use std::ffi::c_int;

use tilewright::{MatMut, MatRef, Result, Scalar};

/// A pointer, or an integer that is passed by value. It takes a whole register or slot.
pub type Word = usize;

/// The position of the first bad argument, counted from 1.
pub type Checked<T = ()> = std::result::Result<T, c_int>;

/// One kind of option, with each value's letter and its code in CBLAS.
pub struct Choice<T: 'static>(&'static [(u8, c_int, T)]);

/// How a matrix is used.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    Transposed,
    Adjoint,
}

pub const ROW_MAJOR: Choice<bool> = Choice(&[(0, 101, true), (0, 102, false)]);
pub const FORM: Choice<Form> =
    Choice(&[(b'N', 111, Form::Plain), (b'T', 112, Form::Transposed), (b'C', 113, Form::Adjoint)]);
pub const UPPER: Choice<bool> = Choice(&[(b'U', 121, true), (b'L', 122, false)]);
pub const UNIT: Choice<bool> = Choice(&[(b'N', 131, false), (b'U', 132, true)]);
pub const RIGHT: Choice<bool> = Choice(&[(b'L', 141, false), (b'R', 142, true)]);

impl<T: Copy> Choice<T> {
    #[inline]
    pub unsafe fn letter(&self, letter: Word) -> Option<T> {
        let letter = read::<u8>(letter).to_ascii_uppercase();
        self.0.iter().find(|option| option.0 == letter).map(|option| option.2)
    }

    #[inline]
    pub fn code(&self, code: Word) -> Option<T> {
        self.0.iter().find(|option| option.1 == code as c_int).map(|option| option.2)
    }
}

impl Form {
    /// Whether a routine for orthogonal or unitary matrices uses the adjoint, if it takes this form.
    pub fn is_adjoint_for<T: Scalar>(self) -> Option<bool> {
        let turned = if T::IS_COMPLEX { Self::Adjoint } else { Self::Transposed };
        (self == Self::Plain || self == turned).then_some(self == turned)
    }
}

#[inline]
pub unsafe fn read<T: Copy>(pointer: Word) -> T {
    (pointer as *const T).read()
}

/// The size of a caller's integers.
#[derive(Clone, Copy, PartialEq)]
pub enum Integers {
    Narrow,
    Wide,
}

impl Integers {
    #[inline]
    pub fn by_value(self, word: Word) -> i64 {
        if self == Self::Wide { word as i64 } else { (word as i32).into() }
    }

    #[inline]
    pub unsafe fn at(self, array: Word, index: usize) -> i64 {
        if self == Self::Wide { read(array + 8 * index) } else { read::<i32>(array + 4 * index).into() }
    }

    #[inline]
    pub unsafe fn read<const N: usize>(self, pointers: [Word; N]) -> [i64; N] {
        pointers.map(|pointer| self.at(pointer, 0))
    }

    pub unsafe fn write(self, array: Word, values: impl IntoIterator<Item = i64>) {
        for (index, value) in values.into_iter().enumerate() {
            match self {
                Self::Wide => (array as *mut i64).add(index).write(value),
                Self::Narrow => (array as *mut i32).add(index).write(value as i32),
            }
        }
    }
}

#[inline]
pub fn size(value: i64, position: c_int) -> Checked<usize> {
    usize::try_from(value).map_err(|_| position)
}

/// A matrix and its leading dimension.
pub type Given = (Word, i64);

/// A column-major matrix of the caller's, whose leading dimension has been checked.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    origin: *mut T,
    pub shape: (usize, usize),
    strides: (isize, isize),
    is_conjugated: bool,
}

impl<T: Scalar> Matrix<T> {
    #[inline]
    pub fn new((origin, leading): Given, shape: (usize, usize), position: c_int) -> Checked<Self> {
        if size(leading, position)? < shape.0.max(1) {
            return Err(position);
        }
        Ok(Self { origin: origin as *mut T, shape, strides: (1, leading as isize), is_conjugated: false })
    }

    /// `shape` is that of the matrix in this form.
    #[inline]
    pub fn in_form(given: Given, form: Form, (rows, cols): (usize, usize), position: c_int) -> Checked<Self> {
        match form {
            Form::Plain => Self::new(given, (rows, cols), position),
            _ => Ok(Self::new(given, (cols, rows), position)?.t_if(true).conj_if(form == Form::Adjoint)),
        }
    }

    pub fn t_if(self, transposes: bool) -> Self {
        let (shape, strides) = ((self.shape.1, self.shape.0), (self.strides.1, self.strides.0));
        if transposes { Self { shape, strides, ..self } } else { self }
    }

    pub fn conj_if(self, conjugates: bool) -> Self {
        Self { is_conjugated: self.is_conjugated != (conjugates && T::IS_COMPLEX), ..self }
    }

    pub fn is_empty(self) -> bool {
        self.shape.0 == 0 || self.shape.1 == 0
    }

    /// Its first rows and columns.
    pub fn corner(self, shape: (usize, usize)) -> Self {
        assert!(shape.0 <= self.shape.0 && shape.1 <= self.shape.1);
        Self { shape, ..self }
    }

    #[inline]
    pub unsafe fn view<'a>(self) -> Result<MatRef<'a, T>> {
        let view = MatRef::from_raw_parts(self.origin, self.shape, self.strides)?;
        Ok(if self.is_conjugated { view.conj() } else { view })
    }

    #[inline]
    pub unsafe fn view_mut<'a>(self) -> Result<MatMut<'a, T>> {
        assert!(!self.is_conjugated);
        MatMut::from_raw_parts(self.origin, self.shape, self.strides)
    }

    /// The `info` that names the first zero on the diagonal.
    pub unsafe fn first_zero(self) -> i64 {
        let is_zero = |i: usize| self.origin.offset(i as isize * (self.strides.0 + self.strides.1)).read().is_zero();
        (0..self.shape.0.min(self.shape.1)).position(is_zero).map_or(0, |i| i as i64 + 1)
    }
}
