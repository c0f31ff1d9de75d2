// Windows of at most WIDEST values over one aligned series, with no shared memory. A warp holds a run of 16-byte
// packs in its lanes' registers, and each lane gets the packs after its own from its neighbours.
#include "reduction.cuh"

constexpr int PER_PACK = 16 / sizeof(T);
using Values = Pack<T, PER_PACK>;
using Results = Pack<Output, PER_PACK>;
static_assert(sizeof(Results) == sizeof(Values), "results are stored as the values are loaded");

extern "C" __global__ void __launch_bounds__(THREADS)
    in_registers(const __grid_constant__ Slide slide, const __grid_constant__ Overflow overflow) {
    overlap_with_neighbours();
    const int lane = threadIdx.x % WARP, width = slide.width;
    const i64 first = ((grid_thread() - lane) * PACKS + lane) * PER_PACK;
    const int values_left = clamp_count(slide.input.rows - first, 1 << 30), results_left = values_left - (width - 1);

    Values held[PACKS + 1] = {};
#pragma unroll
    for (int pack = 0; pack <= PACKS; ++pack) {
        const int at = pack * WARP * PER_PACK;
        if (pack == PACKS && lane * PER_PACK >= width - 1) break;
        if (at + PER_PACK <= values_left) {
            held[pack] = *reinterpret_cast<const Values*>(slide.input.origin + first + at);
        } else {
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v)
                held[pack].at[v] = at + v < values_left ? slide.input.origin[first + at + v] : 0;
        }
    }

    Finisher finisher(slide, overflow);
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack) {
        T values[PER_PACK + WIDEST - 1];
        Part windows[PER_PACK];
#pragma unroll
        for (int v = 0; v < PER_PACK; ++v) windows[v] = Part::of(values[v] = held[pack].at[v]);
#pragma unroll
        for (int tap = 1; tap < WIDEST; ++tap) {
            if (tap >= width) break;
            const int newest = PER_PACK - 1 + tap, distance = newest / PER_PACK;
            const T offered = lane < distance ? held[pack + 1].at[newest % PER_PACK] : held[pack].at[newest % PER_PACK];
            values[newest] = shuffle(offered, lane + distance);
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v) windows[v] = windows[v] + Part::of(values[v + tap]);
        }

        const int at = pack * WARP * PER_PACK;
        Results results;
#pragma unroll
        for (int v = 0; v < PER_PACK; ++v) results.at[v] = finisher(windows[v], first + at, v);
        finisher.report(0, first + at);
        if (at + PER_PACK <= results_left) {
            *reinterpret_cast<Results*>(slide.output.origin + first + at) = results;
        } else {
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v) {
                if (at + v < results_left) slide.output.origin[first + at + v] = results.at[v];
            }
        }
    }
}
