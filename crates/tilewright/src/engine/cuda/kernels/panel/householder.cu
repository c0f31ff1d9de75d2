// Householder QR of a panel of at most WARP columns, in registers. The products of the pivot's column with every
// column give its norm, its reflector's effect on the columns to the right, and that reflector's products with those
// on the left. So a column costs one sum over all rows, and one exchange among the blocks that share them.
//
// Each column is scaled by a power of two first, so that no square overflows or underflows, and a reflector is scaled
// to its leading 1 only when it is stored.
#include "meet.cuh"
#if CLUSTERED
#include "hopper.cuh"
#endif

// A thread holds ROWS rows, SHARES apart, in BANDS columns, which are ACROSS apart.
constexpr int BANDS = 4, ACROSS = WARP / BANDS, SHARES = WARP / ACROSS, WARP_ROWS = ROWS * SHARES;
static_assert(WARP_ROWS >= WARP && SHARES == BANDS, "the first warp has every pivot's row, and ends with a sum a lane");

// A sum of squares below this is far under the rounding errors of its scaled column.
constexpr T NEGLIGIBLE = T(LEAST_NORMAL / UNIT_ROUNDOFF);
constexpr int MOST_EXPONENT = IS_F64 ? 1022 : 126;

// A value for each column.
using Line = T[WARP];

struct Shared {
    Line partial[MOST_THREADS / WARP], pivot_row, factors;
    // Each block's sums, and then the pivot's row. A block can be one round ahead of another.
    Line inboxes[2][CLUSTERED ? MOST_BLOCKS + 1 : 1];
};

// The blocks that share a panel: one, a cluster, or all of a cooperative launch.
struct Team {
    u32 blocks;
    Line* inboxes;  // in global memory, for a cooperative launch
    u32* arrivals;
    u32* alarm;
};

struct Totals {
    T sum, pivot_row;
};

// Joins the `values` of all the team's threads. The first warp of each block gets a column's totals in each lane.
template <class Join>
Totals join_all(Shared& shared, const Team& team, int round, const T (&values)[BANDS], Join join) {
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const auto halve = [&](T low, T high, int distance) {
        return join(lane & distance ? high : low, shuffle(lane & distance ? low : high, lane ^ distance));
    };
    const T even = halve(values[0], values[2], 2 * ACROSS), odd = halve(values[1], values[3], 2 * ACROSS);
    shared.partial[warp][lane] = halve(even, odd, ACROSS);
    __syncthreads();
    Totals totals{0, 0};
    if (warp == 0) {
#pragma unroll 4
        for (int other = 0; other < blockDim.x / WARP; ++other)
            totals.sum = join(totals.sum, shared.partial[other][lane]);
        totals.pivot_row = shared.pivot_row[lane];
    }
#if CLUSTERED
    Line* const inboxes = shared.inboxes[round % 2];
    const u32 rank = rank_in_cluster();
    if (warp == 0) {
        for (u32 to = 0; to < team.blocks; ++to) {
            Line* const theirs = in_block(inboxes, to);
            theirs[rank][lane] = totals.sum;
            if (rank == 0) theirs[MOST_BLOCKS][lane] = totals.pivot_row;
        }
    }
    sync_cluster();
    if (warp == 0) {
        totals = {0, inboxes[MOST_BLOCKS][lane]};
#pragma unroll 4
        for (u32 from = 0; from < team.blocks; ++from) totals.sum = join(totals.sum, inboxes[from][lane]);
    }
#elif COOPERATIVE
    if (warp == 0) {
        Line* const inboxes = team.inboxes + round % 2 * (team.blocks + 1);
        inboxes[blockIdx.x][lane] = totals.sum;
        if (blockIdx.x == 0) inboxes[team.blocks][lane] = totals.pivot_row;
        if (!meet(team.arrivals, (round + 1) * team.blocks)) *team.alarm = 1;
        totals = {0, __ldcg(&inboxes[team.blocks][lane])};
#pragma unroll 8
        for (u32 from = 0; from < team.blocks; ++from) totals.sum = join(totals.sum, __ldcg(&inboxes[from][lane]));
    }
#endif
    return totals;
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

    // Calls `visit(own value, entry, row, column)`. Rows from WARP on are told only that they are so far down.
    template <class V, class Visit>
    void for_each(Matrix<V> matrix, Visit visit) {
        const int across = threadIdx.x % ACROSS;
        const i64 row_step = SHARES * opaque(matrix.row_stride), col_step = ACROSS * opaque(matrix.col_stride);
        V* row = &matrix(first, across);
#pragma unroll
        for (int r = 0; r < ROWS; ++r, row += row_step) {
#pragma unroll
            for (int band = 0; band < BANDS; ++band) {
                const int col = band * ACROSS + across;
                if (r * SHARES < rows && col < matrix.cols)
                    visit(a[r][band], row[band * col_step], top + r * SHARES, col);
            }
        }
    }

    template <class V>
    void load(Matrix<V> matrix) {
#pragma unroll
        for (int i = 0; i < ROWS * BANDS; ++i) a[i / BANDS][i % BANDS] = 0;
        for_each(matrix, [](T& mine, T entry, int, int) { mine = entry; });
    }

    // Row r's entry in column j, or zero on and above the diagonal.
    T below_diagonal(int r, int j) const {
        const T low = j & ACROSS ? a[r][1] : a[r][0], high = j & ACROSS ? a[r][3] : a[r][2];
        const T value = shuffle(j & 2 * ACROSS ? high : low, threadIdx.x % WARP / ACROSS * ACROSS + j % ACROSS);
        return top + r * SHARES > j ? value : T(0);
    }
};

