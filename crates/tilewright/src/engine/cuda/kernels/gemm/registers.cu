// The product on ordinary multiply-add units, for any card. Each thread keeps a small tile of C in registers. While
// one slice of A and B is multiplied from shared memory, the next travels through registers into a second buffer.
#include "update.cuh"

constexpr int N = 16 / sizeof(T);  // values in the widest load
constexpr int WARPS_ACROSS = TILE_COLS / WARP_COLS;
// A small tile has too few warps to keep a multiprocessor busy, so several teams of them can share out each slice.
constexpr int TEAM_THREADS = TILE_ROWS / WARP_ROWS * WARPS_ACROSS * WARP, TEAM_DEPTH = TILE_DEPTH / TEAMS;
constexpr int THREADS = TEAMS * TEAM_THREADS;
constexpr int LANES_ACROSS = WARP_COLS < 8 * N ? WARP_COLS / N : 8, LANES_DOWN = WARP / LANES_ACROSS;
constexpr int PACKS_DOWN = WARP_ROWS / (LANES_DOWN * N), PACKS_ACROSS = WARP_COLS / (LANES_ACROSS * N);
static_assert(PACKS_DOWN > 0 && PACKS_ACROSS > 0, "a warp's tile must give each lane whole packs");
static_assert(TEAM_DEPTH % 2 == 0, "the two sets of fragments alternate");

using Values = Pack<T, N>;

// Checking each pack against the factor's edge costs the largest tile a tenth of its speed, so there only edge tiles
// pay. Smaller tiles gain from the check: it keeps the compiler from sinking the loads toward their use.
constexpr bool ALWAYS_CHECKED = TILE_ROWS * TILE_COLS < 128 * 128;

// A slice may use only part of each cache line. The hint has L2 fetch the rest, which the next slices need.
template <bool CHECKED>
void load_pack(const T* address, bool is_inside, Values& values) {
    union {
        Values values;
        u32 words[4];
    } pack{values};
    u32* w = pack.words;
    if constexpr (CHECKED) {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4]; }"
                     : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
                     : "l"(address), "r"(u32(is_inside)));
    } else {
        asm volatile("ld.global.nc.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                     : "l"(address));
    }
    values = pack.values;
}

// `threadIdx.x`, read anew each time.
inline u32 own_thread() {
    u32 thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    return thread;
}

// One slice of a factor, with k as the slow index. The padding spreads transposing stores over the banks.
template <int EXTENT>
struct Slice {
    alignas(16) T at[TILE_DEPTH][EXTENT + N];
};

// Carries successive slices of a factor from global to shared memory.
template <int EXTENT, bool K_MAJOR, bool IS_EXPANDED = false>
class Carrier {
    static constexpr int LINE = K_MAJOR ? TILE_DEPTH : EXTENT, LINES = K_MAJOR ? EXTENT : TILE_DEPTH;
    static constexpr int LINES_PER_PASS = THREADS / (LINE / N), PASSES = ceil_div(LINES, LINES_PER_PASS);
    static_assert(PASSES == 1 || PASSES * LINES_PER_PASS == LINES, "the threads must cover a slice evenly");

    static_assert(!IS_EXPANDED || LINES_PER_PASS % 2 == 0, "a thread's lines are all even or all odd");

    const int line = threadIdx.x / (LINE / N), along = threadIdx.x % (LINE / N) * N;
    const T* next;
    const i64 pitch;
    const int extent;
    Values held[PASSES] = {};

    i64 offset(i64 lines) const { return Expansion::offset<IS_EXPANDED>(lines, pitch); }

    // A thin slice has fewer packs than there are threads.
    bool is_idle() const { return LINES < LINES_PER_PASS && line >= LINES; }

  public:
    const bool is_regular;  // whole packs at aligned addresses, as long as k lasts

    Carrier(Factor factor, i64 start, i64 remaining, i64 first_step)
        : pitch(factor.pitch),
          extent(clamp_count(remaining, EXTENT)),
          is_regular((K_MAJOR || extent % N == 0) && factor.has_packs_of(N)) {
        next = factor.origin + offset((K_MAJOR ? start : first_step) + line) + (K_MAJOR ? first_step : start) + along;
    }

