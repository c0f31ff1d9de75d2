// Up to LEVELS steps of a stencil of radius 1 in one pass. A block marches along the first axis with a tile of the other
// two in registers: a plane that arrives finishes the sums of the plane before it, which arrive at the next level. A grid
// of two axes has planes of one row. Tiles overlap by the number of steps, since errors creep in from their sides.
#include "grid.cuh"

// A lane has COLS neighbouring cells in each of its warp's ROWS rows.
constexpr int WIDTH = WARP * COLS, HEIGHT = WARPS * ROWS, HALO = HEIGHT > 1, SLOTS = AHEAD + 1;
using Line = T[WIDTH];

template <class V>
struct Grid {
    V* origin;
    i64 strides[3];  // of members, planes and rows
};

// Tap 9 * plane + 3 * row + col is there if its bit is in TAPS, and if it is in OPTIONAL_TAPS, also in `taps`.
struct March {
    Grid<const T> input, add;  // `add` has no origin unless there is one
    Grid<T> output;
    i64 planes, first_plane, end_plane;
    int lens[2];   // rows and columns
    u32 tiles[2];  // likewise
    u32 segment, segments;  // the planes that a block finishes, and how many such there are
    int levels;
    Boundary boundary;
    u32 taps;
    T constant, weights[27];
};

// Where a tile lies along one axis. The last one ends at the edge, so that edges are always at the ends of a tile.
struct Span {
    int start, first, end;  // the results from `first` to `end`, counted from `start`, are its own
    bool at_low_edge, at_high_edge;

    Span(const March& march, int axis, u32 tile, int size) {
        const int len = march.lens[axis], halo = size > 1 ? march.levels : 0, step = size - 2 * halo;
        const bool wraps = march.boundary == Boundary::WRAP, is_last = tile == march.tiles[axis] - 1;
        at_low_edge = !wraps && tile == 0, at_high_edge = !wraps && is_last;
        start = wraps ? tile * step - halo : min(int(tile * step), len - size);
        first = at_low_edge ? 0 : tile * step + (wraps ? 0 : halo) - start;
        end = is_last ? len - start : size - halo;
    }
};

inline i64 wrapped(i64 index, i64 len) { return index < 0 ? index + len : index >= len ? index - len : index; }

// A thread's cells of a plane, and those around them.
struct Cells {
    T at[ROWS + 2 * HALO][COLS + 2];

    T& operator()(int row, int col) { return at[row + HALO][col + 1]; }

    void read_row(int row, const Line& line) {
#pragma unroll
        for (int col = 0; col < COLS; col += PER_PACK) {
            const Values values = reinterpret_cast<const Values&>(line[threadIdx.x % WARP * COLS + col]);
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v) (*this)(row, col + v) = values.at[v];
        }
    }

    void write_row(int row, Line& line) {
#pragma unroll
        for (int col = 0; col < COLS; col += PER_PACK) {
            Values values;
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v) values.at[v] = (*this)(row, col + v);
            reinterpret_cast<Values&>(line[threadIdx.x % WARP * COLS + col]) = values;
        }
    }
};

using Sums = T[ROWS][COLS];

// A branch around so few instructions would cost more than they do.
inline void add_product_if(bool is_due, T weight, T value, T& sum) {
#if IS_DOUBLE
    asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p fma.rn.f64 %0, %1, %2, %0; }" : "+d"(sum) : "d"(weight), "d"(value), "r"(u32(is_due)));
#else
    asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p fma.rn.f32 %0, %1, %2, %0; }" : "+f"(sum) : "f"(weight), "f"(value), "r"(u32(is_due)));
#endif
}

// Adds the terms from one plane of taps.
inline void add_terms(const March& march, int plane, Cells& cells, Sums& sums) {
#pragma unroll
    for (int place = 0; place < 9; ++place) {
        const int tap = 9 * plane + place;
        if (!(TAPS >> tap & 1)) continue;
#pragma unroll
        for (int i = 0; i < ROWS * COLS; ++i) {
            T& sum = sums[i / COLS][i % COLS];
            const T value = cells(i / COLS + (place / 3 - 1) * HALO, i % COLS + place % 3 - 1);
            if (OPTIONAL_TAPS >> tap & 1) {
                add_product_if(march.taps >> tap & 1, march.weights[tap], value, sum);
            } else {
                sum = fma(march.weights[tap], value, sum);
            }
        }
    }
}

// Which sides of this thread's cells lie at the grid's edges.
struct Edges {
    bool top, bottom, left, right;

    static T ghost(const March& march, T edge, T inner) {
        return march.boundary == Boundary::CONSTANT ? march.constant : march.boundary == Boundary::MIRROR ? inner : edge;
    }

