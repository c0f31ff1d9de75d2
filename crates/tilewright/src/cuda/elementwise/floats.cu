// The passes over a matrix of floats that go with LU and refinement.
#include "common.cuh"

constexpr int PASSES = WARP * WARP / THREADS;

// Transposes a square matrix where it lies. A block exchanges the tile at (y, x) with its mirror image.
extern "C" __global__ void __launch_bounds__(THREADS) transpose(Matrix<T> a) {
    __shared__ T tiles[2][WARP][WARP + 1];
    if (blockIdx.x > blockIdx.y) return;
    const int fast = threadIdx.x % WARP;
    const auto for_each_entry = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < 2 * PASSES; ++i) {
            const int side = i / PASSES, slow = (i % PASSES * THREADS + threadIdx.x) / WARP;
            const i64 row = i64(side ? blockIdx.x : blockIdx.y) * WARP + slow;
            const i64 col = i64(side ? blockIdx.y : blockIdx.x) * WARP + fast;
            visit(side, slow, &a(row, col), row < a.rows && col < a.cols);
        }
    };
    for_each_entry([&](int side, int slow, T* entry, bool exists) { fetch(tiles[side][slow][fast], entry, exists); });
    await_fetches();
    __syncthreads();
    for_each_entry([&](int side, int slow, T* entry, bool exists) {
        if (exists) *entry = tiles[1 - side][fast][slow];
    });
}

// A block of WARP × WARP threads finds the sum, or the largest, of the magnitudes in each of WARP columns. NaN stays.
extern "C" __global__ void __launch_bounds__(WARP* WARP) column_norms(Matrix<const T> a, bool largest, f64* norms) {
    __shared__ f64 partial[WARP][WARP + 1];
    overlap_with_neighbours();
    const auto join = [&](f64 norm, f64 value) {
        return !largest ? norm + value : value > norm || isnan(value) ? value : norm;
    };
    const int fast = threadIdx.x % WARP, slow = threadIdx.x / WARP;
    const int across = a.runs_down() ? slow : fast, down = a.runs_down() ? fast : slow;
    const i64 left = i64(blockIdx.x) * WARP;

    f64 norm = 0;
    if (left + across < a.cols) {
#pragma unroll 16
        for (i64 row = down; row < a.rows; row += WARP) norm = join(norm, fabs(f64(a(row, left + across))));
    }
    partial[across][down] = norm;
    __syncthreads();
    if (threadIdx.x < WARP && left + threadIdx.x < a.cols) {
        norm = 0;
        for (int part = 0; part < WARP; ++part) norm = join(norm, partial[threadIdx.x][part]);
        norms[left + threadIdx.x] = norm;
    }
}

// A warp fills one matrix of `results` with NaN if the same row of `diagonals` holds a zero, an Inf or a NaN.
extern "C" __global__ void __launch_bounds__(THREADS) spoil(Matrix<const T> diagonals, Batch<T> results) {
    const i64 index = grid_thread() / WARP;
    if (index >= diagonals.rows) return;
    bool is_regular = true;
    for (i64 i = threadIdx.x % WARP; i < diagonals.cols; i += WARP) {
        is_regular &= diagonals(index, i) != 0 && isfinite(diagonals(index, i));
    }
    if (__all_sync(ALL_LANES, is_regular)) return;
    const Matrix<T> result = results[index];
    for (i64 i = threadIdx.x % WARP; i < result.rows * result.cols; i += WARP) {
        result(i / result.cols, i % result.cols) = not_a_number();
    }
}
