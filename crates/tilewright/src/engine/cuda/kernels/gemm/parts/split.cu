// The passes before the product of parts: measure each line, then scale and split it.
#include "foresee.cuh"
#if __CUDA_ARCH__ >= 900
#include "hopper.cuh"
#endif

constexpr int CHUNK_LANES = THREADS / PATCH_LINES, PER_THREAD = PATCH_DEPTH / CHUNK / CHUNK_LANES;
constexpr int COUNT = PER_THREAD * CHUNK;
static_assert(CHUNK_LANES == 4, "a warp takes 8 lines by 4 chunks of a k-major factor");
static_assert(COUNT == 32, "one mask covers a thread's values");

inline u32 patches_wide(const Job& job, int side) {
    return job.sides[side].split_members * job.sides[side].panels * (PANEL / PATCH_LINES);
}

// A thread's part of a block's PATCH_LINES × PATCH_DEPTH patch of A or B: PER_THREAD chunks of one line.
struct Patch {
    int side;
    u32 panel, line, first_chunk;  // `line` counts within the panel
    bool k_major, is_shifted;
    f32 values[COUNT];

    // With `is_clustered`, the patches of the same lines are consecutive, and each is folded.
    Patch(const Job& job, u32 index, bool is_clustered) {
        const u32 folds = is_clustered ? job.folds : 1, lines = PATCH_LINES / folds;
        const u32 deep = ceil_div(job.patches_deep(), folds), in_a = patches_wide(job, 0) * folds * deep;
        side = index >= in_a;
        index -= side * in_a;
        const Side& source = job.sides[side];
        const u32 wide = source.panels * (PANEL / PATCH_LINES) * folds, member = index / (wide * deep);
        index -= member * wide * deep;

        // Neighbouring threads, and neighbouring blocks, read neighbouring memory.
        k_major = !source.values.first.runs_down();
        const bool goes_deep = k_major || is_clustered;
        const u32 thread = opaque(threadIdx.x) & CHUNK_LANES * lines - 1;
        const u32 depth = (goes_deep ? index % deep : index / wide) * folds + threadIdx.x * folds / THREADS;
        const i64 row = i64(goes_deep ? index / deep : index % wide) * lines +
                        (k_major ? thread / CHUNK_LANES : thread & lines - 1);
        first_chunk = depth * (PATCH_DEPTH / CHUNK) + (k_major ? thread % CHUNK_LANES : thread * folds / PATCH_LINES);
        panel = source.panel(member, row), line = row % PANEL;
        load(source.values[member], row);
        // The factors were complete before the workspace was cleared, so they load while the kernel before runs.
        overlap_with_neighbours();
        is_shifted = depth < job.patches_deep() && job.is_shifted[depth];
    }

    u32 step(int i) const { return (first_chunk + i / CHUNK * CHUNK_LANES) * CHUNK + i % CHUNK; }

    int shift(const Job& job, int i) const {
        const int shift = static_cast<signed char>(__ldg(reinterpret_cast<const u64*>(job.shifts) + step(i) / CHUNK) >>
                                                   i % CHUNK * 8);
        return side == 0 ? shift : -shift;
    }

    Lines& lines(const Job& job) const { return job.sides[side].lines[panel]; }

    // Joins the values of the threads in this warp that share a line.
    template <class Join>
    u32 joined(u32 value, Join join) const {
        if (!k_major) return value;
        value = join(value, __shfl_xor_sync(ALL_LANES, value, 1));
        return join(value, __shfl_xor_sync(ALL_LANES, value, 2));
    }

    u32 joined_max(u32 value) const {
        return joined(value, [](u32 a, u32 b) { return max(a, b); });
    }

    u32 joined_sum(u32 value) const {
        return joined(value, [](u32 a, u32 b) { return a + b; });
    }

    bool speaks_for_line() const { return !k_major || threadIdx.x % CHUNK_LANES == 0; }

    // Magnitudes are ordered as their bits are, with Inf and NaN on top.
    u32 top(const Job& job) const {
        u32 most = 0;
        if (is_shifted) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i) most = max(most, top_of(magnitude_bits(values[i]), shift(job, i)));
            return joined_max(most);
        }