    bool has(int row, int col) const {
        return (row == 0 && top) || (row == ROWS - 1 && bottom) || (col == 0 && left) || (col == COLS - 1 && right);
    }
};

// Fetches the cells around a thread's own. `borders` has the first and the last row of each warp.
template <bool HAS_EDGES>
void surround(const March& march, Cells& cells, Edges edges, Line (*borders)[2]) {
    if constexpr (HALO) {
        const int warp = threadIdx.x / WARP;
        cells.write_row(0, borders[warp][0]), cells.write_row(ROWS - 1, borders[warp][1]);
        __syncthreads();
        cells.read_row(-1, borders[max(warp - 1, 0)][1]), cells.read_row(ROWS, borders[min(warp + 1, WARPS - 1)][0]);
        if (HAS_EDGES && (edges.top || edges.bottom)) {
#pragma unroll
            for (int col = 0; col < COLS; ++col) {
                if (edges.top) cells(-1, col) = Edges::ghost(march, cells(0, col), cells(1, col));
                if (edges.bottom) cells(ROWS, col) = Edges::ghost(march, cells(ROWS - 1, col), cells(ROWS - 2, col));
            }
        }
    }
    constexpr u32 DIAGONALS = 0x145 | 0x145 << 9 | 0x145 << 18;
    constexpr int BEYOND = HALO && (TAPS & DIAGONALS) != 0;
#pragma unroll
    for (int row = -BEYOND; row < ROWS + BEYOND; ++row) {
        cells(row, -1) = __shfl_up_sync(ALL_LANES, cells(row, COLS - 1), 1);
        cells(row, COLS) = __shfl_down_sync(ALL_LANES, cells(row, 0), 1);
        if (HAS_EDGES && edges.left) cells(row, -1) = Edges::ghost(march, cells(row, 0), cells(row, 1));
        if (HAS_EDGES && edges.right) cells(row, COLS) = Edges::ghost(march, cells(row, COLS - 1), cells(row, COLS - 2));
    }
}

// Moves a warp's rows of a tile between a grid and shared memory, with neighbouring lanes at neighbouring cells.
class Mover {
    const March& march;
    const Span rows, cols;
    const u32 member;
    const int top = threadIdx.x / WARP * ROWS, lane = threadIdx.x % WARP;

  public:
    Mover(const March& march, Span rows, Span cols, u32 member) : march(march), rows(rows), cols(cols), member(member) {}

    void fetch_plane(const Grid<const T>& grid, i64 plane, Line* lines) const {
        const T* const first = grid.origin + member * grid.strides[0] + wrapped(plane, march.planes) * grid.strides[1];
        const bool is_straight = cols.start >= 0 && cols.start + WIDTH <= march.lens[1];
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const T* const line = first + (HALO ? int(wrapped(rows.start + top + row, march.lens[0])) * grid.strides[2] : 0);
            if (is_straight) {
#pragma unroll
                for (int i = 0; i < COLS; ++i) fetch(lines[top + row][lane + i * WARP], line + (cols.start + lane) + i * WARP, true);
            } else {
#pragma unroll 1
                for (int col = lane; col < WIDTH; col += WARP) fetch(lines[top + row][col], line + wrapped(cols.start + col, march.lens[1]), true);
            }
        }
    }

    void store_plane(i64 plane, const Line* lines) const {
        const Grid<T>& grid = march.output;
        T* line = grid.origin + member * grid.strides[0] + plane * grid.strides[1] + (rows.start + top) * grid.strides[2] + (cols.start + lane);
#pragma unroll
        for (int row = top; row < top + ROWS; ++row, line += grid.strides[2]) {
            if (HALO && (row < rows.first || row >= rows.end)) continue;
#pragma unroll
            for (int i = 0; i < COLS; ++i) {
                const T value = lines[row][lane + i * WARP];
                if (u32(lane + i * WARP - cols.first) < u32(cols.end - cols.first)) line[i * WARP] = value;
            }
        }
    }
};

inline void end_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

inline void await_oldest_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(AHEAD) : "memory");
#endif
}

