//! The argument conventions of Fortran and of CBLAS.

use std::ffi::{c_char, c_int};

use tilewright::{Float, MatMut, MatRef, Result};

/// The position of the first bad argument, counted from 1.
pub type Checked<T = ()> = std::result::Result<T, c_int>;

/// A choice between two things, or `None` if the argument named neither.
pub type Flag = Option<bool>;

/// One kind of option, with its spellings for false and for true.
pub struct Choice {
    letters: [&'static [u8]; 2],
    codes: [&'static [c_int]; 2],
}

pub const ROW_MAJOR: Choice = Choice { letters: [b"", b""], codes: [&[102], &[101]] };
pub const TRANSPOSED: Choice = Choice { letters: [b"N", b"TC"], codes: [&[111], &[112, 113]] };
pub const UPPER: Choice = Choice { letters: [b"L", b"U"], codes: [&[122], &[121]] };
pub const UNIT: Choice = Choice { letters: [b"N", b"U"], codes: [&[131], &[132]] };
pub const RIGHT: Choice = Choice { letters: [b"L", b"R"], codes: [&[141], &[142]] };

impl Choice {
    #[inline]
    pub fn letter(&self, letter: c_char) -> Flag {
        let letter = letter.to_ne_bytes()[0].to_ascii_uppercase();
        self.letters.iter().position(|letters| letters.contains(&letter)).map(|index| index == 1)
    }

    #[inline]
    pub fn code(&self, code: c_int) -> Flag {
        self.codes.iter().position(|codes| codes.contains(&code)).map(|index| index == 1)
    }
}

#[inline]
pub fn size(value: c_int, position: c_int) -> Checked<usize> {
    usize::try_from(value).map_err(|_| position)
}

/// A column-major matrix of the caller's, whose leading dimension has been checked.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    origin: *mut T,
    pub shape: (usize, usize),
    strides: (isize, isize),
}

impl<T: Float> Matrix<T> {
    /// `shape` is that of the matrix as it is used, which is the transpose of what is stored if it `is_transposed`.
    #[inline]
    pub fn new(
        (origin, leading): (*const T, c_int),
        shape: (usize, usize),
        is_transposed: bool,
        position: c_int,
    ) -> Checked<Self> {
        let (stored_rows, strides) =
            if is_transposed { (shape.1, (leading as isize, 1)) } else { (shape.0, (1, leading as isize)) };
        if size(leading, position)? < stored_rows.max(1) {
            return Err(position);
        }
        Ok(Self { origin: origin.cast_mut(), shape, strides })
    }

    pub fn is_empty(self) -> bool {
        self.shape.0 == 0 || self.shape.1 == 0
    }

    /// # Safety
    /// The matrix must be there, and not be written meanwhile.
    #[inline]
    pub unsafe fn view<'a>(self) -> Result<MatRef<'a, T>> {
        // SAFETY: the caller's contract.
        unsafe { MatRef::from_raw_parts(self.origin, self.shape, self.strides) }
    }

    /// # Safety
    /// The matrix must be there, and not be used otherwise meanwhile.
    #[inline]
    pub unsafe fn view_mut<'a>(self) -> Result<MatMut<'a, T>> {
        // SAFETY: the caller's contract.
        unsafe { MatMut::from_raw_parts(self.origin, self.shape, self.strides) }
    }

    pub fn with_shape(self, shape: (usize, usize)) -> Self {
        assert!(shape.0 <= self.shape.0 && shape.1 <= self.shape.1);
        Self { shape, ..self }
    }
}
