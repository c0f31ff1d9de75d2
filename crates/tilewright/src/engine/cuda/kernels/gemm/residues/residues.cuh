// An f64 or complex128 product from exact products of 8-bit residues. Each line, which is a row of A or a column of B,
// is scaled and rounded to whole numbers. docs/products.md explains the method and its guard.
#pragma once
#include "problem.cuh"
#include "scalar.cuh"

using u8 = unsigned char;
using u128 = unsigned __int128;

// No two have a common factor. Under those for complex numbers, -1 has a square root.
constexpr u32 nth_modulus(int index) {
    constexpr u32 REAL[] = {256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197, 193};
    constexpr u32 COMPLEX[] = {241, 233, 229, 221, 205, 197, 193, 181, 173, 157, 149, 137, 113, 109, 101, 97, 89};
    static_assert((IS_COMPLEX ? sizeof(COMPLEX) : sizeof(REAL)) == 4 * MOST_MODULI, "whole numbers then fit 64 bits");
    return IS_COMPLEX ? COMPLEX[index] : REAL[index];
}

// With this root j in the place of i, a complex number has the two residues re + j·im and re - j·im. Each multiplies by
// itself, and conjugation exchanges them. A plane holds one residue of every value.
constexpr u32 root_of_minus_one(u32 modulus) {
    u32 root = 1;
    while (IS_COMPLEX && (root * root + 1) % modulus != 0) ++root;
    return root;
}

constexpr int PARTS = IS_COMPLEX ? 2 : 1, MOST_PLANES = PARTS * MOST_MODULI;

constexpr u128 product_of_moduli(int count) {
    return count == 0 ? 1 : product_of_moduli(count - 1) * nth_modulus(count - 1);
}

// The numbers of moduli that a product can have. An entry's grade is how many it needs beyond the least, or GRADES if
// none will do.
constexpr int GRADES = MOST_MODULI - LEAST_MODULI + 1;

// Lines are scaled to a 2-norm of at most this, which keeps every sum within 0.49 of the moduli's product.
constexpr f64 radius(int moduli) {
    const f64 square = 0.49 * f64(u64(product_of_moduli(moduli) >> 64)) * 0x1p64;
    f64 root = 0x1p64;
    for (int step = 0; step < 40; ++step) root = (root + square / root) / 2;
    return root;
}

// The least |a|·|b| / (‖a‖·‖b‖) that an entry of this grade has. Rounding then leaves it an error of at most 14u at
// five standard deviations, even if both lines are scaled to only half the radius.
constexpr f64 least_overlap(int grade) { return 5 * 1.4143 / radius(LEAST_MODULI + grade) / (14 * UNIT_ROUNDOFF); }

// The modulus, or up to 8% less.
inline f64 least_modulus(T value) { return IS_COMPLEX ? fmax(largest_part(value), 0.7071 * abs1(value)) : abs1(value); }

// Calls `visit` with a type whose `value` is `number`, which is from FIRST to LAST.
template <int VALUE>
struct Constant {
    static constexpr int value = VALUE;
};

template <int FIRST, int LAST, class Visit>
void with_constant(int number, Visit visit) {
    if (number == FIRST) return visit(Constant<FIRST>());
    if constexpr (FIRST < LAST) with_constant<FIRST + 1, LAST>(number, visit);
}

template <int COUNT, class Visit>
void for_constants(Visit visit) {
    if constexpr (COUNT > 0) for_constants<COUNT - 1>(visit), visit(Constant<COUNT - 1>());
}

// The power of two that a line with this positive norm is multiplied by.
template <int MODULI>
int scaling_exponent(f64 norm) {
    constexpr f64 RADIUS = radius(MODULI);
    // The difference of two floats' bits, rounded down to whole exponents, is that of their quotient.
    return (__double_as_longlong(RADIUS) - __double_as_longlong(norm)) >> 52;
}

// A byte for each of BRICK lines in BRICK steps of k, in just the form that the tensor cores read. The order of the
// steps is free, as long as both factors have the same: a chunk has every CHUNKS-th one.
constexpr int CHUNK = 16, CHUNKS = BRICK / CHUNK;
using Bytes = Pack<u32, CHUNK / 4>;

struct Brick {
    Bytes cores[BRICK / 8][CHUNKS][8];

    Bytes& at(int line, int chunk) { return cores[line / 8][chunk][line % 8]; }
};