    // Lines beyond the factor's edge keep their zeros.
    template <bool CHECKED>
    void load_regular() {
#pragma unroll
        for (int pass = 0; pass < PASSES; ++pass) {
            const bool is_inside = K_MAJOR ? pass * LINES_PER_PASS < extent - line : along < extent && !is_idle();
            load_pack<CHECKED>(next + offset(pass * LINES_PER_PASS), is_inside, held[pass]);
        }
        next += K_MAJOR ? TILE_DEPTH : offset(TILE_DEPTH);
    }

    // What lies outside the factor, or beyond `steps`, becomes zero.
    void load(int steps) {
        if (is_idle() || (is_regular && steps >= TILE_DEPTH)) return load_regular<true>();
        // Found again, so that the regular loop before this one holds no register for them.
        const int line = own_thread() / (LINE / N), along = own_thread() % (LINE / N) * N;
        const int lines_left = (K_MAJOR ? extent : steps) - line, values_left = (K_MAJOR ? steps : extent) - along;
#pragma unroll
        for (int i = 0; i < PASSES * N; ++i) {
            const int skip = i / N * LINES_PER_PASS, v = i % N;
            held[i / N].at[v] = skip < lines_left && v < values_left ? __ldg(next + offset(skip) + v) : T(0);
        }
        next += K_MAJOR ? TILE_DEPTH : offset(TILE_DEPTH);
    }

    void store(Slice<EXTENT>& slice, u32 negations = 0) const {
        if (is_idle()) return;
#pragma unroll
        for (int pass = 0; pass < PASSES; ++pass) {
            Values values = held[pass];
#pragma unroll
            for (int v = 0; v < N && IS_EXPANDED; ++v) {
                const T value = line % 2 ? held[pass].at[v ^ 1] : held[pass].at[v];
                values.at[v] = Expansion::with_sign(value, Expansion::sign_bit(negations, line, v));
            }
            if constexpr (K_MAJOR) {
#pragma unroll
                for (int v = 0; v < N; ++v) slice.at[along + v][line + pass * LINES_PER_PASS] = values.at[v];
            } else {
                *reinterpret_cast<Values*>(&slice.at[line + pass * LINES_PER_PASS][along]) = values;
            }
        }
    }
};

struct Stage {
    Slice<TILE_ROWS> a;
    Slice<TILE_COLS> b;
};

// A thread's values of A and B for one step of k.
struct Fragments {
    Values a[PACKS_DOWN], b[PACKS_ACROSS];

    void load(const Stage& stage, int step, int row, int col) {
#pragma unroll
        for (int i = 0; i < PACKS_DOWN; ++i)
            a[i] = *reinterpret_cast<const Values*>(&stage.a.at[step][row + i * LANES_DOWN * N]);
#pragma unroll
        for (int j = 0; j < PACKS_ACROSS; ++j)
            b[j] = *reinterpret_cast<const Values*>(&stage.b.at[step][col + j * LANES_ACROSS * N]);
    }

    // Zigzag, so that each multiply-add shares an operand with the one before and reads one register fewer.
    void multiply_into(Values (&sums)[PACKS_DOWN * N][PACKS_ACROSS]) const {
#pragma unroll
        for (int i = 0; i < PACKS_DOWN * N; ++i) {
#pragma unroll
            for (int across = 0; across < PACKS_ACROSS * N; ++across) {
                const int j = i % 2 ? PACKS_ACROSS * N - 1 - across : across;
                T& sum = sums[i][j / N].at[j % N];
                sum = fma(a[i / N].at[i % N], b[j / N].at[j % N], sum);
            }
        }
    }
};

