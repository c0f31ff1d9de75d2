// Cholesky factors of at most ORDER rows, in registers. The threads of one matrix form a square, and each holds every
// SIDE-th entry of every SIDE-th row. Elimination is that of L·D·Lᵀ, so no column waits for a square root.
#include "pivot.cuh"

constexpr int EACH = ORDER / SIDE, GROUP = SIDE * SIDE, MATRICES = THREADS / GROUP;
static_assert(THREADS % GROUP == 0 && SIDE % 2 == 0,
              "whole matrices fill a block, and steps alternate between buffers");

// The pivot's column, with each thread's share together. The padding spreads the shares over the banks.
struct alignas(16) Column {
    T shares[SIDE][EACH + 16 / sizeof(T)];
};

inline void sync_group() { GROUP <= WARP ? __syncwarp() : __syncthreads(); }

extern "C" __global__ void __launch_bounds__(THREADS, 1) factor(Batch<const T> sources, Batch<T> targets, i64 len) {
    __shared__ Column columns[MATRICES][2];
    __shared__ T pivots[MATRICES][ORDER];
    await_previous_kernel();
    const int slot = threadIdx.x / GROUP, down = threadIdx.x % GROUP / SIDE, across = threadIdx.x % SIDE;
    const i64 index = i64(blockIdx.x) * MATRICES + slot;
    // A group past the end of the batch has no rows, but keeps to the barriers.
    const int order = targets.first.rows, rows = index < len ? order : 0;

    T a[EACH][EACH];
    const Matrix<const T> source = sources[index];
    const T* from = &source(down, across);
#pragma unroll
    for (int i = 0; i < EACH; ++i, from += SIDE * source.row_stride) {
#pragma unroll
        for (int j = 0; j <= i; ++j) {
            const bool exists = i * SIDE + down < rows && (j < i || across <= down);
            a[i][j] = exists ? from[j * SIDE * source.col_stride] : T(0);
        }
    }

#pragma unroll
    for (int band = 0; band < EACH; ++band) {
#pragma unroll 1
        for (int step = 0; step < min(SIDE, order - band * SIDE); ++step) {
            Column& column = columns[slot][step % 2];
            if (across == step) {
#pragma unroll
                for (int i = band; i < EACH; ++i) column.shares[down][i] = a[i][band];
                if (down == step) pivots[slot][band * SIDE + step] = a[band][band];
            }
            sync_group();
            const Divisor pivot(column.shares[step][band]);
            T above[EACH];
#pragma unroll
            for (int j = band; j < EACH; ++j) above[j] = column.shares[across][j];
#pragma unroll
            for (int i = band; i < EACH; ++i) {
                const T left = pivot.divide(column.shares[down][i]);
#pragma unroll
                for (int j = band; j <= i; ++j) {
                    if (j > band || across > step) a[i][j] = fma(-left, above[j], a[i][j]);
                }
            }
        }
    }

    sync_group();
    for (int col = threadIdx.x % GROUP; col < order; col += GROUP) {
        T& pivot = pivots[slot][col];
        pivot = pivot > 0 && isfinite(pivot) ? sqrt(pivot) : T(0);
    }
    sync_group();

    const Matrix<T> target = targets[index];
    T* to = &target(down, across);
#pragma unroll
    for (int j = 0; j < EACH; ++j, to += SIDE * target.col_stride) {
        if (j * SIDE + across >= order) break;
        const T root = pivots[slot][j * SIDE + across];
        const Divisor divisor(root);
#pragma unroll
        for (int i = 0; i < EACH; ++i) {
            T value = 0;
            if (i > j || (i == j && down > across)) value = divisor.divide(a[i][j]);
            if (i == j && down == across) value = root;
            if (i * SIDE + down < rows) to[i * SIDE * target.row_stride] = value;
        }
    }
}
