// The product of halves on the tensor cores: high·high + (high·low + low·high) / 2^11. Blocks are persistent. In each,
// a producer keeps TMA ahead, and two consumer warpgroups take 64 rows of a PANEL × PANEL tile each.
#include "halves.cuh"
#include "hopper.cuh"
#include "update.cuh"

constexpr int CONSUMERS = 2, CONSUMER_ROWS = 64;
constexpr int STAGE_CHUNKS = STAGE_DEPTH / CHUNK, MMA_CHUNKS = 16 / CHUNK;
static_assert(PANEL == 128 && CONSUMERS * CONSUMER_ROWS == PANEL, "the tile is two 64 × 128 instructions");

struct Stage {
    Chunk a[STAGE_CHUNKS], b[STAGE_CHUNKS];
};

struct Pipeline {
    Stage stages[STAGES];
    Barrier full[STAGES], empty[STAGES];
};

// One for each consumer warp follows the pipeline, unless the host has seen that packs fit all of C.
using WarpStrip = Strip<8, PANEL, 1, 2>;
static_assert(CONSUMERS * WARPGROUP / WARP * sizeof(WarpStrip) == STRIPS_BYTES, "the host makes this much room");

// A place in the ring of stages, and which of the barriers' alternating phases belongs to it.
struct Cursor {
    u32 stage = 0, parity = 0;

    void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

template <class Visit>
void for_my_tiles(const Halves& halves, Visit visit) {
    const TileOrder<PANEL, PANEL> order(halves.c.rows, halves.c.cols);
    for (u32 index = blockIdx.x; index < order.count(); index += gridDim.x) visit(order[index]);
}

inline void produce(const Halves& halves, Pipeline& pipeline) {
    Watchdog watchdog(halves.alarm);
    Cursor cursor;
    for_my_tiles(halves, [&](Corner corner) {
        const Chunk* a = halves.sides[0].chunks + corner.row / PANEL * halves.chunks_per_panel;
        const Chunk* b = halves.sides[1].chunks + corner.col / PANEL * halves.chunks_per_panel;
        for (u32 chunk = 0; chunk < halves.chunks_per_panel; chunk += STAGE_CHUNKS, cursor.advance()) {
            Stage& stage = pipeline.stages[cursor.stage];
            Barrier& full = pipeline.full[cursor.stage];
            // The phase before the first counts as finished, so the first round does not wait.
            watchdog.wait_until([&] { return pipeline.empty[cursor.stage].has_finished(cursor.parity ^ 1); });
            full.arrive_expecting(sizeof(Stage));
            copy_bulk(stage.a, a + chunk, sizeof(stage.a), full);
            copy_bulk(stage.b, b + chunk, sizeof(stage.b), full);
        }
    });
}

// Takes the lines' scales out of a thread's sums, and updates C. Each scale goes in as two square roots, so that
// nothing overflows or underflows unless the result does.
inline void finish_tile(const Halves& halves, Corner corner, const f32 (&main)[64], const f32 (&cross)[64],
                        WarpStrip* strips) {
    const int row = threadIdx.x % (CONSUMERS * WARPGROUP) / WARP * 16 + threadIdx.x % WARP / 4,
              col = threadIdx.x % 4 * 2;
    const auto root = [&](int side, i64 line) {
        return power_of_two(Line{__ldg(&halves.sides[side].lines[line].largest_bits)}.exponent() / 2);
    };
    const f32 row_roots[2] = {root(0, corner.row + row), root(0, corner.row + row + 8)};
    Pack<f32, 2> sums[2][16];
#pragma unroll
    for (int index = 0; index < 64; ++index) {
        const int j = index / 4, i = index / 2 % 2, v = index % 2;
        const f32 both = row_roots[i] * root(1, corner.col + 8 * j + col + v);
        sums[i][j].at[v] = fma(cross[index], 1 / LOW_SCALE, main[index]) * both * both;
    }
    update_tile<PANEL, PANEL, 2>(
        from_corner(halves.c, corner), halves.alpha, halves.beta, sums, [&](int i) { return row + 8 * i; },
        [&](int j) { return col + 8 * j; }, [&] { return strips; });
}

// The tensor cores round toward zero, so the main term leaves them after every stage and is summed in ordinary f32,
// while they work on the cross terms. Those are 2^11 times smaller, and can stay.
inline void consume(const Halves& halves, Pipeline& pipeline, int consumer) {
    constexpr u32 LINE_BYTES = sizeof(Chunk::high[0]);
    constexpr u64 TO_LOW = sizeof(Chunk::high) >> 4, TO_NEXT = MMA_CHUNKS * sizeof(Chunk) >> 4;
    Watchdog watchdog(halves.alarm);
    Cursor cursor;
    for_my_tiles(halves, [&](Corner corner) {
        f32 main[64] = {}, cross[64] = {}, partial[64] = {};
        for (u32 chunk = 0; chunk < halves.chunks_per_panel; chunk += STAGE_CHUNKS, cursor.advance()) {
            const Stage& stage = pipeline.stages[cursor.stage];
            const u64 a = describe_cores(shared_address(&stage.a[0].high[consumer * CONSUMER_ROWS]), sizeof(Chunk),
                                         8 * LINE_BYTES);
            const u64 b = describe_cores(shared_address(stage.b), sizeof(Chunk), 8 * LINE_BYTES);
            watchdog.wait_until([&] { return pipeline.full[cursor.stage].has_finished(cursor.parity); });

            wgmma_fence();
#pragma unroll
            for (int step = 0; step < STAGE_CHUNKS / MMA_CHUNKS; ++step) {
                wgmma_64x128x16(partial, a + step * TO_NEXT, b + step * TO_NEXT, step > 0);
            }
            wgmma_commit();
#pragma unroll
            for (int step = 0; step < STAGE_CHUNKS / MMA_CHUNKS; ++step) {
                wgmma_64x128x16(cross, a + step * TO_NEXT, b + step * TO_NEXT + TO_LOW, true);
                wgmma_64x128x16(cross, a + step * TO_NEXT + TO_LOW, b + step * TO_NEXT, true);
            }
            wgmma_commit();

            wgmma_wait<1>(partial);
#pragma unroll
            for (int i = 0; i < 64; ++i) main[i] += partial[i];
            wgmma_wait<0>(cross);
            if (threadIdx.x % WARP == 0) pipeline.empty[cursor.stage].arrive();
        }
        finish_tile(halves, corner, main, cross, reinterpret_cast<WarpStrip*>(&pipeline + 1));
    });
}

extern "C" __global__ void __launch_bounds__((CONSUMERS + 1) * WARPGROUP, 1)
    multiply(const __grid_constant__ Halves halves) {
    extern __shared__ __align__(128) Pipeline shared[];
    Pipeline& pipeline = shared[0];
    overlap_with_neighbours();
    if (halves.guard->use_native) return;
    if (threadIdx.x < STAGES) {
        pipeline.full[threadIdx.x].initialise(1);
        pipeline.empty[threadIdx.x].initialise(CONSUMERS * WARPGROUP / WARP);
        fence_for_tma();
    }
    __syncthreads();

    // The shuffle tells the compiler that a whole warp takes the same branch.
    const int role = __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP, 0);
    if (role == CONSUMERS) {
        give_up_registers<40>();
        if (threadIdx.x % WARPGROUP == 0) produce(halves, pipeline);
    } else {
        take_registers<232>();
        consume(halves, pipeline, role);
    }
}