// Adds the other teams' sums to those of the first, through `room`. Returns whether this thread is in the first.
inline bool gather_teams(Values (&sums)[PACKS_DOWN * N][PACKS_ACROSS], Values* room) {
    constexpr int PACKS = PACKS_DOWN * N * PACKS_ACROSS;
    static_assert((TEAMS - 1) * TEAM_THREADS * PACKS * sizeof(Values) <= 2 * sizeof(Stage),
                  "the sums fit in the stages");
    const int team = threadIdx.x / TEAM_THREADS;
    const auto slot = [&](int from, int i) -> Values& {
        return room[((from - 1) * PACKS + i) * TEAM_THREADS + threadIdx.x % TEAM_THREADS];
    };
    __syncthreads();
    if (team > 0) {
#pragma unroll
        for (int i = 0; i < PACKS; ++i) slot(team, i) = sums[i / PACKS_ACROSS][i % PACKS_ACROSS];
    }
    __syncthreads();
    if (team > 0) return false;
#pragma unroll
    for (int i = 0; i < (TEAMS - 1) * PACKS; ++i) {
        const Values other = slot(1 + i / PACKS, i % PACKS);
#pragma unroll
        for (int v = 0; v < N; ++v) sums[i % PACKS / PACKS_ACROSS][i % PACKS_ACROSS].at[v] += other.at[v];
    }
    return true;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) multiply(Problem problem) {
    extern __shared__ Stage stages[];
    await_previous_kernel();
    const Share<TILE_ROWS, TILE_COLS> share(problem);
    if (!share.is_needed(problem, 1 + EXPANDS)) return;
    Carrier<TILE_ROWS, A_K_MAJOR> a(share.a, share.corner.row, share.c.rows, share.first_step);
    Carrier<TILE_COLS, B_K_MAJOR, EXPANDS> b(share.b, share.corner.col, share.c.cols, share.first_step);

    // Pairs of neighbouring lanes share their values of B, and pairs of pairs their values of A, which halves the
    // passes that a 16-byte load takes through shared memory.
    const int first_step = TEAMS > 1 ? threadIdx.x / TEAM_THREADS * TEAM_DEPTH : 0;
    const int warp = threadIdx.x % TEAM_THREADS / WARP, lane = threadIdx.x % WARP;
    const int row = warp / WARPS_ACROSS * WARP_ROWS + (lane / (2 * LANES_ACROSS) * 2 + lane % 2) * N;
    const int col = warp % WARPS_ACROSS * WARP_COLS + lane / 2 % LANES_ACROSS * N;

    Values sums[PACKS_DOWN * N][PACKS_ACROSS] = {};
    Fragments fragments[2];
    int current = 0;
    a.load(clamp_count(share.steps, TILE_DEPTH));
    b.load(clamp_count(share.steps, TILE_DEPTH));
    a.store(stages[0].a);
    b.store(stages[0].b, problem.negations);
    __syncthreads();
    fragments[0].load(stages[0], first_step, row, col);

    const auto multiply_slice = [&] {
#pragma unroll
        for (int step = 0; step < TEAM_DEPTH; ++step) {
            if (step == TEAM_DEPTH - 1) {
                current ^= 1;
                a.store(stages[current].a);
                b.store(stages[current].b, problem.negations);
                __syncthreads();
            }
            fragments[(step + 1) % 2].load(stages[current], first_step + (step + 1) % TEAM_DEPTH, row, col);
            fragments[step % 2].multiply_into(sums);
        }
    };
    // The common case has a loop of its own, free of branches.
    int unloaded = int(share.steps) - TILE_DEPTH;
    const bool is_whole = share.c.rows >= TILE_ROWS && share.c.cols >= TILE_COLS;
    for (; a.is_regular && b.is_regular && (ALWAYS_CHECKED || is_whole) && unloaded >= TILE_DEPTH;
         unloaded -= TILE_DEPTH) {
        a.load_regular<ALWAYS_CHECKED>();
        b.load_regular<ALWAYS_CHECKED>();
        multiply_slice();
    }
    for (; unloaded > -TILE_DEPTH; unloaded -= TILE_DEPTH) {
        a.load(unloaded);
        b.load(unloaded);
        multiply_slice();
    }

    if (TEAMS > 1 && !gather_teams(sums, reinterpret_cast<Values*>(stages))) return;
    const auto claim_strips = [&] {
        using WarpStrip = Strip<LANES_DOWN, WARP_COLS, N, N>;
        static_assert(TEAM_THREADS / WARP * sizeof(WarpStrip) <= 2 * sizeof(Stage), "the strips fit in the stages");
        // The other teams have left.
        asm volatile("bar.sync 1, %0;" ::"n"(TEAM_THREADS) : "memory");
        return reinterpret_cast<WarpStrip*>(stages);
    };
    update_tile<TILE_ROWS, TILE_COLS, 2>(
        Share<TILE_ROWS, TILE_COLS>(problem).c, problem.alpha, problem.beta, sums,
        [&](int i) { return row + i / N * LANES_DOWN * N + i % N; }, [&](int j) { return col + j * LANES_ACROSS * N; },
        claim_strips);
}
