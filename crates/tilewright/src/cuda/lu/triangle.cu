// Solves with a small triangle. Each warp takes SIDES right sides.
#include "triangle.cuh"

extern "C" __global__ void __launch_bounds__(MOST_THREADS, 2)
    solve_lower(Batch<const T> lowers, Diagonal diagonal, Batch<T> batch) {
    extern __shared__ T memory[];
    overlap_with_neighbours();
    const u32 warps = blockDim.x / WARP, strips = ceil_div(batch.first.cols, i64(warps * SIDES));
    const Matrix<T> b = batch[blockIdx.x / strips];
    const Triangle triangle(memory, lowers[blockIdx.x / strips]);

    const i64 left = (i64(blockIdx.x % strips) * warps + threadIdx.x / WARP) * SIDES;
    const int sides = clamp_count(b.cols - left, SIDES), rows = b.rows;
    T x[BANDS][SIDES] = {};
    const auto for_each_entry = [&](auto visit) {
        const int lane = opaque(threadIdx.x) % WARP;
#pragma unroll
        for (int i = 0; i < BANDS * SIDES; ++i) {
            const int row = i / SIDES * WARP + lane, side = i % SIDES;
            if (row < rows && side < sides) visit(x[i / SIDES][side], b(row, left + side));
        }
    };
    for_each_entry([](T& mine, T& entry) { mine = entry; });
    await_fetches();
    __syncthreads();
    if (sides == 0) return;
    triangle.substitute(x, diagonal);
    for_each_entry([](T& mine, T& entry) { entry = mine; });
}
