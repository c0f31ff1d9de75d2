// Factors a panel of any height and at most LEAF columns. Each block owns a slab of rows, in shared memory if it fits.
// For each column, every block offers its best row to all the others through global memory, so a column costs one
// exchange.
#include "meet.cuh"
#include "pivot.cuh"

constexpr int WARPS = THREADS / WARP;
constexpr int PITCH = LEAF + 1;  // odd, so that threads on different rows use different banks
static_assert(LEAF <= WARP, "one warp moves a row");

using Entry = CandidateAt<i64>;

struct Offer {
    Entry candidate;
    T row[LEAF];
};

inline Entry best_in_warp(Entry mine) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        const Entry other = shuffle(mine, threadIdx.x % WARP ^ distance);
        if (other.beats(mine)) mine = other;
    }
    return mine;
}

inline void copy_slab(Matrix<T> from, Matrix<T> to, bool runs_down) {
    const int rows = from.rows, cols = from.cols;
#pragma unroll 8
    for (int index = threadIdx.x; index < rows * cols; index += THREADS) {
        const int row = runs_down ? index % rows : index / cols, col = runs_down ? index / rows : index % cols;
        to(row, col) = from(row, col);
    }
}

// `offers` has room for two rounds of gridDim.x + 1 offers: one from each block, and the row on the diagonal. A block
// can be at most one round ahead of another. Block 0 owns every row on the diagonal, since slab_rows >= LEAF.
template <bool CACHED>
void factor(Matrix<T> panel, i64* pivots, i64 slab_rows, Offer* offers, u32* arrivals, u32* alarm) {
    extern __shared__ T cache[];
    __shared__ Entry warp_best[WARPS];
    __shared__ T pivot_row[LEAF];
    __shared__ bool all_met;

    const int width = panel.cols, lane = threadIdx.x % WARP;
    const i64 first = blockIdx.x * slab_rows, rows = min(slab_rows, panel.rows - first);
    const Matrix<T> own{&panel(first, 0), rows, width, panel.row_stride, panel.col_stride};
    const Matrix<T> slab = CACHED ? Matrix<T>{cache, rows, width, PITCH, 1} : own;
    if (CACHED) copy_slab(own, slab, panel.runs_down());
    __syncthreads();

    for (int j = 0; j < width; ++j) {
        Entry best = Entry::none();
        for (i64 row = threadIdx.x; row < rows; row += THREADS) {
            const Entry mine{size_of(slab(row, j)), first + row};
            if (mine.position >= j && mine.beats(best)) best = mine;
        }
        best = best_in_warp(best);
        if (lane == 0) warp_best[threadIdx.x / WARP] = best;
        __syncthreads();

        if (threadIdx.x < WARP) {
            Offer* round = offers + j % 2 * (gridDim.x + 1);
            best = best_in_warp(warp_best[lane % WARPS]);
            if (lane == 0) round[blockIdx.x].candidate = best;
            if (lane < width && best.position >= 0) round[blockIdx.x].row[lane] = slab(best.position - first, lane);
            if (lane < width && blockIdx.x == 0) round[gridDim.x].row[lane] = slab(j, lane);

            const bool met = meet(arrivals, (j + 1) * gridDim.x);
            for (int block = lane; block < gridDim.x; block += WARP) {
                const Entry other{__ldcg(&round[block].candidate.value), __ldcg(&round[block].candidate.position)};
                if (other.beats(best)) best = other;
            }
            best = best_in_warp(best);
            if (met && lane < width) {
                const int winner = best.position / slab_rows;
                const T displaced = __ldcg(&round[gridDim.x].row[lane]), chosen = __ldcg(&round[winner].row[lane]);
                if (blockIdx.x == winner) slab(best.position - first, lane) = displaced;
                if (blockIdx.x == 0) slab(j, lane) = chosen;
                pivot_row[lane] = chosen;
            }
            if (lane == 0) all_met = met;
            if (met && lane == 0 && blockIdx.x == 0) pivots[j] = best.position - j;
        }
        __syncthreads();
        if (!all_met) {
            if (blockIdx.x == 0 && threadIdx.x < width) pivots[threadIdx.x] = 0;
            *alarm = 1;
            return;
        }

        const Divisor pivot = pivot_divisor(pivot_row[j]);
        for (i64 row = threadIdx.x; row < rows; row += THREADS) {
            if (first + row <= j) continue;
            const T multiplier = pivot.divide(slab(row, j));
            slab(row, j) = multiplier;
#pragma unroll 8
            for (int col = j + 1; col < width; ++col) slab(row, col) = fma(-multiplier, pivot_row[col], slab(row, col));
        }
    }
    __syncthreads();
    if (CACHED) copy_slab(slab, own, panel.runs_down());
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    factor_cached(Matrix<T> panel, i64* pivots, i64 slab_rows, Offer* offers, u32* arrivals, u32* alarm) {
    factor<true>(panel, pivots, slab_rows, offers, arrivals, alarm);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    factor_in_place(Matrix<T> panel, i64* pivots, i64 slab_rows, Offer* offers, u32* arrivals, u32* alarm) {
    factor<false>(panel, pivots, slab_rows, offers, arrivals, alarm);
}
