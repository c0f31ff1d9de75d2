//! The kernels, and all of the CPU engine's raw pointers. They are written once, over `Vector`, and compiled into a
//! table for each instruction set with that set's features turned on.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod combine;
mod dots;
mod leaf;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pack;
mod pages;
mod portable;
mod stream;
mod substitute;
mod swap;
mod table;
mod taps;
mod tile;
mod transpose;
mod vector;

use std::any::Any;

pub(super) use leaf::LEAF;
pub(super) use pages::fill_with_zeros;
pub(super) use stream::{copy_ahead, finish_streaming};
pub(super) use table::Kernels;
pub(super) use tile::Cache;
pub(super) use transpose::{transpose, transposed};

use crate::{CpuIsa, Float};

pub(super) const CACHE_LINE: usize = 64;
pub(super) const PAGE: usize = 4096;

/// Whether rows are short parts of a large matrix. The processor cannot guess where the next ones start, while it
/// follows long ones better by itself.
#[inline(always)]
fn needs_prefetch<T>(len: usize, pitch: isize) -> bool {
    const LONG_BYTES: usize = 3 << 10;
    len * size_of::<T>() < LONG_BYTES && pitch.unsigned_abs() * size_of::<T>() >= LONG_BYTES
}

/// A pitch for lines of `len` values. It is an odd number of cache lines, so that they fall in different sets.
#[inline]
pub(super) fn spaced<T>(len: usize) -> usize {
    let line = CACHE_LINE / size_of::<T>();
    (len.div_ceil(line) | 1) * line
}

#[inline]
fn detect() -> CpuIsa {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        return if is_x86_feature_detected!("avx512f") { CpuIsa::Avx512 } else { CpuIsa::Avx2 };
    }
    if cfg!(target_arch = "aarch64") { CpuIsa::Neon } else { CpuIsa::Portable }
}

/// The fastest instruction set that the processor has, up to `highest`.
#[inline]
pub(super) fn best_under(highest: CpuIsa) -> CpuIsa {
    match highest.min(detect()) {
        CpuIsa::Neon if cfg!(not(target_arch = "aarch64")) => CpuIsa::Portable,
        isa => isa,
    }
}

/// Whether the code around runs with AVX. Only [`with_isa`] can say so.
#[derive(Clone, Copy)]
pub(super) struct HasAvx(bool);

impl HasAvx {
    /// Whether `mul_add` is one instruction, and not a slow function.
    #[inline(always)]
    pub fn can_fuse(self) -> bool {
        self.0 || cfg!(target_arch = "aarch64")
    }
}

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

#[inline]
pub(super) fn kernels<T: Float>(isa: CpuIsa) -> &'static Kernels<T> {
    let tables: [&'static dyn Any; 2] = match isa.min(detect()) {
        #[cfg(target_arch = "x86_64")]
        CpuIsa::Avx512 => [&avx512::F32, &avx512::F64],
        #[cfg(target_arch = "x86_64")]
        CpuIsa::Avx2 => [&avx2::F32, &avx2::F64],
        #[cfg(target_arch = "aarch64")]
        CpuIsa::Neon => [&neon::F32, &neon::F64],
        _ => [&portable::F32, &portable::F64],
    };
    tables.into_iter().find_map(<dyn Any>::downcast_ref).expect("a table for each float type")
}
