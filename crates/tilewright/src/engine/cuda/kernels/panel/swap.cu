// Row exchanges. A run of them moves at most twice as many rows, so it becomes one gather.
#include "common.cuh"

constexpr int RUN = THREADS / 2;

struct Move {
    i64 from, to;
};

// Thread j < RUN finds the row that ends up at j, and thread RUN + j where row j goes if it leaves the run.
inline Move find_move(const i64* distances, int len) {
    __shared__ i64 partners[RUN];
    __shared__ bool stays[RUN];
    const int row = threadIdx.x % RUN;
    const bool arrives = threadIdx.x < len, may_leave = threadIdx.x >= RUN && row < len;
    if (arrives) {
        partners[row] = row + distances[row];
        stays[row] = false;
    }
    __syncthreads();
    Move move{row, row};
    if (arrives) {
        move.from = partners[row];
#pragma unroll 8
        for (int step = min(len, row / WARP * WARP + WARP) - 1; step >= 0; --step) {
            if (partners[step] == move.from & step < row) move.from = step;
        }
        if (move.from < len) stays[move.from] = true;
    }
    __syncthreads();
    if (may_leave && !stays[row]) {
        while (move.to < len) move.to = partners[move.to];
    }
    return move;
}

// A block applies every exchange to a strip of STRIP columns of one matrix.
extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(2))
    swap_rows(Batch<T> batch, Batch<const i64> pivots, bool backward) {
    __shared__ Move moves[THREADS];
    overlap_with_neighbours();
    const u32 strips = ceil_div(batch.first.cols, i64(STRIP)), index = blockIdx.x / strips;
    const i64 col = i64(blockIdx.x % strips) * STRIP + threadIdx.x % STRIP;
    const i64 steps = pivots.first.rows, runs = ceil_div(steps, i64(RUN)), stride = batch.first.row_stride;
    const bool exists = col < batch.first.cols;

    for (i64 run = 0; run < runs; ++run) {
        const i64 top = (backward ? runs - 1 - run : run) * RUN;
        const Move mine = find_move(pivots[index].origin + top, clamp_count(steps - top, RUN));
        moves[threadIdx.x] =
            backward ? Move{mine.to * stride, mine.from * stride} : Move{mine.from * stride, mine.to * stride};
        __syncthreads();

        T* const column = &batch[index](top, col);
        T values[STRIP];
#pragma unroll
        for (int pass = 0; pass < STRIP; ++pass) {
            const Move move = moves[(pass * THREADS + threadIdx.x) / STRIP];
            if (exists && move.from != move.to) values[pass] = column[move.from];
        }
        __syncthreads();
#pragma unroll
        for (int pass = 0; pass < STRIP; ++pass) {
            const Move move = moves[(pass * THREADS + threadIdx.x) / STRIP];
            if (exists && move.from != move.to) column[move.to] = values[pass];
        }
    }
}
