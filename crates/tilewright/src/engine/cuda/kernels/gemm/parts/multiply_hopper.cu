// The product of parts by wgmma: the first parts' product, plus the cross terms that reach f32's precision.
// Blocks are persistent. In each, a producer keeps TMA ahead, and two consumer warpgroups take 64 rows of a tile each.
#include "hopper.cuh"
#include "multiply.cuh"

constexpr int CONSUMERS = 2, CONSUMER_ROWS = 64;
static_assert(PANEL == 128 && CONSUMERS * CONSUMER_ROWS == PANEL, "the tile is two 64 × 128 instructions");

// The strips follow it, unless the host has seen that packs fit all of C.
using Pipeline = Ring<Stage, STAGES>;

// All blocks reach their epilogues together, so C is called into L2 bit by bit during a tile's last stages. Any
// earlier, the factors would push it out again. `left` counts the stages after this one.
inline void prefetch_c(const Job& job, const Matrix<f32>& c, u32 left) {
    constexpr u32 MOST_TURNS = 8, LINE_VALUES = 128 / sizeof(f32), ROW_LANES = PANEL / LINE_VALUES;
    const u32 turns = max(1u, min(job.chunks_per_panel / STAGE_CHUNKS / 2, MOST_TURNS));
    if (job.beta == 0 || left >= turns || c.col_stride != 1) return;
    const u32 lane = threadIdx.x % WARP, col = lane % ROW_LANES * LINE_VALUES, each = ceil_div(u32(PANEL), turns);
    const u32 end = col < c.cols ? min((left + 1) * each, u32(clamp_count(c.rows, PANEL))) : 0;
#pragma unroll 1
    for (u32 row = left * each + lane / ROW_LANES; row < end; row += WARP / ROW_LANES) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(&c(row, col)));
    }
}

// One warp calls this.
inline void produce(const Job& job, Pipeline& pipeline) {
    Watchdog watchdog(job.alarm);
    Pipeline::Cursor cursor;
    for_my_tiles(job, [&](u32 index) {
        const Tile tile(job, index);
        const Chunk *a = tile.chunks(job, 0), *b = tile.chunks(job, 1);
        const Matrix<f32> c = tile.c(job);
        for (u32 chunk = 0; chunk < job.chunks_per_panel; chunk += STAGE_CHUNKS, cursor.advance()) {
            if (threadIdx.x % WARP == 0) {
                Stage& stage = pipeline.claim(cursor, watchdog);
                Barrier& full = pipeline.full[cursor.stage];
                copy_bulk(stage.a, a + chunk, sizeof(stage.a), full);
                copy_bulk(stage.b, b + chunk, sizeof(stage.b), full);
            }
            __syncwarp();
            prefetch_c(job, c, (job.chunks_per_panel - chunk) / STAGE_CHUNKS - 1);
        }
    });
}

// The tensor cores round toward zero, so the main term leaves them after every stage and is summed in ordinary f32,
// while they work on the cross terms. Those are at least 2^8 times smaller, and can stay.
inline void consume(const Job& job, Pipeline& pipeline, int consumer) {
    constexpr u32 LINE_BYTES = sizeof(Chunk::parts[0][0]);
    constexpr u64 TO_PART = sizeof(Chunk::parts[0]) >> 4, TO_NEXT = MMA_CHUNKS * sizeof(Chunk) >> 4;
    Watchdog watchdog(job.alarm);
    Pipeline::Cursor cursor;
    for_my_tiles(job, [&](u32 index) {
        f32 main[64] = {}, cross[64] = {}, partial[64] = {};
        for (u32 chunk = 0; chunk < job.chunks_per_panel; chunk += STAGE_CHUNKS, cursor.advance()) {
            const Stage& stage = pipeline.stages[cursor.stage];
            const u64 a = describe_cores(shared_address(&stage.a[0].parts[0][consumer * CONSUMER_ROWS]), sizeof(Chunk),
                                         8 * LINE_BYTES);
            const u64 b = describe_cores(shared_address(stage.b), sizeof(Chunk), 8 * LINE_BYTES);
            pipeline.await(cursor, watchdog);

            wgmma_fence();
#pragma unroll
            for (int step = 0; step < STAGE_CHUNKS / MMA_CHUNKS; ++step) {
                wgmma_64x128x16<IS_HALVES>(partial, a + step * TO_NEXT, b + step * TO_NEXT, step > 0);
            }
            wgmma_commit();
#pragma unroll
            for (int step = 0; step < STAGE_CHUNKS / MMA_CHUNKS; ++step) {
#pragma unroll
                for (int pair = 1; pair < PARTS * PARTS; ++pair) {
                    const int i = pair / PARTS, j = pair % PARTS;
                    if (i + j >= PARTS) continue;
                    wgmma_64x128x16<IS_HALVES>(cross, a + step * TO_NEXT + i * TO_PART,
                                               b + step * TO_NEXT + j * TO_PART, true);
                }
            }
            wgmma_commit();

            wgmma_wait<1>(partial);
#pragma unroll
            for (int i = 0; i < 64; ++i) main[i] += partial[i];
            wgmma_wait<0>(cross);
            if (threadIdx.x % WARP == 0) pipeline.empty[cursor.stage].arrive();
        }
#pragma unroll
        for (int i = 0; i < 64; ++i) main[i] = fma(cross[i], 1 / LOW_SCALE, main[i]);
        finish_tile(job, Tile(job, index), main, reinterpret_cast<WarpStrip*>(&pipeline + 1));
    });
}

extern "C" __global__ void __launch_bounds__((CONSUMERS + 1) * WARPGROUP, 1) multiply(const __grid_constant__ Job job) {
    extern __shared__ __align__(128) Pipeline shared[];
    Pipeline& pipeline = shared[0];
    overlap_with_neighbours();
    if (!job.is_due()) return;
    pipeline.initialise(CONSUMERS * WARPGROUP / WARP);
    __syncthreads();

    // The shuffle tells the compiler that a whole warp takes the same branch.
    const int role = __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP, 0);
    if (role == CONSUMERS) {
        give_up_registers<40>();
        if (threadIdx.x % WARPGROUP < WARP) produce(job, pipeline);
    } else {
        take_registers<232>();
        consume(job, pipeline, role);
    }
}
