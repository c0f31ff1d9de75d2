// Solves with small triangles, for any number of right sides.
#include "substitution.cuh"

struct Systems {
    System at[2];
};

// Each matrix has `strips` blocks. The first `teams` of a block solve, and any others only help to load the triangle.
extern "C" __global__ void __launch_bounds__(MOST_THREADS,
                                             on_hopper(BANDS * SIDES * sizeof(T) > 64 || IS_COMPLEX ? 1 : 2))
    solve_lower(const __grid_constant__ Systems systems, u32 strips, u32 teams) {
    extern __shared__ Pair memory[];
    overlap_with_neighbours();
    const System& system = systems.at[blockIdx.y];
    const Diagonal diagonal = system.diagonal;
    const u32 team = threadIdx.x / TEAM;
    const Matrix<T> b = system.sides[blockIdx.x / strips];
    const i64 left = (i64(blockIdx.x % strips) * teams + team) * SIDES;
    const int sides = team < teams ? clamp_count(b.cols - left, SIDES) : 0, rows = b.rows, member = threadIdx.x % TEAM;

    Pair x[BANDS][SIDES] = {};
    const auto for_each_entry = [&](auto visit) {
        const i64 stride = opaque(b.row_stride);
        T* entry = &b(2 * member, left);
#pragma unroll
        for (int band = 0; band < BANDS; ++band, entry += BAND * stride) {
#pragma unroll
            for (int i = 0; i < 2 * SIDES; ++i) {
                const bool exists = band * BAND + 2 * member + i % 2 < rows && i / 2 < sides;
                if (exists) visit(x[band][i / 2].at[i % 2], entry[i % 2 * stride + i / 2 * b.col_stride]);
            }
        }
    };
    for_each_entry([&](T& mine, T& entry) { mine = conj_if(system.is_conjugated, entry); });
    const Triangle triangle(memory[0].at, system.lowers[blockIdx.x / strips]);
    await_fetches();
    __syncthreads();
    if (__all_sync(ALL_LANES, sides == 0)) return;

    solve_bands(triangle, x, rows, diagonal,
                [&](int band, int row) { return divisor_of(triangle, band, row, rows, diagonal); });
    for_each_entry([&](T& mine, T& entry) { entry = conj_if(system.is_conjugated, mine); });
}
