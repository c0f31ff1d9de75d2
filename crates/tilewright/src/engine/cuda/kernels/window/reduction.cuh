// Joins a window's values with the reducer that the variant names, and turns the result into an output.
#pragma once
#include "exact_sum.cuh"
#include "extreme.cuh"
#include "mean.cuh"
#include "moments.cuh"
#include "sum.cuh"

using Plain = REDUCER<T>;

// What lies beyond the ends of a series.
inline T missing() { return IS_INTEGER<T> ? Plain::nothing() : T(not_a_number()); }

// A value that changes no part.
inline T nothing() { return SKIPS_NAN ? missing() : Plain::nothing(); }

// The result for one value, or for none.
template <class P = Plain>
P plain_of(T entry, bool exists) {
    if constexpr (P::HAS_NEUTRAL_VALUE) {
        return P::of(exists ? entry : P::nothing());
    } else {
        return exists ? P::of(entry) : P::none();
    }
}

// The result for some of a window's values. If NaN is skipped, it also counts the others.
struct Part {
    Plain plain;
#if COUNTS_ITSELF
    static Part of(T entry, T second = 0) { return {Plain::of(entry, second)}; }
    Part operator+(Part other) const { return {plain + other.plain}; }
    static Part none() { return {Plain::none()}; }
#elif SKIPS_NAN
    COUNT count;

    static Part of(T entry) { return {plain_of(entry, entry == entry), entry == entry}; }
    Part operator+(Part other) const { return {plain + other.plain, count + other.count}; }
    static Part none() { return of(nothing()); }
#else
    static Part of(T entry) { return {Plain::of(entry)}; }
    Part operator+(Part other) const { return {plain + other.plain}; }
    static Part none() { return {plain_of(T(), false)}; }
#endif

    // From value(0), and for a pair value(1).
    template <class Get>
    static Part of_each(Get value) {
#if INPUTS == 2
        return of(value(0), value(1));
#else
        return of(value(0));
#endif
    }
};
static_assert(sizeof(Part) == PART_BYTES, "the host makes this much room");

// Joins part(FIRST) and the LEN - 1 after it pairwise, so that the error grows only with the logarithm of LEN.
template <int LEN, int FIRST = 0, class Get>
Part join_pairwise(Get part) {
    if constexpr (LEN == 1) {
        return part(FIRST);
    } else {
        return join_pairwise<LEN / 2, FIRST>(part) + join_pairwise<LEN - LEN / 2, FIRST + LEN / 2>(part);
    }
}

// Where a sum that does not fit is reported. Laid out as `Overflow` is in Rust.
struct Overflow {
    u64* first;
    u32* has_happened;  // on the host
};

// Turns parts into outputs, and notes any that does not fit.
class Finisher {
    const Slide& slide;
    const Overflow& overflow;
    const Count whole{COUNT_VALUE(slide.width)};
    u32 misfits = 0;

  public:
    Finisher(const Slide& slide, const Overflow& overflow) : slide(slide), overflow(overflow) {}

    // The output for window `first + offset`. All offsets are below 32.
    template <class P>
    Output operator()(P part, i64 first, int offset) {
        misfits |= u32(!part.plain.fits()) << offset;
        if constexpr (COUNTS_ITSELF) {
            return part.plain.finish(slide);
        } else if constexpr (SKIPS_NAN) {
            if (part.count < slide.least) return not_a_number();
            return part.count > 0 ? part.plain.finish(Count(part.count)) : Plain::IS_ZERO_IF_EMPTY ? 0 : not_a_number();
        } else if constexpr (HAS_SHORT_ENDS) {
            const i64 start = first + offset - slide.lead;
            const i64 count = min(start + slide.width, slide.input.rows) - max(start, 0ll);
            return count < slide.least ? not_a_number() : part.plain.finish(Count(count));
        } else {
            return part.plain.finish(whole);
        }
    }

    // Reports the first misfit since the last call, if that window exists.
    void report(i64 series, i64 first) {
        if (misfits == 0) return;
        const i64 window = first + __ffs(misfits) - 1;
        misfits = 0;
        if (window >= slide.output.rows || series >= slide.output.cols) return;
        atomicMin(overflow.first, u64(series * slide.output.rows + window));
        *overflow.has_happened = 1;
    }
};
