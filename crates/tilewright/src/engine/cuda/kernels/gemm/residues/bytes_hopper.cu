// Products of bytes by wgmma. A cluster of two blocks takes a tile: each has half its rows, and brings half its columns
// to both. In a block, a producer keeps TMA ahead, and two consumer warpgroups take 64 rows each.
#include "bytes.cuh"
#include "hopper.cuh"

constexpr int CONSUMERS = 2, CONSUMER_ROWS = 64, CONSUMER_WARPS = CONSUMERS * WARPGROUP / WARP, MMA_CHUNKS = 2;

struct Stage {
    Brick a, b[2];
};

using Pipeline = Ring<Stage, STAGES>;

inline void produce(const Job& job, Pipeline& pipeline, u32 rank) {
    Watchdog watchdog(job.alarm);
    Pipeline::Cursor cursor;
    for_my_tasks(job, 2, [&](Task task) {
        const Brick *a = task.bricks(job, 0, rank), *b = task.bricks(job, 1, rank);
        for (u32 depth = 0; depth < job.bricks_deep; ++depth, cursor.advance()) {
            Stage& stage = pipeline.claim(cursor, watchdog);
            copy_bulk(&stage.a, a + depth, sizeof(Brick), pipeline.full[cursor.stage]);
            copy_bulk_to_pair(&stage.b[rank], b + depth, sizeof(Brick), pipeline.full[cursor.stage]);
        }
    });
}

inline void consume(const Job& job, Pipeline& pipeline, u32 rank, int consumer) {
    constexpr u32 CORE_BYTES = sizeof(Brick::cores[0][0]), GROUP_BYTES = sizeof(Brick::cores[0]);
    constexpr u64 TO_NEXT = MMA_CHUNKS * CORE_BYTES >> 4;
    Watchdog watchdog(job.alarm);
    Pipeline::Cursor cursor;
    // Both blocks' producers write to a stage.
    const auto release = [&](u32 stage) {
        if (threadIdx.x % WARP < 2) pipeline.empty[stage].arrive_in_block(threadIdx.x % WARP);
    };
    for_my_tasks(job, 2, [&](Task task) {
        u32 sums[128], previous = 0;
        for (u32 depth = 0; depth < job.bricks_deep; ++depth, cursor.advance()) {
            const Stage& stage = pipeline.await(cursor, watchdog);
            const u64 a =
                describe_cores(shared_address(stage.a.cores[consumer * CONSUMER_ROWS / 8]), CORE_BYTES, GROUP_BYTES);
            const u64 b = describe_cores(shared_address(stage.b), CORE_BYTES, GROUP_BYTES);
            wgmma_fence();
#pragma unroll
            for (int step = 0; step < CHUNKS / MMA_CHUNKS; ++step) {
                wgmma_64x256x32<OF_MAGNITUDES>(sums, a + step * TO_NEXT, b + step * TO_NEXT, depth > 0 || step > 0);
            }
            wgmma_commit();
            wgmma_wait<1>();
            if (depth > 0) release(previous);
            previous = cursor.stage;
        }
        wgmma_wait<0>(sums);
        release(previous);
        Finisher finisher(job, task);
#pragma unroll
        for (int group = 0; group < TILE / GROUP_COLS; ++group) {
            finisher.finish(sums + group * CHUNK, rank * CONSUMER_WARPS + threadIdx.x / WARP, group);
        }
        finisher.count_doubts(job, task);
    });
}

extern "C" __global__ void __launch_bounds__(CONSUMERS* WARPGROUP + WARP, 1)
    multiply_bytes(const __grid_constant__ Job job) {
    extern __shared__ __align__(128) Pipeline shared[];
    Pipeline& pipeline = shared[0];
    overlap_with_neighbours();
    if (blockIdx.x / 2 >= count_tasks(job)) return;
    pipeline.initialise(2 * CONSUMER_WARPS);
    sync_cluster();
    // The shuffle tells the compiler that a whole warp takes the same branch.
    const int role = __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP, 0);
    if (role < CONSUMERS) {
        consume(job, pipeline, rank_in_cluster(), role);
    } else if (threadIdx.x % WARP == 0) {
        produce(job, pipeline, rank_in_cluster());
    }
    sync_cluster();  // The other block may still arrive at this one's barriers.
}
