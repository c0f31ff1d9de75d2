// Up to LEVELS steps of a stencil of radius 1 in one pass. A block marches along the first axis with a tile of the
// other two in registers: a plane that arrives finishes the sums of the plane before it, which arrive at the next
// level. A grid of two axes has planes of one row. Tiles overlap by the number of steps, since errors creep in from
// their sides.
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
    int planes, first_plane, end_plane;
    int lens[2];            // rows and columns
    u32 tiles[2];           // likewise
    int segment, segments;  // the planes that a block finishes, and how many such there are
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

    bool owns(int place) const { return place >= first && place < end; }
    bool is_inside(int len, int size) const { return size == 1 || (start >= 0 && start + size <= len); }
};

inline int wrapped(int index, int len) { return index < 0 ? index + len : index >= len ? index - len : index; }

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

    void fetch_ends(int row) {
        (*this)(row, -1) = __shfl_up_sync(ALL_LANES, (*this)(row, COLS - 1), 1);
        (*this)(row, COLS) = __shfl_down_sync(ALL_LANES, (*this)(row, 0), 1);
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
    asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p fma.rn.f64 %0, %1, %2, %0; }"
        : "+d"(sum)
        : "d"(weight), "d"(value), "r"(u32(is_due)));
#else
    asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p fma.rn.f32 %0, %1, %2, %0; }"
        : "+f"(sum)
        : "f"(weight), "f"(value), "r"(u32(is_due)));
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
        return march.boundary == Boundary::CONSTANT ? march.constant
               : march.boundary == Boundary::MIRROR ? inner
                                                    : edge;
    }

    bool has(int row, int col) const {
        return (row == 0 && top) || (row == ROWS - 1 && bottom) || (col == 0 && left) || (col == COLS - 1 && right);
    }
};

// The cells around a thread's own are sent for as soon as those are known, and used after the level's other sums.
// `borders` has the first and the last row of each warp.
inline void send_cells(Cells& cells, Line (*borders)[2]) {
    const int warp = threadIdx.x / WARP;
    if constexpr (HALO) cells.write_row(0, borders[warp][0]), cells.write_row(ROWS - 1, borders[warp][1]);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) cells.fetch_ends(row);
}

template <bool HAS_GHOSTS>
void receive_cells(const March& march, Cells& cells, Edges edges, Line (*borders)[2]) {
    constexpr u32 DIAGONALS = 0x145 | 0x145 << 9 | 0x145 << 18;
    constexpr int BEYOND = HALO && (TAPS & DIAGONALS) != 0;
    if constexpr (HALO) {
        const int warp = threadIdx.x / WARP;
        __syncthreads();
        cells.read_row(-1, borders[max(warp - 1, 0)][1]), cells.read_row(ROWS, borders[min(warp + 1, WARPS - 1)][0]);
        if (HAS_GHOSTS && (edges.top || edges.bottom)) {
#pragma unroll
            for (int col = 0; col < COLS; ++col) {
                if (edges.top) cells(-1, col) = Edges::ghost(march, cells(0, col), cells(1, col));
                if (edges.bottom) cells(ROWS, col) = Edges::ghost(march, cells(ROWS - 1, col), cells(ROWS - 2, col));
            }
        }
        if (BEYOND) cells.fetch_ends(-1), cells.fetch_ends(ROWS);
    }
#pragma unroll
    for (int row = -BEYOND; row < ROWS + BEYOND && HAS_GHOSTS; ++row) {
        if (edges.left) cells(row, -1) = Edges::ghost(march, cells(row, 0), cells(row, 1));
        if (edges.right) cells(row, COLS) = Edges::ghost(march, cells(row, COLS - 1), cells(row, COLS - 2));
    }
}

// What a block computes.
struct Share {
    Span rows, cols;
    u32 member;
    int first, count;  // of its planes

    int top() const { return threadIdx.x / WARP * ROWS; }
    int col() const { return cols.start + threadIdx.x % WARP; }
};

// Brings a warp's rows of successive planes to shared memory, with neighbouring lanes at neighbouring cells.
class Reader {
    const T* next;
    int planes_left, rows_left;  // until the grid wraps round

