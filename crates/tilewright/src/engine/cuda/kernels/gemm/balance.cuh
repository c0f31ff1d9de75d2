// Balancing multiplies column k of A by a power of two and divides row k of B by it, which changes no term. It is
// decided from SAMPLES lines of each factor. A line is a row of A or a column of B.
#pragma once
#include "common.cuh"

static_assert(THREADS == 8 * WARP && SAMPLES == WARP && SAMPLED_STEPS == WARP, "two warps for each of four tables");

// ABSENT stands for a zero, an Inf or a NaN.
constexpr int MOST_SHIFT = 60, ABSENT = -1000;

// There is one line from each of SAMPLES equal ranges, at uneven places, so that periodic data does not repeat.
inline i64 sampled_line(const Matrix<const T>& factor, int sample) {
    return u64(sample * SAMPLES + sample * sample * 7 % SAMPLES) * factor.rows / (SAMPLES * SAMPLES);
}

// Of an f64, only the word with the exponent is read. A complex value gives each of its parts by turns.
inline const int* sampled_word(const Matrix<const T>& factor, int sample, i64 step) {
    const int* words = reinterpret_cast<const int*>(&factor(sampled_line(factor, sample), min(step, factor.cols - 1)));
    return words + IS_F64 + 2 * (IS_COMPLEX && sample % 2);
}

inline int exponent_in(int word) {
    constexpr int FRACTION_BITS = IS_F64 ? 20 : 23;
    const int bits = word & 0x7fffffff, field = bits >> FRACTION_BITS;
    return bits == 0 || field == 0x7fffffff >> FRACTION_BITS ? ABSENT : field;
}

// Evens out a step only as far as one factor is above its usual level and the other below.
inline int balancing_shift(int above_in_a, int above_in_b) {
    const int overlap = min(min(abs(above_in_a), abs(above_in_b)), MOST_SHIFT);
    return above_in_a * above_in_b >= 0 || overlap < 3 ? 0 : above_in_a > 0 ? -overlap : overlap;
}

// The samples in a stretch of SAMPLED_STEPS. It lives in shared memory. One multiprocessor gathers
// scattered values slowly, so a stretch is short, and many blocks share the work.
struct Samples {
    using Table = int[SAMPLED_STEPS][SAMPLES + 1];
    // `spread` has steps from all along k, the same in every block, which give a factor's usual level.
    Table own[2], spread[2];
    int levels[2][SAMPLED_STEPS], usual[2];

    // The first half of a block brings A, and the second B.
    static int side() { return threadIdx.x / (THREADS / 2); }

    // Each lane gets the shift of its step. A block's first stretch has the block's own index.
    int find_shift(const Matrix<const T>& factor, u32 stretch) {
        constexpr int EACH = WARP / 2;
        const int lane = threadIdx.x % WARP, first = threadIdx.x / WARP % 2 * EACH;
        const bool is_own = threadIdx.x / WARP % 4 < 2, is_due = is_own || stretch == blockIdx.x;
        const bool runs_down = factor.runs_down();
        Table& table = (is_own ? own : spread)[side()];
#pragma unroll
        for (int i = 0; i < EACH && is_due; ++i) {
            const int sample = runs_down ? lane : first + i, place = runs_down ? first + i : lane;
            const i64 step =
                is_own ? u64(stretch) * SAMPLED_STEPS + place : u64(2 * place + 1) * factor.cols / (2 * SAMPLED_STEPS);
            fetch(table[place][sample], sampled_word(factor, sample, step), step < factor.cols);
        }
        await_fetches();
        __syncthreads();
        if (first == 0 && is_due) {
            int level = ABSENT;
#pragma unroll 8
            for (int i = 0; i < SAMPLES; ++i) level = max(level, exponent_in(table[lane][i]));
            const int count = __popc(__ballot_sync(ALL_LANES, level != ABSENT));
            const int sum = __reduce_add_sync(ALL_LANES, max(level, 0));
            if (is_own) levels[side()][lane] = level;
            if (!is_own && lane == 0) usual[side()] = count > 0 ? sum / count : ABSENT;
        }
        __syncthreads();
        const bool is_known = min(min(levels[0][lane], levels[1][lane]), min(usual[0], usual[1])) != ABSENT;
        return is_known ? balancing_shift(levels[0][lane] - usual[0], levels[1][lane] - usual[1]) : 0;
    }
};
