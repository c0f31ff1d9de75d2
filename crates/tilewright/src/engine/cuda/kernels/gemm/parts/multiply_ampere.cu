// The product of parts by mma.sync. A warp takes two strips by half the columns, which needs less of shared memory's
// bandwidth than one whole strip, and trades with its neighbour at the end.
#include "ampere.cuh"
#include "multiply.cuh"

constexpr int ACROSS = PANEL / 2 / 16, HALF = 8 * ACROSS;
constexpr Terms TERMS = IS_HALVES ? Terms::F16 : Terms::BF16;
static_assert(THREADS == STRIPS * WARP, "a warp for each strip");

union Shared {
    Stage stages[STAGES];
    struct {
        f32 traded[STRIPS][HALF][WARP];
        WarpStrip strips[STRIPS];
    };
};
static_assert(sizeof(Shared) == STAGES * sizeof(Stage), "the host makes this much room");

inline void fetch_chunks(Chunk (&to)[STAGE_CHUNKS], const Chunk* from) {
#pragma unroll
    for (int first = 0; first < sizeof(to) / 16; first += THREADS) {
        fetch_pack(reinterpret_cast<float4*>(to) + threadIdx.x + first,
                   reinterpret_cast<const float4*>(from) + threadIdx.x + first);
    }
}

// As with wgmma, the main term leaves the tensor cores after every stage, and the cross terms stay.
inline void multiply_tile(const Job& job, const Tile& tile, Shared& shared, f32 (&main)[2][HALF]) {
    const int warp = threadIdx.x / WARP, row = warp / 2 * 2 * STRIP_ROWS, col = warp % 2 * (PANEL / 2);
    const Chunk *from_a = tile.chunks(job, 0), *from_b = tile.chunks(job, 1);
    const Pointee in_a(false), in_b(true);
    f32 cross[2][HALF] = {};
    const auto fill = [&](Stage& stage, u32 index) {
        fetch_chunks(stage.a, from_a + index * STAGE_CHUNKS), fetch_chunks(stage.b, from_b + index * STAGE_CHUNKS);
    };
    for_each_stage(shared.stages, job.chunks_per_panel / STAGE_CHUNKS, fill, [&](const Stage& stage, auto refill) {
        constexpr int STEPS = STAGE_CHUNKS / MMA_CHUNKS;
        Fragment a[STEPS][2][PARTS];
#pragma unroll
        for (int j = 0; j < ACROSS; ++j) {
            f32 partial[2][8] = {};
#pragma unroll
            for (int step = 0; step < STEPS; ++step) {
                Fragment b[PARTS];
#pragma unroll
                for (int part = 0; part < PARTS; ++part) {
                    b[part] = Fragment(&stage.b[step * MMA_CHUNKS + in_b.chunk].parts[part][col + 16 * j + in_b.line]);
#pragma unroll
                    for (int i = 0; i < 2 && j == 0; ++i) {
                        a[step][i][part] = Fragment(
                            &stage.a[step * MMA_CHUNKS + in_a.chunk].parts[part][row + STRIP_ROWS * i + in_a.line]);
                    }
                }
#pragma unroll
                for (int pair = 0; pair < PARTS * PARTS; ++pair) {
#pragma unroll
                    for (int i = 0; i < 2 && pair / PARTS + pair % PARTS < PARTS; ++i) {
                        mma_16x16<TERMS>(pair == 0 ? partial[i] : cross[i] + 8 * j, a[step][i][pair / PARTS],
                                         b[pair % PARTS]);
                    }
                }
            }
            if (j == 0) refill();
#pragma unroll
            for (int v = 0; v < 16; ++v) main[v / 8][8 * j + v % 8] += partial[v / 8][v % 8];
        }
    });
#pragma unroll
    for (int v = 0; v < 2 * HALF; ++v)
        main[v / HALF][v % HALF] = fma(cross[v / HALF][v % HALF], 1 / LOW_SCALE, main[v / HALF][v % HALF]);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) multiply(const __grid_constant__ Job job) {
    extern __shared__ __align__(128) Shared memory[];
    Shared& shared = memory[0];
    overlap_with_neighbours();
    if (!job.is_due()) return;
    for_my_tiles(job, [&](u32 index) {
        const Tile tile(job, index);
        f32 halves[2][HALF] = {}, sums[2 * HALF];
        multiply_tile(job, tile, shared, halves);
        const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        const bool is_right = warp % 2;
        __syncthreads();
#pragma unroll
        for (int v = 0; v < HALF; ++v) shared.traded[warp ^ 1][v][lane] = is_right ? halves[0][v] : halves[1][v];
        __syncthreads();
#pragma unroll
        for (int v = 0; v < HALF; ++v) {
            const f32 given = shared.traded[warp][v][lane];
            sums[v] = is_right ? given : halves[0][v], sums[HALF + v] = is_right ? halves[1][v] : given;
        }
        finish_tile(job, tile, sums, shared.strips);
    });
}