  public:
    Reader(const March& march, const Grid<const T>& grid, const Share& share) {
        const int plane = wrapped(share.first - march.levels, march.planes);
        const int row = HALO ? wrapped(share.rows.start + share.top(), march.lens[0]) : 0;
        next = grid.origin + share.member * grid.strides[0] + plane * grid.strides[1] + row * grid.strides[2] +
               share.col();
        planes_left = march.planes - plane, rows_left = march.lens[0] - row;
    }

    template <bool MAY_WRAP>
    void fetch_plane(const March& march, const Grid<const T>& grid, const Share& share, Line* lines) {
        const T* line = next;
#pragma unroll
        for (int row = 0; row < ROWS; ++row, line += grid.strides[2]) {
            if (MAY_WRAP && row > 0 && row == rows_left) line -= march.lens[0] * grid.strides[2];
#pragma unroll
            for (int i = 0; i < COLS; ++i) {
                const int col = opaque(u32(share.col())) + i * WARP,
                          shift = MAY_WRAP ? wrapped(col, march.lens[1]) - col : 0;
                fetch(lines[row][threadIdx.x % WARP + i * WARP], line + i * WARP + shift, true);
            }
        }
        next += grid.strides[1];
        if (--planes_left == 0) next -= (planes_left = march.planes) * grid.strides[1];
    }
};

// The same the other way, for the cells that are the tile's own.
class Writer {
    T* next;
    u32 own = 0;  // a bit for each cell

  public:
    Writer(const Grid<T>& grid, const Share& share) {
        next = grid.origin + share.member * grid.strides[0] + share.first * grid.strides[1] +
               (share.rows.start + share.top()) * grid.strides[2] + share.col();
#pragma unroll
        for (int i = 0; i < ROWS * COLS; ++i) {
            own |= ((!HALO || share.rows.owns(share.top() + i / COLS)) &&
                    share.cols.owns(threadIdx.x % WARP + i % COLS * WARP))
                   << i;
        }
        own = opaque(own);
    }

    void store_plane(const Grid<T>& grid, const Line* lines) {
        T* line = next;
#pragma unroll
        for (int row = 0; row < ROWS; ++row, line += grid.strides[2]) {
#pragma unroll
            for (int i = 0; i < COLS; ++i)
                store_if(own >> row * COLS + i & 1, line + i * WARP, lines[row][threadIdx.x % WARP + i * WARP]);
        }
        next += grid.strides[1];
    }
};

