// Forward substitution with a triangle of at most BANDS × BAND rows in shared memory. A team of lanes shares SIDES
// right sides, and each of its lanes holds two neighbouring rows of every band.
#pragma once
#include "pivot.cuh"

constexpr int BAND = 2 * TEAM;
using Pair = Pack<T, 2>;

// `Diagonal` in Rust.
enum class Diagonal : u32 { STORED, UNIT, PIVOTS };

// Column by column, each from the top of its band down. The padding spreads a row over the banks.
class Triangle {
    static constexpr int pitch(int band) { return (BANDS - band) * BAND + 2; }
    static constexpr int start(int band) { return BAND * band * (pitch(0) + pitch(band - 1)) / 2; }

    T* const values;

  public:
    // The whole block starts the copy from `lower`, and must await it.
    Triangle(T* values, Matrix<const T> lower) : values(values) {
        const int order = lower.rows;
        for (int index = threadIdx.x; index < BAND * BAND; index += blockDim.x) {
            const int i = lower.runs_down() ? index % BAND : index / BAND,
                      j = lower.runs_down() ? index / BAND : index % BAND;
#pragma unroll
            for (int band = 0; band < BANDS; ++band) {
                const T* entry = &lower(band * BAND + i, band * BAND + j);
#pragma unroll
                for (int below = band; below < BANDS; ++below, entry += BAND * lower.row_stride) {
                    fetch(*at(below, i, band, j), entry, below * BAND + i < order && (below > band || j <= i));
                }
            }
        }
    }

    T* at(int row_band, int row, int band, int col) const {
        return values + start(band) + col * pitch(band) + (row_band - band) * BAND + row;
    }

    Pair pair(int row_band, int member, int band, int col) const {
        return *reinterpret_cast<const Pair*>(at(row_band, 2 * member, band, col));
    }
};

// Solves for the rows of one band, and takes them out of the rows below. `divide(value, i)` is for row i of a pair.
template <class Divide>
void substitute(const Triangle& triangle, Pair (&x)[BANDS][SIDES], int band, int rows, Divide divide) {
    const int member = threadIdx.x % TEAM, first_lane = threadIdx.x % WARP - member;
    const T within = triangle.pair(band, member, band, 2 * member).at[1];
    const auto solve = [&](Pair pair) {
        const T first = divide(pair.at[0], 0);
        return Pair{first, divide(fma(-within, first, pair.at[1]), 1)};
    };
    // The last pair of the last band has nothing below it.
    const int steps = min(TEAM, (rows - 1) / 2);
#pragma unroll 2
    for (int step = 0; step < steps; ++step) {
        Pair solved[SIDES];
#pragma unroll
        for (int side = 0; side < SIDES; ++side) solved[side] = shuffle(solve(x[band][side]), first_lane + step);
#pragma unroll
        for (int below = band; below < BANDS; ++below) {
            const Pair columns[2] = {triangle.pair(below, member, band, 2 * step),
                                     triangle.pair(below, member, band, 2 * step + 1)};
#pragma unroll
            for (int i = 0; i < 4 * SIDES; ++i) {
                const int k = i / (2 * SIDES), side = i / 2 % SIDES;
                T& value = x[below][side].at[i % 2];
                if (below > band || member > step) value = fma(-columns[k].at[i % 2], solved[side].at[k], value);
            }
        }
    }
#pragma unroll
    for (int side = 0; side < SIDES; ++side) x[band][side] = solve(x[band][side]);
}

// The divisor of one row of a triangle that has `rows`.
inline Divisor divisor_of(const Triangle& triangle, int band, int row, int rows, Diagonal diagonal) {
    const T stored = band * BAND + row < rows ? *triangle.at(band, row, band, row) : T(1);
    return Divisor(stored == T(0) && diagonal == Diagonal::PIVOTS ? T(1) : stored);
}

// Solves for all `rows`. `divisor(band, row)` is not called for a unit diagonal.
template <class GetDivisor>
void solve_bands(const Triangle& triangle, Pair (&x)[BANDS][SIDES], int rows, Diagonal diagonal, GetDivisor divisor) {
    const int member = threadIdx.x % TEAM;
#pragma unroll
    for (int band = 0; band < BANDS; ++band) {
        const int rows_left = rows - band * BAND;
        if (rows_left <= 0) break;
        if (diagonal == Diagonal::UNIT) {
            substitute(triangle, x, band, rows_left, [](T value, int) { return value; });
            continue;
        }
        const Divisor divisors[2] = {divisor(band, 2 * member), divisor(band, 2 * member + 1)};
        substitute(triangle, x, band, rows_left, [&](T value, int i) { return divisors[i].divide(value); });
    }
}

struct System {
    Batch<const T> lowers;
    Batch<T> sides;
    Diagonal diagonal;
    bool is_conjugated;  // Conjugating the right sides and the solutions instead comes to the same.
};
