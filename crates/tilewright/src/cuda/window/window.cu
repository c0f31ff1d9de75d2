// Window sums from forward and backward scans. Nothing is subtracted, so a sum depends on its own window alone.
//
// Tiny windows are added up directly. Short windows: a tile is cut into segments of the window's width, and each window
// is a suffix of one segment plus a prefix of the next. Long windows: a suffix, a run of whole chunks, and a prefix.
// The runs are themselves window sums, over the chunks' totals.
#include "common.cuh"

using i128 = __int128;
using Input = INPUT;  // T, or Sum on the levels above the first
using Sum = SUM;      // T for floats; for integers, wide enough never to overflow

constexpr int WARPS = THREADS / WARP;
constexpr int TILE = 2 * CHUNK;
constexpr Sum NOTHING = -Sum(0);  // adding -0 changes no float, not even -0

struct Series {
    const Input* origin;
    i64 len, stride;

    Sum operator[](i64 index) const { return index < len ? Sum(origin[index * stride]) : NOTHING; }
};

struct Sums {
    Input* origin;
    i64 len;
    u64* first_overflow;

    Input narrow(i64 index, Sum sum) const {
        if (sizeof(Input) < sizeof(Sum) && Sum(Input(sum)) != sum) atomicMin(first_overflow, u64(index));
        return Input(sum);
    }

    void store(i64 index, Sum sum) const {
        if (index < len) origin[index] = narrow(index, sum);
    }
};

// The sum since the last restart, over some stretch of values.
struct Running {
    Sum sum;
    int restarted;

    Running then(Running next) const {
        return {next.restarted ? next.sum : sum + next.sum, restarted | next.restarted};
    }
};

// Scans over the first `lanes` lanes, in the order of `position`.
template <bool BACKWARD>
Running scan_warp(Running mine, int position, int lanes) {
#pragma unroll
    for (int distance = 1; distance < lanes; distance *= 2) {
        const Running before = shuffle(mine, int(threadIdx.x % WARP) + (BACKWARD ? distance : -distance));
        if (position >= distance) mine = before.then(mine);
    }
    return mine;
}

// Replaces the block's values, N to a thread, with running sums. Value i starts afresh if bit i of `restarts` is set.
template <bool BACKWARD, int N>
void scan_block(Sum (&values)[N], u32 restarts) {
    __shared__ Running warp_totals[WARPS];
    const int lane = BACKWARD ? WARP - 1 - threadIdx.x % WARP : threadIdx.x % WARP;
    const int warp = BACKWARD ? WARPS - 1 - threadIdx.x / WARP : threadIdx.x / WARP;

    Running mine{NOTHING, 0};
    u32 continues = 0;
#pragma unroll
    for (int step = 0; step < N; ++step) {
        const int i = BACKWARD ? N - 1 - step : step;
        mine = mine.then({values[i], int(restarts >> i & 1)});
        values[i] = mine.sum;
        continues |= u32(!mine.restarted) << i;
    }
    mine = scan_warp<BACKWARD>(mine, lane, WARP);
    if (lane == WARP - 1) warp_totals[warp] = mine;
    __syncthreads();

    const Running warps = scan_warp<false>(warp_totals[threadIdx.x % WARPS], threadIdx.x % WARP, WARPS);
    const Running earlier_warps = shuffle(warps, warp - 1);
    const Running earlier_lanes = shuffle(mine, int(threadIdx.x % WARP) + (BACKWARD ? 1 : -1));
    Running before = warp > 0 ? earlier_warps : Running{NOTHING, 0};
    if (lane > 0) before = before.then(earlier_lanes);
#pragma unroll
    for (int i = 0; i < N; ++i) {
        if (continues >> i & 1) values[i] = before.sum + values[i];
    }
    __syncthreads();
}

