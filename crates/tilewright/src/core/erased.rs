//! Views whose element type is known only at run time. Code behind them is compiled once, in this crate.

use super::{View, ViewMut};
use crate::{Complex, DType, Element, MatMut, MatRef, Place};

/// Evaluates `$body` with `$alias` standing for the type that `$dtype` names: one of those listed, and none of the rest.
macro_rules! with_types {
    ($dtype:expr, $alias:ident => $body:expr; $($name:ident $type:ty),*; $($other:ident)*) => {
        match $dtype {
            $($crate::DType::$name => {
                type $alias = $type;
                $body
            })*
            $($crate::DType::$other => unreachable!("the type was checked"),)*
        }
    };
}
pub(crate) use with_types;

/// For any type.
macro_rules! with_element {
    ($dtype:expr, $alias:ident => $body:expr) => {
        $crate::core::erased::with_types!($dtype, $alias => $body;
            F32 f32, F64 f64, I32 i32, I64 i64, Complex64 $crate::Complex<f32>, Complex128 $crate::Complex<f64>;)
    };
}
pub(crate) use with_element;

macro_rules! erased {
    ($name:ident, $view:ident, $of:ident $(, $derive:ident)*) => {
        #[derive($($derive),*)]
        pub(crate) enum $name<'a> {
            F32($view<'a, f32>),
            F64($view<'a, f64>),
            I32($view<'a, i32>),
            I64($view<'a, i64>),
            Complex64($view<'a, Complex<f32>>),
            Complex128($view<'a, Complex<f64>>),
        }

        impl<'a, T: Element, P: Place> $of<'a, T, P> {
            pub(crate) fn erased(self) -> $name<'a> {
                match T::DTYPE {
                    DType::F32 => $name::F32(self.placed().known_as()),
                    DType::F64 => $name::F64(self.placed().known_as()),
                    DType::I32 => $name::I32(self.placed().known_as()),
                    DType::I64 => $name::I64(self.placed().known_as()),
                    DType::Complex64 => $name::Complex64(self.placed().known_as()),
                    DType::Complex128 => $name::Complex128(self.placed().known_as()),
                }
            }
        }

        impl<'a> $name<'a> {
            pub fn dtype(&self) -> DType {
                match self {
                    Self::F32(_) => DType::F32,
                    Self::F64(_) => DType::F64,
                    Self::I32(_) => DType::I32,
                    Self::I64(_) => DType::I64,
                    Self::Complex64(_) => DType::Complex64,
                    Self::Complex128(_) => DType::Complex128,
                }
            }

            /// Panics unless `T` is the view's type.
            pub fn typed<T: Element, P: Place>(self) -> $of<'a, T, P> {
                match self {
                    Self::F32(view) => view.known_as().placed(),
                    Self::F64(view) => view.known_as().placed(),
                    Self::I32(view) => view.known_as().placed(),
                    Self::I64(view) => view.known_as().placed(),
                    Self::Complex64(view) => view.known_as().placed(),
                    Self::Complex128(view) => view.known_as().placed(),
                }
            }
        }
    };
}
erased!(AnyView, View, MatRef, Clone, Copy);
erased!(AnyViewMut, ViewMut, MatMut);

/// For a type that is known not to be complex.
macro_rules! with_real {
    ($dtype:expr, $alias:ident => $body:expr) => {
        $crate::core::erased::with_types!($dtype, $alias => $body; F32 f32, F64 f64, I32 i32, I64 i64; Complex64 Complex128)
    };
}
pub(crate) use with_real;

/// For a type that is known to be a float.
macro_rules! with_float {
    ($dtype:expr, $alias:ident => $body:expr) => {
        $crate::core::erased::with_types!($dtype, $alias => $body; F32 f32, F64 f64; I32 I64 Complex64 Complex128)
    };
}
pub(crate) use with_float;

/// For the input and the output of a window.
macro_rules! with_windows_types {
    ($input:expr, $output:expr, $from:ident, $to:ident => $body:expr) => {
        with_windows_types!(($input, $output), $from, $to => $body; I32 i32 I64 i64, I32 i32 F64 f64, I64 i64 F64 f64)
    };
    ($dtypes:expr, $from:ident, $to:ident => $body:expr; $($a:ident $a_type:ident $b:ident $b_type:ident),*) => {
        match $dtypes {
            $(($crate::DType::$a, $crate::DType::$b) => {
                type $from = $a_type;
                type $to = $b_type;
                $body
            })*
            (same, _) => $crate::core::erased::with_real!(same, $from => {
                type $to = $from;
                $body
            }),
        }
    };
}
pub(crate) use with_windows_types;

impl<'a> AnyView<'a> {
    /// The stored real parts, and then the imaginary ones if there are any.
    pub fn part(self, index: usize) -> Option<Self> {
        match self {
            Self::Complex64(view) => Some(view.stored().part(index).erased()),
            Self::Complex128(view) => Some(view.stored().part(index).erased()),
            Self::F32(_) | Self::F64(_) | Self::I32(_) | Self::I64(_) => (index == 0).then_some(self),
        }
    }
}
