// A reducer is the result for some of a window's values. Its `+` is associative and commutative. It has:
//   nothing()      a value that changes no result
//   of(value)      the result for one value
//   finish(count)  the output for a whole window of that many values
// One that COUNTS_ITSELF has none(), skips NaN by itself, and finishes with the slide.
#pragma once
#include "tile.cuh"

using i128 = __int128;

template <class V>
constexpr bool IS_INTEGER = V(0.5) == 0;

// The number of values in a window.
template <class V>
struct CountIn {
    V value, reciprocal;

    explicit CountIn(V value) : value(value), reciprocal(rough_reciprocal(value)) {}
};
using Count = CountIn<COUNT_VALUE>;

// What a reducer has unless it says otherwise.
struct Reducer {
    // Whether a window of no values gives zero, and not NaN.
    static constexpr bool IS_ZERO_IF_EMPTY = false;
    // Whether `nothing()` changes no result. If not, it has `none()`.
    static constexpr bool HAS_NEUTRAL_VALUE = true;
    // Whether it has an exact `-`.
    static constexpr bool CAN_SUBTRACT = false;

    // Whether the output can hold the result.
    bool fits() const { return true; }
};
