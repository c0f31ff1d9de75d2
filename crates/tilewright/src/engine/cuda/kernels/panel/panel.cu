// Factors a whole panel in one launch, by one block or a team of blocks for each matrix.
//
// It looks left, LEAF columns at a time. Each thread holds ROWS rows of the leaf in registers, applies the earlier
// leaves to them, and then eliminates. Rows stay where they are and only note their position, so the pivots must be
// applied to the panel afterwards. In a large batch the block does that itself, while its matrix is still in cache,
// and can take the norms for its summary on the way.
#include "exchange.cuh"
#include "summary.cuh"

constexpr int WARP_ROWS = ROWS * WARP;
// The loops over a row skip its finished columns this many at a time.
constexpr int RUN = 8;
// A last leaf this narrow is worth a loop of its own in a small matrix.
constexpr int NARROW = 4;
static_assert(MOST_BLOCKS * MOST_THREADS * ROWS <= 1 << 15, "a header has 15 bits for a row");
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
    // The note's room makes the pitch odd, which puts the lanes' rows in different banks.
    struct {
        T values[LEAF];
        int note;  // from the lane that holds the row to those that store it
    } rows[WARP_ROWS];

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
    T* my_row(int index) { return rows[index * WARP + threadIdx.x % WARP].values; }

    template <class V>
    void start_load(Matrix<V> matrix, u32 top, int left) {
        __syncwarp();
        for_each_entry(matrix, top, left,
                       [&](int row, int col, V* entry, bool exists) { fetch(rows[row].values[col], entry, exists); });
    }

    // The 1-norm of the values that this lane loaded, which are in one column.
    f64 column_sum() const {
        const int lane = opaque(threadIdx.x) % WARP;
        f64 sum = 0;
#pragma unroll 8
        for (int row = lane / LEAF; row < WARP_ROWS; row += ROWS_PER_PASS)
            sum += modulus(rows[row].values[lane % LEAF]);
        return sum;
    }

    // Stores each row at its position, and gives the largest magnitude that this lane has stored in U.
    f64 store_moved(Matrix<T> matrix, u32 top, int left, const int (&positions)[ROWS]) {
#pragma unroll
        for (int r = 0; r < ROWS; ++r)
            rows[r * WARP + threadIdx.x % WARP].note = positions[r] - (top + r * WARP + threadIdx.x % WARP);
        __syncwarp();
        Real largest = 0;
        for_each_entry(matrix, top, left, [&](int row, int col, T* entry, bool exists) {
            const T value = rows[row].values[col];
            if (exists) entry[rows[row].note * matrix.row_stride] = value;
            // A NaN in a column of U reaches its pivot, which the summary has too.
            if (exists && int(top) + row + rows[row].note <= left + col) largest = fmax(largest, largest_part(value));
        });
        return largest;
    }

    // Stores the entries that lie below the diagonal once their rows are at `positions`.
    void store_multipliers(Matrix<T> matrix, u32 top, int left, const int (&positions)[ROWS]) {
#pragma unroll
        for (int r = 0; r < ROWS; ++r) rows[r * WARP + threadIdx.x % WARP].note = positions[r];
        __syncwarp();
        const int diagonal = left + threadIdx.x % LEAF;
        for_each_entry(matrix, top, left, [&](int row, int col, T* entry, bool exists) {
            const T value = rows[row].values[col];
            if (exists & rows[row].note > diagonal) *entry = value;
        });
    }
};

// Solves with a unit lower triangle for one column of `sides`. It takes RUN rows at a time, to need few registers.
inline void substitute(const Row* lower, Row* sides, int col) {
#pragma unroll 1
    for (int first = 0; first < LEAF; first += RUN) {
        T x[RUN];
#pragma unroll
        for (int i = 0; i < RUN; ++i) x[i] = sides[first + i][col];
#pragma unroll 2
        for (int pack = 0; pack < first / PER_PACK; ++pack) {
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                const Values multipliers = lower[first + i].packs[pack];
#pragma unroll
                for (int v = 0; v < PER_PACK; ++v)
                    x[i] = fma(-multipliers.at[v], sides[pack * PER_PACK + v][col], x[i]);
            }
        }
#pragma unroll
        for (int i = 1; i < RUN; ++i) {
#pragma unroll
            for (int k = 0; k < i; ++k)
                x[i] = fma(-lower[first + i].packs[first / PER_PACK + k / PER_PACK].at[k % PER_PACK], x[k], x[i]);
        }
#pragma unroll
        for (int i = 0; i < RUN; ++i) sides[first + i][col] = x[i];
    }
}

struct Shared {
    Exchange::Shared exchange;
    Offer offers[2][MOST_WARPS];
    Message no_pivot;  // zeros, to subtract before a leaf's first column
    Row lower[LEAF], upper[LEAF];
};

// What one warp's rows add to a column's norms: its 1-norm in A, and its largest magnitude in U.
struct Norms {
    f64 sum, top;
};

