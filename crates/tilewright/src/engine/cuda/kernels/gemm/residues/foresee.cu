// Foresees whether nearly all tiles need native arithmetic, which spares measuring and grading the factors.
#include "residues.cuh"
#include "survey.cuh"

// Whether no number of moduli will do for an entry of this block's square.
inline bool finds_doubt(const Job& job, const signed char* shifts) {
    // Grading rounds both magnitudes down, which takes about a sixth from an overlap. Tiles are lost to fewer doubts
    // than a survey can see, so where the most moduli gain little, entries that come near count too.
    constexpr f64 LEAST = least_overlap(GRADES - 1);
    const f64 least = (job.native_cost < 2 * MOST_PLANES ? 3 : 1.2) * LEAST;
    constexpr int SIDE = Square::SIDE, SQUARES = SIDE;
    // |a|·|b| in each turn, then ‖a‖² and ‖b‖².
    f64 sums[SIDE + 2] = {};
    Square::scan<16 / PARTS>(job.sides[0].values, job.sides[1].values, shifts, [&](T in_a, T in_b, int shift) {
        const f64 a = least_modulus(in_a) * power_of_two(shift), b = least_modulus(in_b) * power_of_two(-shift);
        sums[SQUARES] = fma(a, a, sums[SQUARES]), sums[SQUARES + 1] = fma(b, b, sums[SQUARES + 1]);
#pragma unroll
        for (int turn = 0; turn < SIDE; ++turn) sums[turn] = fma(a, Square::in_turn(b, turn), sums[turn]);
    });
    Square::join(sums, [](f64 a, f64 b) { return a + b; });
    if (threadIdx.x >= WARP) return false;
    const f64 norms[] = {sqrt(sums[SQUARES]), sqrt(sums[SQUARES + 1])};
    bool is_hopeless = false;
#pragma unroll
    for (int turn = 0; turn < SIDE; ++turn)
        is_hopeless |= sums[turn] < least * norms[0] * Square::in_turn(norms[1], turn);
    return is_hopeless;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) foresee(const __grid_constant__ Job job) {
    const bool is_hopeless =
        Square::stays_doubtful([&](const signed char* shifts) { return finds_doubt(job, shifts); },
                               [&] { return job.verdict->widest_shift > 0 ? job.shifts : nullptr; });
    if (is_hopeless && threadIdx.x == 0) atomicOr(&job.verdict->hopeless_regions, 1 << Square::region());
}
