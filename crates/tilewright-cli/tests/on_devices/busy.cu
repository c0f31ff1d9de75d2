// Holds a multiprocessor for a number of cycles that differs from block to block.
#include "common.cuh"

extern "C" __global__ void stay_busy(u32 most_cycles) {
    const i64 end = clock64() + blockIdx.x * 2654435761u % most_cycles;
    while (clock64() < end) {
    }
}
