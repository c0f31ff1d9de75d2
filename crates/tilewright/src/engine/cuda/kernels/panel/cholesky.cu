// Cholesky factors of at most ORDER rows, in registers. The threads of one matrix form a square, and each holds every
// SIDE-th entry of every SIDE-th row. Elimination is that of L·D·Lᴴ, so no column waits for a square root.
#include "pivot.cuh"

constexpr int EACH = ORDER / SIDE, GROUP = SIDE * SIDE, MATRICES = THREADS / GROUP;
static_assert(THREADS % GROUP == 0 && WARP % SIDE == 0, "whole matrices fill a block, and whole teams a warp");

// A column, with each thread's share together. The padding spreads the shares, and the columns, over the banks.
struct alignas(16) Column {
    T shares[SIDE][EACH + 16 / sizeof(T)], padding[16 / sizeof(T)];
};

// SIDE columns, as they are and divided by their pivots. `divided` has the finished diagonal tile undivided.
struct Band {
    Column whole[SIDE], divided[SIDE];
};

inline void sync_group() { GROUP <= WARP ? __syncwarp() : __syncthreads(); }

// Eliminates within band number `number`. Each team of lanes takes the diagonal tile and some tiles below it, so the
// chain from pivot to pivot passes no barrier. A lane holds a row of each, or one row in all if there are lanes enough.
inline void eliminate(Band& band, int number, Real* pivots) {
    // complex64 is quicker with several rows.
    constexpr bool HAS_ONE_ROW = 2 * (EACH - 1) <= SIDE && 2 * SIDE <= WARP && (IS_F64 || !IS_COMPLEX);
    constexpr int TEAM = HAS_ONE_ROW ? 2 * SIDE : SIDE, HELD = HAS_ONE_ROW ? 1 : 1 + ceil_div(EACH - 1, SIDE);
    const int team = threadIdx.x % GROUP / TEAM, member = threadIdx.x % TEAM, row = member % SIDE;
    const int first_lane = threadIdx.x % WARP - member, first_team = team / (WARP / TEAM) * (WARP / TEAM);
    if (first_team > 0 && number + 1 + first_team >= EACH) return;
    const auto is_diagonal = [&](int i) { return i == 0 && member < SIDE; };
    const auto tile = [&](int i) { return is_diagonal(i) ? number : number + 1 + team + max(i - 1, 0) * SIDE; };
    // Shuffles would pass the pivot's column a word at a time.
    constexpr int PACKED = 16 / sizeof(T);
    __shared__ Pack<T, PACKED> columns[THREADS / TEAM][TEAM / PACKED | 1];
    auto& column = columns[threadIdx.x / TEAM];
    T rows[HELD][SIDE];
#pragma unroll
    for (int i = 0; i < HELD; ++i) {
#pragma unroll
        for (int col = 0; col < SIDE; ++col)
            rows[i][col] = is_diagonal(i) || tile(i) < EACH ? band.whole[col].shares[row][tile(i)] : T(0);
    }
#pragma unroll
    for (int step = 0; step < SIDE; ++step) {
        const DivisorOf<Real> pivot(shuffle(real(rows[0][step]), first_lane + step));
        __syncwarp();
        column[member / PACKED].at[member % PACKED] = rows[0][step];
        __syncwarp();
        T multipliers[HELD];
#pragma unroll
        for (int i = 0; i < HELD; ++i) multipliers[i] = pivot.divide(rows[i][step]);
        Pack<T, PACKED> pack;
#pragma unroll
        for (int col = step + 1; col < SIDE; ++col) {
            if (col == step + 1 || col % PACKED == 0) pack = column[col / PACKED];
            const T above = conj(pack.at[col % PACKED]);
#pragma unroll
            for (int i = 0; i < HELD; ++i) rows[i][col] = fma(-multipliers[i], above, rows[i][col]);
        }
        if (team == 0 && member == step) pivots[number * SIDE + step] = real(rows[0][step]);
        // A branch that parts a warp's lanes would keep the steps from overlapping.
#pragma unroll
        for (int i = 0; i < HELD; ++i) {
            const bool is_below = !is_diagonal(i) & tile(i) < EACH;
            const T divided = is_diagonal(i) ? rows[i][step] : multipliers[i];
            if (is_below) band.whole[step].shares[row][tile(i)] = rows[i][step];
            if (is_below | is_diagonal(i) & team == 0) band.divided[step].shares[row][tile(i)] = divided;
        }
    }
}

