// What the product kernels share: their arguments, the order of tiles, and the update of C.
#pragma once
#include "common.cuh"

// One factor, as lines of adjacent values `pitch` apart. The lines run along k if it is "k-major", else across it.
struct Factor {
    const T* origin;
    i64 pitch;

    bool has_packs_of(int values) const { return (u64(origin) / sizeof(T) | pitch) % values == 0; }
};

// C = alpha * A * B + beta * C. With gridDim.y > 1, each y takes `split_depth` steps of k and writes its own C.
struct Problem {
    Factor a, b;
    Matrix<T> c;
    i64 depth, split_depth, split_stride;
    T alpha, beta;
};

// The part of the problem that one block computes.
struct Share {
    i64 row, col, first_step, steps;
    Matrix<T> c;  // from (row, col) on
};

// Tiles go down a few rows before they go across, so that the blocks in flight share their operands in L2.
template <int ROWS, int COLS>
Share share_of_block(const Problem& problem) {
    constexpr u32 BAND = 1024 / ROWS;
    Matrix<T> c = problem.c;
    const u32 down = ceil_div(c.rows, i64(ROWS)), across = ceil_div(c.cols, i64(COLS));
    const u32 band = blockIdx.x / across / BAND, within = blockIdx.x - band * BAND * across;
    const u32 height = min(BAND, down - band * BAND);
    const i64 row = i64(band * BAND + within % height) * ROWS, col = i64(within / height) * COLS;
    const i64 first_step = blockIdx.y * problem.split_depth;
    c = {&c(row, col) + blockIdx.y * problem.split_stride, c.rows - row, c.cols - col, c.row_stride, c.col_stride};
    return {row, col, first_step, min(problem.split_depth, problem.depth - first_step), c};
}

// Writes a thread's sums, where sums[i][j] belongs at (row_of(i), col_of(j)) of the ROWS × COLS tile `c`. Old values
// are read BATCH rows at a time, since the compiler will not move a load above a store.
template <int ROWS, int COLS, int BATCH, int DOWN, int ACROSS, int N, class RowOf, class ColOf>
void update_tile(Matrix<T> c, T alpha, T beta, Pack<T, N> (&sums)[DOWN][ACROSS], RowOf row_of, ColOf col_of) {
    static_assert(DOWN % BATCH == 0, "the batches must cover the rows exactly");
    const int rows = clamp_count(c.rows, ROWS), cols = clamp_count(c.cols, COLS);
    const auto update = [&](auto load, auto store) {
#pragma unroll
        for (int first = 0; first < DOWN; first += BATCH) {
            Pack<T, N> old[BATCH][ACROSS] = {};
            if (beta != 0) {
#pragma unroll
                for (int i = 0; i < BATCH * ACROSS; ++i) {
                    load(row_of(first + i / ACROSS), col_of(i % ACROSS), old[i / ACROSS][i % ACROSS]);
                }
            }
#pragma unroll
            for (int i = 0; i < BATCH * ACROSS; ++i) {
                Pack<T, N> result = sums[first + i / ACROSS][i % ACROSS];
#pragma unroll
                for (int v = 0; v < N; ++v)
                    result.at[v] = fma(alpha, result.at[v], beta * old[i / ACROSS][i % ACROSS].at[v]);
                store(row_of(first + i / ACROSS), col_of(i % ACROSS), result);
            }
        }
    };
    if (rows == ROWS && cols == COLS && c.col_stride == 1 && Factor{c.origin, c.row_stride}.has_packs_of(N)) {
        const auto at = [&](int row, int col) {
            return reinterpret_cast<Pack<T, N>*>(c.origin + row * c.row_stride + col);
        };
        update([&](int row, int col, Pack<T, N>& values) { values = *at(row, col); },
               [&](int row, int col, Pack<T, N> values) { *at(row, col) = values; });
    } else {
        update(
            [&](int row, int col, Pack<T, N>& values) {
#pragma unroll
                for (int v = 0; v < N; ++v) {
                    if (row < rows && col + v < cols) values.at[v] = c(row, col + v);
                }
            },
            [&](int row, int col, Pack<T, N> values) {
#pragma unroll
                for (int v = 0; v < N; ++v) {
                    if (row < rows && col + v < cols) c(row, col + v) = values.at[v];
                }
            });
    }
}
