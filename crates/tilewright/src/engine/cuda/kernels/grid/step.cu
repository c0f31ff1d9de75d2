// One step of any stencil. A block loads a tile and the cells around it into shared memory, with the boundary applied.
// Taps come in runs along a row, so that a thread uses each value that it reads for several cells.
#include "grid.cuh"

constexpr int PACKS = TILE_CELLS / PER_PACK / THREADS, RUN_PACKS = ceil_div(PER_PACK + RUN_TAPS - 1, PER_PACK);

constexpr u32 DOWN = 1 << RUN_TAPS;

struct Run {
    u32 offset;  // in packs
    u32 taps;    // a bit for each weight that is not zero, or DOWN for a whole run that goes down a column
    T weights[RUN_TAPS];
};

// The axes are planes, rows and columns. A stencil that needs several launches goes on from the sums in the output.
struct Step {
    Batch<const T> input, add;  // `add` has no origin unless it is due
    Batch<T> output;
    i64 input_lens[3], output_lens[3];
    i64 origin[3];   // the input's cell that the output starts at
    i64 corner[3];   // from a cell to the first that this launch's taps reach
    i64 free[3][2];  // the cells that a fixed boundary leaves free to change
    u32 tile_log2[3], loaded[3], tiles[3];
    Boundary boundary;
    u32 continues, runs_count;
    T constant;
    Run runs[MOST_RUNS];
};

constexpr i64 NOWHERE = -1ll << 61;

// The offset of the cell that stands at `index`. For the constant it is so low that any sum of three is too.
__noinline__ __device__ i64 beyond_edge(Boundary boundary, i64 index, i64 len, i64 stride) {
    if (boundary == Boundary::CONSTANT) return NOWHERE;
    if (boundary == Boundary::NEAREST || boundary == Boundary::FIXED) return index < 0 ? 0 : (len - 1) * stride;
    const i64 period = boundary == Boundary::WRAP      ? len
                       : boundary == Boundary::REFLECT ? 2 * len
                                                       : max(2 * len - 2, 1ll);
    const i64 place = index % period + (index % period < 0 ? period : 0);
    return (place < len ? place : period - place - (boundary == Boundary::REFLECT)) * stride;
}

inline i64 offset_of(const Step& step, int axis, i64 index, i64 stride) {
    return u64(index) < step.input_lens[axis] ? index * stride
                                              : beyond_edge(step.boundary, index, step.input_lens[axis], stride);
}

// For rows that run along memory and meet no edge. The warps take stretches of them in turn.
inline void load_stretches(const T* origin, const i64* lines, u32 count, u32 pitch, T* cells) {
    constexpr u32 STRETCH = 5 * WARP;
    const u32 each = ceil_div(pitch, STRETCH), warp = threadIdx.x / WARP, lines_on = THREADS / WARP / each;
    u32 line = warp / each, first = warp % each * STRETCH;
#pragma unroll 2
    while (line < count) {
        const u32 col = first + threadIdx.x % WARP;
        const T* const source = origin + (lines[line] + col);
#pragma unroll
        for (u32 i = 0; i < STRETCH; i += WARP) {
            if (int(i) < int(pitch - col)) fetch(cells[line * pitch + col + i], source + i, true);
        }
        line += lines_on, first += (THREADS / WARP - lines_on * each) * STRETCH;
        if (first >= pitch) ++line, first -= each * STRETCH;
    }
}

