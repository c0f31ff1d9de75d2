// What the product kernels share: their arguments, the order of tiles, and the update of C.
#pragma once
#include "common.cuh"

// One factor, as lines of adjacent values `pitch` apart. The lines run along k if it is "k-major", else across it.
struct Factor {
    const T* origin;
    i64 pitch;

    bool has_packs_of(int values) const { return (u64(origin) / sizeof(T) | pitch) % values == 0; }
};

// C = alpha * A * B + beta * C, for each product of a batch; the grid's x covers their tiles in turn. With gridDim.y >
// 1, each y takes `split_depth` steps of k and writes its own C.
struct Problem {
    Factor a, b;
    Matrix<T> c;
    i64 depth, split_depth, split_stride;
    i64 batch_strides[3];
    const u32* only_if;
    T alpha, beta;
};

struct Corner {
    i64 row, col;
};

inline Matrix<T> from_corner(Matrix<T> c, Corner corner) {
    return {&c(corner.row, corner.col), c.rows - corner.row, c.cols - corner.col, c.row_stride, c.col_stride};
}

// Tiles go down a few rows before they go across, so that the blocks in flight share their operands in L2.
template <int ROWS, int COLS>
class TileOrder {
    static constexpr u32 BAND = 1024 / ROWS;
    const u32 down, across;

  public:
    TileOrder(i64 rows, i64 cols) : down(ceil_div(rows, i64(ROWS))), across(ceil_div(cols, i64(COLS))) {}

    u32 count() const { return down * across; }

    Corner operator[](u32 index) const {
        const u32 top = index / across / BAND * BAND, within = index - top * across, height = min(BAND, down - top);
        return {i64(top + within % height) * ROWS, i64(within / height) * COLS};
    }
};

// The part of the problem that one block computes.
template <int ROWS, int COLS>
struct Share {
    Factor a, b;
    Matrix<T> c;  // from the corner on
    Corner corner;
    i64 first_step, steps;

    explicit Share(const Problem& problem) : a(problem.a), b(problem.b) {
        const TileOrder<ROWS, COLS> order(problem.c.rows, problem.c.cols);
        // Opaque, so that a kernel which asks again after its main loop does not hold the answer in registers.
        u32 block;
        asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
        const u32 product = block / order.count();
        corner = order[block - product * order.count()];
        a.origin += product * problem.batch_strides[0];
        b.origin += product * problem.batch_strides[1];
        c = from_corner(problem.c, corner);
        c.origin += product * problem.batch_strides[2] + blockIdx.y * problem.split_stride;
        first_step = blockIdx.y * problem.split_depth;
        steps = min(problem.split_depth, problem.depth - first_step);
    }

    // After a short k, waiting for C would be much of a block's time, so it is called into L2 beforehand.
    void prefetch_c(T beta) const {
        constexpr int PER_LINE = 128 / sizeof(T), ACROSS = ceil_div(COLS, PER_LINE);
        if (beta == 0 || steps > 1024 || c.col_stride != 1) return;
        for (int line = threadIdx.x; line < ROWS * ACROSS; line += blockDim.x) {
            const int row = line / ACROSS, col = line % ACROSS * PER_LINE;
            if (row < c.rows && col < c.cols) asm volatile("prefetch.global.L2 [%0];" ::"l"(&c(row, col)));
        }
    }
};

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
            // Needless arithmetic is skipped: in f64 it would queue behind another block's tensor instructions.
            if (beta != 0 && beta != 1) {
#pragma unroll
                for (int i = 0; i < BATCH * ACROSS * N; ++i) old[i / N / ACROSS][i / N % ACROSS].at[i % N] *= beta;
            }
            if (beta != 0 || alpha != 1) {
#pragma unroll
                for (int i = 0; i < BATCH * ACROSS * N; ++i) {
                    T& sum = sums[first + i / N / ACROSS][i / N % ACROSS].at[i % N];
                    sum = fma(alpha, sum, old[i / N / ACROSS][i / N % ACROSS].at[i % N]);
                }
            }
#pragma unroll
            for (int i = 0; i < BATCH * ACROSS; ++i) {
                store(row_of(first + i / ACROSS), col_of(i % ACROSS), sums[first + i / ACROSS][i % ACROSS]);
            }
        }
    };
    if (cols % N == 0 && c.col_stride == 1 && Factor{c.origin, c.row_stride}.has_packs_of(N)) {
        const auto at = [&](int row, int col) {
            return reinterpret_cast<Pack<T, N>*>(c.origin + row * c.row_stride + col);
        };
        update(
            [&](int row, int col, Pack<T, N>& values) {
                if (row < rows && col < cols) values = *at(row, col);
            },
            [&](int row, int col, Pack<T, N> values) {
                if (row < rows && col < cols) *at(row, col) = values;
            });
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
