// Variance, covariance and correlation, by the merging of Chan, Golub and LeVeque, in f64. A mean is an anchor, which
// is one of the values, plus an offset, so that its rounding does not grow with the values' level.
#pragma once
#include "reducer.cuh"

// Unless NaN is skipped, most counts are known to the compiler, which can fold this but not the hardware's reciprocal.
inline f64 reciprocal_of_count(f64 count) { return SKIPS_NAN ? rough_reciprocal(count) : 1 / count; }

template <class V>
struct Moments : Reducer {
    static constexpr int LAST = INPUTS - 1;
    // After each series' sum of squared deviations, a pair has the sum of their products.
    f64 count, anchor[INPUTS], offset[INPUTS], products[2 * INPUTS - 1];

    static V nothing() { return not_a_number(); }

    static Moments none() { return {}; }

    static Moments of(V x, V y = 0) {
        const bool is_present = !SKIPS_NAN || (x == x && y == y);
        Moments one;
        one.count = is_present ? 1 : 0;
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) {
            one.anchor[i] = is_present ? (i == 0 ? x : y) : V(0);
            one.offset[i] = one.products[i] = one.products[2 * LAST] = -0.0;  // The compiler drops additions of -0.
        }
        return one;
    }

    Moments operator+(Moments other) const {
        Moments both = other;
        both.count += count;
        const f64 share = count * reciprocal_of_count(both.count > 0 ? both.count : 1), weight = share * other.count;
        f64 gap[INPUTS];
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) {
            both.anchor[i] = other.count > 0 ? other.anchor[i] : anchor[i];
            gap[i] = (both.anchor[i] - anchor[i]) + (other.offset[i] - offset[i]);
            both.offset[i] = fma(-gap[i], share, other.offset[i]);
            // In this order, an empty part adds zero however large the other's values are.
            both.products[i] = fma(gap[i] * weight, gap[i], products[i] + other.products[i]);
        }
        if (INPUTS == 2)
            both.products[2 * LAST] = fma(gap[0] * weight, gap[LAST], products[2 * LAST] + other.products[2 * LAST]);
        return both;
    }

    V finish(const Slide& slide) const {
        bool exists =
            count >= f64(slide.least) && isfinite(anchor[0] + offset[0]) && isfinite(anchor[LAST] + offset[LAST]);
        f64 result = products[2 * LAST];
        if (INPUTS == 2 && slide.takes_root) {
            const f64 scale = rsqrt(products[0]) * rsqrt(products[LAST]);
            exists &= scale > 0 && isfinite(scale);
            result = fmin(fmax(result * scale, -1.0), 1.0);
        } else {
            exists &= count > slide.ddof;
            result *= reciprocal_of_count(count - slide.ddof);
            if (INPUTS == 1 && slide.takes_root) result = sqrt(result);
        }
        return exists ? V(result) : V(not_a_number());
    }
};
