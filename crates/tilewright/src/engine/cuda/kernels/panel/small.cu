// Factors, and solves with, many matrices of at most ORDER rows and columns. Each has a few lanes of a warp.
#include "pivot.cuh"
#include "summary.cuh"

// A warp's matrices in shared memory. Each has LANES, and is followed by a GAP of so many values.
template <int LANES, int PITCH, int GAP>
struct alignas(16) Tile {
    static constexpr int MEMBERS = WARP / LANES, STRIDE = ORDER * PITCH + GAP;
    T values[MEMBERS * STRIDE];

    auto matrix(u32 member) { return reinterpret_cast<T(*)[PITCH]>(values + member * STRIDE); }

    // Visits the first `count` matrices, with neighbouring lanes along a row.
    template <class V, class Visit>
    void for_each_entry(Batch<V> batch, i64 first, int count, Visit visit) {
        constexpr int ROWS_AT_ONCE = ORDER * ORDER > WARP ? WARP / ORDER : ORDER;
        constexpr int MEMBERS_AT_ONCE = WARP / ORDER / ROWS_AT_ONCE;
        const u32 col = threadIdx.x % ORDER, row = threadIdx.x / ORDER % ROWS_AT_ONCE;
        const u32 member = threadIdx.x % WARP / ORDER / ROWS_AT_ONCE;
        const int rows_left = col < batch.first.cols ? int(batch.first.rows - row) : 0, members_left = count - member;
        T* const mine = &matrix(member)[row][col];
        V* top = &batch[first + member](row, col);
#pragma unroll
        for (int further = 0; further < MEMBERS; further += MEMBERS_AT_ONCE) {
            V* entry = top;
#pragma unroll
            for (int down = 0; down < ORDER; down += ROWS_AT_ONCE) {
                visit(mine[further * STRIDE + down * PITCH], entry, further < members_left && down < rows_left);
                entry = opaque(entry + ROWS_AT_ONCE * batch.first.row_stride);
            }
            top = opaque(top + MEMBERS_AT_ONCE * batch.stride);
        }
    }

    void load(Batch<const T> batch, i64 first, int count) {
        for_each_entry(batch, first, count, [](T& mine, const T* entry, bool exists) { fetch(mine, entry, exists); });
        await_fetches();
        __syncwarp();
    }
};

constexpr int PACKED = 16 / sizeof(T), PACKS = ORDER / PACKED;
using Row = Pack<T, PACKED>[PACKS];

inline void copy_row(const Row& from, Row& to, int first_col = 0) {
#pragma unroll
    for (int pack = first_col / PACKED; pack < PACKS; ++pack) to[pack] = from[pack];
}

inline T& entry_of(Row& row, int col) { return row[col / PACKED].at[col % PACKED]; }

// The position of the best candidate in each group of LANES, by all bits. Inlined in each step, it slows those that
// have no tie.
template <int LANES>
__noinline__ u32 best_position(Pack<Candidate, ROWS> candidates) {
    Candidate best = candidates.at[0];
#pragma unroll
    for (int i = 1; i < ROWS; ++i) best = candidates.at[i].beats(best) ? candidates.at[i] : best;
    return shuffle(best.position, break_tie<LANES>(best)) & (ORDER - 1);
}

// The position of the row with the best entry in column `step`, among the LANES that hold a matrix with `height` rows.
template <int LANES>
u32 find_pivot(Row (&rows)[ROWS], const u32 (&positions)[ROWS], u32 step, u32 height) {
    const auto is_eligible = [&](int i) { return positions[i] >= step && positions[i] < height; };
    u32 keys[ROWS], winner = 0;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        keys[i] = key_of<WARP>(size_of(entry_of(rows[i], step)), is_eligible(i)) | positions[i];
        winner = max(winner, keys[i]);
    }
    winner = max_in_group<LANES>(winner);
    bool is_tied = false;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) is_tied |= is_eligible(i) & (keys[i] ^ winner) - 1 < WARP - 1;
    if (__builtin_expect(!__any_sync(ALL_LANES, is_tied), 1)) return winner % WARP;
    Pack<Candidate, ROWS> candidates;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        candidates.at[i] =
            is_eligible(i) ? Candidate{size_of(entry_of(rows[i], step)), int(positions[i])} : Candidate::none();
    }
    return best_position<LANES>(candidates);
}

