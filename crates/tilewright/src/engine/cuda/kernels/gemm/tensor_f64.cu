// The f64 product on tensor cores, whose arithmetic is IEEE double precision. Asynchronous copies keep
// STAGES - 1 slices of A and B on their way to shared memory while another is multiplied.
#include "update.cuh"

constexpr int MMA_ROWS = 16, MMA_COLS = 8;
constexpr int WARPS_ACROSS = TILE_COLS / WARP_COLS;
constexpr int THREADS = TILE_ROWS / WARP_ROWS * WARPS_ACROSS * WARP;
constexpr int MMAS_DOWN = WARP_ROWS / MMA_ROWS, MMAS_ACROSS = WARP_COLS / MMA_COLS;
constexpr int STEPS = TILE_DEPTH / MMA_DEPTH;
static_assert(STEPS % 2 == 0, "the two sets of fragments alternate");

using Pair = Pack<f64, 2>;

// Copies `bytes` and fills the rest of the COPY_WIDTH values with zeros. With no bytes, `from` is not read.
inline void copy_async(u32 to, const f64* from, int bytes) {
    if constexpr (COPY_WIDTH == 2) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
    }
}

// A 16 × MMA_DEPTH by MMA_DEPTH × 8 product, added to the sums in rows lane / 4 (`upper`) and lane / 4 + 8 (`lower`).
inline void mma(Pair& upper, Pair& lower, const f64 (&a)[MMA_DEPTH / 2], const f64 (&b)[MMA_DEPTH / 4]) {
#if !HAS_TALL_MMA
    static_assert(MMA_DEPTH == 4, "before Hopper, the only instruction is 8 × 4 by 4 × 8");
    const auto half = [&](Pair& sums, f64 left) {
        asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                     : "+d"(sums.at[0]), "+d"(sums.at[1])
                     : "d"(left), "d"(b[0]));
    };
    half(upper, a[0]), half(lower, a[1]);
#elif MMA_DEPTH == 4
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+d"(upper.at[0]), "+d"(upper.at[1]), "+d"(lower.at[0]), "+d"(lower.at[1])
                 : "d"(a[0]), "d"(a[1]), "d"(b[0]));
#else
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+d"(upper.at[0]), "+d"(upper.at[1]), "+d"(lower.at[0]), "+d"(lower.at[1])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#endif
}

// One slice of a factor, laid out as it is in global memory. With four values of padding, the 4 × 4 values that half
// a warp reads fall in different banks, in either layout.
template <int EXTENT, bool K_MAJOR>
struct Slice {
    static constexpr int LINE = K_MAJOR ? TILE_DEPTH : EXTENT, LINES = K_MAJOR ? EXTENT : TILE_DEPTH;
    alignas(16) f64 lines[LINES][LINE + 4];

    f64 operator()(int index, int step) const { return K_MAJOR ? lines[index][step] : lines[step][index]; }
};

// Starts the copies of successive slices of a factor.
template <int EXTENT, bool K_MAJOR, bool IS_EXPANDED = false>
class Copier {
    using Target = Slice<EXTENT, K_MAJOR>;
    static constexpr int PER_LINE = Target::LINE / COPY_WIDTH;
    static constexpr int LINES_PER_PASS = THREADS / PER_LINE, PASSES = Target::LINES / LINES_PER_PASS;
    static_assert(PASSES > 0 && PASSES * LINES_PER_PASS == Target::LINES, "the threads must cover a slice evenly");

    static_assert(!IS_EXPANDED || LINES_PER_PASS % 2 == 0, "a thread's lines are all even or all odd");

    const int line = threadIdx.x / PER_LINE, along = threadIdx.x % PER_LINE * COPY_WIDTH;
    const f64* next;
    const i64 pitch;
    const int extent;

    i64 offset(i64 lines) const { return Expansion::offset<IS_EXPANDED>(lines, pitch); }

  public:
    Copier(Factor factor, i64 start, i64 remaining, i64 first_step)
        : pitch(factor.pitch), extent(clamp_count(remaining, EXTENT)) {
        next = factor.origin + offset((K_MAJOR ? start : first_step) + line) + (K_MAJOR ? first_step : start) + along;
    }

    // Starts one of PARTS parts of the next slice. What lies outside the factor, or beyond `steps`, becomes zero.
    template <int PARTS>
    void start(Target& slice, int steps, int part) {
        const int lines_left = (K_MAJOR ? extent : steps) - line, values_left = (K_MAJOR ? steps : extent) - along;
        const int bytes = max(0, min(values_left, COPY_WIDTH)) * sizeof(f64);
#pragma unroll
        for (int pass = part * PASSES / PARTS; pass < (part + 1) * PASSES / PARTS; ++pass) {
            const int skip = pass * LINES_PER_PASS;
            copy_async(shared_address(&slice.lines[line + skip][along]), next, skip < lines_left ? bytes : 0);
            next += offset(LINES_PER_PASS);
        }
        if (K_MAJOR && part == PARTS - 1) next += TILE_DEPTH - offset(EXTENT);
    }
};

