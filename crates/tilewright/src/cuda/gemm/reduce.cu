// Adds up the partial products of a split along k, in a fixed order, and updates C.
#include "common.cuh"

extern "C" __global__ void reduce(const T* partials, i64 pitch, int splits, T alpha, T beta, Matrix<T> c) {
    const i64 row = grid_thread() / pitch, col = grid_thread() % pitch;
    if (row >= c.rows || col >= c.cols) return;
    T sum = 0;
#pragma unroll 8
    for (int split = 0; split < splits; ++split) sum += partials[split * c.rows * pitch + grid_thread()];
    c(row, col) = beta == 0 ? alpha * sum : fma(alpha, sum, beta * c(row, col));
}