// After `Shared` come a `Tile` for each warp, where each pivot row is stored, and for a summary each warp's `Norms`.
extern __shared__ Shared memory[];
static_assert(sizeof(Shared) <= FIXED_BYTES, "the launcher must allow for all shared memory");

class Panel {
    const Matrix<const T> source;
    const Matrix<T> target;
    i64* const pivots;
    const bool summarises;

    Shared& shared = memory[0];
    Exchange& exchange;
    const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    const u32 top = (exchange.rank * warps + warp) * WARP_ROWS;
    Tile& tile = reinterpret_cast<Tile*>(memory + 1)[warp];
    u32* const stored_rows = reinterpret_cast<u32*>(reinterpret_cast<Tile*>(memory + 1) + warps);

    T rows[ROWS][LEAF];
    int positions[ROWS];  // negative beyond the last row

    u32 stored_row(int r) const { return top + r * WARP + lane; }

    Norms& norms(u32 of_warp, u32 col) const {
        return reinterpret_cast<Norms*>(stored_rows + ceil_div(u32(target.cols), 2u) * 2)[col * warps + of_warp];
    }

    // Joins the values of the lanes that visit the same column of the leaf at `left`.
    template <class Join>
    void note(f64 Norms::* norm, int left, f64 value, Join join) const {
#pragma unroll
        for (int distance = LEAF; distance < WARP; distance *= 2)
            value = join(value, __shfl_xor_sync(ALL_LANES, value, distance));
        if (lane < LEAF && left + lane < target.cols) norms(warp, left + lane).*norm = value;
    }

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
        if (summarises) note(&Norms::sum, left, tile.column_sum(), [](f64 a, f64 b) { return a + b; });
#pragma unroll
        for (int i = 0; i < ROWS * LEAF; ++i) rows[i / LEAF][i % LEAF] = tile.my_row(i / LEAF)[i % LEAF];
    }

    // Finds the block of U in the pivot rows of the leaf at `earlier`. Every block does, which saves a second trip.
    // Meanwhile that leaf's multipliers are on their way to the tile.
    void solve_upper(int earlier) {
        Row* const unsolved = exchange.board();
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            if (u32(positions[r] - earlier) < LEAF) copy_row(r, unsolved[positions[r] - earlier], LEAF);
        }
        exchange.sync();
        const int col = opaque(lane) % LEAF;
        const T* const column = &target(0, earlier + col);
        const f32 blocks_per_row = rough_reciprocal(f32(warps * WARP_ROWS));
#pragma unroll 1
        for (int first = opaque(threadIdx.x) / LEAF * RUN; first < LEAF; first += blockDim.x / LEAF * RUN) {
            T values[RUN];
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                const u32 row = first + i, stored = stored_rows[earlier + row];
                fetch(shared.lower[row][col], column + stored * target.row_stride, col < row);
                values[i] = exchange.read(unsolved[row][col], u32((stored + 0.5f) * blocks_per_row));
            }