// Calls `visit(number)` with a number that the compiler knows, since it picks registers.
template <class Visit>
void with_constant(int number, Visit visit) {
#pragma unroll
    for (int constant = 0; constant < EACH; ++constant) {
        if (constant == number) visit(constant);
    }
}

// If it is told that one block is enough, the compiler fills the registers in the largest kernels, and spills.
extern "C" __global__ void __launch_bounds__(THREADS, IS_F64&& SIDE == 16 ? 0 : 1)
    factor(Batch<const T> sources, Batch<T> targets, i64 len) {
    __shared__ Band bands[MATRICES];
    __shared__ Real pivots[MATRICES][ORDER];
    await_previous_kernel();
    const int slot = threadIdx.x / GROUP, down = threadIdx.x % GROUP / SIDE, across = threadIdx.x % SIDE;
    const i64 index = i64(blockIdx.x) * MATRICES + slot;
    // A group past the end of the batch has no rows, but keeps to the barriers.
    const int order = targets.first.rows, rows = index < len ? order : 0;

    T a[EACH][EACH];
    const Matrix<const T> source = sources[index];
    const T* from = &source(down, across);
#pragma unroll
    for (int i = 0; i < EACH; ++i, from += SIDE * source.row_stride) {
#pragma unroll
        for (int j = 0; j <= i; ++j) {
            const bool exists = i * SIDE + down < rows && (j < i || across <= down);
            a[i][j] = exists ? from[j * SIDE * source.col_stride] : T(0);
        }
    }

    Band& band = bands[slot];
#pragma unroll 1
    for (int number = 0; number * SIDE < order; ++number) {
        with_constant(number, [&](int first) {
#pragma unroll
            for (int i = 0; i < EACH; ++i) {
                if (i >= first) band.whole[across].shares[down][i] = a[i][first];
            }
        });
        sync_group();
        eliminate(band, number, pivots[slot]);
        sync_group();
        with_constant(number, [&](int first) {
#pragma unroll
            for (int i = 0; i < EACH; ++i) {
                if (i >= first) a[i][first] = (i == first ? band.divided : band.whole)[across].shares[down][i];
            }
#pragma unroll 4
            for (int step = 0; step < SIDE; ++step) {
#pragma unroll
                for (int i = 0; i < EACH * EACH; ++i) {
                    const int row = i / EACH, col = i % EACH;
                    if (col <= first || col > row) continue;
                    const T left = band.divided[step].shares[down][row], above = band.whole[step].shares[across][col];
                    a[row][col] = fma(-left, conj(above), a[row][col]);
                }
            }
        });
        sync_group();
    }

    for (int col = threadIdx.x % GROUP; col < order; col += GROUP) {
        Real& pivot = pivots[slot][col];
        pivot = pivot > 0 && isfinite(pivot) ? sqrt(pivot) : Real(0);
    }
    sync_group();

    const Matrix<T> target = targets[index];
    T* to = &target(down, across);
#pragma unroll
    for (int j = 0; j < EACH; ++j, to += SIDE * target.col_stride) {
        if (j * SIDE + across >= order) break;
        const Real root = pivots[slot][j * SIDE + across];
        const DivisorOf<Real> divisor(root);
#pragma unroll
        for (int i = 0; i < EACH; ++i) {
            T value(0);
            if (i > j || (i == j && down > across)) value = divisor.divide(a[i][j]);
            if (i == j && down == across) value = root;
            if (i * SIDE + down < rows) to[i * SIDE * target.row_stride] = value;
        }
    }
}
