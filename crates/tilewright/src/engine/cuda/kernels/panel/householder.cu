// Householder QR of a panel of at most WARP columns, in registers. The products of the pivot's column with every
// column give its norm, its reflector's effect on the columns to the right, and that reflector's products with those
// on the left. So a column costs one sum over all rows, and one exchange among the blocks that share them.
//
// The pivot's row leaves the registers as zeros, so that no later step needs a mask. A reflector is scaled to its
// leading 1 only when it is stored.
#include "reflection.cuh"
#include "team.cuh"

// A thread holds ROWS rows, SHARES apart, in BANDS columns, which are ACROSS apart.
constexpr int BANDS = 4, ACROSS = WARP / BANDS, SHARES = WARP / ACROSS, WARP_ROWS = ROWS * SHARES;
static_assert(WARP_ROWS >= WARP && SHARES == BANDS, "the first warp has every pivot's row, and ends with a sum a lane");

// Joins the `values` of a warp's threads, so that each lane has those of its own column.
template <class Join>
T join_in_warp(const T (&values)[BANDS], Join join) {
    const int lane = threadIdx.x % WARP;
    const auto halve = [&](T low, T high, int distance) {
        return join(lane & distance ? high : low, shuffle(lane & distance ? low : high, lane ^ distance));
    };
    const T even = halve(values[0], values[2], 2 * ACROSS), odd = halve(values[1], values[3], 2 * ACROSS);
    return halve(even, odd, ACROSS);
}

// This thread's part of a tile of rows. Entries outside the panel are zero.
struct Tile {
    T a[ROWS][BANDS];
    // Its first row, or WARP if that is further down, and how many rows the panel has from there on.
    int top, rows;
    i64 first;

    void move_to(i64 tile, i64 height) {
        first = (tile * (blockDim.x / WARP) + threadIdx.x / WARP) * WARP_ROWS + threadIdx.x % WARP / ACROSS;
        top = clamp_count(first, WARP), rows = clamp_count(height - first, WARP_ROWS);
    }

    // Calls `visit(own value, entry)` for the rows from `first_row` on, which is at most WARP.
    template <class V, class Visit>
    void for_each(Matrix<V> matrix, int first_row, Visit visit) {
        // Holding it would spill a register, and on 12.x so would finding it again.
        const int across = (__CUDA_ARCH__ >= 1200 && !STREAMED ? threadIdx.x : opaque(threadIdx.x)) % ACROSS;
        const i64 row_step = SHARES * opaque(matrix.row_stride), col_step = ACROSS * opaque(matrix.col_stride);
        V* row = &matrix(STREAMED ? opaque(first) : first, across);
#pragma unroll
        for (int r = 0; r < ROWS; ++r, row += row_step) {
            const bool is_due = r * SHARES < rows && top + r * SHARES >= first_row;
#pragma unroll
            for (int band = 0; band < BANDS; ++band) {
                if (is_due && band * ACROSS + across < int(matrix.cols)) visit(a[r][band], row[band * col_step]);
            }
        }
    }

    template <class V>
    void load(Matrix<V> matrix, int first_row) {
#pragma unroll
        for (int i = 0; i < ROWS * BANDS; ++i) a[i / BANDS][i % BANDS] = T(0);
        for_each(matrix, first_row, [](T& mine, T entry) { mine = entry; });
    }

    void store(Matrix<T> matrix, int first_row) {
        for_each(matrix, first_row, [](T mine, T& entry) { entry = mine; });
    }

    void scale(const T (&factors)[BANDS]) {
#pragma unroll
        for (int i = 0; i < ROWS * BANDS; ++i) a[i / BANDS][i % BANDS] = a[i / BANDS][i % BANDS] * factors[i % BANDS];
    }

    // Moves row j, which is one of the ACROSS from `first_row` on, to `line`.
    void take_row(int first_row, int j, Line& line) {
#pragma unroll
        for (int r = 0; r < WARP / SHARES; ++r) {
            if (r * SHARES / ACROSS != first_row / ACROSS || top + r * SHARES != j) continue;
#pragma unroll
            for (int band = 0; band < BANDS; ++band)
                line[band * ACROSS + threadIdx.x % ACROSS] = a[r][band], a[r][band] = T(0);
        }
    }
};

// What the steps leave of the pivots' rows. Stores are slow to issue, so they wait until all warps can share them.
struct Head {
    Line ups;  // what undoes each column's scale
    Line tops[WARP], products[WARP];
    Reflection reflections[WARP];

    // `vectors` and `gram` have no origin unless they are wanted.
    void store(Matrix<T> panel, Matrix<T> taus, Matrix<T> vectors, Matrix<T> gram) const {
        const int col = threadIdx.x % WARP;
        if (col >= panel.cols) return;
        const Reflection own = reflections[col];
        if (threadIdx.x < WARP) taus(col, 0) = own.tau;
        const T inverse_tau = own.is_identity ? T(power_of_two(IDENTITY_EXPONENT)) : conj(own.scale) * -own.beta;
        for (int row = threadIdx.x / WARP; row < panel.cols; row += blockDim.x / WARP) {
            const T top = tops[row][col], product = products[row][col];
            const T of_r = col == row ? T(own.beta) : reflections[row].reflected(top, product);
            panel(row, col) = col < row ? own.scale * top : ups[col] * of_r;
            if (vectors.origin == nullptr) continue;
            vectors(row, col) = col < row ? own.scale * top : T(col == row);
            if (col <= row) gram(row, col) = col < row ? own.scale * product : inverse_tau;
        }
    }
};

