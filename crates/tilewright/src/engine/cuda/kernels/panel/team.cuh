// How the blocks that share a panel of QR join a value for each column, and learn the pivot's row from the first block.
#pragma once
#include "meet.cuh"
#if CLUSTERED
#include "hopper.cuh"
#endif

// A value for each column.
using Line = T[WARP];

// One block, a cluster, or all of a cooperative launch.
struct Team {
    u32 blocks;
    Line* inboxes;  // in global memory, for a cooperative launch
    u32* arrivals;
    u32* alarm;
};

// Joins get(0) to get(count - 1), in four chains. Zero changes no join.
template <class Get, class Join>
T join_each(u32 count, Get get, Join join) {
    T chains[4] = {};
#pragma unroll 1
    for (u32 first = 0; first < count; first += 4) {
#pragma unroll
        for (int i = 0; i < 4; ++i) chains[i] = join(chains[i], first + i < count ? get(first + i) : T(0));
    }
    return join(join(chains[0], chains[1]), join(chains[2], chains[3]));
}

// Lives in shared memory.
struct alignas(16) Sums {
    Line pivot_row, of_warps[MOST_THREADS / WARP];
#if CLUSTERED
    // Each block's sums, and then the pivot's row. A block can be one round ahead of another.
    Line inboxes[2][MOST_BLOCKS + 1];
    Barrier arrived[2];
#endif

    struct Totals {
        T sum, pivot_row;
    };

    void start() {
        if (threadIdx.x < WARP) pivot_row[threadIdx.x] = T(0);
#if CLUSTERED
        if (threadIdx.x < 2) arrived[threadIdx.x].initialise(1);
        sync_cluster();
#endif
    }

    // Each lane brings its warp's value for one column. The first warp of each block gets the totals.
    template <class Join>
    Totals join(const Team& team, u32 round, T value, Join join) {
        const u32 thread = opaque(threadIdx.x), lane = thread % WARP, warp = thread / WARP, warps = blockDim.x / WARP;
        const auto in_block = [&](u32 col) {
            return join_each(warps, [&](u32 from) { return of_warps[from][col]; }, join);
        };
        of_warps[warp][lane] = value;
        __syncthreads();
#if CLUSTERED
        // Each warp serves some blocks. Its lanes gather packs, so that fewer messages reach each barrier.
        constexpr u32 PER_PACK = 16 / sizeof(T), PACKS = WARP / PER_PACK;
        using Values = Pack<T, PER_PACK>;
        Line* const slots = inboxes[round % 2];
        const u32 rank = rank_in_cluster(), pack = lane % PACKS;
        if (warp * PER_PACK < team.blocks) {
            const T sum = in_block(lane);
            Values values;
#pragma unroll
            for (u32 i = 0; i < PER_PACK; ++i) values.at[i] = shuffle(sum, pack * PER_PACK + i);
            const auto in = [&](Line& line) -> Values& { return reinterpret_cast<Values*>(line)[pack]; };
            for (u32 to = thread / PACKS; to < team.blocks; to += blockDim.x / PACKS) {
                send_to_block(true, to, in(slots[rank]), values, arrived[round % 2]);
                if (rank == 0) send_to_block(true, to, in(slots[MOST_BLOCKS]), in(pivot_row), arrived[round % 2]);
            }
        }
        if (warp > 0) return {};
        if (lane == 0) arrived[round % 2].arrive_expecting((team.blocks + 1) * sizeof(Line));
        Watchdog(team.alarm).wait_until([&] { return arrived[round % 2].has_received(round / 2 % 2); });
        return {join_each(team.blocks, [&](u32 from) { return slots[from][lane]; }, join), slots[MOST_BLOCKS][lane]};
#elif COOPERATIVE
        Line* const slots = team.inboxes + round % 2 * (team.blocks + 1);
        if (warp == 0) {
            slots[blockIdx.x][lane] = in_block(lane);
            if (blockIdx.x == 0) slots[team.blocks][lane] = pivot_row[lane];
            if (!meet(team.arrivals, (round + 1) * team.blocks)) *team.alarm = 1;
        }
        __syncthreads();
        // All warps read the blocks' sums, so that the loads are in flight together.
        const T top = __ldcg(&slots[team.blocks][lane]);
        const u32 count = (team.blocks + warps - 1 - warp) / warps;
        of_warps[warp][lane] =
            join_each(count, [&](u32 turn) { return __ldcg(&slots[turn * warps + warp][lane]); }, join);
        __syncthreads();
        return warp == 0 ? Totals{in_block(lane), top} : Totals{};
#else
        return warp == 0 ? Totals{in_block(lane), pivot_row[lane]} : Totals{};
#endif
    }
};