// For a contiguous, aligned series and width <= TINY. A thread makes one 16-byte pack of sums, from its own pack of
// values and the few after it, which its neighbours' loads have brought into L1.
extern "C" __global__ void __launch_bounds__(THREADS) tiny_windows(Series series, int width, Sums sums) {
    constexpr int N = 16 / sizeof(Input), PACKS = ceil_div(N + TINY - 1, N);
    using Values = Pack<Input, N>;
    const i64 first = grid_thread() * N;
    if (first + PACKS * N > series.len) {
        for (i64 window = first; window < min(first + N, sums.len); ++window) {
            Sum sum = NOTHING;
            for (int tap = 0; tap < width; ++tap) sum += series[window + tap];
            sums.store(window, sum);
        }
        return;
    }

    Values held[PACKS] = {};
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack) {
        if (pack * N < N + width - 1) held[pack] = reinterpret_cast<const Values*>(series.origin + first)[pack];
    }
    Sum totals[N];
#pragma unroll
    for (int i = 0; i < N; ++i) totals[i] = held[0].at[i];
#pragma unroll
    for (int tap = 1; tap < TINY; ++tap) {
        if (tap >= width) break;
#pragma unroll
        for (int i = 0; i < N; ++i) totals[i] += held[(i + tap) / N].at[(i + tap) % N];
    }
    Values result;
#pragma unroll
    for (int i = 0; i < N; ++i) result.at[i] = sums.narrow(first + i, totals[i]);
    *reinterpret_cast<Values*>(sums.origin + first) = result;
}

// For width <= CHUNK. A block reads TILE values and writes the TILE - width + 1 windows that lie inside them.
extern "C" __global__ void __launch_bounds__(THREADS) short_windows(Series series, int width, Sums sums) {
    constexpr int N = TILE / THREADS;
    __shared__ Sum shared[TILE + TILE / WARP];
    const auto tile = [&](int index) -> Sum& { return shared[index + index / WARP]; };  // padded against bank conflicts
    const int outputs = TILE - width + 1, mine = threadIdx.x * N;
    const i64 first = i64(blockIdx.x) * outputs;

    Sum prefix[N], suffix[N];
    u32 starts = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) prefix[i] = suffix[i] = series[first + mine + i];
    for (int i = (width - mine % width) % width; i <= N; i += width) starts |= 1u << i;
    scan_block<false>(prefix, starts);
    scan_block<true>(suffix, starts >> 1);

#pragma unroll
    for (int i = 0; i < N; ++i) tile(mine + i) = prefix[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) {
        if (mine + i < outputs && !(starts >> i & 1)) suffix[i] += tile(mine + i + width - 1);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) tile(mine + i) = suffix[i];
    __syncthreads();
    for (int index = threadIdx.x; index < outputs; index += THREADS) sums.store(first + index, tile(index));
}

// The sum of each chunk, and of its first `head` values.
extern "C" __global__ void __launch_bounds__(THREADS) chunk_totals(Series series, int head, Sum* totals, Sum* heads) {
    constexpr int N = CHUNK / THREADS;
    Sum prefix[N];
#pragma unroll
    for (int i = 0; i < N; ++i) prefix[i] = series[i64(blockIdx.x) * CHUNK + threadIdx.x * N + i];
    scan_block<false>(prefix, 0);
    if (threadIdx.x == THREADS - 1) totals[blockIdx.x] = prefix[N - 1];
    if (threadIdx.x == 0 && head == 0) heads[blockIdx.x] = NOTHING;
#pragma unroll
    for (int i = 0; i < N; ++i) {
        if (threadIdx.x * N + i == head - 1) heads[blockIdx.x] = prefix[i];
    }
}

// For width > CHUNK. All windows that start in chunk c share what lies between its end and the first window's last
// value: `whole` chunks, whose sum is runs[c + 1], and the head of the chunk after them.
extern "C" __global__ void __launch_bounds__(THREADS)
    long_windows(Series series, i64 width, i64 whole, const Sum* runs, const Sum* heads, Sums sums) {
    constexpr int N = CHUNK / THREADS;
    const i64 mine = i64(blockIdx.x) * CHUNK + threadIdx.x * N;
    Sum prefix[N], suffix[N];
#pragma unroll
    for (int i = 0; i < N; ++i) suffix[i] = series[mine + i], prefix[i] = series[mine + i + width - 1];
    const Sum between = (whole > 0 ? runs[blockIdx.x + 1] : NOTHING) + heads[blockIdx.x + 1 + whole];
    scan_block<false>(prefix, 0);
    scan_block<true>(suffix, 0);
#pragma unroll
    for (int i = 0; i < N; ++i) sums.store(mine + i, between + (suffix[i] + prefix[i]));
}
