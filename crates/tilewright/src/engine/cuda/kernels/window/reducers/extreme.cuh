// The least or the greatest value. A NaN always wins.
#pragma once
#include "reducer.cuh"

template <class V, bool IS_MIN>
struct Extreme : Reducer {
    V value;

    static V nothing() {
        if constexpr (IS_INTEGER<V>) {
            constexpr i64 LARGEST = ~0ull >> (65 - 8 * sizeof(V));
            return IS_MIN ? LARGEST : -LARGEST - 1;
        } else {
            return IS_MIN ? infinity() : -infinity();
        }
    }

    static Extreme of(V entry) { return {{}, entry}; }

    Extreme operator+(Extreme other) const {
        V a = value, b = other.value;
        if constexpr (IS_INTEGER<V>) {
            a = IS_MIN ? min(a, b) : max(a, b);
        } else if constexpr (IS_SAME<V, f32> && __CUDA_ARCH__ >= 800) {
            if constexpr (IS_MIN) asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            if constexpr (!IS_MIN) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        } else {
            a = (IS_MIN ? a < b : a > b) | a != a ? a : b;
        }
        return {{}, a};
    }

    V finish(Count) const { return value; }
};

template <class V>
using Min = Extreme<V, true>;
template <class V>
using Max = Extreme<V, false>;