#pragma unroll
        for (int i = 0; i < COUNT; ++i) most = max(most, magnitude_bits(values[i]));
        return joined_max(top_of(most, 0));
    }

  private:
    // What lies outside the factor becomes zero.
    void load(const Matrix<const f32>& source, i64 row) {
        const f32* first = &source(row, step(0));
        const int steps = row < source.rows ? clamp_count(source.cols - step(0), PATCH_DEPTH) : 0;
        constexpr int STRIDE = CHUNK_LANES * CHUNK;
        const bool is_whole = steps >= (PER_THREAD - 1) * STRIDE + CHUNK;
        if (is_whole && source.col_stride == 1 && (u64(source.origin) / 4 | source.row_stride) % 4 == 0) {
#pragma unroll
            for (int i = 0; i < 2 * PER_THREAD; ++i) {
                const float4 four = __ldg(reinterpret_cast<const float4*>(first + i / 2 * STRIDE) + i % 2);
                values[4 * i] = four.x, values[4 * i + 1] = four.y, values[4 * i + 2] = four.z,
                           values[4 * i + 3] = four.w;
            }
            return;
        }
        // One pointer that moves on takes fewer registers than an address for each value.
        if (is_whole) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i) {
                values[i] = __ldg(first);
                first = opaque(first + (i % CHUNK < CHUNK - 1 ? 1 : STRIDE - CHUNK + 1) * source.col_stride);
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const int step = i / CHUNK * STRIDE + i % CHUNK;
            values[i] = step < steps ? __ldg(first + step * source.col_stride) : 0.f;
        }
    }
};

// Rounds two values to a pair of 16-bit floats, and leaves the remainders in their place.
inline u32 take_part(f32& first, f32& second) {
    u32 pair;
    f32 held[2];
    if constexpr (IS_HALVES) {
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
        asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
            : "=f"(held[0]), "=f"(held[1])
            : "r"(pair));
    } else {
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
        held[0] = __uint_as_float(pair << 16), held[1] = __uint_as_float(pair & 0xffff0000);
    }
    first = (first - held[0]) * LOW_SCALE, second = (second - held[1]) * LOW_SCALE;
    return pair;
}

// value · 2^exponent, by two factors that are each in range.
inline f32 scaled(f32 value, int exponent) {
    const int within = max(-252, min(exponent, 252));
    return value * power_of_two(within / 2) * power_of_two(within - within / 2);
}

// Writes the parts, and notes where the line's nonzeros lie and what its tiny values lose. A NaN goes through the
// tensor cores to just the results that it belongs in. An Inf would not, so its line is zeros that have lost
// everything.
inline void split_patch(const Job& job, const Patch& patch, u32 top) {
    const int exponent = -line_exponent(top);
    u32 nonzeros = 0, loss = 0;
    f32 mass = 0;
#pragma unroll
    for (int first = 0; first < COUNT; first += CHUNK) {
        f32 values[CHUNK], least = infinity();
#pragma unroll
        for (int i = first; i < first + CHUNK; ++i) nonzeros |= u32(patch.values[i] != 0) << i;
        nonzeros = opaque(nonzeros);
        if (patch.is_shifted) {
#pragma unroll
            for (int v = 0; v < CHUNK; ++v)
                values[v] = scaled(patch.values[first + v], exponent + patch.shift(job, first + v));
        } else {
#pragma unroll
            for (int v = 0; v < CHUNK; ++v) values[v] = scaled(patch.values[first + v], exponent);
        }
#pragma unroll
        for (int v = 0; v < CHUNK; ++v) least = fminf(least, fabsf(values[v])), mass += fabsf(values[v]);
        if (top == INFINITE_TOP) {
#pragma unroll
            for (int v = 0; v < CHUNK; ++v) values[v] = 0;
        } else if (least < SMALLEST_HELD) {
#pragma unroll
            for (int v = 0; v < CHUNK; ++v) {
                const f32 size = fabsf(values[v]);
                if (size < SMALLEST_HELD && (nonzeros >> (first + v) & 1)) loss += size < NEGLIGIBLE ? 1 : HELD_LOSS;
            }
        }

        const u32 index = patch.step(first) / CHUNK;
        Chunk& chunk = job.sides[patch.side].chunks[u64(patch.panel) * job.chunks_per_panel + index];
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            Pack<u32, CHUNK / 2> pairs;
#pragma unroll
            for (int v = 0; v < CHUNK; v += 2) pairs.at[v / 2] = take_part(values[v], values[v + 1]);
            if (index < job.chunks_per_panel) chunk.parts[part][patch.line] = pairs;
        }
    }

    loss = patch.joined_sum(loss);
    const u32 mass_units = patch.joined_sum(__float2uint_ru(mass / MASS_UNIT));
    const u32 reach = patch.joined_max(nonzeros == 0 ? 0 : ~patch.step(__ffs(nonzeros) - 1));
    const u32 end = patch.joined_max(nonzeros == 0 ? 0 : patch.step(31 - __clz(nonzeros)) + 1);
    if (!patch.speaks_for_line()) return;
    Lines& lines = patch.lines(job);
    if (patch.first_chunk == 0) lines.roots[PARTS - 2][patch.line] = power_of_two(-exponent / 2);
    if (IS_HALVES) atomicAdd(&lines.masses[patch.line], mass_units);
    atomicMax(&lines.reaches[patch.line], reach);
    atomicMax(&lines.ends[patch.line], end);
    if (top == INFINITE_TOP) lines.losses[PARTS - 2][patch.line] = TOTAL_LOSS;
    if (loss != 0) atomicAdd(&lines.losses[PARTS - 2][patch.line], loss);
    if (loss != 0 || top == INFINITE_TOP) lines.has_loss[PARTS - 2] = 1;
}

