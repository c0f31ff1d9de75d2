// Row exchanges, small triangular solves and the 1-norm.
#include "common.cuh"

// A block applies every exchange to a strip of WARP columns. A batch of WARP exchanges touches at most 2 * WARP
// rows, so it becomes one gather: each of those rows traces back where its final contents come from.
extern "C" __global__ void __launch_bounds__(THREADS)
    swap_rows(Matrix<T> a, const i64* pivots, i64 count, bool backward) {
    constexpr int TOUCHED = 2 * WARP, PER_THREAD = TOUCHED * WARP / THREADS;
    __shared__ i64 touched[TOUCHED], origin[TOUCHED];
    const i64 col = i64(blockIdx.x) * WARP + threadIdx.x % WARP;

    for (i64 done = 0; done < count; done += WARP) {
        const int batch = clamp_count(count - done, WARP);
        if (threadIdx.x < batch) {
            const i64 row = backward ? count - 1 - done - threadIdx.x : done + threadIdx.x;
            touched[2 * threadIdx.x] = row;
            touched[2 * threadIdx.x + 1] = row + max(pivots[row], 0ll);  // negative if the panel gave up
        }
        __syncthreads();
        if (threadIdx.x < 2 * batch) {
            i64 row = touched[threadIdx.x];
#pragma unroll 8
            for (int step = batch - 1; step >= 0; --step) {
                const i64 upper = touched[2 * step], lower = touched[2 * step + 1];
                row = row == upper ? lower : row == lower ? upper : row;
            }
            origin[threadIdx.x] = row;
        }
        __syncthreads();

        T values[PER_THREAD];
        i64 targets[PER_THREAD];
#pragma unroll
        for (int pass = 0; pass < PER_THREAD; ++pass) {
            const int slot = (pass * THREADS + threadIdx.x) / WARP;
            const bool moves = slot < 2 * batch && col < a.cols && origin[slot] != touched[slot];
            targets[pass] = moves ? touched[slot] : -1;
            if (moves) values[pass] = a(origin[slot], col);
        }
        __syncthreads();
#pragma unroll
        for (int pass = 0; pass < PER_THREAD; ++pass) {
            if (targets[pass] >= 0) a(targets[pass], col) = values[pass];
        }
    }
}

// Forward substitution with a triangle of at most LEAF rows. Each thread holds one right side in registers.
extern "C" __global__ void __launch_bounds__(SOLVE_THREADS)
    solve_lower(Matrix<const T> lower, bool unit_diagonal, Matrix<T> b) {
    __shared__ T columns[LEAF][LEAF];
    const int n = lower.rows;
    const i64 side = grid_thread();

    T x[LEAF];
#pragma unroll
    for (int row = 0; row < LEAF; ++row) x[row] = row < n && side < b.cols ? b(row, side) : T(0);
#pragma unroll
    for (int pass = 0; pass < LEAF * LEAF / SOLVE_THREADS; ++pass) {
        const int index = pass * SOLVE_THREADS + threadIdx.x, row = index % LEAF, col = index / LEAF;
        columns[col][row] = col <= row && row < n ? lower(row, col) : T(row == col);
    }
    __syncthreads();
    if (side >= b.cols) return;

#pragma unroll
    for (int col = 0; col < LEAF; ++col) {
        if (col >= n) break;
        if (!unit_diagonal) x[col] /= columns[col][col];
        b(col, side) = x[col];
#pragma unroll
        for (int row = col + 1; row < LEAF; ++row) x[row] = fma(-columns[col][row], x[col], x[row]);
    }
}

// A block of WARP × WARP threads sums the magnitudes in WARP columns. `norm` starts at zero.
extern "C" __global__ void __launch_bounds__(WARP* WARP) one_norm(Matrix<const T> a, f64* norm) {
    __shared__ f64 partial[WARP][WARP + 1];
    const int fast = threadIdx.x % WARP, slow = threadIdx.x / WARP;
    const int across = a.runs_down() ? slow : fast, down = a.runs_down() ? fast : slow;
    const i64 col = i64(blockIdx.x) * WARP + across;

    f64 sum = 0;
    if (col < a.cols) {
#pragma unroll 8
        for (i64 row = down; row < a.rows; row += WARP) sum += fabs(f64(a(row, col)));
    }
    partial[across][down] = sum;
    __syncthreads();
    if (threadIdx.x < WARP) {
        sum = 0;
        for (int part = 0; part < WARP; ++part) sum += partial[threadIdx.x][part];
        // Floats that are not negative are ordered as their bits are.
        atomicMax(reinterpret_cast<u64*>(norm), u64(__double_as_longlong(sum)));
    }
}
