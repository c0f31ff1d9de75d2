//! Plain arrays of 16 bytes, which the compiler turns into whatever vectors there are.

use std::array::from_fn;

use super::table::{Kernels, kernel_table};
use super::vector::{Vector, mul_sub_from};
use crate::Float;

macro_rules! methods {
    ($(fn $name:ident($($argument:tt)*) $(-> $result:ty)? $body:block)*) => {
        $(#[inline(always)] unsafe fn $name($($argument)*) $(-> $result)? $body)*
    };
}

#[allow(unsafe_op_in_unsafe_fn, reason = "the pointers are the caller's, and an array is aligned as its elements are")]
impl<T: Float, const N: usize> Vector for [T; N] {
    type Scalar = T;
    const LANES: usize = N;
    const FUSED: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));

    methods! {
        fn splat(value: T) -> Self { [value; N] }
        fn load(from: *const T) -> Self { from.cast::<Self>().read() }
        fn store(self, to: *mut T) { to.cast::<Self>().write(self) }
        fn load_first(from: *const T, len: usize) -> Self { from_fn(|i| if i < len { *from.add(i) } else { T::zero() }) }
        fn load_last(from: *const T, len: usize) -> Self {
            from_fn(|i| (i + len).checked_sub(N).map_or(T::zero(), |i| *from.add(i)))
        }
        fn store_first(self, to: *mut T, len: usize) { (0..N).filter(|&i| i < len).for_each(|i| *to.add(i) = self[i]) }
        fn add(self, other: Self) -> Self { from_fn(|i| self[i] + other[i]) }
        fn mul(self, other: Self) -> Self { from_fn(|i| self[i] * other[i]) }
        fn div(self, other: Self) -> Self { from_fn(|i| self[i] / other[i]) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            from_fn(|i| if Self::FUSED { self[i].mul_add(factor[i], addend[i]) } else { self[i] * factor[i] + addend[i] })
        }
        fn mul_sub_from(self, factor: Self, minuend: Self) -> Self {
            from_fn(|i| mul_sub_from::<Self>(self[i], factor[i], minuend[i]))
        }
        fn abs(self) -> Self { self.map(T::abs) }
        fn max(self, other: Self) -> Self { from_fn(|i| if self[i] > other[i] { self[i] } else { other[i] }) }
        fn equal_lanes(self, other: Self) -> u32 { (0..N).map(|i| u32::from(self[i] == other[i]) << i).sum() }
        fn sum_of_lanes(self) -> T { if N == 2 { self[0] + self[1] } else { (self[0] + self[N / 2]) + (self[1] + self[N - 1]) } }
        fn max_of_lanes(self) -> T { self[1..].iter().fold(self[0], |most, &value| most.max(value)) }
    }
}

pub(super) static F32: Kernels<f32> = kernel_table!([f32; 4], rows: [1 2 3 4], vectors: [1 2], depth: 256);
pub(super) static F64: Kernels<f64> = kernel_table!([f64; 2], rows: [1 2 3 4], vectors: [1 2], depth: 256);
