// Factors a whole panel in one launch, by one block or one cluster for each matrix.
//
// It looks left, LEAF columns at a time. Each thread holds ROWS rows of the leaf in registers, applies the earlier
// leaves to them, and then eliminates. Rows stay where they are and only note their position, so the pivots must be
// applied to the panel afterwards.
#include "exchange.cuh"

constexpr int WARP_ROWS = ROWS * WARP;
// The loops over a row skip its finished columns this many at a time.
constexpr int RUN = 8;
static_assert(LEAF % RUN == 0 && WARP % LEAF == 0, "runs divide a leaf, and leaves a warp");

// A warp's best row, before the last pivot row's `multiplier` times has been subtracted.
struct Offer {
    Header header;
    Row stale;
    T multiplier;
};

// A warp's rows of one leaf on their way between global memory and registers, where a lane has a whole row.
class Tile {
    static constexpr int ROWS_PER_PASS = WARP / LEAF;
    // The odd pitch puts the lanes' rows in different banks.
    T rows[WARP_ROWS][LEAF + 1];

    template <class V, class Visit>
    static void for_each_entry(Matrix<V> matrix, u32 top, int left, Visit visit) {
        const int lane = opaque(threadIdx.x) % WARP, first = lane / LEAF, col = lane % LEAF;
        const i64 stride = ROWS_PER_PASS * opaque(matrix.row_stride);
        const int height = left + col < matrix.cols ? clamp_count(matrix.rows - top, WARP_ROWS) : 0;
        V* entry = &matrix(top + first, left + col);
#pragma unroll 8
        for (int pass = 0; pass < WARP_ROWS / ROWS_PER_PASS; ++pass, entry += stride) {
            const int row = pass * ROWS_PER_PASS + first;
            visit(row, col, entry, row < height);
        }
    }

  public:
    T* my_row(int index) { return rows[index * WARP + threadIdx.x % WARP]; }

    template <class V>
    void start_load(Matrix<V> matrix, u32 top, int left) {
        __syncwarp();
        for_each_entry(matrix, top, left,
                       [&](int row, int col, V* entry, bool exists) { fetch(rows[row][col], entry, exists); });
    }

    // Stores the entries that lie below the diagonal once their rows are at `positions`.
    void store_multipliers(Matrix<T> matrix, u32 top, int left, const u32 (&positions)[ROWS]) {
#pragma unroll
        for (int r = 0; r < ROWS; ++r) my_row(r)[LEAF] = T(positions[r]);
        __syncwarp();
        const T diagonal = left + threadIdx.x % LEAF;
        for_each_entry(matrix, top, left, [&](int row, int col, T* entry, bool exists) {
            const T value = rows[row][col];
            if (exists & rows[row][LEAF] > diagonal) *entry = value;
        });
    }
};

struct Shared {
    Exchange::Shared exchange;
    Offer offers[2][MOST_WARPS];
    Message no_pivot;  // zeros, to subtract before a leaf's first column
    Row lower[LEAF], upper[LEAF], unsolved[CLUSTERED ? 2 : 1][LEAF];
};

// After `Shared` come a `Tile` for each warp, and the home of each pivot row.
extern __shared__ Shared memory[];
static_assert(sizeof(Shared) <= FIXED_BYTES, "the launcher must allow for all shared memory");

class Panel {
    const Matrix<const T> source;
    const Matrix<T> target;
    i64* const pivots;
    const bool pivoting;

    Shared& shared = memory[0];
    Exchange& exchange;
    const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    const u32 top = (exchange.rank * warps + warp) * WARP_ROWS;
    Tile& tile = reinterpret_cast<Tile*>(memory + 1)[warp];
    u32* const homes = reinterpret_cast<u32*>(reinterpret_cast<Tile*>(memory + 1) + warps);

    T rows[ROWS][LEAF];
    u32 positions[ROWS];
    u32 solves = 0;

    u32 home(int r) const { return top + r * WARP + lane; }