// `lines` has room for the offset of each row of the tile.
inline void load(const Step& step, const i64 (&first)[3], T* cells, i64* lines) {
    const Matrix<const T>& plane = step.input.first;
    const u32 rows = step.loaded[1], count = step.loaded[0] * rows, pitch = step.loaded[2];
    const auto offset = [&](int axis, u32 place, i64 stride) {
        return offset_of(step, axis, first[axis] + step.origin[axis] + step.corner[axis] + place, stride);
    };
    bool has_constant = false;
    for (u32 line = threadIdx.x; line < count; line += THREADS) {
        lines[line] = offset(0, line / rows, step.input.stride) + offset(1, line % rows, plane.row_stride);
        has_constant |= lines[line] < NOWHERE / 2;
    }
    has_constant = __syncthreads_or(has_constant);
    const i64 left = first[2] + step.origin[2] + step.corner[2];
    if (!has_constant && plane.col_stride == 1 && left >= 0 && left + pitch <= step.input_lens[2] && pitch > 2 * WARP) {
        return load_stretches(plane.origin + left, lines, count, pitch, cells);
    }
    const u32 lanes_log2 = min(step.tile_log2[2], count < THREADS / 64 ? 31u - __clz(THREADS) : 6u),
              apart = THREADS >> lanes_log2;
    const auto load_column = [&](u32 col, u32 line, u32 apart) {
        const i64 along = offset(2, col, plane.col_stride);
        const T* const source = plane.origin + along;
        T* target = cells + line * pitch + col;
        if (has_constant || along < NOWHERE / 2) {
#pragma unroll 1
            for (; line < count; line += apart, target += apart * pitch) {
                lines[line] + along < NOWHERE / 2 ? void(*target = step.constant)
                                                  : fetch(*target, source + lines[line], true);
            }
            return;
        }
#pragma unroll 1
        for (; line + 3 * apart < count; line += 4 * apart) {
#pragma unroll
            for (int i = 0; i < 4; ++i, target += apart * pitch) fetch(*target, source + lines[line + i * apart], true);
        }
#pragma unroll 1
        for (; line < count; line += apart, target += apart * pitch) fetch(*target, source + lines[line], true);
    };
    // The few columns beyond whole rounds of lanes are shared out in narrower rounds.
    const u32 whole = pitch >> lanes_log2 << lanes_log2, rest_log2 = 32 - __clz(max(pitch - whole, 1u) - 1);
#pragma unroll 1
    for (u32 col = threadIdx.x & (1 << lanes_log2) - 1; col < whole; col += 1 << lanes_log2)
        load_column(col, threadIdx.x >> lanes_log2, apart);
    const u32 col = whole + (threadIdx.x & (1 << rest_log2) - 1);
    if (col < pitch) load_column(col, threadIdx.x >> rest_log2, THREADS >> rest_log2);
}

// A cell's place in the tile.
struct Place {
    u32 at[3];

    Place(const Step& step, u32 cell) {
        const u32 line = cell >> step.tile_log2[2];
        at[0] = line >> step.tile_log2[1], at[1] = line & (1 << step.tile_log2[1]) - 1,
        at[2] = cell - (line << step.tile_log2[2]);
    }

    template <class V>
    V& in(const Batch<V>& grid, V* corner) const {
        return corner[at[0] * grid.stride + at[1] * grid.first.row_stride + at[2] * grid.first.col_stride];
    }
};

// KNOWN has the run's taps, or is zero. Four packs go at a time, so that their values fit in registers.
template <u32 KNOWN>
void add_run(const Run& run, const Values* memory, const u32 (&own)[PACKS], Values (&sums)[PACKS]) {
    const u32 taps = KNOWN != 0 ? KNOWN : run.taps;
#pragma unroll
    for (int first = 0; first < PACKS; first += 4) {
        Values values[4][RUN_PACKS];
#pragma unroll
        for (int pack = 0; pack < RUN_PACKS; ++pack) {
            if (pack > 0 && taps >> (pack - 1) * PER_PACK + 1 == 0) break;
#pragma unroll
            for (int i = 0; i < 4; ++i) values[i][pack] = (memory + run.offset + pack)[own[first + i]];
        }
#pragma unroll
        for (int tap = 0; tap < RUN_TAPS; ++tap) {
            if (taps >> tap == 0) break;
            if (!(taps >> tap & 1)) continue;
#pragma unroll
            for (int i = 0; i < 4 * PER_PACK; ++i) {
                const int pack = i / PER_PACK, at = i % PER_PACK + tap;
                T& sum = sums[first + pack].at[i % PER_PACK];
                sum = fma(run.weights[tap], values[pack][at / PER_PACK].at[at % PER_PACK], sum);
            }
        }
    }
}

