// Balancing multiplies column k of A by a power of two and divides row k of B by it, which changes no term. It is
// decided from SAMPLES lines of each factor. A line is a row of A or a column of B.
#pragma once
#include "common.cuh"

static_assert(THREADS == 2 * PATCH_DEPTH && SAMPLES == WARP, "a thread for each step of each side");

// Exponents are biased so that they stay positive after a shift. ABSENT stands for a zero, an Inf or a NaN.
constexpr int MOST_SHIFT = 60, ABSENT = -1000;

// Starts to copy one line from each of SAMPLES equal ranges, at uneven places, so that periodic data does not repeat.
// Of an f64, only the word with the exponent is copied. A complex value gives each of its parts by turns.
inline void fetch_samples(const Matrix<const T>& factor, i64 step, int* samples) {
#pragma unroll 4
    for (int i = 0; i < SAMPLES; ++i) {
        const i64 line = (i * SAMPLES + i * i * 7 % SAMPLES) * factor.rows / (SAMPLES * SAMPLES);
        const int* word = reinterpret_cast<const int*>(&factor(line, min(step, factor.cols - 1))) + IS_F64 +
                          2 * (IS_COMPLEX && i % 2);
        fetch(samples[i], word, step < factor.cols);
    }
}

// Replaces the values with their exponents, and gives the largest.
inline int take_exponents(int* samples) {
    constexpr int FRACTION_BITS = IS_F64 ? 20 : 23;
    int most = ABSENT;
#pragma unroll 4
    for (int i = 0; i < SAMPLES; ++i) {
        const int bits = samples[i] & 0x7fffffff, field = bits >> FRACTION_BITS;
        samples[i] = bits == 0 || field == 0x7fffffff >> FRACTION_BITS ? ABSENT : field + MOST_SHIFT + 1;
        most = max(most, samples[i]);
    }
    return most;
}

// Evens out a step only as far as one factor is above its usual level and the other below.
inline int balancing_shift(int above_in_a, int above_in_b) {
    const int overlap = min(min(abs(above_in_a), abs(above_in_b)), MOST_SHIFT);
    return above_in_a * above_in_b >= 0 || overlap < 3 ? 0 : above_in_a > 0 ? -overlap : overlap;
}

// The exponents of the samples in a block's PATCH_DEPTH steps. It lives in shared memory.
struct Samples {
    int at[2][PATCH_DEPTH][SAMPLES + 1];
    int others[2][WARP][SAMPLES + 1], levels[2][PATCH_DEPTH], usual[2];

    // The first PATCH_DEPTH threads bring A, and the others B. Each gets its step's shift.
    int find_shift(const Matrix<const T>& factor) {
        const int side = threadIdx.x / PATCH_DEPTH, step = threadIdx.x % PATCH_DEPTH;
        fetch_samples(factor, i64(blockIdx.x) * PATCH_DEPTH + step, at[side][step]);
        // Every block finds the same usual level, from the same steps.
        if (step < WARP) fetch_samples(factor, (2 * step + 1) * factor.cols / (2 * WARP), others[side][step]);
        await_fetches();
        levels[side][step] = take_exponents(at[side][step]);
        if (step < WARP) {
            const int level = take_exponents(others[side][step]),
                      count = __popc(__ballot_sync(ALL_LANES, level != ABSENT));
            const int sum = __reduce_add_sync(ALL_LANES, max(level, 0));
            if (step == 0) usual[side] = count > 0 ? sum / count : ABSENT;
        }
        __syncthreads();
        const bool is_known = min(min(levels[0][step], levels[1][step]), min(usual[0], usual[1])) != ABSENT;
        return is_known ? balancing_shift(levels[0][step] - usual[0], levels[1][step] - usual[1]) : 0;
    }
};