#if PARTS == 2
// A memset would keep the kernels on either side of it from overlapping.
extern "C" __global__ void __launch_bounds__(THREADS) clear(const __grid_constant__ Job job) {
    overlap_with_neighbours();
    uint4* const words = reinterpret_cast<uint4*>(job.verdict) + grid_thread();
    if (words < reinterpret_cast<uint4*>(job.shifts)) *words = {};
}

// A long product is surveyed by itself, since a deep k would crawl among the loads of a measuring pass.
extern "C" __global__ void __launch_bounds__(THREADS, 1) foresee(const __grid_constant__ Job job) {
    survey<16>(job, job.is_balanced);
}

// A short one is surveyed by the first blocks of that pass, which adds no launch and next to no time.
inline bool precedes_patches(const Job& job) {
    if (blockIdx.x < min(job.first_patch, SURVEYS)) survey<8>(job, false);
    return blockIdx.x < job.first_patch;
}

extern "C" __global__ void __launch_bounds__(THREADS) measure(const __grid_constant__ Job job) {
    if (precedes_patches(job)) return;
    const Patch patch(job, blockIdx.x - job.first_patch, false);
    const u32 top = patch.top(job);
    if (patch.speaks_for_line()) atomicMax(&patch.lines(job).tops[patch.line], top);
}
#endif

#if PARTS == 2 && __CUDA_ARCH__ >= 900
// Where one cluster holds all of k in its registers, the factors are read only once.
extern "C" __global__ void __launch_bounds__(THREADS, 4) measure_and_split(const __grid_constant__ Job job) {
    __shared__ u32 own[PATCH_LINES], tops[MOST_CLUSTER_BLOCKS][PATCH_LINES];
    if (precedes_patches(job)) return;
    if (threadIdx.x < PATCH_LINES) own[threadIdx.x] = 0;
    announce_start_in_cluster();
    __syncthreads();
    const Patch patch(job, blockIdx.x - job.first_patch, true);
    u32 top = patch.top(job);
    if (patch.speaks_for_line()) atomicMax(&own[patch.line % PATCH_LINES], top);
    __syncthreads();
    await_starts_in_cluster();
    const u32 deep = ceil_div(job.patches_deep(), job.folds), line = threadIdx.x % PATCH_LINES;
    for (u32 rank = threadIdx.x / PATCH_LINES; rank < deep; rank += CHUNK_LANES) {
        *in_block(&tops[rank_in_cluster()][line], rank) = own[line];
    }
    sync_cluster();
    for (u32 rank = 0; rank < deep; ++rank) top = max(top, tops[rank][patch.line % PATCH_LINES]);
    if (patch.first_chunk == 0) patch.lines(job).tops[patch.line] = top;
    // The survey may still be running. Halves that are written before it rules them out are never read.
    if (__all_sync(ALL_LANES, job.is_due())) split_patch(job, patch, top);
}
#endif

// Backwards, because what `measure` read last is still in L2.
extern "C" __global__ void __launch_bounds__(THREADS, IS_HALVES ? 4 : 3) split(const __grid_constant__ Job job) {
    overlap_with_neighbours();
    if (!job.is_due()) return;
    const u32 patches = (patches_wide(job, 0) + patches_wide(job, 1)) * job.patches_deep();
    for (int index = patches - 1 - blockIdx.x; index >= 0; index -= gridDim.x) {
        const Patch patch(job, index, false);
        split_patch(job, patch, patch.lines(job).tops[patch.line]);
        // Halves get a block for each patch. Thirds seldom have work, so their grid is small.
        if (IS_HALVES) return;
    }
}