// A thread's packs then lie one below the other, so each value that it reads serves several.
inline void add_run_down(const Run& run, const Values* first, u32 pitch, Values (&sums)[PACKS]) {
#pragma unroll
    for (int row = 0; row < PACKS + RUN_TAPS - 1; ++row, first += pitch) {
        const Values values = *first;
#pragma unroll
        for (int i = 0; i < RUN_TAPS * PER_PACK; ++i) {
            const int tap = i / PER_PACK, v = i % PER_PACK;
            if (row >= tap && row - tap < PACKS)
                sums[row - tap].at[v] = fma(run.weights[tap], values.at[v], sums[row - tap].at[v]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(IS_F64 ? 2 : 4))
    step_tiles(const __grid_constant__ Step step) {
    extern __shared__ Values memory[];
    overlap_with_neighbours();
    T* const cells = memory[0].at;
    const u32 line = blockIdx.x / step.tiles[2],
              tile[3] = {line / step.tiles[1], line % step.tiles[1], blockIdx.x % step.tiles[2]};
    i64 first[3];
    u32 lens[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        first[axis] = i64(tile[axis]) << step.tile_log2[axis];
        lens[axis] = clamp_count(step.output_lens[axis] - first[axis], 1 << step.tile_log2[axis]);
    }
    const auto exists = [&](Place place) {
        return place.at[0] < lens[0] && place.at[1] < lens[1] && place.at[2] < lens[2];
    };
    load(step, first, cells, reinterpret_cast<i64*>(cells + step.loaded[0] * step.loaded[1] * step.loaded[2]));
    await_fetches();
    __syncthreads();

    T* const output = &step.output[first[0]](first[1], first[2]);
    Values sums[PACKS];
    u32 own[PACKS];
    const u32 across = min((1u << step.tile_log2[2]) / PER_PACK, THREADS), column = threadIdx.x & across - 1;
    const auto pack_of = [&](int i) { return (threadIdx.x - column) * PACKS + column + i * across; };
#pragma unroll
    for (int i = 0; i < PACKS; ++i) {
        const Place place(step, pack_of(i) * PER_PACK);
        own[i] = opaque(((place.at[0] * step.loaded[1] + place.at[1]) * step.loaded[2] + place.at[2]) / PER_PACK);
#pragma unroll
        for (T& sum : sums[i].at) sum = -T(0);
    }
    if (step.continues) {
#pragma unroll
        for (int i = 0; i < PACKS * PER_PACK; ++i) {
            const Place place(step, pack_of(i / PER_PACK) * PER_PACK + i % PER_PACK);
            if (exists(place)) sums[i / PER_PACK].at[i % PER_PACK] = place.in(step.output, output);
        }
    }

#pragma unroll 1
    for (u32 index = 0; index < step.runs_count; ++index) {
        const Run& run = step.runs[index];
        // The common runs have code of their own: whole ones, the rest of a long row, a lone tap, and a row of three.
        if (run.taps == DOWN) {
            add_run_down(run, memory + run.offset + own[0], step.loaded[2] / PER_PACK, sums);
        } else if (run.taps == 0b11111) {
            add_run<0b11111>(run, memory, own, sums);
        } else if (run.taps == 0b11110) {
            add_run<0b11110>(run, memory, own, sums);
        } else if (run.taps == 0b00001) {
            add_run<0b00001>(run, memory, own, sums);
        } else if (run.taps == 0b00111) {
            add_run<0b00111>(run, memory, own, sums);
        } else {
            add_run<0>(run, memory, own, sums);
        }
    }

    // The sums pass through shared memory, so that neighbouring threads write neighbouring cells.
    __syncthreads();
#pragma unroll
    for (int i = 0; i < PACKS; ++i) memory[pack_of(i)] = sums[i];
    __syncthreads();
    bool is_free = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const i64 start = first[axis] + step.origin[axis];
        is_free &= start >= step.free[axis][0] && start + lens[axis] <= step.free[axis][1];
    }
    const auto for_each_cell = [&](auto visit) {
#pragma unroll 8
        for (u32 turn = 0; turn < TILE_CELLS / THREADS; ++turn) {
            const Place place(step, turn * THREADS + threadIdx.x);
            if (exists(place)) visit(place, cells[turn * THREADS + threadIdx.x]);
        }
    };
    if (step.add.first.origin != nullptr) {
        const T* const add = &step.add[first[0]](first[1], first[2]);
        for_each_cell([&](Place place, T& sum) { sum += __ldg(&place.in(step.add, add)); });
    }
    if (!is_free) {
        const T* const input =
            &step.input[first[0] + step.origin[0]](first[1] + step.origin[1], first[2] + step.origin[2]);
        for_each_cell([&](Place place, T& sum) {
            bool is_fixed = false;
#pragma unroll
            for (int axis = 0; axis < 3; ++axis) {
                const i64 index = first[axis] + step.origin[axis] + place.at[axis];
                is_fixed |= index < step.free[axis][0] || index >= step.free[axis][1];
            }
            if (is_fixed) sum = __ldg(&place.in(step.input, input));
        });
    }
    // In a whole tile, a cell's offset is the sum of its thread's and its turn's, which all threads share.
    if (lens[0] * lens[1] * lens[2] < TILE_CELLS)
        return for_each_cell([&](Place place, T sum) { place.in(step.output, output) = sum; });
    __shared__ i64 turns[TILE_CELLS / THREADS];
    if (threadIdx.x < TILE_CELLS / THREADS)
        turns[threadIdx.x] = &Place(step, threadIdx.x * THREADS).in(step.output, output) - output;
    __syncthreads();
    T* const mine = &Place(step, threadIdx.x).in(step.output, output);
#pragma unroll
    for (u32 turn = 0; turn < TILE_CELLS / THREADS; ++turn) mine[turns[turn]] = cells[turn * THREADS + threadIdx.x];
}