// A lane holds ROWS rows in registers, which only note their position until they are written out. It also answers for
// as many columns. `source` may be the same memory as `target`, and `summaries` may be null.
extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(IS_COMPLEX ? 4
                                                                : IS_F64   ? 5
                                                                           : 7))
    factor(Batch<const T> source, Batch<T> target, Batch<i64> pivots, i64 len, Summary* summaries, u64 stamp) {
    constexpr int LANES = ORDER / ROWS;
    // An odd number of packs spreads the rows over the banks, and the gap spreads the matrices.
    __shared__ Tile<LANES, (PACKS | 1) * PACKED, ceil_div(LANES, PACKED) * PACKED> tiles[THREADS / WARP];
    overlap_with_neighbours();
    auto& tile = tiles[threadIdx.x / WARP];
    const u32 own = threadIdx.x % LANES, member = threadIdx.x % WARP / LANES, steps = pivots.first.rows;
    const i64 first = u64(grid_thread()) / WARP * tile.MEMBERS;
    const int count = clamp_count(len - first, tile.MEMBERS);
    const u32 height = member < count ? target.first.rows : 0;
    const auto matrix = tile.matrix(member);
    const auto stored = [&](u32 row) -> Row& { return reinterpret_cast<Row&>(matrix[row]); };
    const auto in_column = [&](u32 row, int i) { return matrix[row][i * LANES + own]; };

    tile.load(source, first, count);
    f64 sums[ROWS] = {};
    if (summaries) {
#pragma unroll
        for (int i = 0; i < ROWS * ORDER; ++i) sums[i % ROWS] += modulus(in_column(i / ROWS, i % ROWS));
    }
    Row rows[ROWS];
    u32 positions[ROWS], distances[ROWS] = {};
#pragma unroll
    for (int i = 0; i < ROWS; ++i) copy_row(stored(positions[i] = i * LANES + own), rows[i]);
    __syncwarp();

#pragma unroll
    for (int step = 0; step < ORDER; ++step) {
        if (step == steps) break;
        const u32 partner = step + 1 < ORDER ? find_pivot<LANES>(rows, positions, step, height) : step;
        if (own == step % LANES) distances[step / LANES] = partner - step;
        // Shared memory is what limits the speed, so a lane chooses among its rows first and stores once.
        Row above;
        bool has_pivot = false;
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const bool is_pivot = positions[i] == partner;
#pragma unroll
            for (int col = 0; col < ORDER; ++col) {
                entry_of(above, col) = i == 0 || is_pivot ? entry_of(rows[i], col) : entry_of(above, col);
            }
            has_pivot |= is_pivot;
            positions[i] = is_pivot ? step : positions[i] == step ? partner : positions[i];
        }
        if (has_pivot) copy_row(above, stored(step), step);
        __syncwarp();
        copy_row(stored(step), above, step);
        const Divisor pivot = pivot_divisor(entry_of(above, step));
        // A pivot's row is in the tile from its step's pack on, so it does no harm to go on updating its registers.
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const T multiplier = entry_of(rows[i], step) = pivot.divide(entry_of(rows[i], step));
#pragma unroll
            for (int col = step + 1; col < ORDER; ++col)
                entry_of(rows[i], col) = fma(-multiplier, entry_of(above, col), entry_of(rows[i], col));
        }
    }

#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const u32 packs = positions[i] < steps ? positions[i] / PACKED : PACKS;
#pragma unroll
        for (int pack = 0; pack < PACKS; ++pack) {
            if (pack < packs) stored(positions[i])[pack] = rows[i][pack];
        }
    }
    __syncwarp();
    tile.for_each_entry(target, first, count, [](T mine, T* entry, bool exists) { store_if(exists, entry, mine); });
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        if (height > 0 && i * LANES + own < steps) pivots[first + member].origin[i * LANES + own] = distances[i];
    }
    if (!summaries) return;

    Tally tally;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const u32 col = i * LANES + own;
        // A NaN in a column of U reaches its pivot, which comes last.
        Real top = 0;
#pragma unroll
        for (int row = 0; row < (i + 1) * LANES; ++row) {
            const Real size = largest_part(in_column(row, i));
            top = (row <= i * LANES || row <= col) && !(size <= top) ? size : top;
        }
        if (col < steps) tally.add(col, in_column(col, i), distances[i] != 0, sums[i], top, i == 0);
    }
    tally.write<LANES>(summaries, first + member, len, stamp);
}

