// Arithmetic with no memory traffic and many independent chains: the most that the units can do.
#include "common.cuh"

constexpr int CHAINS = 16;

// Each round is 2 * CHAINS operations a thread.
extern "C" __global__ void multiply_add(T factor, int rounds, T* sink) {
    T sums[CHAINS];
    for (int i = 0; i < CHAINS; ++i) sums[i] = threadIdx.x + i;
#pragma unroll 16
    for (int round = 0; round < rounds; ++round) {
        for (T& sum : sums) sum = fma(sum, factor, T(0.5));
    }
    T total = 0;
    for (T sum : sums) total += sum;
    sink[grid_thread()] = total;
}

#if __CUDA_ARCH__ == 900
// Each round is CHAINS / 4 products of 16 × 4 by 4 × 8 a warp, which is 8 * CHAINS operations a thread.
extern "C" __global__ void tensor_f64(f64 factor, int rounds, f64* sink) {
    f64 sums[CHAINS] = {};
    const f64 a = factor * threadIdx.x, b = factor - threadIdx.x;
#pragma unroll 4
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int i = 0; i < CHAINS; i += 4) {
            asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%5}, {%0,%1,%2,%3};"
                         : "+d"(sums[i]), "+d"(sums[i + 1]), "+d"(sums[i + 2]), "+d"(sums[i + 3])
                         : "d"(a), "d"(b));
        }
    }
    f64 total = 0;
    for (f64 sum : sums) total += sum;
    sink[grid_thread()] = total;
}
#endif
