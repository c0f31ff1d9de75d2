// An f32 factor as a sum of PARTS 16-bit floats, with one power of two taken out of each line. A line is a row of A or
// a column of B. docs/products.md explains the methods and their error.
#pragma once
#include "problem.cuh"
#include "scalar.cuh"

// Two f16 halves come first. Three bf16 thirds, which have f32's range, redo what the halves leave in doubt.
constexpr bool IS_HALVES = PARTS == 2;
constexpr int CHUNK = 8;  // steps of k in 16 bytes of one part

// Scaling brings a line's largest under 2^TOP_EXPONENT, and to a quarter of that or more.
constexpr int TOP_EXPONENT = IS_HALVES ? 15 : 49;
constexpr f32 LOW_SCALE = IS_HALVES ? 0x1p11f : 1;  // lifts the low half into f16's normal range

// After scaling, a nonzero value under SMALLEST_HELD underflows gradually. It adds HELD_LOSS units to its line's loss,
// or one unit if it is under NEGLIGIBLE. A unit bounds the error of a term, whatever the other factor holds.
constexpr f32 SMALLEST_HELD = IS_HALVES ? 0x1p-13f : 0x1p-100f, NEGLIGIBLE = IS_HALVES ? 0x1p-38f : 0;
constexpr f32 LOSS_UNIT = IS_HALVES ? 0x1p-22f : 0x1p-86f;
constexpr u32 HELD_LOSS = 8, TOTAL_LOSS = ~0u;
// However many tiny halves a line has, they take at most LOSS_PER_MASS of the other line's 1-norm.
constexpr f32 MASS_UNIT = 0x1p7f, LOSS_PER_MASS = 0x1p-34f;

// A line's top is the largest exponent in it, after balancing, plus TOP_BIAS. A line of zeros has top 0.
constexpr int TOP_BIAS = 188;
constexpr u32 INFINITE_TOP = TOP_BIAS + 128, NAN_TOP = INFINITE_TOP + 1;
constexpr u32 INFINITY_BITS = 0x7f800000;

inline u32 magnitude_bits(f32 value) { return __float_as_uint(value) & 0x7fffffff; }

inline u32 top_of(u32 bits, int shift) {
    if (bits >= INFINITY_BITS) return bits == INFINITY_BITS ? INFINITE_TOP : NAN_TOP;
    return bits == 0 ? 0 : min(int(bits >> 23) - 127 + TOP_BIAS + shift, int(INFINITE_TOP));
}

// The power of two that a line gives up. It is even, so that it splits into two factors that are each in range.
inline int line_exponent(u32 top) { return (int(min(top, INFINITE_TOP - 1)) - TOP_BIAS - (TOP_EXPONENT - 2)) & ~1; }

// CHUNK steps of PANEL lines. A panel's chunks follow each other in memory, so any stretch of k is one run of bytes
// in just the form that wgmma reads.
struct Chunk {
    Pack<u32, CHUNK / 2> parts[PARTS][PANEL];
};

// What is known of PANEL lines. It starts as zeros, and atomic maxima and integer sums fill it in any order.
struct Lines {
    u32 tops[PANEL];
    u32 reaches[PANEL], ends[PANEL];  // nonzeros lie from step ~reach up to `end`
    u32 masses[PANEL];                // 1-norms of the halves, in units of MASS_UNIT, rounded up
    f32 roots[2][PANEL];              // square roots of the scales, in halves and in thirds
    u32 losses[2][PANEL];             // likewise
    u32 has_loss[2];
};

struct Side {
    Batch<const f32> values;  // a row for each line
    Chunk* chunks;
    Lines* lines;
    u32 panels, members;  // a factor that the whole batch shares has one member
    u32 split_members;    // those, or none if the other factor has the same lines

    u32 panel(u32 product, i64 line) const { return (members > 1 ? product * panels : 0) + u32(line / PANEL); }
};

// A consumer warp's rows of a tile. Bit 4 * j + 2 * i + v of a lane's mask is the entry that wgmma gave that lane.
constexpr int STRIP_ROWS = 16, STRIPS = PANEL / STRIP_ROWS;

struct Spot {
    int row, col;
};

inline Spot spot_in_strip(int lane, int bit) {
    return {lane / 4 + bit / 2 % 2 * 8, bit / 4 * 8 + lane % 4 * 2 + bit % 2};
}

// A strip with more doubtful entries than this calls for thirds, and what they leave is mended whole.
constexpr u32 MOST_DOTS = 64;

// Starts as zeros.
struct Verdict {
    u32 doubtful_squares;  // of the survey
    u32 doubtful_tiles, dots, has_dense_doubt;
};
static_assert(sizeof(Verdict) == 4 * VERDICT_WORDS && sizeof(Lines) == 4 * LINES_WORDS, "the host makes this room");

struct Job {
    Side sides[2];  // A, then B
    Batch<f32> c;
    Verdict* verdict;
    u32* is_shifted;       // for each PATCH_DEPTH steps, whether `shifts` holds anything but zeros; starts as zeros
    signed char* shifts;   // balancing multiplies column k of A by 2^shifts[k], and divides row k of B by it
    u32* doubtful_strips;  // a mask for each tile; starts as zeros
    u32* doubtful_tiles;   // a list
    u64 (*doubts)[WARP];   // for each doubtful strip, its lanes' masks. C lacks the sums of those entries.
    u32* alarm;
    f32 alpha, beta;
    Needed needed;
    u32 tiles, tiles_per_product, chunks_per_panel;
    u32 dots_per_split, tiles_per_wave;  // what thirds cost
    u32 has_pairs;                       // whether columns 2j and 2j + 1 of C are the parts of a complex entry
    u32 is_balanced;
    u32 first_patch;  // the block of a measuring pass that has it: those before it survey, or fill up a cluster
    u32 folds;        // a cluster's patches are so many times as deep, with that many times fewer lines

    u32 patches_deep() const { return ceil_div(chunks_per_panel, u32(PATCH_DEPTH / CHUNK)); }

    // A few doubtful lines cost only their own tiles, but at least a wave, which may be most of the product.
    bool skips_halves() const { return verdict->doubtful_squares >= (tiles > 2 * tiles_per_wave ? SURVEYS / 4 : 2); }

    // Thirds take a split and whole waves of tiles; mending takes a dot product for each entry.
    bool needs_thirds() const {
        const u64 waves = ceil_div(verdict->doubtful_tiles, tiles_per_wave);
        return skips_halves() || verdict->has_dense_doubt ||
               verdict->dots > dots_per_split + waves * tiles_per_wave * 26;
    }

    bool is_due() const { return IS_HALVES ? !skips_halves() : needs_thirds(); }
};
