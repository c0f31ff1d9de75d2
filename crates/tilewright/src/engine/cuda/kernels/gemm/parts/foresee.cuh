// Foresees whether the halves would leave many entries in doubt, so that they can be skipped.
#pragma once
#include "parts.cuh"
#include "survey.cuh"

// An entry's largest term stands in for its value. The squares of a batch are spread over its products.
template <int AT_ONCE>
bool finds_doubt(const Job& job, const signed char* shifts) {
    constexpr int SIDE = Square::SIDE, TOPS = SIDE, BOTTOMS = SIDE + 2, NONE = -1000, HELD_BITS = 27, SAFE_BITS = 18;
    const auto factor = [&](int side) {
        return job.sides[side].values[u64(blockIdx.x) * job.sides[side].members / SURVEYS];
    };
    // Exponents: of the largest term in each turn, of each line's largest value, and negated, of its least.
    int most[SIDE + 4];
    for (int& each : most) each = NONE;
    Square::scan<AT_ONCE>(factor(0), factor(1), shifts, [&](f32 a, f32 b, int shift) {
        int exponents[2];
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            const f32 value = side == 0 ? a : b;
            const int exponent = int(magnitude_bits(value) >> 23) + (side == 0 ? shift : -shift);
            exponents[side] = value != 0 ? exponent : 2 * NONE;
            most[TOPS + side] = max(most[TOPS + side], exponents[side]);
            if (value != 0) most[BOTTOMS + side] = max(most[BOTTOMS + side], -exponent);
        }
#pragma unroll
        for (int turn = 0; turn < SIDE; ++turn)
            most[turn] = max(most[turn], exponents[0] + Square::in_turn(exponents[1], turn));
    });
    Square::join(most, [](int a, int b) { return max(a, b); });
    if (threadIdx.x >= WARP) return false;
    bool has_doubt = false;
#pragma unroll
    for (int turn = 0; turn < SIDE; ++turn) {
        const int span = max(most[TOPS] + most[BOTTOMS], Square::in_turn(most[TOPS + 1] + most[BOTTOMS + 1], turn));
        const int tops = most[TOPS] + Square::in_turn(most[TOPS + 1], turn);
        has_doubt |= span > HELD_BITS && most[turn] > NONE && most[turn] < tops - SAFE_BITS;
    }
    return has_doubt;
}

template <int AT_ONCE>
void survey(const Job& job, bool is_balanced) {
    const bool is_doubtful =
        Square::stays_doubtful([&](const signed char* shifts) { return finds_doubt<AT_ONCE>(job, shifts); },
                               [&] { return is_balanced ? job.shifts : nullptr; });
    if (is_doubtful && threadIdx.x == 0) atomicAdd(&job.verdict->doubtful_squares, 1);
}