// The value of the lane that has column j in the same rows.
inline T in_column(T value, int j) { return shuffle(value, threadIdx.x % WARP / ACROSS * ACROSS + (j & ACROSS - 1)); }

// `reflectors` and `grams` have no origin unless they are wanted. A panel that is taller than the team's registers
// passes through them once for each column.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
    factor(Batch<const T> sources, Batch<T> panels, Batch<T> taus, Batch<T> reflectors, Batch<T> grams,
           const __grid_constant__ Team team) {
    __shared__ Sums sums;
    __shared__ Head head;
    __shared__ Line shared_factors;
    await_previous_kernel();
    const u32 member = COOPERATIVE ? 0 : blockIdx.x / team.blocks, rank = blockIdx.x - member * team.blocks;
    const int lane = threadIdx.x % WARP, cols = panels.first.cols;
    const i64 height = panels.first.rows, tiles = ceil_div(height, i64(blockDim.x / WARP * WARP_ROWS));
    const bool leads = threadIdx.x < WARP;
    Tile tile;
    // `source` has the tiles from `first_row` down, if they are not in the registers.
    const auto for_each_tile = [&](auto source, int first_row, bool is_first, auto visit) {
        i64 which = rank;
        do {
            if (is_first || STREAMED) tile.move_to(which, height), tile.load(source[member], first_row);
            visit();
        } while (STREAMED && (which += team.blocks) < tiles);
    };
    // The first warp gives each column a factor.
    T factors[BANDS];
    const auto publish = [&](T factor) {
        if (leads) shared_factors[threadIdx.x] = factor;
        __syncthreads();
#pragma unroll
        for (int band = 0; band < BANDS; ++band) factors[band] = shared_factors[band * ACROSS + lane % ACROSS];
    };

    T largest[BANDS] = {};
    const auto larger = [](T a, T b) { return T(fmax(real(a), real(b))); };
    for_each_tile(sources, 0, true, [&] {
#pragma unroll
        for (int i = 0; i < ROWS * BANDS; ++i)
            largest[i % BANDS] = larger(largest[i % BANDS], T(largest_part(tile.a[i / BANDS][i % BANDS])));
    });
    sums.start();
    const ColumnScale scale(real(sums.join(team, 0, join_in_warp(largest, larger), larger).sum));
    if (leads) head.ups[lane] = scale.up;
    publish(scale.down);
    for_each_tile(sources, 0, false, [&] {
        tile.scale(factors);
        if (STREAMED) tile.store(panels[member], 0);
    });
    __syncthreads();
    publish(T(0));

    T column[ROWS] = {};
#pragma unroll
    for (int band = 0; band < BANDS; ++band) {
#pragma unroll 1
        for (int j = band * ACROSS; j < min(cols, (band + 1) * ACROSS); ++j) {
            T dots[BANDS] = {};
            for_each_tile(panels, j, false, [&] {
#pragma unroll
                for (int r = 0; r < ROWS; ++r) {
                    T(&row)[BANDS] = tile.a[r];
                    if (STREAMED) column[r] = in_column(j % ACROSS == 0 ? row[max(band - 1, 0)] : row[band], j - 1);
#pragma unroll
                    for (int right = band; right < BANDS; ++right)
                        row[right] = fma(-column[r], factors[right], row[right]);
                }
                if (tile.top < WARP) tile.take_row(band * ACROSS, j, sums.pivot_row);
#pragma unroll
                for (int r = 0; r < ROWS; ++r) {
                    column[r] = in_column(tile.a[r][band], j);
#pragma unroll
                    for (int any = 0; any < BANDS; ++any) dots[any] = fma(conj(column[r]), tile.a[r][any], dots[any]);
                }
                if (STREAMED) tile.store(panels[member], j + 1);
            });
            const auto add = [](T a, T b) { return a + b; };
            const auto [dot, top] = sums.join(team, j + 1, join_in_warp(dots, add), add);
            T factor(0);
            if (leads) {
                const Reflection reflection(shuffle(top, j), shuffle(real(dot), j));
                factor = lane > j ? reflection.multiple(reflection.product(top, dot)) : T(0);
                head.products[j][lane] = reflection.product(top, dot), head.tops[j][lane] = top;
                if (lane == j) head.reflections[j] = reflection;
            }
            publish(factor);
        }
    }

    const bool keeps = reflectors.first.origin != nullptr;
    if (rank == 0) head.store(panels[member], taus[member], reflectors[keeps ? member : 0], grams[member]);
    __syncthreads();
    publish(lane < cols ? head.reflections[lane].scale : T(0));
    // The tile's place is found again, so that no register holds it through the steps.
    if (!STREAMED) tile.move_to(opaque(rank), height);
    for_each_tile(panels, cols, false, [&] {
        tile.scale(factors);
        tile.store(panels[member], cols);
        if (keeps) tile.store(reflectors[member], cols);
    });
}
