// The passes before and after the product of halves: measure each line, split it, and add what the halves left out.
#include "halves.cuh"

constexpr int CHUNK_LANES = THREADS / PATCH_LINES, PER_THREAD = PATCH_DEPTH / CHUNK / CHUNK_LANES;
static_assert(CHUNK_LANES == 4, "a warp takes 8 lines by 4 chunks of a k-major factor");

using Values = Pack<f32, CHUNK>;

// A thread's part of a block's PATCH_LINES × PATCH_DEPTH patch of A or B: PER_THREAD chunks of one line.
struct Patch {
    int side;
    i64 line, first_chunk;
    bool k_major;
    Values values[PER_THREAD];

    Patch(const Halves& halves, u32 index) {
        const u32 deep = ceil_div(halves.chunks_per_panel, u32(PATCH_DEPTH / CHUNK));
        const u32 in_a = ceil_div(halves.c.rows, i64(PANEL)) * (PANEL / PATCH_LINES) * deep;
        side = index >= in_a;
        index -= side * in_a;
        const Matrix<const f32>& source = halves.sides[side].values;
        const u32 wide = side ? (gridDim.x - in_a) / deep : in_a / deep;

        // Neighbouring threads, and neighbouring blocks, read neighbouring memory.
        k_major = !source.runs_down();
        line = i64(k_major ? index / deep : index % wide) * PATCH_LINES +
               (k_major ? threadIdx.x / CHUNK_LANES : threadIdx.x % PATCH_LINES);
        first_chunk = i64(k_major ? index % deep : index / wide) * (PATCH_DEPTH / CHUNK) +
                      (k_major ? threadIdx.x % CHUNK_LANES : threadIdx.x / PATCH_LINES);
        load(source);
    }

    i64 chunk(int i) const { return first_chunk + i * CHUNK_LANES; }

  private:
    // What lies outside the factor becomes zero.
    void load(const Matrix<const f32>& source) {
        const f32* first = &source(line, first_chunk * CHUNK);
        const int steps = line < source.rows ? clamp_count(source.cols - first_chunk * CHUNK, PATCH_DEPTH) : 0;
        constexpr int STRIDE = CHUNK_LANES * CHUNK;
        if (source.col_stride == 1 && (u64(source.origin) / 4 | source.row_stride) % 4 == 0 &&
            steps >= (PER_THREAD - 1) * STRIDE + CHUNK) {
#pragma unroll
            for (int i = 0; i < 2 * PER_THREAD; ++i) {
                const float4 four = __ldg(reinterpret_cast<const float4*>(first + i / 2 * STRIDE) + i % 2);
                f32* to = values[i / 2].at + i % 2 * 4;
                to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < PER_THREAD * CHUNK; ++i) {
            const int step = i / CHUNK * STRIDE + i % CHUNK;
            values[i / CHUNK].at[i % CHUNK] = step < steps ? __ldg(first + step * source.col_stride) : 0.f;
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) measure(const __grid_constant__ Halves halves) {
    overlap_with_neighbours();
    const Patch patch(halves, blockIdx.x);
    // Magnitudes are ordered as their bits are, with Inf and NaN on top.
    u32 largest = 0;
#pragma unroll
    for (int i = 0; i < PER_THREAD * CHUNK; ++i)
        largest = max(largest, __float_as_uint(patch.values[i / CHUNK].at[i % CHUNK]) & 0x7fffffff);
    if (patch.k_major) {
        largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, 1));
        largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, 2));
        if (threadIdx.x % CHUNK_LANES != 0) return;
    }
    atomicMax(&halves.sides[patch.side].lines[patch.line].largest_bits, largest);
    if (largest >= INFINITY_BITS) halves.guard->use_native = 1;
}

inline u32 to_f16_pair(f32 first, f32 second) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

inline float2 from_f16_pair(u32 pair) {
    float2 values;
    asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(values.x), "=f"(values.y)
        : "r"(pair));
    return values;
}

inline bool falls_back(const Halves& halves) { return static_cast<volatile u32&>(halves.guard->use_native); }