// `reflectors` and `grams` have no origin unless they are wanted. A panel that is taller than the team's registers
// passes through them once for each column.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
    factor(Batch<const T> sources, Batch<T> panels, Batch<T> taus, Batch<T> reflectors, Batch<T> grams, Team team) {
    __shared__ Shared shared;
    await_previous_kernel();
    const u32 index = COOPERATIVE ? 0 : blockIdx.x / team.blocks, rank = blockIdx.x - index * team.blocks;
    const int lane = threadIdx.x % WARP, across = lane % ACROSS, cols = panels.first.cols;
    const i64 height = panels.first.rows, tiles = ceil_div(height, i64(blockDim.x / WARP * WARP_ROWS));
    const bool is_streamed = COOPERATIVE && tiles > team.blocks, leads = threadIdx.x < WARP;
    const bool keeps = reflectors.first.origin != nullptr;
    Tile tile;
    const auto for_each_tile = [&](bool is_stored, bool is_first, auto visit) {
        i64 which = rank;
        do {
            if (is_first || is_streamed) {
                tile.move_to(which, height);
                is_stored ? tile.load(panels[index]) : tile.load(sources[index]);
            }
            visit();
        } while (is_streamed && (which += team.blocks) < tiles);
    };
    // The first warp gives each column a factor.
    T factors[BANDS];
    const auto publish = [&](T factor) {
        if (leads) shared.factors[lane] = factor;
        __syncthreads();
#pragma unroll
        for (int band = 0; band < BANDS; ++band) factors[band] = shared.factors[band * ACROSS + across];
    };

    T largest[BANDS] = {};
    if (leads) shared.pivot_row[lane] = 0;
    for_each_tile(false, true, [&] {
#pragma unroll
        for (int i = 0; i < ROWS * BANDS; ++i)
            largest[i % BANDS] = fmax(largest[i % BANDS], fabs(tile.a[i / BANDS][i % BANDS]));
    });
#if CLUSTERED
    sync_cluster();  // A block's shared memory can be written only once it has started.
#endif
    const T size = join_all(shared, team, 0, largest, [](T a, T b) { return fmax(a, b); }).sum;
    const int exponent = max(-MOST_EXPONENT, min(ilogb(size), MOST_EXPONENT));
    const T unscale = ldexp(T(1), exponent);
    publish(ldexp(T(1), -exponent));

    // In the first warp, what turns this lane's column into its reflector.
    T own_scale = 0;
    for (int j = 0; j < cols; ++j) {
        T dots[BANDS] = {};
        for_each_tile(j > 0, false, [&] {
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                const T previous = tile.below_diagonal(r, max(j - 1, 0));
#pragma unroll
                for (int band = 0; band < BANDS; ++band) {
                    T& entry = tile.a[r][band];
                    entry = j == 0 ? entry * factors[band] : fma(-previous, factors[band], entry);
                }
                const T current = tile.below_diagonal(r, j);
#pragma unroll
                for (int band = 0; band < BANDS; ++band) dots[band] = fma(current, tile.a[r][band], dots[band]);
            }
            if (tile.top < WARP) {
#pragma unroll
                for (int i = 0; i < WARP / SHARES * BANDS; ++i) {
                    if (tile.top + i / BANDS * SHARES == j)
                        shared.pivot_row[i % BANDS * ACROSS + across] = tile.a[i / BANDS][i % BANDS];
                }
            }
            if (is_streamed) {
                tile.for_each(panels[index], [&](T& mine, T& entry, int row, int) {
                    if (row > j) entry = mine;
                });
            }
        });
        const Totals totals = join_all(shared, team, j + 1, dots, [](T a, T b) { return a + b; });
        T factor = 0;
        if (leads) {
            const T alpha = shuffle(totals.pivot_row, j), squares = shuffle(totals.sum, j);
            const bool is_identity = squares <= NEGLIGIBLE;
            const T beta = is_identity ? alpha : -copysign(sqrt(fma(alpha, alpha, squares)), alpha);
            const T scale = is_identity ? T(0) : 1 / (alpha - beta), tau = is_identity ? T(0) : (beta - alpha) / beta;
            const T product = fma(scale, totals.sum, totals.pivot_row);
            if (lane == j) own_scale = scale;
            if (lane > j) factor = scale * (tau * product);
            if (rank == 0 && lane < cols) {
                if (lane >= j)
                    panels[index](j, lane) = unscale * (lane == j ? beta : fma(-tau, product, totals.pivot_row));
                if (lane == j) taus[index](j, 0) = tau;
                if (keeps && lane < j) grams[index](j, lane) = own_scale * product;
                if (keeps && lane == j) grams[index](j, j) = is_identity ? ldexp(T(1), IDENTITY_EXPONENT) : 1 / tau;
            }
        }
        publish(j + 1 < cols ? factor : own_scale);
    }

    for_each_tile(true, false, [&] {
#pragma unroll
        for (int i = 0; i < ROWS * BANDS; ++i) tile.a[i / BANDS][i % BANDS] *= factors[i % BANDS];
        tile.for_each(panels[index], [](T& mine, T& entry, int row, int col) {
            if (row > col) entry = mine;
        });
        if (keeps) {
            tile.for_each(reflectors[index],
                          [](T& mine, T& entry, int row, int col) { entry = row > col ? mine : T(row == col); });
        }
    });
}
