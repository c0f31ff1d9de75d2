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

// The same for the exchanges from `top` on.
inline Move find_move(Matrix<const i64> pivots, i64 top) {
    return find_move(pivots.origin + top, clamp_count(pivots.rows - top, RUN));
}

// A block applies every exchange to a strip of STRIP columns of one matrix. `move_of(index, run)` waits for the block.
template <class MoveOf>
void exchange(Batch<T> batch, u32 runs, bool backward, MoveOf move_of) {
    __shared__ Move moves[THREADS];
    const u32 strips = ceil_div(batch.first.cols, i64(STRIP)), index = blockIdx.x / strips;
    const i64 col = i64(blockIdx.x % strips) * STRIP + threadIdx.x % STRIP, stride = batch.first.row_stride;
    const bool exists = col < batch.first.cols;

    for (u32 done = 0; done < runs; ++done) {
        const u32 run = backward ? runs - 1 - done : done;
        const Move mine = move_of(index, run);
        moves[threadIdx.x] =
            backward ? Move{mine.to * stride, mine.from * stride} : Move{mine.from * stride, mine.to * stride};
        __syncthreads();

        T* const column = &batch[index](i64(run) * RUN, col);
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

extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(2))
    swap_rows(Batch<T> batch, u32 runs, bool backward, Batch<const i64> pivots) {
    overlap_with_neighbours();
    exchange(batch, runs, backward,
             [&](u32 index, u32 run) { return find_move(pivots[opaque(index)], i64(run) * RUN); });
}

// Finding a run's moves takes far longer than making them, and all runs can be searched at once. A block takes one.
extern "C" __global__ void __launch_bounds__(THREADS) plan_moves(Batch<const i64> pivots, u32 runs, Move* plan) {
    overlap_with_neighbours();
    plan[grid_thread()] = find_move(pivots[blockIdx.x / runs], i64(blockIdx.x % runs) * RUN);
}

extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(2))
    follow_plan(Batch<T> batch, u32 runs, bool backward, const Move* plan) {
    overlap_with_neighbours();
    const int first = backward ? runs - 1 : 0, step = backward ? -1 : 1;
    Move next{};
    exchange(batch, runs, backward, [&](u32 index, u32 run) {
        const Move* const planned = plan + (i64(index) * runs + run) * THREADS + threadIdx.x;
        const Move mine = run == first ? *planned : next;
        if (run + step < runs) next = planned[step * THREADS];
        __syncthreads();
        return mine;
    });
}
