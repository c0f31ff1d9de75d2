//! Loops of multiply-adds that touch no memory.

use std::hint::black_box;

use tilewright::{CpuIsa, DType};

/// Unoptimised, a round takes a hundred times as long.
const ROUNDS: usize = if cfg!(debug_assertions) { 1 << 15 } else { 1 << 22 };
/// Independent registers, enough to cover the latency of two multiply-add units.
const CHAINS: usize = 12;

/// A loop that needs `isa`, and the operations in it.
pub(super) fn for_isa(isa: CpuIsa, dtype: DType) -> (f64, unsafe fn()) {
    let (register_bytes, [with_f32, with_f64]) = loops(isa);
    let flops = 2 * ROUNDS * CHAINS * register_bytes / dtype.size();
    (flops as f64, if dtype == DType::F32 { with_f32 } else { with_f64 })
}

/// The compiler cannot be relied on to vectorise plain loops, and a slow one would pass for a low ceiling.
#[cfg(target_arch = "x86_64")]
fn loops(isa: CpuIsa) -> (usize, [unsafe fn(); 2]) {
    use std::arch::x86_64::*;
    macro_rules! both {
        ($features:literal, $(($splat:ident, $mul_add:expr)),*) => {[$({
            #[target_feature(enable = $features)]
            fn run() {
                let (factor, addend) = black_box(($splat(0.7), $splat(1.0)));
                spin(addend, |sum| $mul_add(sum, factor, addend));
            }
            run as unsafe fn()
        }),*]};
    }
    match isa {
        CpuIsa::Avx512 => (64, both!("avx512f", (_mm512_set1_ps, _mm512_fmadd_ps), (_mm512_set1_pd, _mm512_fmadd_pd))),
        CpuIsa::Avx2 => (32, both!("avx2,fma", (_mm256_set1_ps, _mm256_fmadd_ps), (_mm256_set1_pd, _mm256_fmadd_pd))),
        _ => (
            16,
            both!(
                "sse2",
                (_mm_set1_ps, |a, b, c| _mm_add_ps(_mm_mul_ps(a, b), c)),
                (_mm_set1_pd, |a, b, c| _mm_add_pd(_mm_mul_pd(a, b), c))
            ),
        ),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn loops(_: CpuIsa) -> (usize, [unsafe fn(); 2]) {
    fn run<T: tilewright::Float, const LANES: usize>() {
        let (factor, addend) = black_box((T::narrow(0.7), T::one()));
        spin([addend; LANES], |mut sums| {
            for sum in &mut sums {
                *sum = if cfg!(target_arch = "aarch64") { sum.mul_add(factor, addend) } else { *sum * factor + addend };
            }
            sums
        });
    }
    (16, [run::<f32, 4>, run::<f64, 2>])
}

#[inline(always)]
fn spin<V: Copy>(start: V, step: impl Fn(V) -> V) {
    let mut sums = black_box([start; CHAINS]);
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = step(*sum);
        }
    }
    black_box(sums);
}
