//! The number types that matrices hold.

use std::fmt::{self, Debug, Display, LowerExp};
use std::ops::Neg;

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
}

impl DType {
    /// The type's name in Rust.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I32 => "i32",
            Self::I64 => "i64",
        }
    }

    pub(crate) fn is_integer(self) -> bool {
        match self {
            Self::I32 | Self::I64 => true,
            Self::F32 | Self::F64 => false,
        }
    }

    /// The size of one value in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A type that a matrix can hold: `f32`, `f64`, `i32` or `i64`.
pub trait Element: Sealed + bytemuck::Pod + Default + PartialEq + Debug + Display + Send + Sync {
    /// This type's run-time name.
    const DTYPE: DType;

    /// The type of a mean of such values: the same for floats, and `f64` for integers.
    type Mean: Float;
}

/// A type that products and factorisations compute in. Every [`Float`] is one.
pub trait Scalar: Element + num_traits::NumAssign + Neg<Output = Self> {}

impl Scalar for f32 {}
impl Scalar for f64 {}

/// A real floating-point type: `f32` or `f64`.
pub trait Float: Scalar + Element<Mean = Self> + num_traits::Float + LowerExp {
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

/// `value as T`.
pub(crate) fn cast<S: Element, T: Element>(value: S) -> T {
    macro_rules! from {
        ($type:ty) => {{
            let value: $type = bytemuck::cast(value);
            match T::DTYPE {
                DType::F32 => bytemuck::cast(value as f32),
                DType::F64 => bytemuck::cast(value as f64),
                DType::I32 => bytemuck::cast(value as i32),
                DType::I64 => bytemuck::cast(value as i64),
            }
        }};
    }
    match S::DTYPE {
        DType::F32 => from!(f32),
        DType::F64 => from!(f64),
        DType::I32 => from!(i32),
        DType::I64 => from!(i64),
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
