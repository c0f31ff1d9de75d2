// Factors, and solves with, many matrices of at most ORDER rows and columns. A lane holds a row in registers, so a warp
// takes WARP / ORDER matrices. Rows only note their position until they are written out.
#include "pivot.cuh"
#include "summary.cuh"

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

// A warp's matrices, one below the other.
using Tile = T[WARP][ORDER + 1];

inline void load(Tile& tile, Batch<const T> batch, i64 first, int count) {
    for_each_entry(batch, first, count,
                   [&](int row, int col, const T* entry, bool exists) { fetch(tile[row][col], entry, exists); });
    await_fetches();
    __syncwarp();
}

// `source` may be the same memory as `target`. `summaries` may be null.
extern "C" __global__ void __launch_bounds__(THREADS, IS_COMPLEX ? 2 : 4)
    factor(Batch<const T> source, Batch<T> target, Batch<i64> pivots, i64 len, Summary* summaries) {
    __shared__ Tile tiles[THREADS / WARP];
    __shared__ f64 sums[THREADS];
    overlap_with_neighbours();
    const u32 lane = threadIdx.x % WARP, own = lane % ORDER;
    const i64 first = (grid_thread() - lane) / ORDER;
    const int count = clamp_count(len - first, WARP / ORDER), steps = pivots.first.rows;
    auto& tile = tiles[threadIdx.x / WARP];

    load(tile, source, first, count);
    if (summaries) {
        f64 sum = 0;
#pragma unroll
        for (int row = 0; row < ORDER; ++row) sum += modulus(tile[lane - own + row][own]);
        sums[threadIdx.x] = sum;
    }
    T row[ORDER];
#pragma unroll
    for (int col = 0; col < ORDER; ++col) row[col] = tile[lane][col];

    const u32 rows = lane / ORDER < count ? target.first.rows : 0;
    u32 position = own, distance = 0;
#pragma unroll
    for (int step = 0; step < ORDER; ++step) {
        if (step == steps) break;
        const bool is_eligible = position < rows && position >= step;
        const int best = best_lane<ORDER>(key_of<WARP>(size_of(row[step]), is_eligible), [&] {
            return is_eligible ? Candidate{size_of(row[step]), int(position)} : Candidate::none();
        });
        const u32 partner = shuffle(position, best);
        if (own == step) distance = partner - step;
        position = position == partner ? step : position == step ? partner : position;

        const Divisor pivot = pivot_divisor(shuffle(row[step], best));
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
    for (int col = 0; col < ORDER; ++col) tile[lane - own + position][col] = row[col];
    __syncwarp();
    for_each_entry(target, first, count, [&](int row, int col, T* entry, bool exists) {
        if (exists) *entry = tile[row][col];
    });
    if (rows > 0 && own < steps) pivots[first + lane / ORDER].origin[own] = distance;
    if (!summaries) return;

    Real top = 0;
#pragma unroll
    for (int row = 0; row < ORDER; ++row) top = fmax(top, row <= own ? largest_part(tile[lane - own + row][own]) : 0);
    Tally tally;
    if (own < steps) tally.add(own, tile[lane][own], distance != 0, sums[threadIdx.x], top, true);
    tally.write<ORDER>(summaries, first + lane / ORDER, len);
}

// Solves from the factors, SIDES right sides at a time. With no origin, `sides` stands for the identity. It may be the
// same memory as `solutions`.
extern "C" __global__ void __launch_bounds__(THREADS, IS_COMPLEX ? 2 : 3)
    substitute(Batch<const T> factors, Batch<const i64> pivots, Batch<const T> sides, Batch<T> solutions, i64 len,
               bool is_transposed) {
    constexpr int SIDES = 4;
    __shared__ Tile tiles[THREADS / WARP];
    await_previous_kernel();
    const int lane = threadIdx.x % WARP, own = lane % ORDER, top = lane - own, n = factors.first.rows;
    const i64 first = (grid_thread() - lane) / ORDER, index = first + lane / ORDER;
    const bool exists = index < len && own < n;
    auto& tile = tiles[threadIdx.x / WARP];
    const int partner = exists ? own + pivots[index](own, 0) : own;
    load(tile, factors, first, clamp_count(len - first, WARP / ORDER));

    // The row of A that the exchanges brought to this lane's place.
    int origin = own;
    for (int step = n - 1; step >= 0; --step) {
        const int other = shuffle(partner, top + step);
        origin = origin == step ? other : origin == other ? step : origin;
    }
    const int from = is_transposed ? own : origin, to = is_transposed ? origin : own;
    const T* const row = is_transposed ? &tile[top][own] : tile[lane];
    const int pitch = is_transposed ? ORDER + 1 : 1;
    const Divisor pivot(exists ? tile[lane][own] : T(1));

    for (int left = 0; left < solutions.first.cols; left += SIDES) {
        const int cols = exists ? solutions.first.cols - left : 0;
        T x[SIDES];
#pragma unroll
        for (int i = 0; i < SIDES; ++i)
            x[i] = i >= cols ? T(0) : sides.first.origin ? sides[index](from, left + i) : T(from == left + i);
        // U comes first in the transposed system, and it is the triangle that has the pivots.
        const auto sweep = [&](int start, int direction, auto solve) {
#pragma unroll 2
            for (int step = start, steps = 1; steps < n; step += direction, ++steps) {
                const T weight = row[step * pitch];
#pragma unroll
                for (int i = 0; i < SIDES; ++i) {
                    const T known = shuffle(solve(x[i]), top + step);
                    if ((own - step) * direction > 0) x[i] = fma(-weight, known, x[i]);
                }
            }
#pragma unroll
            for (int i = 0; i < SIDES; ++i) x[i] = solve(x[i]);
        };
        const auto with_pivots = [&](T value) { return pivot.divide(value); };
        if (is_transposed) sweep(0, 1, with_pivots);
        sweep(is_transposed ? n - 1 : 0, is_transposed ? -1 : 1, [](T value) { return value; });
        if (!is_transposed) sweep(n - 1, -1, with_pivots);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < SIDES; ++i) {
            if (i < cols) solutions[index](to, left + i) = x[i];
        }
    }
}
