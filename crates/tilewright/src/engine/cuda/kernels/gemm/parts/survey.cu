// Looks at SAMPLES lines of each factor before they are split. It balances the factors, and foresees whether the halves
// would leave many entries in doubt. Both choices affect speed alone: the results are judged either way.
#include "balance.cuh"
#include "parts.cuh"

static_assert(TOP_BIAS == 127 + MOST_SHIFT + 1, "the samples' exponents are tops");
constexpr int DEEPEST = 1000;

// An entry's largest term stands in for its value. Doubt must be spread over rows and columns to be worth skipping the
// halves, since a few doubtful lines cost only their own tiles.
inline void foresee(Verdict& verdict) {
    constexpr int HELD_BITS = 27, SAFE_BITS = 18;
    const int col = threadIdx.x, col_top = __ldcg(&verdict.sample_tops[1][col]);
    const auto has_tiny = [&](int side, int line) {
        return int(__ldcg(&verdict.sample_tops[side][line]) + __ldcg(&verdict.sample_depths[side][line])) - DEEPEST >
               HELD_BITS;
    };
    const int own_row_top = __ldcg(&verdict.sample_tops[0][col]);
    const u32 tiny_rows = __ballot_sync(ALL_LANES, has_tiny(0, col));
    const bool is_tiny_col = has_tiny(1, col);
    int terms[SAMPLES];
#pragma unroll
    for (int row = 0; row < SAMPLES; ++row) terms[row] = __ldcg(&verdict.sample_terms[row][col]);
    u32 rows = 0;
#pragma unroll
    for (int row = 0; row < SAMPLES; ++row) {
        const int tops = __shfl_sync(ALL_LANES, own_row_top, row) + col_top;
        rows |= u32(terms[row] > 0 && terms[row] < tops - SAFE_BITS && (is_tiny_col || tiny_rows >> row & 1)) << row;
    }
    const int spread = min(__popc(__reduce_or_sync(ALL_LANES, rows)), __popc(__ballot_sync(ALL_LANES, rows != 0)));
    if (col == 0) verdict.skips_halves = spread >= SAMPLES / 4;
}

extern "C" __global__ void __launch_bounds__(THREADS) survey(const __grid_constant__ Job job) {
    __shared__ Samples sampled;
    __shared__ bool is_last;
    constexpr int ROWS_EACH = SAMPLES * WARP / THREADS, SIDE_WARPS = THREADS / WARP / 2;
    constexpr u32 PATCH_STRETCHES = PATCH_DEPTH / SAMPLED_STEPS;
    const int side = Samples::side(), warp = threadIdx.x / WARP % SIDE_WARPS, lane = threadIdx.x % WARP;
    const int first_row = threadIdx.x / WARP * ROWS_EACH;
    auto& samples = sampled.own;
    int terms[ROWS_EACH] = {}, top = 0, least = DEEPEST;
    for (u32 stretch = blockIdx.x; stretch < job.patches_deep() * PATCH_STRETCHES; stretch += gridDim.x) {
        const int found = sampled.find_shift(job.sides[side].values.first, stretch);
        // The factors were complete before `clear` began, so they load while it is running.
        overlap_with_neighbours();
        // Factors that share their parts cannot be shifted apart.
        const int shift = job.sides[0].chunks != job.sides[1].chunks ? found : 0;
        if (threadIdx.x < SAMPLED_STEPS) job.shifts[stretch * SAMPLED_STEPS + lane] = shift;
        if (shift != 0) job.is_shifted[stretch / PATCH_STRETCHES] = 1;
        for (int i = warp; i < SAMPLES && shift != 0; i += SIDE_WARPS)
            samples[side][lane][i] += side == 0 ? shift : -shift;
        __syncthreads();
#pragma unroll 8
        for (int at = 0; at < SAMPLED_STEPS; ++at) {
#pragma unroll
            for (int i = 0; i < ROWS_EACH; ++i)
                terms[i] = max(terms[i], samples[0][at][first_row + i] + samples[1][at][lane]);
        }
        for (int at = warp; at < SAMPLED_STEPS; at += SIDE_WARPS) {
            const int exponent = samples[side][at][lane];
            top = max(top, exponent), least = exponent > 0 ? min(least, exponent) : least;
        }
        __syncthreads();
    }

    Verdict& verdict = *job.verdict;
#pragma unroll
    for (int i = 0; i < ROWS_EACH; ++i) atomicMax(&verdict.sample_terms[first_row + i][lane], terms[i]);
    atomicMax(&verdict.sample_tops[side][lane], top);
    atomicMax(&verdict.sample_depths[side][lane], DEEPEST - least);
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicAdd(&verdict.surveyed_blocks, 1) == gridDim.x - 1;
    __syncthreads();
    if (is_last && threadIdx.x < WARP) __threadfence(), foresee(verdict);
}
