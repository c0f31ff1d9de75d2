// Factors many matrices of at most ORDER rows and columns. A lane holds a row in registers, so a warp takes
// WARP / ORDER matrices. Rows only note their position until they are written out.
#include "pivot.cuh"

// Visits a warp's entries, with neighbouring lanes along a row. `row` counts through all its matrices.
template <class V, class Visit>
void for_each_entry(Batch<V> batch, i64 first, int count, Visit visit) {
    constexpr int ROWS_PER_PASS = WARP / ORDER;
    const int col = threadIdx.x % ORDER, down = threadIdx.x % WARP / ORDER;
    const int rows = col < batch.first.cols ? batch.first.rows : 0;
    V* const column = &batch[first](0, col);
#pragma unroll
    for (int pass = 0; pass < ORDER; ++pass) {
        const int row = pass * ROWS_PER_PASS + down;
        V* const entry = column + row / ORDER * batch.stride + row % ORDER * batch.first.row_stride;
        visit(row, col, entry, row / ORDER < count && row % ORDER < rows);
    }
}

// `source` may be the same memory as `target`.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
    factor(Batch<const T> source, Batch<T> target, Batch<i64> pivots, i64 len) {
    __shared__ T tiles[THREADS / WARP][WARP][ORDER + 1];
    await_previous_kernel();
    const u32 lane = threadIdx.x % WARP, home = lane % ORDER;
    const i64 first = (grid_thread() - lane) / ORDER;
    const int count = clamp_count(len - first, WARP / ORDER), steps = pivots.first.rows;
    auto& tile = tiles[threadIdx.x / WARP];

    for_each_entry(source, first, count,
                   [&](int row, int col, const T* entry, bool exists) { fetch(tile[row][col], entry, exists); });
    await_fetches();
    __syncwarp();
    T row[ORDER];
#pragma unroll
    for (int col = 0; col < ORDER; ++col) row[col] = tile[lane][col];

    const u32 rows = lane / ORDER < count ? target.first.rows : 0;
    u32 position = home, distance = 0;
#pragma unroll
    for (int step = 0; step < ORDER; ++step) {
        if (step == steps) break;
        const bool is_eligible = position < rows && position >= step;
        const int best = best_lane<ORDER>(key_of<WARP>(row[step], is_eligible), [&] {
            return is_eligible ? Candidate{row[step], int(position)} : Candidate::none();
        });
        const u32 partner = shuffle(position, best);
        if (home == step) distance = partner - step;
        position = position == partner ? step : position == step ? partner : position;

        const Divisor pivot = Divisor::of_pivot(shuffle(row[step], best));
        const bool is_below = position > step && position < rows;
        if (is_below) row[step] = pivot.divide(row[step]);
#pragma unroll
        for (int col = step + 1; col < ORDER; ++col) {
            const T above = shuffle(row[col], best);
            if (is_below) row[col] = fma(-row[step], above, row[col]);
        }
    }

    __syncwarp();
#pragma unroll
    for (int col = 0; col < ORDER; ++col) tile[lane - home + position][col] = row[col];
    __syncwarp();
    for_each_entry(target, first, count, [&](int row, int col, T* entry, bool exists) {
        if (exists) *entry = tile[row][col];
    });
    if (rows > 0 && home < steps) pivots[first + lane / ORDER].origin[home] = distance;
}
