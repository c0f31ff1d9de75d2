// The mean of floats. It is finite if they are, and it is their value if they are equal.
#pragma once
#include "reducer.cuh"

template <class V>
struct Mean;

// A sum in f64 cannot overflow, and its error is too small to move a mean of equal values.
template <>
struct Mean<f32> : Reducer {
    f64 sum;

    static f32 nothing() { return -0.f; }
    static Mean of(f32 entry) { return {{}, entry}; }
    Mean operator+(Mean other) const { return {{}, sum + other.sum}; }
    f32 finish(Count count) const { return sum * count.reciprocal; }
};

// Separate sums of each value's leading 26 bits, scaled down, and of the rest. For up to 2^26 values neither sum can
// overflow, and both are exact if the values are equal.
template <>
struct Mean<f64> : Reducer {
    static constexpr f64 SPLIT = 0x1p26;
    f64 high, low;

    static f64 nothing() { return -0.0; }

    static Mean of(f64 entry) {
        // The product comes first, since it quiets a NaN whose whole payload is in the low bits, as that of R's NA is.
        const f64 scaled = entry * (1 / SPLIT);
        const f64 high = __hiloint2double(__double2hiint(scaled), __double2loint(scaled) & -(1 << 27));
        return {{}, high, fma(high, -SPLIT, entry)};
    }

    Mean operator+(Mean other) const { return {{}, high + other.high, low + other.low}; }

    f64 finish(Count count) const {
        const f64 rough = high * count.reciprocal, rest = fma(fma(-rough, f64(count.value), high), SPLIT, low);
        const f64 mean = fma(rough, SPLIT, rest * count.reciprocal);
        return isnan(mean) ? high : mean;
    }
};

// The mean of f32 values on a card with few f64 units. It stays between the least and the greatest value, which makes
// it exact for equal ones. The scaled sum stands in for one that has overflowed.
template <class V>
struct ClampedMean : Reducer {
    static constexpr bool HAS_NEUTRAL_VALUE = false;
    static constexpr V SCALE = 0x1p40;
    V sum, scaled, least, greatest;

    static V nothing() { return -V(0); }
    static ClampedMean none() { return {{}, nothing(), nothing(), V(infinity()), -V(infinity())}; }
    static ClampedMean of(V entry) { return {{}, entry, entry * (1 / SCALE), entry, entry}; }

    ClampedMean operator+(ClampedMean other) const {
        return {{}, sum + other.sum, scaled + other.scaled, fmin(least, other.least), fmax(greatest, other.greatest)};
    }

    V finish(Count count) const {
        // Near the end of the range, a quotient's remainder would overflow too.
        const bool is_large = !(fabs(sum) < V(0x1p126));
        const V mean =
            is_large ? scaled * V(count.reciprocal) * SCALE : quotient<V>(sum, count.value, count.reciprocal);
        return mean < least ? least : mean > greatest ? greatest : mean;
    }
};
