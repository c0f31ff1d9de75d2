// An f32 factor as two f16 halves: x = 2^e * (high + low / 2^11), with one e for each line. A line is a row of A or a
// column of B. docs/products.md explains the method and its error.
#pragma once
#include "common.cuh"

constexpr int CHUNK = 8;                 // steps of k in 16 bytes of f16
constexpr f32 LOW_SCALE = 0x1p11f;       // lifts the low half into f16's normal range
constexpr f32 SMALLEST_HELD = 0x1p-13f;  // below this, after scaling, the low half would lose bits
constexpr u32 INFINITY_BITS = 0x7f800000;

// CHUNK steps of PANEL lines. A panel's chunks follow each other in memory, so any stretch of k is one run of bytes
// in just the form that wgmma reads.
struct Chunk {
    Pack<u32, CHUNK / 2> high[PANEL], low[PANEL];
};

// Starts as zeros.
struct Line {
    u32 largest_bits;  // of any magnitude in the line
    u32 stragglers;    // entries too small to hold; they count as zero in the halves, and are added afterwards

    // Even, so that it splits into two factors that are each in range. It scales the largest into [2^13, 2^15).
    int exponent() const { return max((int(largest_bits >> 23) - 127 - 13) & ~1, -126); }
};

inline f32 power_of_two(int exponent) { return __int_as_float((exponent + 127) << 23); }

inline bool is_straggler(f32 value, f32 scale) { return value != 0 && fabsf(value * scale) < SMALLEST_HELD; }

// Starts as zeros. No count depends on the order in which threads ran unless `use_native` is set.
struct Guard {
    u32 use_native;
    u32 stragglers;
    u32 marked_lines;
};

struct Side {
    Matrix<const f32> values;  // a row for each line
    Chunk* chunks;
    Line* lines;
    u32 (*straggler_steps)[MOST_PER_LINE];
};

struct Halves {
    Side sides[2];  // A, then B
    Matrix<f32> c;
    f32 alpha, beta;
    u32 chunks_per_panel, most_stragglers;
    Guard* guard;
    u32* marked_lines;  // each line that has stragglers, as 2 * line + side
    u32* alarm;
};
