//! One table of kernels for each instruction set. The kernels are written once, over [`Vector`], and compiled into
//! each table with that set's features turned on.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
mod stream;
mod tile;
mod transpose;

use std::any::Any;

pub(super) use stream::{copy_ahead, finish_streaming};
pub(super) use transpose::transposed;

use crate::primitive::Diagonal;
use crate::{CpuIsa, Float, MatMut, MatRef, Pivoting};

/// A register's worth of floats.
///
/// # Safety
/// Every method needs the implementing type's instruction set. Pointers must cover `LANES` values.
pub(super) trait Vector: Copy {
    type Scalar: Float;
    const LANES: usize;
    /// Whether the processor has a fused multiply-add. Without one, `f64::mul_add` is a slow library call.
    const FUSED: bool = true;

    unsafe fn splat(value: Self::Scalar) -> Self;
    unsafe fn load(from: *const Self::Scalar) -> Self;
    unsafe fn store(self, to: *mut Self::Scalar);
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// A hint, for which any address is allowed.
    #[inline(always)]
    unsafe fn prefetch(_address: *const Self::Scalar) {}
}

/// `a * b + c` on scalars, rounded as `V` rounds it.
#[inline(always)]
pub(super) fn mul_add<V: Vector>(a: V::Scalar, b: V::Scalar, c: V::Scalar) -> V::Scalar {
    if V::FUSED { num_traits::Float::mul_add(a, b, c) } else { a * b + c }
}

/// How a product is cut up to suit the registers and caches.
#[derive(Clone, Copy)]
pub(super) struct Blocking {
    /// The shape of the tile of C that is held in registers.
    pub tile_rows: usize,
    pub tile_cols: usize,
    /// Steps along k between visits to C; a `tile_rows × depth` panel of A stays in L1.
    pub depth: usize,
    /// A `depth × block_cols` block of B stays in L2.
    pub block_cols: usize,
}

/// Panels from [`Kernels::pack_a`] and [`Kernels::pack_b`], and the scalars that go with their product.
#[derive(Clone, Copy)]
pub(super) struct Packed<'a, T> {
    pub alpha: T,
    pub a: &'a [T],
    pub b: &'a [T],
    pub depth: usize,
    pub beta: T,
}

/// The functions are safe to call on a processor that has the table's instruction set.
pub(super) struct Kernels<T> {
    pub blocking: Blocking,
    pack_a: unsafe fn(MatRef<T>, &mut [T]),
    pack_b: unsafe fn(MatRef<T>, &mut [T]),
    multiply: unsafe fn(Packed<T>, MatMut<T>),
    factor_columns: unsafe fn(&mut [T], &mut [i64], Pivoting),
    solve_lower: unsafe fn(MatRef<T>, Diagonal, MatMut<T>),
}

impl<T: Float> Kernels<T> {
    /// Packs `a` into panels of `tile_rows` rows.
    pub fn pack_a(&self, a: MatRef<T>, packed: &mut [T]) {
        // SAFETY: `kernels` hands out only tables that this processor can run.
        unsafe { (self.pack_a)(a, packed) }
    }

    /// Packs `b` into panels of `tile_cols` columns.
    pub fn pack_b(&self, b: MatRef<T>, packed: &mut [T]) {
        // SAFETY: as in `pack_a`.
        unsafe { (self.pack_b)(b.t(), packed) }
    }

    /// `c = alpha * a * b + beta * c`.
    pub fn multiply(&self, operands: Packed<T>, c: MatMut<T>) {
        // SAFETY: as in `pack_a`.
        unsafe { (self.multiply)(operands, c) }
    }

    pub fn factor_columns(&self, panel: &mut [T], pivots: &mut [i64], pivoting: Pivoting) {
        // SAFETY: as in `pack_a`.
        unsafe { (self.factor_columns)(panel, pivots, pivoting) }
    }

    pub fn solve_lower(&self, lower: MatRef<T>, diagonal: Diagonal, b: MatMut<T>) {
        // SAFETY: as in `pack_a`.
        unsafe { (self.solve_lower)(lower, diagonal, b) }
    }
}

