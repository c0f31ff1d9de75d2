// A run of one series' values in shared memory.
#pragma once
#include "reduction.cuh"

constexpr int SUBCHUNK = 5;
static_assert(CHUNK % SUBCHUNK == 0, "narrow windows take a chunk in equal pieces");

// Unrolled, the loops over a chunk would not fit the instruction cache in Twofold.
constexpr int UNROLLED = IS_TWOFOLD ? 1 : CHUNK;

struct Values {
    const T* origin;
    int pitch;
    int apart;  // from a value to the other of its pair

    // A function that gives one value, or either of a pair.
    auto at(int index) const {
        return [first = origin + index * pitch, apart = apart](int input) { return first[input * apart]; };
    }

    Part operator[](int index) const { return Part::of_each(at(index)); }
    Values from(int index) const { return {origin + index * pitch, pitch, apart}; }
};
