// Products of bytes by mma.sync. Two blocks take a tile, each with half its rows, and a warp takes 64 × 64 entries.
#include "ampere.cuh"
#include "bytes.cuh"

constexpr int WARP_LINES = 64, SQUARES = WARP_LINES / 16, STAGE_CHUNKS = CHUNKS / 2;
static_assert(THREADS == BRICK * TILE / (WARP_LINES * WARP_LINES) * WARP, "the warps cover half a tile");

// Half the steps of a brick of A, and of two of B.
struct Stage {
    Bytes cores[3 * BRICK / 8][STAGE_CHUNKS][8];

    Fragment fragment(int first_line, int step, Pointee own) const {
        return Fragment(&cores[first_line / 8 + own.line / 8][2 * step + own.chunk][own.line % 8]);
    }
};

// A magnitude's byte is the upper half of an f16.
inline Fragment widened(Fragment bytes, int half) {
#pragma unroll
    for (u32& core : bytes.cores) core = __byte_perm(core, 0, half ? 0x3414 : 0x2404);
    return bytes;
}

inline void multiply_task(const Job& job, Task task, Stage (&stages)[STAGES]) {
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, rank = blockIdx.x % 2;
    const int row = warp / (TILE / WARP_LINES) * WARP_LINES, col = warp % (TILE / WARP_LINES) * WARP_LINES;
    const Brick* const bricks[3] = {task.bricks(job, 0, rank), task.bricks(job, 1, 0), task.bricks(job, 1, 1)};
    const auto fill = [&](Stage& stage, u32 index) {
        // A brick's groups of eight lines have two halves each.
        const u32 first = index / 2 * (sizeof(Brick) / sizeof(Bytes)) + (2 * warp + index % 2) * WARP + lane;
#pragma unroll
        for (int group = 0; group < 3 * BRICK / 8; group += THREADS / WARP) {
            const Bytes* const from = reinterpret_cast<const Bytes*>(bricks[group / (BRICK / 8)]) + first;
            fetch_pack(stage.cores[group + warp][0] + lane, from + group % (BRICK / 8) * 2 * WARP);
        }
    };
    const Pointee in_a(false), in_b(true);
    u32 sums[SQUARES][8 * SQUARES] = {};
    for_each_stage(stages, 2 * job.bricks_deep, fill, [&](const Stage& stage, auto refill) {
#pragma unroll
        for (int step = 0; step < STAGE_CHUNKS / 2; ++step) {
            Fragment b[SQUARES];
#pragma unroll
            for (int j = 0; j < SQUARES; ++j) b[j] = stage.fragment(BRICK + col + 16 * j, step, in_b);
#pragma unroll
            for (int i = 0; i < SQUARES; ++i) {
                const Fragment a = stage.fragment(row + 16 * i, step, in_a);
#pragma unroll
                for (int turn = 0; turn < SQUARES * (1 + OF_MAGNITUDES); ++turn) {
                    const int j = turn % SQUARES, half = turn / SQUARES;
                    if (OF_MAGNITUDES) mma_16x16<Terms::F16>(sums[i] + 8 * j, widened(a, half), widened(b[j], half));
                    if (!OF_MAGNITUDES) mma_16x16<Terms::U8>(sums[i] + 8 * j, a, b[j]);
                }
                if (step == 0 && i == 1) refill();
            }
        }
    });
    Finisher finisher(job, task);
#pragma unroll
    for (int turn = 0; turn < SQUARES * WARP_LINES / GROUP_COLS; ++turn) {
        const int i = turn % SQUARES, group = turn / SQUARES;
        finisher.finish(sums[i] + group * CHUNK, (rank * BRICK + row) / STRIP_ROWS + i, col / GROUP_COLS + group);
    }
    finisher.count_doubts(job, task);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) multiply_bytes(const __grid_constant__ Job job) {
    extern __shared__ __align__(128) Stage stages[][STAGES];
    overlap_with_neighbours();
    for_my_tasks(job, 2, [&](Task task) { multiply_task(job, task, stages[0]); });
}