    void copy_row(int r, Row& to, int len) const {
#pragma unroll
        for (int pack = 0; pack < PACKS; ++pack) {
            Values values;
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v) values.at[v] = rows[r][pack * PER_PACK + v];
            if (pack * PER_PACK / RUN * RUN < len) to.packs[pack] = values;
        }
    }

    void load(int left) {
        tile.start_load(source, top, left);
        await_fetches();
        __syncwarp();
#pragma unroll
        for (int i = 0; i < ROWS * LEAF; ++i) rows[i / LEAF][i % LEAF] = tile.my_row(i / LEAF)[i % LEAF];
    }

    // Finds the block of U in the pivot rows of the leaf at `earlier`. Every block does, which saves a second trip.
    void solve_upper(int earlier) {
        Row* const unsolved = shared.unsolved[CLUSTERED ? solves++ % 2 : 0];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            if (positions[r] - earlier < LEAF) copy_row(r, unsolved[positions[r] - earlier], LEAF);
        }
        exchange.sync();
        const int col = opaque(lane) % LEAF;
#pragma unroll 1
        for (int row = threadIdx.x / LEAF; row < LEAF; row += blockDim.x / LEAF) {
            fetch(shared.lower[row][col], &target(homes[earlier + row], earlier + col), col < row);
        }
        T x[LEAF] = {};
        if (warp == 0) {
            const u32 owner = homes[earlier + col] / (warps * WARP_ROWS);
#pragma unroll
            for (int row = 0; row < LEAF; ++row) x[row] = *exchange.in(&unsolved[row][col], shuffle(owner, row));
        }
        await_fetches();
        __syncthreads();
        if (threadIdx.x < LEAF) {
#pragma unroll
            for (int pack = 0; pack < PACKS; ++pack) {
#pragma unroll
                for (int row = pack * PER_PACK + 1; row < LEAF; ++row) {
                    const Values multipliers = shared.lower[row].packs[pack];
#pragma unroll
                    for (int k = pack * PER_PACK; k < min(row, (pack + 1) * PER_PACK); ++k) {
                        x[row] = fma(-multipliers.at[k % PER_PACK], x[k], x[row]);
                    }
                }
            }
#pragma unroll
            for (int row = 0; row < LEAF; ++row) shared.upper[row][col] = x[row];
        }
        __syncthreads();
    }

    // Applies the leaf at `earlier` to the one at `left`. Rows that are finished take part too, and are not used.
    void apply(int earlier, int left) {
        tile.start_load(target, top, earlier);
        solve_upper(earlier);
#pragma unroll 1
        for (u32 row = exchange.rank * warps + warp; row < LEAF; row += exchange.blocks * warps) {
            if (lane < LEAF && left + lane < target.cols)
                target(homes[earlier + row], left + lane) = shared.upper[row][lane];
        }
#pragma unroll 4
        for (int k = 0; k < LEAF; ++k) {
            const Row upper = shared.upper[k];
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                const T multiplier = tile.my_row(r)[k];
#pragma unroll
                for (int col = 0; col < LEAF; ++col) rows[r][col] = fma(-multiplier, upper[col], rows[r][col]);
            }
        }
    }

    // Notes the pivot row of column `step`, which has `len` values in its leaf.
    void record(const Message& pivot, u32 step, int len) {
        if (warp != warps - 1) return;
        // After a time-out the message may hold anything.
        const u32 last = target.rows - 1, home = min(pivot.header.home, last);
        if (lane == 0) homes[step] = home;
        if (exchange.rank != exchange.blocks - 1) return;
        if (lane == 0) pivots[step] = min(pivot.header.position - step, last - step);
        if (lane < len) target(home, step + lane) = pivot.row[lane];
    }

    void make_offer(Offer& offer, u32 step, int len, const T (&heads)[ROWS], const T (&multipliers)[ROWS]) const {
        Candidate best = Candidate::none();
        int index = 0;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const Candidate mine{heads[r], positions[r]};
            const bool is_eligible = mine.position - step < (pivoting ? u32(target.rows) - step : 1);
            if (is_eligible && (r == 0 || mine.beats(best))) best = mine, index = r;
        }
        if (lane != best_lane(best)) return;
        offer.header = {best.value, best.position, home(index)};
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            if (r != index) continue;
            offer.multiplier = multipliers[r];
            copy_row(r, offer.stale, len);
        }
    }

    // Subtracts the pivot row of the column before, and moves each row one column down as it does, so that the column
    // in turn is always at index 0 and the loop over the columns need not be unrolled.
    void catch_up(const Row& pivot, int len, const T (&multipliers)[ROWS]) {
#pragma unroll
        for (int run = 0; run < LEAF; run += RUN) {
            if (run > len) break;
#pragma unroll
            for (int col = max(run, 2); col < run + RUN; col += 2) {
                const auto pair = reinterpret_cast<const Pack<T, 2>*>(&pivot)[col / 2];
#pragma unroll
                for (int i = 0; i < 2 * ROWS; ++i) {
                    T(&row)[LEAF] = rows[i / 2];
                    row[col + i % 2 - 2] = fma(-multipliers[i / 2], pair.at[i % 2], row[col + i % 2 - 1]);
                }
            }
        }
#pragma unroll
        for (int r = 0; r < ROWS; ++r) rows[r][LEAF - 2] = rows[r][LEAF - 1];
    }

    // The next pivot depends only on the next column, whose values are the `heads`. The rest of each row is a step
    // behind, and catches up while the offers travel.
    void eliminate(int left) {
        const int width = min(i64(LEAF), target.cols - left), pack = threadIdx.x % PACKS;
        const Message* pivot = &shared.no_pivot;
        T heads[ROWS], multipliers[ROWS] = {};
#pragma unroll
        for (int r = 0; r < ROWS; ++r) heads[r] = rows[r][0];

#pragma unroll 1
        for (int k = 0; k < width; ++k) {
            const u32 step = left + k;
            const int len = width - k;
            Values values;
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v) values.at[v] = pivot->row[min(pack * PER_PACK + v + 1, LEAF - 1)];
            make_offer(shared.offers[step % 2][warp], step, len, heads, multipliers);
            __syncthreads();

            Choice choice = choose(shared.offers[step % 2], warps);
            const Offer& best = shared.offers[step % 2][choice.index];
            const Values stale = best.stale.packs[pack];
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v) values.at[v] = fma(-best.multiplier, values.at[v], stale.at[v]);
            exchange.send(step, best.header, values, len);

            catch_up(pivot->row, len, multipliers);
            if (k > 0) record(*pivot, step - 1, len + 1);

            pivot = &exchange.receive(step, choice.divisor);
            const u32 partner = pivot->header.position;
            const T beside = pivot->row[1];
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                multipliers[r] = choice.divisor.multiplier(heads[r]);
                heads[r] = fma(-multipliers[r], beside, rows[r][0]);
                positions[r] = positions[r] == partner ? step : positions[r] == step ? partner : positions[r];
            }
