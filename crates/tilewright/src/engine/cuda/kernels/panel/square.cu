// Factors a square of at most ORDER rows without pivoting, in the registers of one block. Its threads form a square
// too, and each holds every SIDE-th entry of every SIDE-th row, so that all stay busy as the matrix shrinks.
#include "pivot.cuh"

constexpr int SIDE = 16, EACH = ORDER / SIDE;
static_assert(SIDE * SIDE == THREADS && EACH % 2 == 0, "the threads form a square, and read values in pairs");

// The pivot's row or column, with each thread's share together. The padding spreads the shares over the banks.
struct Line {
    Pack<T, 2> pairs[SIDE][EACH / 2 + 1];

    template <class Entry>
    void write(int share, int first, Entry entry) {
#pragma unroll
        for (int pair = first / 2; pair < EACH / 2; ++pair) pairs[share][pair] = {entry(2 * pair), entry(2 * pair + 1)};
    }

    void read(int share, int first, T (&values)[EACH]) const {
#pragma unroll
        for (int pair = first / 2; pair < EACH / 2; ++pair) {
            const Pack<T, 2> both = pairs[share][pair];
            values[2 * pair] = both.at[0], values[2 * pair + 1] = both.at[1];
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) factor_square(Batch<T> batch, Batch<i64> pivots) {
    __shared__ Line pivot_rows[2], pivot_cols[2];
    await_previous_kernel();
    const Matrix<T> matrix = batch[blockIdx.x];
    const int order = matrix.rows, down = threadIdx.x / SIDE, across = threadIdx.x % SIDE;
    if (threadIdx.x < order) pivots[blockIdx.x].origin[threadIdx.x] = 0;

    T a[EACH][EACH] = {};
    const auto for_each_entry = [&](auto visit) {
        const i64 row_step = SIDE * opaque(matrix.row_stride), col_step = SIDE * opaque(matrix.col_stride);
        T* row = &matrix(down, across);
#pragma unroll
        for (int i = 0; i < EACH; ++i, row += row_step) {
#pragma unroll
            for (int j = 0; j < EACH; ++j) {
                if (i * SIDE + down < order && j * SIDE + across < order) visit(a[i][j], row[j * col_step]);
            }
        }
    };
    for_each_entry([](T& mine, T& entry) { mine = entry; });

#pragma unroll
    for (int band = 0; band < EACH; ++band) {
#pragma unroll 1
        for (int step = 0; step < min(SIDE, order - band * SIDE); ++step) {
            Line &pivot_row = pivot_rows[step % 2], &pivot_col = pivot_cols[step % 2];
            if (down == step) pivot_row.write(across, band, [&](int j) { return a[band][j]; });
            if (across == step) pivot_col.write(down, band, [&](int i) { return a[i][band]; });
            __syncthreads();
            const Divisor pivot = pivot_divisor(pivot_row.pairs[step][band / 2].at[band % 2]);
            T left[EACH], above[EACH];
            pivot_col.read(down, band, left);
            pivot_row.read(across, band, above);
#pragma unroll
            for (int i = band; i < EACH; ++i) {
                left[i] = pivot.divide(left[i]);
                if (across == step && (i > band || down > step)) a[i][band] = left[i];
            }
#pragma unroll
            for (int j = band; j < EACH; ++j) {
#pragma unroll
                for (int i = band; i < EACH; ++i) {
                    if ((i > band || down > step) && (j > band || across > step))
                        a[i][j] = fma(-left[i], above[j], a[i][j]);
                }
            }
        }
    }
    for_each_entry([](T& mine, T& entry) { entry = mine; });
}
