// What a window computes: a way to join values that is associative and commutative, and never undone for floats.
#pragma once
#include "tile.cuh"

using i128 = __int128;
using Wide = WIDE;  // T, or for the sum of integers a type that cannot overflow

enum class Operation { SUM, MIN, MAX };
constexpr Operation JOINS_BY = Operation::OPERATION;
constexpr bool IS_INTEGER = T(0.5) == 0;
constexpr bool IS_INTEGER_SUM = IS_INTEGER && JOINS_BY == Operation::SUM;

inline Wide identity() {
    if constexpr (JOINS_BY == Operation::SUM) {
        return -Wide(0);  // adding -0 changes no float, not even -0
    } else if constexpr (IS_INTEGER) {
        constexpr i64 LARGEST = ~0ull >> (65 - 8 * sizeof(T));
        return JOINS_BY == Operation::MIN ? LARGEST : -LARGEST - 1;
    } else {
        return __int_as_float(JOINS_BY == Operation::MIN ? 0x7f800000 : 0xff800000);
    }
}

// What lies beyond the ends of a series.
inline T missing() { return IS_INTEGER ? T(identity()) : T(not_a_number()); }

// A value that changes no part.
inline T nothing() { return SKIPS_NAN ? missing() : T(identity()); }

// A NaN always wins.
template <class V>
V combine(V a, V b) {
    if constexpr (JOINS_BY == Operation::SUM) {
        return a + b;
    } else if constexpr (IS_INTEGER) {
        return JOINS_BY == Operation::MIN ? min(a, b) : max(a, b);
    } else if constexpr (sizeof(V) == 4 && __CUDA_ARCH__ >= 800) {
        if constexpr (JOINS_BY == Operation::MIN) asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        if constexpr (JOINS_BY == Operation::MAX) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        return a;
    } else {
        return (JOINS_BY == Operation::MIN ? a < b : a > b) | a != a ? a : b;
    }
}

// The result for some of a window's values.
struct Part {
    Wide value;
#if SKIPS_NAN
    COUNT count;

    static Part none() { return {identity(), 0}; }
    static Part of(T entry) { return entry != entry ? none() : Part{entry, 1}; }
    Part operator+(Part other) const { return {combine(value, other.value), count + other.count}; }
#else
    static Part none() { return {identity()}; }
    static Part of(T entry) { return {entry}; }
    Part operator+(Part other) const { return {combine(value, other.value)}; }
#endif
};

// Joins part(FIRST) and the LEN - 1 after it pairwise, so that the error grows only with the logarithm of LEN.
template <int LEN, int FIRST = 0, class Get>
Part join_pairwise(Get part) {
    if constexpr (LEN == 1) {
        return part(FIRST);
    } else {
        return join_pairwise<LEN / 2, FIRST>(part) + join_pairwise<LEN - LEN / 2, FIRST + LEN / 2>(part);
    }
}

// What becomes of a whole window's part. Laid out as `Finish` is in Rust.
struct Finish {
    bool is_mean;
    u64* first_overflow;
    u32* has_overflowed;  // on the host
};

// Turns parts into results, and notes any sum that does not fit.
class Finisher {
    const Slide& slide;
    const Finish& finish;
    u32 misfits = 0;

    template <class V>
    static V mean(V sum, V count) {
        const V finite = quotient(sum, count, rough_reciprocal(count));
        return finite == finite || count == 0 ? finite : sum;
    }

  public:
    Finisher(const Slide& slide, const Finish& finish) : slide(slide), finish(finish) {}

    // The result for window `first + offset`. All offsets are below 32.
    template <class P>
    Output operator()(P part, i64 first, int offset) {
        if constexpr (SKIPS_NAN) {
            if (part.count < slide.least || (part.count == 0 && JOINS_BY != Operation::SUM)) return not_a_number();
            return finish.is_mean ? mean<Output>(part.value, part.count) : part.count == 0 ? 0 : part.value;
        } else if constexpr (JOINS_BY != Operation::SUM) {
            return part.value;
        } else if constexpr (!IS_INTEGER) {
            return finish.is_mean ? mean<Output>(part.value, slide.width) : part.value;
        } else if constexpr (Output(0.5) == 0) {
            misfits |= u32(Output(part.value) != part.value) << offset;
            return part.value;
        } else {
            const i64 low = part.value;
            const f64 sum =
                sizeof(Wide) == 8 ? f64(low) : fma(f64(i64(i128(part.value) - low >> 64)), 0x1p64, f64(low));
            const i64 start = first + offset - slide.lead;
            const i64 count =
                HAS_SHORT_ENDS ? min(start + slide.width, slide.input.rows) - max(start, 0ll) : slide.width;
            return HAS_SHORT_ENDS && count < slide.least ? not_a_number()
                                                         : quotient<f64>(sum, count, rough_reciprocal(f64(count)));
        }
    }

    // Reports the first misfit since the last call, if that window exists.
    void report(i64 series, i64 first) {
        if (misfits == 0) return;
        const i64 window = first + __ffs(misfits) - 1;
        misfits = 0;
        if (window >= slide.output.rows || series >= slide.output.cols) return;
        atomicMin(finish.first_overflow, u64(series * slide.output.rows + window));
        *finish.has_overflowed = 1;
    }
};
