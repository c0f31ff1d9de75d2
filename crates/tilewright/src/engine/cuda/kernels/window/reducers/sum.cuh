// The sum of floats.
#pragma once
#include "reducer.cuh"

template <class V>
struct Sum : Reducer {
    static constexpr bool IS_ZERO_IF_EMPTY = true;
    V value;

    static V nothing() { return -V(0); }  // adding -0 changes no float, not even -0
    static Sum of(V entry) { return {{}, entry}; }
    Sum operator+(Sum other) const { return {{}, value + other.value}; }
    V finish(Count) const { return value; }
};
