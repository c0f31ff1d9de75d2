// Solves with large triangles for a few right sides, in one launch. A block takes ORDER rows and STRIP right sides. It
// subtracts the unknowns above its rows as other blocks post them, and then solves for its own and posts those.
#include "substitution.cuh"

constexpr int ORDER = BANDS * BAND, PARTS = sizeof(T) / sizeof(Real);
// A thread holds every WARP-th row and every ACROSS-th column of a square tile.
constexpr int ACROSS = THREADS / WARP, ROWS = ORDER / WARP, COLS = ORDER / ACROSS;
static_assert(SIDES == 1 && STRIP * TEAM <= THREADS, "each right side has a team");

// Where an unknown is posted. Each part's word is its bits plus one, or a NaN's if that would give zero. So zeros stand
// for no value, and there is no need for a flag or a fence.
struct Letter {
    volatile u64 words[PARTS];

    void post(T value) {
        const f64 parts[2] = {real(value), imaginary(value)};
#pragma unroll
        for (int i = 0; i < PARTS; ++i) words[i] = min(u64(__double_as_longlong(parts[i])), ~1ull) + 1;
    }

    bool read(T& value) const {
        const u64 first = words[0], last = IS_COMPLEX ? words[PARTS - 1] : first;
        value = with_parts(T(), Real(__longlong_as_double(first - 1)), Real(__longlong_as_double(last - 1)));
        return first != 0 && last != 0;
    }
};

struct Shared {
    Pair triangle[BANDS * (BANDS + 1) / 2 * BAND * TEAM + ORDER];
    Pair sums[STRIP][ACROSS][ORDER / 2 + 1];
    Pair known[2][STRIP][ACROSS][COLS / 2 + 1];
    Divisor divisors[ORDER];
    u32 ticket;
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the launch has room for it");

// `letters` has one for each unknown, and each matrix has `strips` columns of blocks.
extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(sizeof(T) < 16 ? 2 : 1))
    solve_in_waves(const __grid_constant__ System system, u32 len, u32 strips, u32* tickets, Letter* letters,
                   u32* alarm) {
    extern __shared__ Pair memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    overlap_with_neighbours();
    // Rows go to the blocks as they start, so a block waits only for those that are running.
    if (threadIdx.x == 0) shared.ticket = atomicAdd(tickets, 1);
    __syncthreads();
    const u32 level = shared.ticket / (len * strips), index = shared.ticket / strips % len;
    const Matrix<const T> lower = system.lowers[index];
    const Matrix<T> b = system.sides[index];
    const i64 top = i64(level) * ORDER, left = shared.ticket % strips * STRIP;
    const int rows = clamp_count(b.rows - top, ORDER), sides = clamp_count(b.cols - left, STRIP);
    letters += (index * b.cols + left) * b.rows;

    const Triangle triangle(shared.triangle[0].at, {&lower(top, top), rows, rows, lower.row_stride, lower.col_stride});
    const int team = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
    Pair x[BANDS][1] = {};
    const auto for_each_unknown = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < 2 * BANDS; ++i) {
            const int row = i / 2 * BAND + 2 * member + i % 2;
            if (row < rows && team < sides) visit(x[i / 2][0].at[i % 2], row);
        }
    };
    for_each_unknown([&](T& mine, int row) { mine = conj_if(system.is_conjugated, b(top + row, left + team)); });
    await_fetches();
    __syncthreads();
    if (threadIdx.x < ORDER) {
        shared.divisors[threadIdx.x] =
            divisor_of(triangle, threadIdx.x / BAND, threadIdx.x % BAND, rows, system.diagonal);
    }

    const int down = lower.runs_down() ? threadIdx.x % WARP : threadIdx.x / ACROSS,
              across = lower.runs_down() ? threadIdx.x / WARP : threadIdx.x % ACROSS;
    Watchdog watchdog(alarm);
    T sums[STRIP][ROWS] = {};
    for (u32 above = 0; above < level; ++above) {
        T tile[ROWS][COLS];
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            // A row past the end reads the last one again.
            const T* const row = &lower(top + min(i * WARP + down, rows - 1), i64(above) * ORDER + across);
#pragma unroll
            for (int j = 0; j < COLS; ++j) tile[i][j] = row[j * ACROSS * lower.col_stride];
        }
        auto& known = shared.known[above % 2];
#pragma unroll 1
        for (u32 entry = threadIdx.x; entry < sides * ORDER; entry += THREADS) {
            const u32 side = entry / ORDER, col = entry % ORDER;
            const Letter& letter = letters[side * b.rows + i64(above) * ORDER + col];
            T value;
            watchdog.wait_until([&] {
                const bool has_come = letter.read(value);
                // Blocks that have time leave the memory to the one that is next.
                if (!has_come && level - above > 2) __nanosleep(500);
                return has_come;
            });
            known[side][col % ACROSS][col / ACROSS / 2].at[col / ACROSS % 2] = value;
        }
        __syncthreads();
#pragma unroll
        for (int side = 0; side < STRIP; ++side) {
            if (side == sides) break;
#pragma unroll
            for (int j = 0; j < COLS; j += 2) {
                const Pair pair = known[side][across][j / 2];
#pragma unroll
                for (int i = 0; i < ROWS; ++i) {
                    sums[side][i] = fma(tile[i][j + 1], pair.at[1], fma(tile[i][j], pair.at[0], sums[side][i]));
                }
            }
        }
    }
#pragma unroll
    for (int i = 0; i < STRIP * ROWS; ++i) {
        if (i / ROWS < sides)
            shared.sums[i / ROWS][across][i % ROWS * WARP / 2 + down / 2].at[down % 2] = sums[i / ROWS][i % ROWS];
    }
    __syncthreads();
    if (__all_sync(ALL_LANES, team >= sides)) return;

#pragma unroll
    for (int i = 0; i < 2 * BANDS; ++i) {
        T halves[2] = {};
#pragma unroll
        for (int term = 0; term < ACROSS; ++term) {
            halves[term % 2] =
                halves[term % 2] + shared.sums[min(team, sides - 1)][term][i / 2 * TEAM + member].at[i % 2];
        }
        x[i / 2][0].at[i % 2] = x[i / 2][0].at[i % 2] - (halves[0] + halves[1]);
    }
    solve_bands(triangle, x, rows, system.diagonal,
                [&](int band, int row) { return shared.divisors[band * BAND + row]; });
    for_each_unknown([&](T& mine, int row) { letters[team * b.rows + top + row].post(mine); });
    for_each_unknown([&](T& mine, int row) { b(top + row, left + team) = conj_if(system.is_conjugated, mine); });
}
