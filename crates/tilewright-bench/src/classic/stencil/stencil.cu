// Two textbook ways to compute sums[i] = values[i] + … + values[i + K]. Each thread makes OUTPUTS sums.
#include "common.cuh"

constexpr i64 TAPS = i64(K) + 1;

// A block stages its values in shared memory, with a halo: the values after them that its last sums need too. A halo
// that would not fit is taken in passes.
extern "C" __global__ void __launch_bounds__(THREADS) shared_memory(const T* values, i64 len, T* sums) {
    constexpr int TILE = THREADS * OUTPUTS, PASS = TAPS < 1024 ? TAPS : 1024;
    __shared__ T staged[TILE + PASS - 1];
    const i64 first = i64(blockIdx.x) * TILE;

    T mine[OUTPUTS] = {};
    for (i64 done = 0; done < TAPS; done += PASS) {
        if (done > 0) __syncthreads();  // nobody still reads the pass before
#pragma unroll
        for (int start = 0; start < TILE + PASS - 1; start += THREADS) {
            const int i = start + threadIdx.x;
            if (i < TILE + PASS - 1) staged[i] = first + done + i < len ? values[first + done + i] : 0;
        }
        __syncthreads();
        for (int tap = 0; tap < PASS && done + tap < TAPS; ++tap) {
#pragma unroll
            for (int out = 0; out < OUTPUTS; ++out) mine[out] += staged[out * THREADS + threadIdx.x + tap];
        }
    }
#pragma unroll
    for (int out = 0; out < OUTPUTS; ++out) {
        const i64 i = first + out * THREADS + threadIdx.x;
        if (i < len - K) sums[i] = mine[out];
    }
}

// A warp keeps its values in registers, dealt round the lanes: cache[r] of lane l is value r * WARP + l. The value
// `tap` places on is then in lane (l + tap) % WARP, one register further if that wraps. After WARP taps the cache
// moves on by one register, so K can be any size.
extern "C" __global__ void __launch_bounds__(THREADS) register_cache(const T* values, i64 len, T* sums) {
    const int lane = threadIdx.x % WARP;
    const i64 first = grid_thread() / WARP * WARP * OUTPUTS + lane;
    const auto load = [&](i64 i) { return i < len ? values[i] : T(0); };

    T cache[OUTPUTS + 1], mine[OUTPUTS] = {};
#pragma unroll
    for (int r = 0; r < OUTPUTS; ++r) cache[r + 1] = load(first + r * WARP);

    for (i64 done = 0; done < TAPS; done += WARP) {
#pragma unroll
        for (int r = 0; r < OUTPUTS; ++r) cache[r] = cache[r + 1];
        cache[OUTPUTS] = done + lane < K ? load(first + done + OUTPUTS * WARP) : 0;
#pragma unroll
        for (int tap = 0; tap < WARP; ++tap) {
            if (done + tap >= TAPS) break;
#pragma unroll
            for (int out = 0; out < OUTPUTS; ++out) {
                // It is the sender that picks the register, for the lane that will read it.
                mine[out] += __shfl_sync(ALL_LANES, lane < tap ? cache[out + 1] : cache[out], (lane + tap) % WARP);
            }
        }
    }
#pragma unroll
    for (int out = 0; out < OUTPUTS; ++out) {
        if (first + out * WARP < len - K) sums[first + out * WARP] = mine[out];
    }
}