// A byte for each entry of a tile of C, as the tensor cores leave them. Byte 4 * j + 2 * i + v of a lane's pack is at
// row lane / 4 + 8 * i of its strip, and column 8 * j + lane % 4 * 2 + v of its group.
constexpr int STRIP_ROWS = 16, GROUP_COLS = 32;
static_assert(TILE == 2 * BRICK, "two blocks share a tile, and each brings a brick of both factors");

static_assert(TILE == FLAGGED_SIDE, "the tiled kernels take whole tiles natively");

struct Sheet {
    Bytes packs[TILE / STRIP_ROWS][TILE / GROUP_COLS][WARP];
};

// Part of a line, measured.
struct alignas(8) Measure {
    f64 squares;
    f32 evenness_sum;  // the 1-norm over the root of `squares`
    u32 kinds;
    u32 tops[2];  // of a complex line: the largest exponent in each part, plus one unless all are zeros
};
static_assert(sizeof(Measure) == 4 * MEASURE_WORDS, "the host makes this much room");

struct Side {
    Matrix<const T> values;  // a row for each line
    Brick* bricks;           // for each plane, each BRICK lines, each BRICK steps
    Measure* measures;       // for each MEASURED_DEPTH steps, each line
    f64* norms;              // NaN for a line that the method cannot take
    u32 lines;               // in whole tiles
    u32 own_lines;           // those, or none if the other factor has the same
    u32 is_conjugated;
};

// Starts as zeros.
struct Verdict {
    u32 unevenness[2];  // of each side's worst line, as the bits of an f32
    u32 widest_shift;
    u32 hopeless_regions;  // a bit for each where the survey found an entry for which no number of moduli will do
    u32 refused_lines[2];
    u32 moduli;  // none if everything is done natively
    u32 listed;
};
static_assert(sizeof(Verdict) == 4 * VERDICT_WORDS, "the host makes this much room");

struct Job {
    Side sides[2];  // A, then B
    Matrix<T> c;
    Verdict* verdict;
    u32 (*doubts)[GRADES];  // for each tile, its entries above each grade; starts as zeros
    u32* is_native;         // for each tile
    u32* list;              // the other tiles
    signed char* shifts;    // of balancing
    Sheet *grades, *sums;   // for each tile, and for each tile and plane
    u32* alarm;
    f64 alpha, beta;
    Needed needed;
    u32 bricks_deep, multiprocessors;
    // In products of one tile in one plane: a tile done natively, and what has to be done for any other to be.
    f32 native_cost, fixed_cost;

    u32 across() const { return sides[1].lines / TILE; }
    u32 tiles() const { return sides[0].lines / TILE * across(); }
    Corner corner(u32 tile) const { return {i64(tile / across()) * TILE, i64(tile % across()) * TILE}; }

    // The tiles in the order that keeps their factors in L2, or none in place of one that is not needed.
    static constexpr u32 NO_TILE = ~0u;
    u32 in_order(u32 turn) const {
        const auto [row, col] = TileOrder<BRICK, BRICK>(sides[0].lines / 2, sides[1].lines / 2)[turn];
        const bool is_needed = needed == Needed::ALL || (needed == Needed::LOWER ? col <= row : row <= col);
        return is_needed ? u32(row / BRICK * across() + col / BRICK) : NO_TILE;
    }

    // If over three quarters of C need native arithmetic, all of it gets that. The survey may show it, or the measures.
    bool is_foreseen_hopeless() const { return 4 * __popc(verdict->hopeless_regions) > 3 * REGIONS * REGIONS; }

    bool is_hopeless() const {
        const auto taken = [&](int side) { return sides[side].values.rows - verdict->refused_lines[side]; };
        return is_foreseen_hopeless() || 4 * taken(0) * taken(1) < c.rows * c.cols;
    }

    bool needs_grading() const { return !is_hopeless() && !is_even(); }

    // Whether the lines' magnitudes are so even that every entry has the first grade. By Cauchy and Schwarz, lines
    // whose magnitudes have these cosines with a constant line overlap by at least the cosine of the angles' sum.
    bool is_even() const {
        const f32 a = 1 - __uint_as_float(verdict->unevenness[0]), b = 1 - __uint_as_float(verdict->unevenness[1]);
        constexpr f32 LEAST = least_overlap(0);
        return a * b - sqrtf((1 - a * a) * (1 - b * b)) >= LEAST;
    }
};

// A tile with more entries than this that need dot products is done natively.
constexpr u32 MOST_DOTS = 192;

// Magnitudes are bytes of a float with five bits of exponent, in lines with a 2-norm of this.
constexpr f64 MAGNITUDE_NORM = 0x1p14;
