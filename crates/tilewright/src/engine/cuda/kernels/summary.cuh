// What the factors say about one matrix. `Summary` and `Verdict` in Rust explain the fields and the flags.
#pragma once
#include "scalar.cuh"

enum Flag : u32 { SINGULAR = 1, NOT_FINITE = 2, GROWN = 4, SEVERELY_GROWN = 8, NEAR_RANGE_END = 16, SUSPECT = 32 };

// A batch has one for each matrix, and then the verdict.
struct alignas(16) Summary {
    f64 norm, mantissa[2];
    int exponent;
    u32 first_zero;
    f32 condition;
    u32 flags;
    i64 member;
};

struct Verdict {
    u64 stamp, mark;

    static Verdict& after(Summary* summaries, i64 len) { return *reinterpret_cast<Verdict*>(summaries + len); }
    bool is_raised() const { return mark == ~stamp; }
    void raise() { mark = ~stamp; }
};

inline void note_condition(Summary* summaries, i64 index, i64 len, f64 condition, f64 most) {
    summaries[index].condition = condition;
    if (!(condition <= most)) summaries[index].flags |= SUSPECT, Verdict::after(summaries, len).raise();
}

// For `Probe::RANDOM`: a hash of `index` in [-1, 1), by multiplying and folding.
inline f64 uniform(u64 index) {
    constexpr u64 ODD = 0x9e3779b97f4a7c15;
    const auto mix = [](u64 bits) { return (bits ^ bits >> 29) * ODD; };
    return f64(i64(mix(mix((index + 1) * ODD)))) * 0x1p-63;
}

// As `frexp`, by the larger part.
inline Wide normalised(Wide value, int& exponent) {
    const f64 significand = frexp(IS_COMPLEX ? largest_part(value) : real(value), &exponent);
    return IS_COMPLEX ? map_parts(value, [&](f64 part) { return ldexp(part, -exponent); }) : Wide(significand);
}

inline Wide mantissa_of(const Summary& summary) { return with_parts(T(), summary.mantissa[0], summary.mantissa[1]); }

// Unlike `fmax`, this keeps a NaN.
inline f64 larger(f64 most, f64 value) { return value > most || isnan(value) ? value : most; }

// Gathers a summary, with the columns shared out among a group of lanes.
class Tally {
    Summary all{0, {1, 0}, 0, ~0u, 0, 0, 0};
    f64 least_pivot = infinity();

    void set_mantissa(Wide value) { all.mantissa[0] = real(value), all.mantissa[1] = imaginary(value); }

    void multiply(Wide factor) {
        int exponent;
        set_mantissa(normalised(mantissa_of(all) * factor, exponent));
        all.exponent += exponent;
    }

  public:
    // `sum` is the column's 1-norm in A, and `top` its largest magnitude in U.
    void add(u32 col, T pivot, bool is_exchanged, f64 sum, f64 top, bool is_first = false) {
        int exponent;
        const Wide factor = normalised(widened(is_exchanged ? -pivot : pivot), exponent);
        is_first ? set_mantissa(factor) : multiply(factor);
        all.exponent += exponent;
        all.norm = larger(all.norm, sum), least_pivot = fmin(least_pivot, modulus(pivot));
        if (pivot == T(0)) all.first_zero = min(all.first_zero, col), all.flags |= SINGULAR;
        if (!isfinite(real(pivot)) || !isfinite(imaginary(pivot))) all.flags |= NOT_FINITE | NEAR_RANGE_END;
        // The bound may overflow too, and an overflow in complex arithmetic leaves NaN.
        if (!isfinite(top) || top > MOST_GROWTH * sum) all.flags |= GROWN;
        if (top > SEVERE_GROWTH * sum) all.flags |= SEVERELY_GROWN;
    }

    // The whole warp calls this. Each lane gets the columns of its group of LANES. If the groups are whole matrices,
    // only a flag makes the rest worth gathering.
    template <int LANES, bool IS_LAST = false>
    void gather() {
#pragma unroll
        for (int distance = LANES / 2; distance > 0; distance /= 2) {
            const auto theirs = [&](auto value) { return shuffle(value, threadIdx.x % WARP ^ distance); };
            all.norm = larger(all.norm, theirs(all.norm));
            set_mantissa(mantissa_of(all) * theirs(mantissa_of(all))), all.exponent += theirs(all.exponent);
        }
        multiply(1);
        if (least_pivot < LEAST_NORMAL * UNDERFLOW_MARGIN * fmax(all.norm, 1.0)) all.flags |= NEAR_RANGE_END;
        if (IS_LAST && !__any_sync(ALL_LANES, all.flags != 0)) return;
#pragma unroll 1
        for (int distance = LANES / 2; distance > 0; distance /= 2) {
            const auto theirs = [&](auto value) { return shuffle(value, threadIdx.x % WARP ^ distance); };
            least_pivot = fmin(least_pivot, theirs(least_pivot));
            all.first_zero = min(all.first_zero, theirs(all.first_zero)), all.flags |= theirs(all.flags);
        }
    }

    // The same, and then each group writes one summary, unless its `index` is past the last.
    template <int LANES>
    void write(Summary* summaries, i64 index, i64 len, u64 stamp) {
        gather<LANES, true>();
        if (threadIdx.x % LANES != 0 || index >= len) return;
        summaries[index] = all;
        if (index == 0) Verdict::after(summaries, len).stamp = stamp;
        if (all.flags != 0) Verdict::after(summaries, len).mark = ~stamp;
    }

    // The same for a whole block, with `room` in shared memory for a tally from each warp.
    void write_for_block(Tally* room, Summary* summaries, i64 index, i64 len, u64 stamp) {
        gather<WARP>();
        if (threadIdx.x % WARP == 0) room[threadIdx.x / WARP] = *this;
        __syncthreads();
        *this = threadIdx.x < blockDim.x / WARP ? room[threadIdx.x] : Tally();
        if (threadIdx.x < WARP) write<WARP>(summaries, index, len, stamp);
    }
};
