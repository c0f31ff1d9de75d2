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

// Eliminates within band number `number`. Each team of SIDE lanes takes the diagonal tile and some tiles below it, with
// a row in each lane, so the chain from pivot to pivot passes no barrier.
inline void eliminate(Band& band, int number, Real* pivots) {
    constexpr int TILES = ceil_div(EACH - 1, SIDE);
    const int team = threadIdx.x % GROUP / SIDE, row = threadIdx.x % SIDE, first_lane = threadIdx.x % WARP - row;
    const int first_team = team / (WARP / SIDE) * (WARP / SIDE);
    if (first_team > 0 && number + 1 + first_team >= EACH) return;
    const auto tile = [&](int i) { return number + 1 + team + i * SIDE; };
    T diagonal[SIDE], below[TILES][SIDE];
#pragma unroll
    for (int col = 0; col < SIDE; ++col) {
        diagonal[col] = band.whole[col].shares[row][number];
#pragma unroll
        for (int i = 0; i < TILES; ++i) below[i][col] = tile(i) < EACH ? band.whole[col].shares[row][tile(i)] : T(0);
    }
#pragma unroll
    for (int step = 0; step < SIDE; ++step) {
        const DivisorOf<Real> pivot(shuffle(real(diagonal[step]), first_lane + step));
        const T multiplier = pivot.divide(diagonal[step]);
        T multipliers[TILES];
#pragma unroll
        for (int i = 0; i < TILES; ++i) multipliers[i] = pivot.divide(below[i][step]);
#pragma unroll
        for (int col = step + 1; col < SIDE; ++col) {
            const T above = conj(shuffle(diagonal[step], first_lane + col));
            diagonal[col] = fma(-multiplier, above, diagonal[col]);
#pragma unroll
            for (int i = 0; i < TILES; ++i) below[i][col] = fma(-multipliers[i], above, below[i][col]);
        }
        if (team == 0) band.divided[step].shares[row][number] = diagonal[step];
        if (team == 0 && row == step) pivots[number * SIDE + step] = real(diagonal[step]);
#pragma unroll
        for (int i = 0; i < TILES; ++i) {
            if (tile(i) >= EACH) continue;
            band.whole[step].shares[row][tile(i)] = below[i][step];
            band.divided[step].shares[row][tile(i)] = multipliers[i];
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

extern "C" __global__ void __launch_bounds__(THREADS, 1) factor(Batch<const T> sources, Batch<T> targets, i64 len) {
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
