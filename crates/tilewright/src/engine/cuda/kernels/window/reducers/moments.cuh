// Variance, covariance and correlation, by the merging of Chan, Golub and LeVeque. A mean is an anchor, which
// is one of the values, plus an offset, so that its rounding does not grow with the values' level.
#pragma once
#include "reducer.cuh"

// With no branch. It is NaN unless the value is positive, normal and finite.
inline f64 reciprocal_root(f64 value) {
    f64 guess;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(value));
    const f64 error = fma(-value * guess, guess, 1.0);
    return fma(guess * error, fma(error, 0.375, 0.5), guess);
}

template <class V>
struct Moments : Reducer {
    static constexpr int LAST = INPUTS - 1;
    // After each series' sum of squared deviations, a pair has the sum of their products.
    Fine count, anchor[INPUTS], offset[INPUTS], products[2 * INPUTS - 1];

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

    Moments operator+(Moments other) const { return joined<false>(other); }

    template <bool HAVE_EQUAL_COUNTS>
    Moments joined(Moments other) const {
        Moments both = other;
        both.count += count;
        const Fine share = HAVE_EQUAL_COUNTS ? 0.5 : count * rough_reciprocal(both.count > 0 ? both.count : 1);
        const Fine weight = share * other.count;
        Fine gap[INPUTS];
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) {
            both.anchor[i] = HAVE_EQUAL_COUNTS || other.count > 0 ? other.anchor[i] : anchor[i];
            gap[i] = (both.anchor[i] - anchor[i]) + (other.offset[i] - offset[i]);
            both.offset[i] = fma(-gap[i], share, other.offset[i]);
            // In this order, an empty part adds zero however large the other's values are.
            both.products[i] = fma(gap[i] * weight, gap[i], products[i] + other.products[i]);
        }
        if (INPUTS == 2)
            both.products[2 * LAST] = fma(gap[0] * weight, gap[LAST], products[2 * LAST] + other.products[2 * LAST]);
        return both;
    }

    // The variance or the covariance. Only squares that have underflowed can leave the first negative.
    Fine scaled(Fine scale) const {
        const Fine result = products[2 * LAST] * scale;
        return INPUTS == 1 ? (result < 0 ? 0 : result) : fma(0.0, offset[0] + offset[LAST], result);
    }

    // The deviation or the correlation. The second takes `scale` to be 1 or NaN.
    V rooted(Fine scale) const {
        if (INPUTS == 1) return V(sqrt(scaled(scale)));
        // Two sums of squares of f32 values cannot overflow f64 together.
        const Fine root = IS_F64 || IS_TWOFOLD ? reciprocal_root(products[0]) * reciprocal_root(products[LAST])
                                               : reciprocal_root(products[0] * products[LAST]);
        const V result = V(products[2 * LAST] * (root * scale));
        return fabs(result) > 1 ? copysign(V(1), result) : result;
    }

    // Whether the low words of Twofold sums may have underflowed.
    bool is_faint() const {
        const auto is_faint = [](Fine sum) { return fabsf(f32(sum)) < 0x1p-70f && f32(sum) != 0; };
        return is_faint(products[0]) || is_faint(products[LAST]);
    }

    V finish(const Slide& slide) const {
        slide.give_up_if(is_faint());
        const bool is_correlation = INPUTS == 2 && slide.takes_root;
        const bool exists = count >= Fine(slide.least) && (is_correlation || count > slide.ddof) &&
                            isfinite(anchor[0] + offset[0]) && isfinite(anchor[LAST] + offset[LAST]);
        const Fine scale = !exists ? not_a_number() : is_correlation ? 1 : rough_reciprocal(count - slide.ddof);
        return slide.takes_root ? rooted(scale) : V(scaled(scale));
    }
};
