// Choosing a pivot among the lanes of a warp, and dividing by it.
#pragma once
#include "divide.cuh"
#include "scalar.cuh"

// The magnitude's bits, which are ordered as magnitudes are, with NaN above all.
inline u64 magnitude_bits(f64 value) { return u64(__double_as_longlong(value)) << 1; }
inline u64 magnitude_bits(f32 value) { return u64(__float_as_uint(value) << 1) << 32; }

// What pivots are chosen by. NaN counts as zero, so that any other entry is preferred to it, as in LAPACK.
inline u64 rank_bits(Real value) { return isnan(value) ? 0 : magnitude_bits(value); }

// A real number whose magnitude is what an entry is ranked by.
inline Real size_of(T value) { return IS_COMPLEX ? abs1(value) : real(value); }

// An entry that may become the pivot, and the row where the exchanges so far would have put it.
template <class Position>
struct CandidateAt {
    Real value;
    Position position;  // negative for no entry

    static CandidateAt none() { return {0, -1}; }

    // Ties go to the first row, as in LAPACK.
    bool beats(CandidateAt other) const {
        const u64 mine = rank_bits(value), theirs = rank_bits(other.value);
        return mine > theirs || (mine == theirs && u64(position) < u64(other.position));
    }
};
using Candidate = CandidateAt<int>;

// The leading bits of a magnitude, which nearly always decide, with room for an index below them. Zero is no entry.
template <int INDICES>
u32 key_of(Real value, bool exists = true) {
    const u32 bits = magnitude_bits(value) >> 33, infinite = IS_F64 ? 0x7ff00000 : 0x7f800000;
    return exists ? ((bits > infinite ? 0 : bits) | 1u << 31) & ~(INDICES - 1) : 0;
}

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

// The largest key in a warp, with its index. Each lane brings its largest key twice: with the index, and
// with the index's bits flipped. One finds the last of equal keys and the other the first, which shows a tie.
template <int INDICES>
struct Contest {
    u32 winner;
    bool is_tied;

    Contest(u32 with_index, u32 with_flipped) : winner(max_in_group<WARP>(with_index)) {
        is_tied = (max_in_group<WARP>(with_flipped) ^ winner) != INDICES - 1 & winner >= INDICES;
    }
};

// The lane with the best candidate in each group of LANES, by all their bits.
template <int LANES = WARP>
int break_tie(Candidate mine) {
    const u64 bits = rank_bits(mine.value);
    bool leads = true;
    const auto keep_largest = [&](u32 word) { leads &= max_in_group<LANES>(leads ? word : 0) == word; };
    keep_largest(bits >> 32);
    if constexpr (IS_F64) keep_largest(u32(bits));
    keep_largest(~mine.position);
    return max_in_group<LANES>(leads ? threadIdx.x % WARP : 0);
}

// The same in a warp, by the keys if they decide. `candidate()` is called only if they do not.
template <class GetCandidate>
int best_lane(u32 key, GetCandidate candidate) {
    const u32 with_lane = key | threadIdx.x % WARP;
    const Contest<WARP> contest(with_lane, with_lane ^ (WARP - 1));
    return __builtin_expect(contest.is_tied, 0) ? break_tie(candidate()) : contest.winner % WARP;
}

// Divides by any real value with no branch. No multiplier exceeds 1, and equal rows cancel.
template <class R>
struct DivisorOf {
    R scale;  // a power of two that keeps the reciprocal and the remainders clear of underflow
    R scaled, reciprocal;

    explicit DivisorOf(R value) {
        constexpr R FAR = R(IS_F64 ? 0x1p512 : 0x1p64);
        const auto leading = [](R value) { return u32(magnitude_bits(value) >> 32); };
        scale = leading(value) < leading(1 / FAR) ? FAR : leading(value) > leading(FAR) ? 1 / FAR : 1;
        scaled = value * scale;
        reciprocal = rough_reciprocal(scaled);
    }

    T divide(T dividend) const { return quotient(dividend * scale, scaled, reciprocal); }
};

// Nothing overflows unless a quotient does. No product is fused, so a value over itself is exactly 1.
template <class R>
struct DivisorOf<Complex<R>> {
    R scale;  // a power of two that brings the larger part to between 1/4 and 1/2, if it can
    Complex<R> scaled;
    R square, reciprocal;

    explicit DivisorOf(Complex<R> value) {
        constexpr int BIAS = IS_F64 ? 1023 : 127;
        const int field = magnitude_bits(largest_part(value)) >> (IS_F64 ? 53 : 56);
        scale = power_of_two(max(BIAS - 2 - field, 1 - BIAS));
        scaled = value * scale;
        square = scaled.re * scaled.re + scaled.im * scaled.im;
        reciprocal = rough_reciprocal(square);
    }

    Complex<R> divide(Complex<R> dividend) const {
        const auto [re, im] = dividend * scale;
        return quotient(Complex<R>(re * scaled.re + im * scaled.im, im * scaled.re - re * scaled.im), square,
                        reciprocal);
    }
};

using Divisor = DivisorOf<T>;

// A zero pivot leaves its column as it is, as in LAPACK.
inline Divisor pivot_divisor(T value) { return Divisor(magnitude_bits(size_of(value)) == 0 ? T(1) : value); }