// Shared memory has the warps' borders twice,
// the planes that are on their way, and the source term's planes, which stay until the last level has had them.
template <bool HAS_EDGES, bool HAS_SOURCE>
void march_planes(const March& march, const Mover& mover, Edges edges, i64 first, int count, Line* memory) {
    Line(*const borders)[WARPS][2] = reinterpret_cast<Line(*)[WARPS][2]>(memory);
    Line(*const planes)[HEIGHT] = reinterpret_cast<Line(*)[HEIGHT]>(memory + HALO * 4 * WARPS), (*const sources)[HEIGHT] = planes + SLOTS;
    constexpr u32 SOURCE_SLOTS = SLOTS + LEVELS;
    const int levels = march.levels, turns = count + 2 * levels, top = threadIdx.x / WARP * ROWS;
    const bool has_fixed = HAS_EDGES && march.boundary == Boundary::FIXED;
    const auto fetch_turn = [&](u32 turn) {
        if (turn < turns) {
            mover.fetch_plane(march.input, first - levels + turn, planes[turn % SLOTS]);
            if (HAS_SOURCE) mover.fetch_plane(march.add, first - levels + turn, sources[turn % SOURCE_SLOTS]);
        }
        end_group();
    };
#pragma unroll 1
    for (u32 turn = 0; turn < AHEAD; ++turn) fetch_turn(turn);

    // For each level, the sums of the plane that arrived last, and of the one after it.
    Sums current[LEVELS] = {}, next[LEVELS] = {};
    u32 side = 0;
#pragma unroll 1
    for (u32 turn = 0; turn < turns; ++turn) {
        __syncwarp();
        fetch_turn(turn + AHEAD);
        await_oldest_group();
        __syncwarp();
        Line* const lines = planes[turn % SLOTS];
        Cells cells;
#pragma unroll
        for (int row = 0; row < ROWS; ++row) cells.read_row(row, lines[top + row]);
#pragma unroll
        for (int level = 0; level < LEVELS; ++level) {
            // This branch also keeps the compiler from starting all levels at once, which takes too many registers.
            if (level == levels) break;
            surround<HAS_EDGES>(march, cells, edges, borders[side ^= 1]);
            Sums finished;
#pragma unroll
            for (int i = 0; i < ROWS * COLS; ++i) finished[i / COLS][i % COLS] = current[level][i / COLS][i % COLS];
            add_terms(march, 2, cells, finished);
            if constexpr (HAS_SOURCE) {
                Cells source;
#pragma unroll
                for (int row = 0; row < ROWS; ++row) {
                    source.read_row(row, sources[(turn + SOURCE_SLOTS - level - 1) % SOURCE_SLOTS][top + row]);
#pragma unroll
                    for (int col = 0; col < COLS; ++col) finished[row][col] += source(row, col);
                }
            }
            // A fixed cell's value passes through in place of its sum.
            const auto for_fixed = [&](auto visit) {
#pragma unroll
                for (int i = 0; i < ROWS * COLS; ++i) {
                    if (has_fixed && edges.has(i / COLS, i % COLS)) visit(i / COLS, i % COLS);
                }
            };
            for_fixed([&](int row, int col) { finished[row][col] = current[level][row][col]; });
#pragma unroll
            for (int i = 0; i < ROWS * COLS; ++i) {
                current[level][i / COLS][i % COLS] = next[level][i / COLS][i % COLS], next[level][i / COLS][i % COLS] = -T(0);
            }
            add_terms(march, 1, cells, current[level]), add_terms(march, 0, cells, next[level]);
            for_fixed([&](int row, int col) { current[level][row][col] = cells(row, col); });
#pragma unroll
            for (int i = 0; i < ROWS * COLS; ++i) cells(i / COLS, i % COLS) = finished[i / COLS][i % COLS];
        }
        if (turn < 2 * levels) continue;
#pragma unroll
        for (int row = 0; row < ROWS; ++row) cells.write_row(row, lines[top + row]);
        __syncwarp();
        mover.store_plane(first + turn - 2 * levels, lines);
    }
}

extern "C" __global__ void __launch_bounds__(WARPS* WARP, 1) march_tiles(const __grid_constant__ March march) {
    extern __shared__ Values memory[];
    await_previous_kernel();
    const u32 line = blockIdx.x / march.tiles[1], stack = line / march.tiles[0];
    const Span rows(march, 0, line % march.tiles[0], HEIGHT), cols(march, 1, blockIdx.x % march.tiles[1], WIDTH);
    const Mover mover(march, rows, cols, stack / march.segments);
    const i64 first = march.first_plane + i64(stack % march.segments) * march.segment;
    const int count = clamp_count(march.end_plane - first, march.segment), warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const bool has_edges = (HALO && (rows.at_low_edge || rows.at_high_edge)) || cols.at_low_edge || cols.at_high_edge;
    const Edges edges{HALO && rows.at_low_edge && warp == 0, HALO && rows.at_high_edge && warp == WARPS - 1,
                      cols.at_low_edge && lane == 0, cols.at_high_edge && lane == WARP - 1};
    Line* const lines = reinterpret_cast<Line*>(memory);
    if (march.add.origin != nullptr) return march_planes<true, true>(march, mover, edges, first, count, lines);
    if (has_edges) return march_planes<true, false>(march, mover, edges, first, count, lines);
    march_planes<false, false>(march, mover, edges, first, count, lines);
}
