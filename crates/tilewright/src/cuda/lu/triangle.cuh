// Forward substitution by one warp, with a triangle of at most BANDS × WARP rows in shared memory. Lane i holds rows
// i, i + WARP and so on of each right side.
#pragma once
#include "pivot.cuh"

// `Diagonal` in Rust.
enum class Diagonal : u32 { STORED, UNIT, PIVOTS };

// The squares on and below the diagonal, band by band.
class Triangle {
    // The odd pitch keeps both a row and a column in different banks.
    using Square = T[WARP][WARP + 1];
    Square* const squares;
    const int order;

    Square& square(int band, int across) const { return squares[band * (band + 1) / 2 + across]; }

    template <int UNROLL, class Divide>
    void substitute_band(T (&x)[BANDS][SIDES], int band, Divide divide) const {
        const int lane = threadIdx.x % WARP, steps = min(WARP, order - band * WARP);
#pragma unroll UNROLL
        for (int step = 0; step < steps; ++step) {
            T solved[SIDES];
#pragma unroll
            for (int side = 0; side < SIDES; ++side) solved[side] = shuffle(divide(x[band][side]), step);
#pragma unroll
            for (int below = band; below < BANDS; ++below) {
                // A band that does not exist takes another's place, which is cheaper than a branch.
                const T entry = square(below * WARP < order ? below : band, band)[lane][step];
#pragma unroll
                for (int side = 0; side < SIDES; ++side) {
                    if (below > band || lane > step) x[below][side] = fma(-entry, solved[side], x[below][side]);
                }
            }
        }
#pragma unroll
        for (int side = 0; side < SIDES; ++side) x[band][side] = divide(x[band][side]);
    }

  public:
    // The whole block starts the copy from `lower`, and must await it.
    Triangle(T* memory, Matrix<const T> lower) : squares(reinterpret_cast<Square*>(memory)), order(lower.rows) {
        const bool runs_down = lower.runs_down();
        const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
        for (int band = 0; band * WARP < order; ++band) {
            for (int across = 0; across <= band; ++across) {
#pragma unroll 1
                for (int line = warp; line < min(order, WARP); line += warps) {
                    const int i = runs_down ? lane : line, j = runs_down ? line : lane;
                    const int row = band * WARP + i, col = across * WARP + j;
                    fetch(square(band, across)[i][j], &lower(row, col), row < order && col <= row);
                }
            }
        }
    }

    void substitute(T (&x)[BANDS][SIDES], Diagonal diagonal) const {
        const int lane = threadIdx.x % WARP;
#pragma unroll
        for (int band = 0; band < BANDS; ++band) {
            if (band * WARP >= order) break;
            if (diagonal == Diagonal::UNIT) {
                substitute_band<4>(x, band, [](T value) { return value; });
                continue;
            }
            const T stored = band * WARP + lane < order ? square(band, band)[lane][lane] : 1;
            const Divisor divisor = Divisor::of(stored == 0 && diagonal == Diagonal::PIVOTS ? 1 : stored);
            if (__all_sync(ALL_LANES, divisor.is_moderate())) {
                substitute_band<4>(x, band, [&](T value) { return divisor.divide_moderate(value); });
            } else {
                substitute_band<1>(x, band, [&](T value) { return divide_exactly(value, divisor.value); });
            }
        }
    }
};
