// The dot product that redoes one doubtful entry, in f64.
#pragma once
#include "common.cuh"

// A warp's share of the product of two rows, when THREADS_EACH neighbouring threads take the steps in turn.
template <int THREADS_EACH>
f64 warp_dot(const Matrix<const T>& a, i64 a_row, const Matrix<const T>& b, i64 b_row) {
    constexpr int UNROLL = 8;
    f64 sum = 0;
#pragma unroll 1
    for (i64 first = threadIdx.x % THREADS_EACH; first < a.cols; first += UNROLL * THREADS_EACH) {
        T left[UNROLL], right[UNROLL];
#pragma unroll
        for (int i = 0; i < UNROLL; ++i) {
            // Unconditional loads are all in flight at once.
            const i64 step = min(first + i * THREADS_EACH, a.cols - 1);
            left[i] = __ldg(&a(a_row, step)), right[i] = __ldg(&b(b_row, step));
        }
#pragma unroll
        for (int i = 0; i < UNROLL; ++i)
            sum = first + i * THREADS_EACH < a.cols ? fma(f64(left[i]), f64(right[i]), sum) : sum;
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
}
