// Choosing a pivot among the lanes of a warp, and dividing by it.
#pragma once
#include "common.cuh"

constexpr u32 NOWHERE = 0xffffffff;

// The magnitude's bits, which are ordered as magnitudes are, with NaN above all.
inline u64 magnitude_bits(f64 value) { return u64(__double_as_longlong(value)) << 1; }
inline u64 magnitude_bits(f32 value) { return u64(__float_as_uint(value) << 1) << 32; }

// An entry that may become the pivot, and the row where the exchanges so far would have put it.
struct Candidate {
    T value;
    u32 position;

    static Candidate none() { return {0, NOWHERE}; }

    // Ties go to the first row, as in LAPACK.
    bool beats(Candidate other) const {
        const u64 mine = magnitude_bits(value), theirs = magnitude_bits(other.value);
        return mine > theirs || (mine == theirs && position < other.position);
    }
};

template <int LANES>
u32 max_in_group(u32 value) {
    if constexpr (LANES == WARP && __CUDA_ARCH__ >= 800) {
        asm volatile("redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(value));
    } else {
#pragma unroll
        for (int distance = LANES / 2; distance > 0; distance /= 2) {
            value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
        }
    }
    return value;
}

// The lane with the best candidate in each group of LANES. The leading bits nearly always decide: one maximum finds
// the last lane that has the largest, and another beside it finds the first.
template <int LANES = WARP>
int best_lane(Candidate mine) {
    constexpr u32 LANE_BITS = WARP - 1, IS_REAL = 1u << 31;
    const u32 lane = threadIdx.x % WARP;
    const u64 bits = magnitude_bits(mine.value);
    const u32 key = mine.position == NOWHERE ? 0 : (u32(bits >> 33) | IS_REAL) & ~LANE_BITS;
    const u32 last = max_in_group<LANES>(key | lane), first = max_in_group<LANES>(key | (LANE_BITS - lane));
    const bool is_tied = (first ^ last) != LANE_BITS && last >= IS_REAL;
    if (__builtin_expect(LANES == WARP ? !is_tied : !__any_sync(ALL_LANES, is_tied), 1)) return last & LANE_BITS;

    bool leads = true;
    const auto keep_largest = [&](u32 word) { leads &= max_in_group<LANES>(leads ? word : 0) == word; };
    keep_largest(bits >> 32);
    if constexpr (sizeof(T) == 8) keep_largest(u32(bits));
    keep_largest(~mine.position);
    return max_in_group<LANES>(leads ? lane : 0);
}

// Good to an ulp or two for moderate values, and free of branches.
inline f32 rough_reciprocal(f32 value) {
    f32 reciprocal;
    asm volatile("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(value));
    return reciprocal;
}

inline f64 rough_reciprocal(f64 value) {
    f64 guess;
    asm volatile("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(value));
    const f64 error = fma(-value, guess, 1.0);
    return fma(guess, fma(error, error, error), guess);
}

// Out of line, since it is long and seldom needed.
__noinline__ T divide_exactly(T dividend, T divisor) { return dividend / divisor; }

// Divides in three operations: a product with the reciprocal, corrected by its exact remainder. A quotient that the
// type can hold comes out exactly, so no multiplier exceeds 1, and equal rows cancel.
struct Divisor {
    T value, reciprocal;

    static Divisor of(T value) { return {value, rough_reciprocal(value)}; }

    // Whether the reciprocal and the remainders are clear of underflow.
    bool is_moderate() const {
        constexpr T LEAST = T(sizeof(T) == 4 ? 0x1p-100 : 0x1p-960);
        const u32 exponent = magnitude_bits(value) >> 32, least = magnitude_bits(LEAST) >> 32;
        return exponent - least <= u32(magnitude_bits(1 / LEAST) >> 32) - least;
    }

    T divide_moderate(T dividend) const {
        const T rough = dividend * reciprocal;
        return fma(fma(-rough, value, dividend), reciprocal, rough);
    }

    // A zero pivot leaves its column as it is, as in LAPACK.
    T multiplier(T entry) const {
        if (__builtin_expect(is_moderate(), 1)) return divide_moderate(entry);
        return value == 0 ? entry : divide_exactly(entry, value);
    }
};
