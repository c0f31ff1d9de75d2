// Finds the shifts that balance the factors of a long product, before they are measured.
#include "balance.cuh"
#include "parts.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) balance(const __grid_constant__ Job job) {
    __shared__ Samples samples;
    overlap_with_neighbours();
    for (u32 stretch = blockIdx.x; stretch < job.patches_deep() * (PATCH_DEPTH / SAMPLED_STEPS); stretch += gridDim.x) {
        const int shift = samples.find_shift(job.sides[Samples::side()].values.first, stretch);
        const u32 step = stretch * SAMPLED_STEPS + threadIdx.x;
        if (threadIdx.x >= SAMPLED_STEPS) continue;
        job.shifts[step] = shift;
        if (shift != 0) job.is_shifted[step / PATCH_DEPTH] = 1;
    }
}