// Lists a thread's stragglers, or chooses the native kernel if there are too many. Bit i of `mask` is its value i.
inline void list_stragglers(const Halves& halves, int side, i64 line, i64 first_chunk, u32 mask) {
    if (falls_back(halves)) return;
    const u32 count = __popc(mask);
    u32 slot = atomicAdd(&halves.sides[side].lines[line].stragglers, count);
    if (slot + count > MOST_PER_LINE || atomicAdd(&halves.guard->stragglers, count) + count > halves.most_stragglers) {
        halves.guard->use_native = 1;
        return;
    }
    if (slot == 0) halves.marked_lines[atomicAdd(&halves.guard->marked_lines, 1)] = 2 * line + side;
    for (; mask != 0; mask &= mask - 1) {
        const int i = __ffs(mask) - 1;
        halves.sides[side].straggler_steps[line][slot++] = (first_chunk + i / CHUNK * CHUNK_LANES) * CHUNK + i % CHUNK;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) split(const __grid_constant__ Halves halves) {
    static_assert(PER_THREAD * CHUNK <= 32, "one mask covers a thread's values");
    overlap_with_neighbours();
    if (__any_sync(ALL_LANES, falls_back(halves))) return;
    // Backwards, because what `measure` read last is still in L2.
    const Patch patch(halves, gridDim.x - 1 - blockIdx.x);
    const Side& side = halves.sides[patch.side];
    const f32 scale = power_of_two(-side.lines[patch.line].exponent());

    u32 stragglers = 0;
#pragma unroll
    for (int i = 0; i < PER_THREAD; ++i) {
        Values scaled;
#pragma unroll
        for (int v = 0; v < CHUNK; ++v) {
            const bool left_out = is_straggler(patch.values[i].at[v], scale);
            stragglers |= u32(left_out) << (i * CHUNK + v);
            scaled.at[v] = left_out ? 0.f : patch.values[i].at[v] * scale;
        }
        Pack<u32, CHUNK / 2> high, low;
#pragma unroll
        for (int pair = 0; pair < CHUNK / 2; ++pair) {
            const f32 first = scaled.at[2 * pair], second = scaled.at[2 * pair + 1];
            high.at[pair] = to_f16_pair(first, second);
            const float2 held = from_f16_pair(high.at[pair]);
            low.at[pair] = to_f16_pair((first - held.x) * LOW_SCALE, (second - held.y) * LOW_SCALE);
        }
        if (patch.chunk(i) < halves.chunks_per_panel) {
            Chunk& chunk = side.chunks[patch.line / PANEL * halves.chunks_per_panel + patch.chunk(i)];
            chunk.high[patch.line % PANEL] = high;
            chunk.low[patch.line % PANEL] = low;
        }
    }
    // Input that is full of them is turned away before every thread queues up to count its own.
    if (__reduce_add_sync(ALL_LANES, __popc(stragglers)) > 2 * MOST_PER_LINE) {
        if (threadIdx.x % WARP == 0 && !falls_back(halves)) halves.guard->use_native = 1;
    } else if (stragglers != 0) {
        list_stragglers(halves, patch.side, patch.line, patch.first_chunk, stragglers);
    }
}

// Calls visit(step) for a line's stragglers in rising order. They were listed in whatever order the threads ran.
template <class Visit>
void for_each_straggler(const Side& side, i64 line, Visit visit) {
    const u32 count = side.lines[line].stragglers;
    for (u32 done = 0, from = 0; done < count; ++done) {
        u32 step = ~0u;
        for (u32 slot = 0; slot < count; ++slot) {
            if (side.straggler_steps[line][slot] >= from) step = min(step, side.straggler_steps[line][slot]);
        }
        visit(step);
        from = step + 1;
    }
}

// Adds every term that has a straggler in it, once, in f64 so that it costs a single rounding.
extern "C" __global__ void __launch_bounds__(THREADS) add_stragglers(const __grid_constant__ Halves halves) {
    await_previous_kernel();
    if (halves.guard->use_native) return;
    const Side &a = halves.sides[0], &b = halves.sides[1];
    const i64 parts = ceil_div(max(halves.c.rows, halves.c.cols), i64(THREADS));
    for (i64 task = blockIdx.x; task < halves.guard->marked_lines * parts; task += gridDim.x) {
        const u32 mark = halves.marked_lines[task / parts];
        const i64 along = task % parts * THREADS + threadIdx.x;
        const bool is_column = mark % 2;
        const i64 row = is_column ? along : mark / 2, col = is_column ? mark / 2 : along;
        // Where a marked row and a marked column cross, the row's task does the work.
        if (row >= halves.c.rows || col >= halves.c.cols || (is_column && a.lines[row].stragglers > 0)) continue;

        const f32 a_scale = power_of_two(-a.lines[row].exponent());
        f64 sum = 0;
        for_each_straggler(a, row, [&](u32 step) { sum += f64(a.values(row, step)) * b.values(col, step); });
        for_each_straggler(b, col, [&](u32 step) {
            if (!is_straggler(a.values(row, step), a_scale)) sum += f64(a.values(row, step)) * b.values(col, step);
        });
        halves.c(row, col) = fma(f64(halves.alpha), sum, f64(halves.c(row, col)));
    }
}
