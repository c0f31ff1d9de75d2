//! The number types that matrices hold.

use std::fmt::{self, Debug, Display, LowerExp};
use std::ops::Neg;

use num_complex::Complex;

use crate::core::sealed::Sealed;

/// Names an [`Element`] type at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `Complex<f32>`
    Complex64,
    /// `Complex<f64>`
    Complex128,
}

impl DType {
    /// The type's name in Rust, or in NumPy if it is complex.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::Complex64 => "complex64",
            Self::Complex128 => "complex128",
        }
    }

    pub(crate) fn is_integer(self) -> bool {
        match self {
            Self::I32 | Self::I64 => true,
            Self::F32 | Self::F64 | Self::Complex64 | Self::Complex128 => false,
        }
    }

    /// Whether a value has an imaginary part.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }

    /// The type of each part of a complex value. Any other type is its own.
    pub fn real(self) -> Self {
        match self {
            Self::Complex64 => Self::F32,
            Self::Complex128 => Self::F64,
            Self::F32 | Self::F64 | Self::I32 | Self::I64 => self,
        }
    }

    /// The size of one value in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 | Self::Complex64 => 8,
            Self::Complex128 => 16,
        }
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A type that a matrix can hold: a [`Scalar`], `i32` or `i64`.
pub trait Element: Sealed + bytemuck::Pod + Default + PartialEq + Debug + Display + Send + Sync {
    /// This type's run-time name.
    const DTYPE: DType;

    /// The type of a mean of such values: the same for scalars, and `f64` for integers.
    type Mean: Scalar;
}

/// A type that products and factorisations compute in: a [`Float`], or a [`Complex`] of one.
pub trait Scalar: Element<Mean = Self> + num_traits::NumAssign + Neg<Output = Self> {
    /// The type of each part, and of a norm.
    type Real: Float;
    /// The type of the same kind whose parts are `f64`.
    type Double: Double;
    /// Whether a value has an imaginary part.
    const IS_COMPLEX: bool = Self::DTYPE.is_complex();
    /// A real type drops `imaginary`.
    fn from_parts(real: Self::Real, imaginary: Self::Real) -> Self;
    /// The real and the imaginary part.
    fn parts(self) -> (Self::Real, Self::Real);

    /// The complex conjugate.
    #[inline(always)]
    fn conjugate(self) -> Self {
        Self::from_parts(self.parts().0, -self.parts().1)
    }

    /// The same value, in the widest type.
    #[inline(always)]
    fn to_complex128(self) -> Complex<f64> {
        Complex::new(self.parts().0.widen(), self.parts().1.widen())
    }

    /// The nearest value to `value`, or to its real part if this type is real.
    #[inline(always)]
    fn nearest(value: impl Into<Complex<f64>>) -> Self {
        let value = value.into();
        Self::from_parts(Self::Real::narrow(value.re), Self::Real::narrow(value.im))
    }

    /// The absolute value. Nothing overflows or underflows on the way.
    #[inline(always)]
    fn modulus(self) -> f64 {
        let Complex { re, im } = self.to_complex128();
        if !Self::IS_COMPLEX {
            return re.abs();
        }
        // Unlike `hypot`, this is compiled to vector code.
        let (up, down, sum) = (2f64.powi(600), 2f64.powi(-600), re.abs() + im.abs());
        let (scale, undo) = if sum > 1e150 {
            (down, up)
        } else if sum < 1e-150 {
            (up, down)
        } else {
            (1.0, 1.0)
        };
        ((re * scale).powi(2) + (im * scale).powi(2)).sqrt() * undo
    }
}

/// A scalar whose parts are `f64`, so that a solve can be refined from factors in `f32`.
pub trait Double: Scalar<Real = f64, Double = Self> {
    /// The type of the same kind whose parts are `f32`.
    type Single: Scalar<Real = f32>;
}

impl Double for f64 {
    type Single = f32;
}

impl Double for Complex<f64> {
    type Single = Complex<f32>;
}

macro_rules! scalars {
    ($($real:ty),*) => {$(
        impl Scalar for $real {
            type Real = Self;
            type Double = f64;

            #[inline(always)]
            fn from_parts(real: Self, _: Self) -> Self {
                real
            }

            #[inline(always)]
            fn parts(self) -> (Self, Self) {
                (self, 0.0)
            }
        }

        impl Scalar for Complex<$real> {
            type Real = $real;
            type Double = Complex<f64>;

            #[inline(always)]
            fn from_parts(real: $real, imaginary: $real) -> Self {
                Self::new(real, imaginary)
            }

            #[inline(always)]
            fn parts(self) -> ($real, $real) {
                (self.re, self.im)
            }
        }
    )*};
}

scalars!(f32, f64);

/// A real floating-point type: `f32` or `f64`.
pub trait Float: Scalar<Real = Self, Double = f64> + num_traits::Float + LowerExp {
    /// Half the distance from 1 to the next value: the `u` of the error bounds.
    const UNIT_ROUNDOFF: f64;

    /// The same value as an `f64`.
    fn widen(self) -> f64;

    /// The nearest value to `value`.
    fn narrow(value: f64) -> Self;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident, $mean:ty);*) => {$(
        impl Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            type Mean = $mean;
        }
    )*};
}
elements!(f32 => F32, f32; f64 => F64, f64; i32 => I32, f64; i64 => I64, f64);
elements!(Complex<f32> => Complex64, Self; Complex<f64> => Complex128, Self);

/// `value as T`, between types that are not complex.
pub(crate) fn cast<S: Element, T: Element>(value: S) -> T {
    macro_rules! from {
        ($type:ty) => {{
            let value: $type = bytemuck::cast(value);
            match T::DTYPE {
                DType::F32 => bytemuck::cast(value as f32),
                DType::F64 => bytemuck::cast(value as f64),
                DType::I32 => bytemuck::cast(value as i32),
                DType::I64 => bytemuck::cast(value as i64),
                DType::Complex64 | DType::Complex128 => unreachable!("complex values are converted part by part"),
            }
        }};
    }
    match S::DTYPE {
        DType::F32 => from!(f32),
        DType::F64 => from!(f64),
        DType::I32 => from!(i32),
        DType::I64 => from!(i64),
        DType::Complex64 | DType::Complex128 => unreachable!("complex values are converted part by part"),
    }
}

impl Float for f32 {
    const UNIT_ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

    #[inline]
    fn widen(self) -> f64 {
        f64::from(self)
    }

    #[inline]
    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const UNIT_ROUNDOFF: f64 = f64::EPSILON / 2.0;

    #[inline]
    fn widen(self) -> f64 {
        self
    }

    #[inline]
    fn narrow(value: f64) -> Self {
        value
    }
}