#pragma unroll
            for (int r = 0; r < ROWS; ++r) tile.my_row(r)[k] = multipliers[r];
        }
        record(*pivot, left + width - 1, 1);
        tile.store_multipliers(target, top, left, positions);
    }

  public:
    Panel(Matrix<const T> source, Matrix<T> target, i64* pivots, bool pivoting, Exchange& exchange)
        : source(source), target(target), pivots(pivots), pivoting(pivoting), exchange(exchange) {}

    void factor() {
#pragma unroll
        for (int r = 0; r < ROWS; ++r) positions[r] = home(r);
        if (threadIdx.x < LEAF) shared.no_pivot.row[threadIdx.x] = 0;
        exchange.sync();
        await_previous_kernel();
        for (int left = 0; left < target.cols; left += LEAF) {
            load(left);
            for (int earlier = 0; earlier < left; earlier += LEAF) apply(earlier, left);
            eliminate(left);
        }
        // No block may leave while another can still write to it.
        if constexpr (CLUSTERED) exchange.sync();
    }
};

// `source` may be the same memory as `target`.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
    factor(Batch<const T> source, Batch<T> target, Batch<i64> pivots, bool pivoting, u32 blocks, u32* alarm) {
    Exchange exchange(memory[0].exchange, blocks, alarm);
    const u32 index = blockIdx.x / exchange.blocks;
    Panel(source[index], target[index], pivots[index].origin, pivoting, exchange).factor();
}