#pragma unroll
            for (int i = 0; i < RUN; ++i) shared.upper[first + i][col] = values[i];
        }
        await_fetches();
        __syncthreads();
        tile.start_load(target, top, earlier);
        if (threadIdx.x < LEAF) substitute(shared.lower, shared.upper, col);
    }

    // Subtracts the product of the tile and `upper` from the first COLS columns.
    template <int COLS>
    void subtract_upper() {
#pragma unroll 2
        for (int k = 0; k < LEAF; ++k) {
            const Row upper = shared.upper[k];
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                const T multiplier = tile.my_row(r)[k];
#pragma unroll
                for (int col = 0; col < COLS; ++col) rows[r][col] = fma(-multiplier, upper[col], rows[r][col]);
            }
        }
    }

    // Applies the leaf at `earlier` to the one at `left`. Rows that are finished take part too, and are not used.
    void apply(int earlier, int left) {
        solve_upper(earlier);
        await_fetches();
        __syncthreads();
#pragma unroll 1
        for (u32 row = exchange.rank * warps + warp; row < LEAF; row += exchange.blocks * warps) {
            if (lane < LEAF && left + lane < target.cols)
                target(stored_rows[earlier + row], left + lane) = shared.upper[row][lane];
        }
        if (IS_ONE_OF_MANY && target.cols - left <= NARROW) {
            subtract_upper<NARROW>();
        } else {
            subtract_upper<LEAF>();
        }
    }

    // Notes the pivot row of column `step`, which has `len` values in its leaf.
    void record(const Message& pivot, u32 step, int len) {
        if (warp != warps - 1) return;
        // After a time-out the message may hold anything.
        const u32 last = target.rows - 1, stored = min(u32(pivot.header.stored), last);
        if (lane == 0) stored_rows[step] = stored;
        if (exchange.rank != exchange.blocks - 1) return;
        if (lane == 0) pivots[step] = min(pivot.header.position - step, last - step);
        if (lane < len) target(stored, step + lane) = pivot.row[lane];
    }

    // The index of the warp's best row, and its key.
    u32 find_best(int step, const T (&heads)[ROWS], u32& key) const {
        u32 with_index = 0, with_flipped = 0;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const u32 mine = key_of<WARP_ROWS>(size_of(heads[r]), positions[r] >= step) | (r * WARP + lane);
            with_index = max(with_index, mine), with_flipped = max(with_flipped, mine ^ (WARP_ROWS - 1));
        }
        const Contest<WARP_ROWS> contest(with_index, with_flipped);
        key = contest.winner & ~(WARP_ROWS - 1);
        if (__builtin_expect(!contest.is_tied, 1)) return contest.winner % WARP_ROWS;

        Candidate best = Candidate::none();
        u32 index = 0;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const Candidate mine{size_of(heads[r]), positions[r]};
            if (mine.position >= step && mine.beats(best)) best = mine, index = r * WARP + lane;
        }
        return shuffle(index, break_tie(best));
    }

    void make_offer(Offer& offer, int step, int len, const T (&heads)[ROWS], const T (&multipliers)[ROWS]) const {
        u32 key;
        const u32 best = find_best(step, heads, key);
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            if (best != r * WARP + lane) continue;
            offer.header = {size_of(heads[r]), key, short(positions[r]), (unsigned short)stored_row(r)};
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

            const Offer* const offers = shared.offers[step % 2];
            const Offer& best = offers[choose<MOST_WARPS>(offers, warps)];
            const Values stale = best.stale.packs[pack];
#pragma unroll
            for (int v = 0; v < PER_PACK; ++v) values.at[v] = fma(-best.multiplier, values.at[v], stale.at[v]);
            exchange.send(step, best.header, values, len);

            catch_up(pivot->row, len, multipliers);
            if (k > 0) record(*pivot, step - 1, len + 1);

            pivot = &exchange.receive(step);
            const Divisor divisor = pivot_divisor(
                IS_COMPLEX ? pivot->row[0] : T((CLUSTERED || COOPERATIVE ? pivot->header : best.header).value));
            const int partner = pivot->header.position;
            const T beside = pivot->row[1];
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                multipliers[r] = divisor.divide(heads[r]);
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
    Panel(Matrix<const T> source, Matrix<T> target, i64* pivots, bool summarises, Exchange& exchange)
        : source(source), target(target), pivots(pivots), summarises(summarises), exchange(exchange) {}

    void move_rows() {
        for (int left = 0; left < target.cols; left += LEAF) {
            tile.start_load(target, top, left);
            await_fetches();
            exchange.sync();
            const f64 largest = tile.store_moved(target, top, left, positions);
            if (summarises) note(&Norms::top, left, largest, larger);
        }
    }

    void summarise(Summary* summaries, u64 stamp) {
        __syncthreads();
        Tally tally;
#pragma unroll 1
        for (u32 col = threadIdx.x; col < target.cols; col += blockDim.x) {
            const T pivot = target(col, col);
            Norms all{0, modulus(pivot)};
            for (u32 each = 0; each < warps; ++each)
                all = {all.sum + norms(each, col).sum, larger(all.top, norms(each, col).top)};
            tally.add(col, pivot, pivots[col] != 0, all.sum, all.top);
        }
        tally.write_for_block(reinterpret_cast<Tally*>(memory), summaries, blockIdx.x, gridDim.x, stamp);
    }

    void factor() {
#pragma unroll
        for (int r = 0; r < ROWS; ++r) positions[r] = stored_row(r) < target.rows ? int(stored_row(r)) : -1;
        if (threadIdx.x < LEAF) shared.no_pivot.row[threadIdx.x] = T(0);
        CLUSTERED ? exchange.sync() : __syncthreads();
        await_previous_kernel();
        for (int left = 0; left < target.cols; left += LEAF) {
            load(left);
            for (int earlier = 0; earlier < left; earlier += LEAF) apply(earlier, left);
            eliminate(left);
        }
        // No block may leave while another can still write to it.
        COOPERATIVE ? void() : exchange.sync();
    }
};

// `source` may be the same memory as `target`. If the variant SUMMARISES, it writes the `summaries` of squares,
// unless that is null.
extern "C" __global__ void __launch_bounds__(MOST_THREADS,
                                             IS_ONE_OF_MANY && ROWS * sizeof(T) <= 8 && !IS_COMPLEX ? 2 : 1)
    factor(Batch<const T> source, Batch<T> target, Batch<i64> pivots, u32 blocks, void* posts, u32* alarm,
           Summary* summaries, u64 stamp) {
    Exchange exchange(memory[0].exchange, blocks, posts, alarm);
    const u32 index = blockIdx.x / exchange.blocks;
    Panel panel(source[index], target[index], pivots[index].origin, SUMMARISES && summaries, exchange);
    panel.factor();
    if constexpr (IS_ONE_OF_MANY) panel.move_rows();
    if (SUMMARISES && summaries) panel.summarise(summaries, stamp);
}
