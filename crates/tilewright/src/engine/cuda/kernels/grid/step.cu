// One step of any stencil. A block loads a tile and the cells around it into shared memory, with the boundary applied.
// Taps come in runs along a row, so that a thread uses each value that it reads for several cells.
#include "grid.cuh"

constexpr int PACKS = TILE_CELLS / PER_PACK / THREADS, RUN_PACKS = ceil_div(PER_PACK + RUN_TAPS - 1, PER_PACK);

struct Run {
    u32 offset;  // in packs
    u32 taps;    // a bit for each weight that is not zero
    T weights[RUN_TAPS];
};

// The axes are planes, rows and columns. A stencil that needs several launches goes on from the sums in the output.
struct Step {
    Batch<const T> input, add;  // `add` has no origin unless it is due
    Batch<T> output;
    i64 input_lens[3], output_lens[3];
    i64 origin[3];  // the input's cell that the output starts at
    i64 corner[3];  // from a cell to the first that this launch's taps reach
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
    const i64 period = boundary == Boundary::WRAP ? len : boundary == Boundary::REFLECT ? 2 * len : max(2 * len - 2, 1ll);
    const i64 place = index % period + (index % period < 0 ? period : 0);
    return (place < len ? place : period - place - (boundary == Boundary::REFLECT)) * stride;
}

inline i64 offset_of(const Step& step, int axis, i64 index, i64 stride) {
    return u64(index) < step.input_lens[axis] ? index * stride : beyond_edge(step.boundary, index, step.input_lens[axis], stride);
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
    const u32 lanes_log2 = min(step.tile_log2[2], 6 + 2 * (count < THREADS / 64)), apart = THREADS >> lanes_log2;
    const auto load_column = [&](u32 col, u32 line, u32 apart) {
        const i64 along = offset(2, col, plane.col_stride);
        const T* const source = plane.origin + along;
        T* target = cells + line * pitch + col;
        if (has_constant || along < NOWHERE / 2) {
#pragma unroll 1
            for (; line < count; line += apart, target += apart * pitch) {
                lines[line] + along < NOWHERE / 2 ? void(*target = step.constant) : fetch(*target, source + lines[line], true);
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
    for (u32 col = threadIdx.x & (1 << lanes_log2) - 1; col < whole; col += 1 << lanes_log2) load_column(col, threadIdx.x >> lanes_log2, apart);
    const u32 col = whole + (threadIdx.x & (1 << rest_log2) - 1);
    if (col < pitch) load_column(col, threadIdx.x >> rest_log2, THREADS >> rest_log2);
    await_fetches();
    __syncthreads();
}

// A cell's place in the tile.
struct Place {
    u32 at[3];

    Place(const Step& step, u32 cell) {
        const u32 line = cell >> step.tile_log2[2];
        at[0] = line >> step.tile_log2[1], at[1] = line & (1 << step.tile_log2[1]) - 1, at[2] = cell - (line << step.tile_log2[2]);
    }

    template <class V>
    V& in(const Batch<V>& grid, V* corner) const {
        return corner[at[0] * grid.stride + at[1] * grid.first.row_stride + at[2] * grid.first.col_stride];
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(IS_F64 ? 2 : 4)) step_tiles(const __grid_constant__ Step step) {
    extern __shared__ Values memory[];
    overlap_with_neighbours();
    T* const cells = memory[0].at;
    const u32 line = blockIdx.x / step.tiles[2], tile[3] = {line / step.tiles[1], line % step.tiles[1], blockIdx.x % step.tiles[2]};
    i64 first[3];
    u32 lens[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        first[axis] = i64(tile[axis]) << step.tile_log2[axis];
        lens[axis] = clamp_count(step.output_lens[axis] - first[axis], 1 << step.tile_log2[axis]);
    }
    const auto exists = [&](Place place) { return place.at[0] < lens[0] && place.at[1] < lens[1] && place.at[2] < lens[2]; };
    load(step, first, cells, reinterpret_cast<i64*>(cells + step.loaded[0] * step.loaded[1] * step.loaded[2]));

    T* const output = &step.output[first[0]](first[1], first[2]);
    Values sums[PACKS];
    const Values* own[PACKS];
#pragma unroll
    for (int i = 0; i < PACKS; ++i) {
        const Place place(step, (i * THREADS + threadIdx.x) * PER_PACK);
        own[i] = memory + ((place.at[0] * step.loaded[1] + place.at[1]) * step.loaded[2] + place.at[2]) / PER_PACK;
#pragma unroll
        for (T& sum : sums[i].at) sum = -T(0);
    }
    if (step.continues) {
#pragma unroll
        for (int i = 0; i < PACKS * PER_PACK; ++i) {
            const Place place(step, (i / PER_PACK * THREADS + threadIdx.x) * PER_PACK + i % PER_PACK);
            if (exists(place)) sums[i / PER_PACK].at[i % PER_PACK] = place.in(step.output, output);
        }
    }

    // Four packs at a time, so that their values fit in registers.
#pragma unroll
    for (int half = 0; half < PACKS; half += 4) {
#pragma unroll 1
        for (u32 index = 0; index < step.runs_count; ++index) {
            const Run& run = step.runs[index];
            Values values[4][RUN_PACKS];
#pragma unroll
            for (int pack = 0; pack < RUN_PACKS; ++pack) {
                if (pack > 0 && run.taps >> (pack - 1) * PER_PACK + 1 == 0) break;
#pragma unroll
                for (int i = 0; i < 4; ++i) values[i][pack] = own[half + i][run.offset + pack];
            }
#pragma unroll
            for (int tap = 0; tap < RUN_TAPS; ++tap) {
                if (run.taps >> tap == 0) break;
                if (!(run.taps >> tap & 1)) continue;
#pragma unroll
                for (int i = 0; i < 4 * PER_PACK; ++i) {
                    const int pack = i / PER_PACK, at = i % PER_PACK + tap;
                    T& sum = sums[half + pack].at[i % PER_PACK];
                    sum = fma(run.weights[tap], values[pack][at / PER_PACK].at[at % PER_PACK], sum);
                }
            }
        }
    }

    // The sums pass through shared memory, so that neighbouring threads write neighbouring cells.
    __syncthreads();
#pragma unroll
    for (int i = 0; i < PACKS; ++i) memory[i * THREADS + threadIdx.x] = sums[i];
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
        const T* const input = &step.input[first[0] + step.origin[0]](first[1] + step.origin[1], first[2] + step.origin[2]);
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
    if (lens[0] * lens[1] * lens[2] < TILE_CELLS) return for_each_cell([&](Place place, T sum) { place.in(step.output, output) = sum; });
    __shared__ i64 turns[TILE_CELLS / THREADS];
    if (threadIdx.x < TILE_CELLS / THREADS) turns[threadIdx.x] = &Place(step, threadIdx.x * THREADS).in(step.output, output) - output;
    __syncthreads();
    T* const mine = &Place(step, threadIdx.x).in(step.output, output);
#pragma unroll
    for (u32 turn = 0; turn < TILE_CELLS / THREADS; ++turn) mine[turns[turn]] = cells[turn * THREADS + threadIdx.x];
}
