// A barrier for the blocks of a cooperative launch, with a bound on the wait.
#pragma once
#include "common.cuh"

constexpr u32 MOST_POLLS = 1u << 24;  // several seconds
constexpr u32 GAVE_UP = 1u << 31;

// Called by the first warp of each block. Returns false if some block never came, and makes sure that all the others
// then return false too.
inline bool meet(u32* arrivals, u32 expected) {
    __threadfence();
    __syncwarp();
    u32 seen = 0;
    if (threadIdx.x == 0) {
        atomicAdd(arrivals, 1);
        for (u32 polls = 0; seen < expected; ++polls) {
            if (polls == MOST_POLLS) atomicOr(arrivals, GAVE_UP);
            seen = *static_cast<volatile u32*>(arrivals);
        }
    }
    seen = shuffle(seen, 0);
    __threadfence();
    return seen < GAVE_UP;
}
