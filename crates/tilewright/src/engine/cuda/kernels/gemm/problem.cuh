// What the product kernels share: their arguments, and the order of tiles.
#pragma once
#include "common.cuh"

// One factor, as lines of adjacent values `pitch` apart. The lines run along k if it is "k-major", else across it.
struct Factor {
    const T* origin;
    i64 pitch;

    bool has_packs_of(int values) const { return (u64(origin) / sizeof(T) | pitch) % values == 0; }
};

// `Needed` in Rust.
enum class Needed : u32 { ALL, LOWER, UPPER };

constexpr int FLAGGED_SIDE = 256;

// The squares of `survey.cuh` lie evenly in so many regions down and across C.
constexpr u32 REGIONS = 4;

// C = alpha * A * B + beta * C, for each product of a batch; the grid's x covers their tiles in turn. With gridDim.y >
// 1, each y takes `split_depth` steps of k and writes its own C.
struct Problem {
    Factor a, b;
    Matrix<T> c;
    i64 depth, split_depth, split_stride;
    i64 batch_strides[3];
    T alpha, beta;
    Needed needed;
    const u32* only;  // unless it is null, whether each square of FLAGGED_SIDE is to be computed, row by row
    u32 negations;    // for `Expansion`
};

// With EXPANDS, B is complex, and each of its lines is read twice, which makes the real matrix of the 1m method. The
// second time, each value's parts change places. Bit `2 * (line % 2) + place % 2` of `negations` turns a sign.
struct Expansion {
    // How far the values of `line` lie from the first line's.
    template <bool APPLIES>
    static i64 offset(i64 line, i64 pitch) {
        return (APPLIES ? line >> 1 : line) * pitch;
    }

    static u32 sign_bit(u32 negations, int line, int place) { return negations >> (line % 2 * 2 + place % 2) << 31; }

    static f32 with_sign(f32 value, u32 bit) { return __uint_as_float(__float_as_uint(value) ^ bit); }
    static f64 with_sign(f64 value, u32 bit) {
        return __hiloint2double(__double2hiint(value) ^ bit, __double2loint(value));
    }
};

struct Corner {
    i64 row, col;
};

inline Matrix<T> from_corner(Matrix<T> c, Corner corner) {
    return {&c(corner.row, corner.col), c.rows - corner.row, c.cols - corner.col, c.row_stride, c.col_stride};
}

// Tiles go down a few rows before they go across, so that the blocks in flight share their operands in L2.
template <int ROWS, int COLS>
class TileOrder {
    static constexpr u32 BAND = 1024 / ROWS;
    const u32 down, across;

  public:
    TileOrder(i64 rows, i64 cols) : down(ceil_div(rows, i64(ROWS))), across(ceil_div(cols, i64(COLS))) {}

    u32 count() const { return down * across; }

    Corner operator[](u32 index) const {
        const u32 top = index / across / BAND * BAND, within = index - top * across, height = min(BAND, down - top);
        return {i64(top + within % height) * ROWS, i64(within / height) * COLS};
    }
};

// The part of the problem that one block computes.
template <int ROWS, int COLS>
struct Share {
    Factor a, b;
    Matrix<T> c;  // from the corner on
    Corner corner;
    i64 first_step, steps;

    explicit Share(const Problem& problem) : a(problem.a), b(problem.b) {
        const TileOrder<ROWS, COLS> order(problem.c.rows, problem.c.cols);
        // Opaque, so that a kernel which asks again after its main loop does not hold the answer in registers.
        u32 block;
        asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
        const u32 product = block / order.count();
        corner = order[block - product * order.count()];
        a.origin += product * problem.batch_strides[0];
        b.origin += product * problem.batch_strides[1];
        c = from_corner(problem.c, corner);
        c.origin += product * problem.batch_strides[2] + blockIdx.y * problem.split_stride;
        first_step = blockIdx.y * problem.split_depth;
        steps = min(problem.split_depth, problem.depth - first_step);
    }

    // `parts` is 2 if the columns of C are the parts of complex entries, and else 1.
    bool is_needed(const Problem& problem, int parts) const {
        const Needed needed = problem.needed;
        const i64 col = corner.col / parts, across = ceil_div(problem.c.cols, i64(parts * FLAGGED_SIDE));
        const i64 square = corner.row / FLAGGED_SIDE * across + col / FLAGGED_SIDE;
        if (IS_F64 && problem.only != nullptr && !problem.only[square]) return false;
        return needed == Needed::ALL ||
               (needed == Needed::LOWER ? col < corner.row + ROWS : corner.row < col + COLS / parts);
    }

    // After a short k, waiting for C would be much of a block's time, so it is called into L2 beforehand.
    void prefetch_c(T beta) const {
        constexpr int PER_LINE = 128 / sizeof(T), ACROSS = ceil_div(COLS, PER_LINE);
        if (beta == 0 || steps > 1024 || c.col_stride != 1) return;
        for (int line = threadIdx.x; line < ROWS * ACROSS; line += blockDim.x) {
            const int row = line / ACROSS, col = line % ACROSS * PER_LINE;
            if (row < c.rows && col < c.cols) asm volatile("prefetch.global.L2 [%0];" ::"l"(&c(row, col)));
        }
    }
};
