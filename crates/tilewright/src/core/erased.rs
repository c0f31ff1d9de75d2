//! Views whose element type is known only at run time. Code behind them is compiled once, in this crate.

use super::{View, ViewMut};
use crate::{DType, Element, MatMut, MatRef, Place};

/// Evaluates `$body` with `$alias` standing for the type that `$dtype` names.
macro_rules! with_element {
    ($dtype:expr, $alias:ident => $body:expr) => {
        $crate::core::erased::with_element!($dtype, $alias => $body; F32 f32, F64 f64, I32 i32, I64 i64)
    };
    ($dtype:expr, $alias:ident => $body:expr; $($name:ident $type:ty),*) => {
        match $dtype {$(
            $crate::DType::$name => {
                type $alias = $type;
                $body
            }
        )*}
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
        }

        impl<'a, T: Element, P: Place> $of<'a, T, P> {
            pub(crate) fn erased(self) -> $name<'a> {
                match T::DTYPE {
                    DType::F32 => $name::F32(self.placed().known_as()),
                    DType::F64 => $name::F64(self.placed().known_as()),
                    DType::I32 => $name::I32(self.placed().known_as()),
                    DType::I64 => $name::I64(self.placed().known_as()),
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
                }
            }

            /// Panics unless `T` is the view's type.
            pub fn typed<T: Element, P: Place>(self) -> $of<'a, T, P> {
                match self {
                    Self::F32(view) => view.known_as().placed(),
                    Self::F64(view) => view.known_as().placed(),
                    Self::I32(view) => view.known_as().placed(),
                    Self::I64(view) => view.known_as().placed(),
                }
            }
        }
    };
}
erased!(AnyView, View, MatRef, Clone, Copy);
erased!(AnyViewMut, ViewMut, MatMut);

/// As [`with_element`], for a type that is known to be a float.
macro_rules! with_float {
    ($dtype:expr, $alias:ident => $body:expr) => {
        match $dtype {
            $crate::DType::F32 => {
                type $alias = f32;
                $body
            }
            $crate::DType::F64 => {
                type $alias = f64;
                $body
            }
            $crate::DType::I32 | $crate::DType::I64 => unreachable!("the type was checked to be a float"),
        }
    };
}
pub(crate) use with_float;

/// As [`with_element`], for the input and the output of a window.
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
            (same, _) => $crate::core::erased::with_element!(same, $from => {
                type $to = $from;
                $body
            }),
        }
    };
}
pub(crate) use with_windows_types;
