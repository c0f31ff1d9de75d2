// Correlation with given weights. A thread keeps the values under its CHUNK windows in registers, and reads one more
// for each tap.
#include "tile.cuh"

// The tile is loaded again for each `slab` taps.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
    correlate(const __grid_constant__ Slide slide, const T* weights, i64 weight_stride, int slab) {
    extern __shared__ Pack<char, 16> memory[];
    overlap_with_neighbours();
    const Tile<IS_CONTIGUOUS> tile{slide};
    if (!tile.exists()) return;
    T sums[CHUNK], present[CHUNK] = {};
#if IS_MEAN
    u32 counts[CHUNK] = {};  // Longer ones would spill.
#else
    i64 counts[CHUNK] = {};
#endif
#pragma unroll
    for (int i = 0; i < CHUNK; ++i) sums[i] = SKIPS_NAN ? T(0) : -T(0);

    for (i64 done = 0; done < slide.width; done += slab) {
        const int taps = clamp_count(slide.width - done, slab);
        if (done > 0) __syncthreads();
        const T* next = tile.load(slide.input, reinterpret_cast<T*>(memory), tile.first - slide.lead + done,
                                  tile.span + taps - 1, not_a_number()) +
                        tile.offset();
        await_fetches();
        __syncthreads();

        // A ring: after CHUNK taps each value is back where the first was, so the indices are constants.
        T ring[CHUNK];
#pragma unroll
        for (int i = 0; i < CHUNK - 1; ++i, next += tile.pitch) ring[i] = *next;
        for (int first = 0; first < taps; first += CHUNK) {
#pragma unroll
            for (int tap = 0; tap < CHUNK; ++tap, next += tile.pitch, weights += weight_stride) {
                if (first + tap == taps) break;
                ring[(tap + CHUNK - 1) % CHUNK] = *next;
                const T weight = __ldg(weights);
#pragma unroll
                for (int i = 0; i < CHUNK; ++i) {
                    const T value = ring[(tap + i) % CHUNK];
                    if (!SKIPS_NAN || value == value)
                        sums[i] = fma(weight, value, sums[i]), present[i] += weight, ++counts[i];
                }
            }
        }
    }
#pragma unroll
    for (int i = 0; i < CHUNK; ++i) {
        if (IS_MEAN) sums[i] = present[i] == 0 ? not_a_number() : sums[i] / present[i];
        if (SKIPS_NAN && counts[i] < slide.least) sums[i] = not_a_number();
    }
    tile.store(reinterpret_cast<T*>(memory), sums);
}
