// The sum of integers, in a type that no window can overflow. It gives their mean if the result is a float.
#pragma once
#include "reducer.cuh"

template <class V>
struct ExactSum : Reducer {
    static constexpr bool CAN_SUBTRACT = true;
    WIDE value;

    static V nothing() { return 0; }
    static ExactSum of(V entry) { return {{}, entry}; }
    ExactSum operator+(ExactSum other) const { return {{}, value + other.value}; }
    ExactSum operator-(ExactSum other) const { return {{}, value - other.value}; }
    bool fits() const { return !IS_INTEGER<Output> || Output(value) == value; }

    Output finish(Count count) const {
        if constexpr (IS_INTEGER<Output>) return value;
        const i64 low = value;
        const f64 sum = IS_SAME<WIDE, i128> ? fma(f64(i64(i128(value) - low >> 64)), 0x1p64, f64(low)) : f64(low);
        return quotient(sum, count.value, count.reciprocal);
    }
};