// Solves from the factors, SIDES right sides at a time. With no origin, `sides` stands for the identity. It may be the
// same memory as `solutions`. If there are `summaries`, it screens too, as `Screen` in Rust explains.
extern "C" __global__ void __launch_bounds__(THREADS, IS_COMPLEX ? 2 : 3)
    substitute(Batch<const T> factors, Batch<const i64> pivots, Batch<const T> sides, Batch<T> solutions, i64 len,
               bool is_transposed, Summary* summaries, f64 most_probed) {
    constexpr int SIDES = 4;
    __shared__ Tile<ORDER, ORDER + 1, 0> tiles[THREADS / WARP];
    await_previous_kernel();
    const int lane = threadIdx.x % WARP, own = lane % ORDER, top = lane - own, n = factors.first.rows;
    const i64 first = (grid_thread() - lane) / ORDER, index = first + lane / ORDER;
    const bool exists = index < len && own < n;
    auto& tile = tiles[threadIdx.x / WARP];
    const auto matrix = tile.matrix(lane / ORDER);
    const int partner = exists ? own + pivots[index](own, 0) : own;
    tile.load(factors, first, clamp_count(len - first, WARP / ORDER));

    // The row of A that the exchanges brought to this lane's place.
    int origin = own;
    for (int step = n - 1; step >= 0; --step) {
        const int other = shuffle(partner, top + step);
        origin = origin == step ? other : origin == other ? step : origin;
    }
    const int from = is_transposed ? own : origin, to = is_transposed ? origin : own;
    const T* const row = is_transposed ? &matrix[0][own] : matrix[own];
    const int pitch = is_transposed ? ORDER + 1 : 1;
    const Divisor pivot(exists ? matrix[own][own] : T(1));

    // Solves for `cols` right sides. Each lane gives its entries by `side(col)`, and the whole warp calls `take(col,
    // x)`.
    const auto solve_columns = [&](int cols, auto side, auto take) {
#pragma unroll 1
        for (int left = 0; left < cols; left += SIDES) {
            T x[SIDES];
#pragma unroll
            for (int i = 0; i < SIDES; ++i) x[i] = exists && left + i < cols ? side(left + i) : T(0);
            // U comes first in the transposed system, and it is the triangle that has the pivots.
            const auto sweep = [&](int start, int direction, auto solve) {
#pragma unroll 2
                for (int step = start, steps = 1; steps < n; step += direction, ++steps) {
                    const T weight = row[step * pitch];
#pragma unroll
                    for (int i = 0; i < SIDES; ++i) {
                        const T known = shuffle(solve(x[i]), top + step);
                        if ((own - step) * direction > 0) x[i] = fma(-weight, known, x[i]);
                    }
                }
#pragma unroll
                for (int i = 0; i < SIDES; ++i) x[i] = solve(x[i]);
            };
            const auto with_pivots = [&](T value) { return pivot.divide(value); };
            if (is_transposed) sweep(0, 1, with_pivots);
            sweep(is_transposed ? n - 1 : 0, is_transposed ? -1 : 1, [](T value) { return value; });
            if (!is_transposed) sweep(n - 1, -1, with_pivots);
            __syncwarp();
#pragma unroll
            for (int i = 0; i < SIDES; ++i) {
                if (left + i < cols) take(left + i, x[i]);
            }
        }
    };
    const auto unit = [&](int col) { return T(from == col); };
    const f64 norm = summaries && index < len ? summaries[index].norm : 0;
    f64 condition = 0;
    const auto measure = [&](int, T x) {
        Real sum = exists ? modulus(x) : 0;
#pragma unroll
        for (int distance = ORDER / 2; distance > 0; distance /= 2) sum += shuffle(sum, lane ^ distance);
        condition = larger(condition, norm * sum);
    };

    const int given = solutions.first.cols;
    const auto side_or_probe = [&](int col) {
        if (col >= given) return T(Real(uniform(from * PROBES + col - given)));
        return sides.first.origin ? sides[index](from, col) : unit(col);
    };
    solve_columns(summaries ? given + PROBES : given, side_or_probe, [&](int col, T x) {
        if (col >= given) return measure(col, x);
        if (exists) solutions[index](to, col) = x;
    });
    const bool is_suspect = !(condition <= most_probed);
    if (!__any_sync(ALL_LANES, is_suspect)) return;
    condition = 0;
    solve_columns(n, unit, measure);
    if (is_suspect && own == 0) note_condition(summaries, index, len, condition, 1 / UNIT_ROUNDOFF);
}