struct Stage {
    Slice<TILE_ROWS, A_K_MAJOR> a;
    Slice<TILE_COLS, B_K_MAJOR> b;
};

// A thread's values of A and B for MMA_DEPTH steps of k.
struct Fragments {
    f64 a[MMAS_DOWN][MMA_DEPTH / 2], b[MMAS_ACROSS][MMA_DEPTH / 4];

    void load(const Stage& stage, int step, int row, int col, u32 negations) {
        const int k = step * MMA_DEPTH + threadIdx.x % 4;
#pragma unroll
        for (int i = 0; i < MMAS_DOWN; ++i) {
#pragma unroll
            for (int v = 0; v < MMA_DEPTH / 2; ++v) a[i][v] = stage.a(row + i * MMA_ROWS + v % 2 * 8, k + v / 2 * 4);
        }
        // The copies cannot make parts change places, so a lane with an odd line reads its neighbour's.
        const int line = B_K_MAJOR ? col : threadIdx.x % 4, place = B_K_MAJOR ? threadIdx.x % 4 : col;
        const int read = place ^ (EXPANDS ? line & 1 : 0), own_col = B_K_MAJOR ? col : read,
                  own_step = B_K_MAJOR ? read : line;
#pragma unroll
        for (int j = 0; j < MMAS_ACROSS; ++j) {
#pragma unroll
            for (int v = 0; v < MMA_DEPTH / 4; ++v) {
                b[j][v] = stage.b(own_col + j * MMA_COLS, step * MMA_DEPTH + own_step + v * 4);
                if (EXPANDS) b[j][v] = Expansion::with_sign(b[j][v], Expansion::sign_bit(negations, line, place));
            }
        }
    }

    void multiply_into(Pair (&sums)[2 * MMAS_DOWN][MMAS_ACROSS]) const {
#pragma unroll
        for (int i = 0; i < MMAS_DOWN; ++i) {
#pragma unroll
            for (int across = 0; across < MMAS_ACROSS; ++across) {
                const int j = i % 2 ? MMAS_ACROSS - 1 - across : across;
                mma(sums[2 * i][j], sums[2 * i + 1][j], a[i], b[j]);
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) multiply(Problem problem) {
    extern __shared__ Stage stages[];
    await_previous_kernel();
    const Share<TILE_ROWS, TILE_COLS> share(problem);
    if (!share.is_needed(problem, 1 + EXPANDS)) return;
    Copier<TILE_ROWS, A_K_MAJOR> a(share.a, share.corner.row, share.c.rows, share.first_step);
    Copier<TILE_COLS, B_K_MAJOR, EXPANDS> b(share.b, share.corner.col, share.c.cols, share.first_step);

    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int row = warp / WARPS_ACROSS * WARP_ROWS + lane / 4, first_col = warp % WARPS_ACROSS * WARP_COLS;
    const int col = first_col + lane / 4;

    int uncopied = share.steps;
#pragma unroll
    for (int stage = 0; stage < STAGES - 1; ++stage, uncopied -= TILE_DEPTH) {
        a.start<1>(stages[stage].a, uncopied, 0);
        b.start<1>(stages[stage].b, uncopied, 0);
        end_fetch_group();
    }
    await_fetch_groups<STAGES - 2>();
    __syncthreads();
    share.prefetch_c(problem.beta);

    Pair sums[2 * MMAS_DOWN][MMAS_ACROSS] = {};
    Fragments fragments[2];
    fragments[0].load(stages[0], 0, row, col, problem.negations);
    int reading = 0, writing = STAGES - 1;
    for (; uncopied > -(STAGES - 1) * TILE_DEPTH; uncopied -= TILE_DEPTH) {
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            // The barrier comes before the slice's last products, so that they cover the first reads of the next.
            if (step == STEPS - 1) {
                end_fetch_group();
                await_fetch_groups<STAGES - 2>();
                __syncthreads();
                writing = reading;
                reading = reading + 1 == STAGES ? 0 : reading + 1;
            }
            fragments[(step + 1) % 2].load(stages[reading], (step + 1) % STEPS, row, col, problem.negations);
            if (step < STEPS - 1) {
                a.start<STEPS - 1>(stages[writing].a, uncopied, step);
                b.start<STEPS - 1>(stages[writing].b, uncopied, step);
            }
            fragments[step % 2].multiply_into(sums);
        }
    }
    await_fetch_groups<0>();

    const auto claim_strips = [&] {
        using WarpStrip = Strip<8, WARP_COLS, 1, 2>;
        static_assert(THREADS / WARP * sizeof(WarpStrip) <= STAGES * sizeof(Stage), "the strips fit in the stages");
        __syncthreads();
        return reinterpret_cast<WarpStrip*>(stages);
    };
    update_tile<TILE_ROWS, TILE_COLS, MMAS_DOWN % 2 ? 2 : 4>(
        Share<TILE_ROWS, TILE_COLS>(problem).c, problem.alpha, problem.beta, sums, [&](int i) { return row + i * 8; },
        [&](int j) { return first_col + j * MMA_COLS + lane % 4 * 2; }, claim_strips);
}