/// Builds the [`Kernels`] for one vector type and a register tile of `$rows` by `$vectors`.
macro_rules! kernel_table {
    ($(#[$features:meta])? $vector:ty, tile: $rows:literal x $vectors:literal, depth: $depth:literal, block_cols: $block_cols:literal) => {{
        use $crate::cpu::simd::{Blocking, Kernels, Packed, Vector, tile};
        use $crate::cpu::{gemm::pack, lu::leaf};
        use $crate::{MatMut, MatRef};
        type T = <$vector as Vector>::Scalar;
        const COLS: usize = $vectors * <$vector>::LANES;

        $(#[$features])?
        fn pack<const WIDTH: usize>(source: MatRef<T>, packed: &mut [T]) {
            pack::panels::<T, WIDTH>(source, packed)
        }
        $(#[$features])?
        fn multiply(operands: Packed<T>, c: MatMut<T>) {
            // SAFETY: this function has the features that the vector type needs.
            unsafe { tile::multiply::<$vector, $rows, $vectors, COLS>(operands, c) }
        }
        $(#[$features])?
        fn factor_columns(panel: &mut [T], pivots: &mut [i64], pivoting: $crate::Pivoting) {
            leaf::factor_columns::<$vector>(panel, pivots, pivoting)
        }
        $(#[$features])?
        fn solve_lower(lower: MatRef<T>, diagonal: $crate::primitive::Diagonal, b: MatMut<T>) {
            leaf::solve_lower::<$vector>(lower, diagonal, b)
        }
        let blocking = Blocking { tile_rows: $rows, tile_cols: COLS, depth: $depth, block_cols: $block_cols };
        Kernels { blocking, pack_a: pack::<$rows>, pack_b: pack::<COLS>, multiply, factor_columns, solve_lower }
    }};
}
use kernel_table;

/// Implements [`Vector`] for an x86 register type from its intrinsics.
#[cfg(target_arch = "x86_64")]
macro_rules! x86_vector {
    ($register:ty, $scalar:ty, $splat:ident, $load:ident, $store:ident, $mul:ident, $mul_add:ident) => {
        #[allow(unsafe_op_in_unsafe_fn, reason = "each body is one intrinsic, with the trait's own contract")]
        impl $crate::cpu::simd::Vector for $register {
            type Scalar = $scalar;
            const LANES: usize = size_of::<$register>() / size_of::<$scalar>();

            #[inline(always)]
            unsafe fn splat(value: $scalar) -> Self {
                $splat(value)
            }
            #[inline(always)]
            unsafe fn load(from: *const $scalar) -> Self {
                $load(from)
            }
            #[inline(always)]
            unsafe fn store(self, to: *mut $scalar) {
                $store(to, self)
            }
            #[inline(always)]
            unsafe fn mul(self, other: Self) -> Self {
                $mul(self, other)
            }
            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
                $mul_add(self, factor, addend)
            }
            #[inline(always)]
            unsafe fn prefetch(address: *const $scalar) {
                _mm_prefetch::<_MM_HINT_T0>(address.cast())
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
use x86_vector;

pub(super) fn detect() -> CpuIsa {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        return if is_x86_feature_detected!("avx512f") { CpuIsa::Avx512 } else { CpuIsa::Avx2 };
    }
    CpuIsa::Portable
}

/// Whether the code around runs with AVX. Only [`with_isa`] can say so.
#[derive(Clone, Copy)]
pub(super) struct HasAvx(#[allow(dead_code, reason = "only x86 reads it")] bool);

/// Calls `work` where the compiler may use AVX2 if `isa` has it, for loops that it vectorises itself and that memory
/// limits. The closure, and all that it calls, must be inlined.
#[inline(always)]
pub(super) fn with_isa<R>(isa: CpuIsa, work: impl FnOnce(HasAvx) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if isa.min(detect()) >= CpuIsa::Avx2 {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(work: impl FnOnce(HasAvx) -> R) -> R {
            work(HasAvx(true))
        }
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(work) };
    }
    let _ = isa;
    work(HasAvx(false))
}

/// Asks for a cache line to be brought into L2. Any address is allowed.
#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

pub(super) fn kernels<T: Float>(isa: CpuIsa) -> &'static Kernels<T> {
    let tables: [&'static dyn Any; 2] = match isa.min(detect()) {
        #[cfg(target_arch = "x86_64")]
        CpuIsa::Avx512 => [&avx512::F32, &avx512::F64],
        #[cfg(target_arch = "x86_64")]
        CpuIsa::Avx2 => [&avx2::F32, &avx2::F64],
        _ => [&portable::F32, &portable::F64],
    };
    tables.into_iter().find_map(<dyn Any>::downcast_ref).expect("a table for each float type")
}
