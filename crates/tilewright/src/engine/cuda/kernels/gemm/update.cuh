// The last step of a tiled product: C = alpha * sums + beta * C, from registers.
#pragma once
#include "problem.cuh"

// One row of packs from each lane of a warp, in shared memory. Together they make HEIGHT rows of C that are GAP apart
// and WIDTH wide. The padding spreads neighbouring rows over the banks.
template <int HEIGHT, int WIDTH, int GAP, int N>
struct Strip {
    alignas(16) T at[HEIGHT][WIDTH + 4 * N];
};

// load(i, j, pack) and store(i, j, pack) reach the entries of sums[i][j]. Old values are read BATCH rows at a time,
// since the compiler will not move a load above a store.
template <int BATCH, int DOWN, int ACROSS, int N, class Load, class Store>
void update(T alpha, T beta, Pack<T, N> (&sums)[DOWN][ACROSS], Load load, Store store) {
    static_assert(DOWN % BATCH == 0, "the batches must cover the rows exactly");
#pragma unroll
    for (int first = 0; first < DOWN; first += BATCH) {
        Pack<T, N> old[BATCH][ACROSS] = {};
        if (beta != 0) {
#pragma unroll
            for (int i = 0; i < BATCH * ACROSS; ++i) load(first + i / ACROSS, i % ACROSS, old[i / ACROSS][i % ACROSS]);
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
            store(first + i / ACROSS, i % ACROSS, sums[first + i / ACROSS][i % ACROSS]);
        }
    }
}

// Where packs do not fit C, values go one at a time. The warp first deals them out again through its strip, so that
// neighbouring lanes reach neighbouring entries. `c` has the tile's own rows and columns.
template <int BATCH, int HEIGHT, int WIDTH, int GAP, int DOWN, int ACROSS, int N, class RowOf, class ColOf>
void update_singly(Matrix<T> c, T alpha, T beta, Pack<T, N> (&sums)[DOWN][ACROSS], RowOf row_of, ColOf col_of,
                   Strip<HEIGHT, WIDTH, GAP, N>& strip) {
    static_assert(HEIGHT * WIDTH == WARP * ACROSS * N, "a row of packs from each lane fills the strip");
    // A pack lies in consecutive registers. With pairs swapped, the compiler keeps each sum in another register bank
    // than its value of B, which the main loop of `registers.cu` reads with it.
    constexpr int SWAP = N == 4;
    const int old_row = u32(row_of(0)) / GAP % HEIGHT, old_col = u32(col_of(0)) % WIDTH;
    const int new_row = threadIdx.x % WARP / WIDTH, new_col = threadIdx.x % WARP % WIDTH;
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {
        __syncwarp();
#pragma unroll
        for (int j = 0; j < ACROSS; ++j) {
            Pack<T, N> values;
#pragma unroll
            for (int v = 0; v < N; ++v) values.at[v ^ SWAP] = sums[i][j].at[v];
            reinterpret_cast<Pack<T, N>&>(strip.at[old_row][old_col + (col_of(j) - col_of(0))]) = values;
        }
        __syncwarp();
#pragma unroll
        for (int turn = 0; turn < ACROSS * N; ++turn) {
            const int row = new_row + turn * WARP / WIDTH, col = (new_col ^ SWAP) + turn * WARP % WIDTH;
            sums[i][turn / N].at[turn % N] = strip.at[row][col];
        }
    }

    const Matrix<T> mine = from_corner(c, {row_of(0) + (new_row - old_row) * GAP, col_of(0) + new_col - old_col});
    const auto for_each_value = [&](int i, int j, auto visit) {
#pragma unroll
        for (int v = 0; v < N; ++v) {
            const int place = (j * N + v) * WARP, row = row_of(i) - row_of(0) + place / WIDTH * GAP,
                      col = place % WIDTH;
            visit(v, &mine(row, col), (row < int(mine.rows)) & (col < int(mine.cols)));
        }
    };
    update<BATCH>(
        alpha, beta, sums,
        [&](int i, int j, Pack<T, N>& values) {
            for_each_value(i, j, [&](int v, T* entry, bool is_inside) { load_if(is_inside, entry, values.at[v]); });
        },
        [&](int i, int j, Pack<T, N> values) {
            for_each_value(i, j, [&](int v, T* entry, bool is_inside) { store_if(is_inside, entry, values.at[v]); });
        });
}

// Writes a thread's sums, where sums[i][j] belongs at (row_of(i), col_of(j)) of the ROWS × COLS tile `c`. Either all
// threads call `claim_strips`, for a `Strip` for each warp, or none does.
template <int ROWS, int COLS, int BATCH, int DOWN, int ACROSS, int N, class RowOf, class ColOf, class ClaimStrips>
void update_tile(Matrix<T> c, T alpha, T beta, Pack<T, N> (&sums)[DOWN][ACROSS], RowOf row_of, ColOf col_of,
                 ClaimStrips claim_strips) {
    const int rows = clamp_count(c.rows, ROWS), cols = clamp_count(c.cols, COLS);
    if (cols % N == 0 && c.col_stride == 1 && Factor{c.origin, c.row_stride}.has_packs_of(N)) {
        const auto at = [&](int i, int j) {
            return reinterpret_cast<Pack<T, N>*>(c.origin + row_of(i) * c.row_stride + col_of(j));
        };
        update<BATCH>(
            alpha, beta, sums,
            [&](int i, int j, Pack<T, N>& values) {
                if (row_of(i) < rows && col_of(j) < cols) values = *at(i, j);
            },
            [&](int i, int j, Pack<T, N> values) {
                if (row_of(i) < rows && col_of(j) < cols) *at(i, j) = values;
            });
    } else {
        c.rows = rows, c.cols = cols;
        update_singly<BATCH>(c, alpha, beta, sums, row_of, col_of, claim_strips()[threadIdx.x / WARP]);
    }
}