// Shared memory has the warps' borders twice, the planes that are on their way, and the source term's planes, which
// stay until the last level has had them.
template <bool HAS_GHOSTS, bool MAY_FIX, bool HAS_SOURCE>
void march_planes(const March& march, const Share& share, Edges edges, Line* memory) {
    Line(*const borders)[WARPS][2] = reinterpret_cast<Line(*)[WARPS][2]>(memory);
    Line(*const planes)[HEIGHT] = reinterpret_cast<Line(*)[HEIGHT]>(memory + HALO * 4 * WARPS + share.top());
    Line(*const sources)[HEIGHT] = planes + SLOTS;
    constexpr u32 SOURCE_SLOTS = SLOTS + LEVELS;
    const int levels = march.levels, turns = share.count + 2 * levels;
    const bool has_fixed = MAY_FIX && (!HAS_GHOSTS || march.boundary == Boundary::FIXED);
    const bool wraps = !share.cols.is_inside(march.lens[1], WIDTH) || !share.rows.is_inside(march.lens[0], HEIGHT);
    Reader input(march, march.input, share), add(march, march.add, share);
    Writer output(march.output, share);

    // For each level, the sums of the plane that arrived last, and of the one after it.
    Sums current[LEVELS] = {}, next[LEVELS] = {};
    u32 side = 0, slot = 0;
#pragma unroll 1
    for (int turn = -AHEAD; turn < turns; ++turn) {
        __syncwarp();
        if (turn + AHEAD < turns) {
            wraps ? input.fetch_plane<true>(march, march.input, share, planes[slot])
                  : input.fetch_plane<false>(march, march.input, share, planes[slot]);
            if (HAS_SOURCE) add.fetch_plane<true>(march, march.add, share, sources[u32(turn + AHEAD) % SOURCE_SLOTS]);
        }
        end_fetch_group();
        slot = slot == AHEAD ? 0 : slot + 1;
        if (turn < 0) continue;
        await_fetch_groups<AHEAD>();
        __syncwarp();
        Line* const lines = planes[slot];
        Cells cells;
#pragma unroll
        for (int row = 0; row < ROWS; ++row) cells.read_row(row, lines[row]);
        send_cells(cells, borders[side]);
#pragma unroll
        for (int level = 0; level < LEVELS; ++level) {
            // This branch also keeps the compiler from starting all levels at once, which takes too many registers.
            if (level > 0 && level == levels) break;
            receive_cells<HAS_GHOSTS>(march, cells, edges, borders[side]);
            side ^= 1;
            Sums finished;
#pragma unroll
            for (int i = 0; i < ROWS * COLS; ++i) finished[i / COLS][i % COLS] = current[level][i / COLS][i % COLS];
            add_terms(march, 2, cells, finished);
            if constexpr (HAS_SOURCE) {
                Cells source;
#pragma unroll
                for (int row = 0; row < ROWS; ++row) {
                    source.read_row(row, sources[(turn + SOURCE_SLOTS - level - 1) % SOURCE_SLOTS][row]);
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
            Cells arriving;
#pragma unroll
            for (int i = 0; i < ROWS * COLS; ++i) arriving(i / COLS, i % COLS) = finished[i / COLS][i % COLS];
            if (level + 1 < LEVELS) send_cells(arriving, borders[side]);
#pragma unroll
            for (int i = 0; i < ROWS * COLS; ++i) {
                current[level][i / COLS][i % COLS] = next[level][i / COLS][i % COLS],
                                             next[level][i / COLS][i % COLS] = -T(0);
            }
            add_terms(march, 1, cells, current[level]), add_terms(march, 0, cells, next[level]);
            for_fixed([&](int row, int col) { current[level][row][col] = cells(row, col); });
            cells = arriving;
        }
        if (turn < 2 * levels) continue;
#pragma unroll
        for (int row = 0; row < ROWS; ++row) cells.write_row(row, lines[row]);
        __syncwarp();
        output.store_plane(march.output, lines);
    }
}

extern "C" __global__ void __launch_bounds__(WARPS* WARP, 1) march_tiles(const __grid_constant__ March march) {
    extern __shared__ Values memory[];
    await_previous_kernel();
    // The first and the last tile of each line are slower, so they go first.
    const u32 across = march.tiles[1], ends = min(across, 2u), of_ends = gridDim.x / across * ends;
    const bool is_end = blockIdx.x < of_ends;
    const u32 index = is_end ? blockIdx.x : blockIdx.x - of_ends, each = is_end ? ends : across - ends;
    const u32 line = index / each, tile = is_end ? index % each * (across - 1) : index % each + 1,
              stack = line / march.tiles[0];
    const Span rows(march, 0, line % march.tiles[0], HEIGHT), cols(march, 1, tile, WIDTH);
    const int first = march.first_plane + stack % march.segments * march.segment, warp = threadIdx.x / WARP,
              lane = threadIdx.x % WARP;
    const Share share{rows, cols, stack / march.segments, first, min(march.end_plane - first, march.segment)};
    const bool has_edges = (HALO && (rows.at_low_edge || rows.at_high_edge)) || cols.at_low_edge || cols.at_high_edge;
    const Edges edges{HALO && rows.at_low_edge && warp == 0, HALO && rows.at_high_edge && warp == WARPS - 1,
                      cols.at_low_edge && lane == 0, cols.at_high_edge && lane == WARP - 1};
    Line* const lines = reinterpret_cast<Line*>(memory);
    if (march.add.origin != nullptr) return march_planes<true, true, true>(march, share, edges, lines);
    if (!has_edges) return march_planes<false, false, false>(march, share, edges, lines);
    if (march.boundary == Boundary::FIXED) return march_planes<false, true, false>(march, share, edges, lines);
    march_planes<true, false, false>(march, share, edges, lines);
}
