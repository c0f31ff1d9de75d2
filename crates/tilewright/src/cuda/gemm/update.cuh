// The last step of a tiled product: C = alpha * sums + beta * C, from registers.
#pragma once
#include "problem.cuh"

// Eight of a warp's rows, in shared memory. The padding spreads them over the banks.
template <int WIDTH>
struct Strip {
    static constexpr int HEIGHT = 8;
    alignas(16) T at[HEIGHT][WIDTH + 8];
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

// Under an `if`, the compiler would work each address out afresh, which takes ten instructions in place of two.
template <class V>
void load_if(bool is_inside, const V* entry, V& value) {
    if constexpr (sizeof(V) == 4) {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.f32 %0, [%1]; }"
                     : "+f"(value)
                     : "l"(entry), "r"(u32(is_inside)));
    } else {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.f64 %0, [%1]; }"
                     : "+d"(value)
                     : "l"(entry), "r"(u32(is_inside)));
    }
}

template <class V>
void store_if(bool is_inside, V* entry, V value) {
    if constexpr (sizeof(V) == 4) {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.f32 [%1], %0; }" ::"f"(value), "l"(entry),
                     "r"(u32(is_inside)));
    } else {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.f64 [%1], %0; }" ::"d"(value), "l"(entry),
                     "r"(u32(is_inside)));
    }
}

// Where packs do not fit C, values go one at a time. As tensor cores hold them, each store would reach a few values in
// each of eight rows. So the warp first deals them out again, and neighbouring lanes then reach neighbouring entries.
// `c` ends where the tile does.
template <int BATCH, int WIDTH, int DOWN, int ACROSS, int N, class RowOf, class ColOf>
void update_through_strip(Matrix<T> c, T alpha, T beta, Pack<T, N> (&sums)[DOWN][ACROSS], RowOf row_of, ColOf col_of,
                          Strip<WIDTH>& strip) {
    constexpr int HEIGHT = Strip<WIDTH>::HEIGHT;
    static_assert(HEIGHT * WIDTH == WARP * ACROSS * N, "a row of packs from each lane fills the strip");
    const int old_row = u32(row_of(0)) % HEIGHT, old_col = u32(col_of(0)) % WIDTH;
    const int new_row = threadIdx.x % WARP / WIDTH, new_col = threadIdx.x % WARP % WIDTH;
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {
        __syncwarp();
#pragma unroll
        for (int j = 0; j < ACROSS; ++j) {
            Pack<T, N> values;
#pragma unroll
            for (int v = 0; v < N; ++v) values.at[v] = sums[i][j].at[v];
            reinterpret_cast<Pack<T, N>&>(strip.at[old_row][old_col + (col_of(j) - col_of(0))]) = values;
        }
        __syncwarp();
#pragma unroll
        for (int turn = 0; turn < ACROSS * N; ++turn) {
            const int row = new_row + turn * WARP / WIDTH, col = new_col + turn * WARP % WIDTH;
            sums[i][turn / N].at[turn % N] = strip.at[row][col];
        }
    }

    const Matrix<T> mine = from_corner(c, {row_of(0) + (new_row - old_row), col_of(0) + new_col - old_col});
    const auto for_each_value = [&](int i, int j, auto visit) {
#pragma unroll
        for (int v = 0; v < N; ++v) {
            const int place = (j * N + v) * WARP, row = row_of(i) - row_of(0) + place / WIDTH, col = place % WIDTH;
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

// Writes a thread's sums, where sums[i][j] belongs at (row_of(i), col_of(j)) of the ROWS × COLS tile `c`. A kernel on
// tensor cores passes `claim_strips`, which gives a `Strip` for each warp. Either all threads call it, or none does.
template <int ROWS, int COLS, int BATCH, int DOWN, int ACROSS, int N, class RowOf, class ColOf, class... ClaimStrips>
void update_tile(Matrix<T> c, T alpha, T beta, Pack<T, N> (&sums)[DOWN][ACROSS], RowOf row_of, ColOf col_of,
                 ClaimStrips... claim_strips) {
    const int rows = clamp_count(c.rows, ROWS), cols = clamp_count(c.cols, COLS);
    if (cols % N == 0 && c.col_stride == 1 && Factor{c.origin, c.row_stride}.has_packs_of(N)) {
        const auto at = [&](int row, int col) {
            return reinterpret_cast<Pack<T, N>*>(c.origin + row * c.row_stride + col);
        };
        update<BATCH>(
            alpha, beta, sums,
            [&](int i, int j, Pack<T, N>& values) {
                const int row = row_of(i), col = col_of(j);
                if (row < rows && col < cols) values = *at(row, col);
            },
            [&](int i, int j, Pack<T, N> values) {
                const int row = row_of(i), col = col_of(j);
                if (row < rows && col < cols) *at(row, col) = values;
            });
    } else if constexpr (sizeof...(claim_strips) > 0) {
        c.rows = rows, c.cols = cols;
        update_through_strip<BATCH>(c, alpha, beta, sums, row_of, col_of, claim_strips()[threadIdx.x / WARP]...);
    } else {
        update<BATCH>(
            alpha, beta, sums,
            [&](int i, int j, Pack<T, N>& values) {
                const int row = row_of(i), col = col_of(j);
#pragma unroll
                for (int v = 0; v < N; ++v) {
                    if (row < rows && col + v < cols) values.at[v] = c(row, col + v);
                }
            },
            [&](int i, int j, Pack<T, N> values) {
                const int row = row_of(i), col = col_of(j);
#pragma unroll
                for (int v = 0; v < N; ++v) {
                    if (row < rows && col + v < cols) c(row, col + v) = values.at[v];
                }
            });
    }
}
