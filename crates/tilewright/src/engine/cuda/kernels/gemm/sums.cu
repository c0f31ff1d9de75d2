// Kernels that are bound by memory and end in one sum for each output: matrix × vector, and the end of a split of k.
#include "common.cuh"

constexpr int UNROLL = 8;
constexpr int N = 16 / sizeof(T);  // values in the widest load

// A block's threads as outputs × lanes. The lanes of an output share its sum. Both counts are powers of two.
struct Arrangement {
    int lanes;
    int lanes_are_adjacent;  // whether neighbouring threads share an output, which suits terms that are adjacent

    int outputs() const { return THREADS >> (__ffs(lanes) - 1); }
    int lane() const { return lanes_are_adjacent ? threadIdx.x & (lanes - 1) : threadIdx.x / outputs(); }
    i64 output() const {
        return i64(blockIdx.x) * outputs() + (lanes_are_adjacent ? threadIdx.x / lanes : threadIdx.x & (outputs() - 1));
    }

    // Calls add(load(i)) for this lane's share of 0..count, with UNROLL loads in flight.
    template <class Load, class Add>
    void for_my_terms(i64 count, Load load, Add add) const {
        decltype(load(0)) terms[UNROLL];
        i64 i = lane();
#pragma unroll 1
        for (; i + (UNROLL - 1) * lanes < count; i += UNROLL * lanes) {
#pragma unroll
            for (int u = 0; u < UNROLL; ++u) terms[u] = load(i + u * lanes);
#pragma unroll
            for (int u = 0; u < UNROLL; ++u) add(terms[u]);
        }
        if (i >= count) return;
#pragma unroll
        for (int u = 0; u < UNROLL - 1; ++u)
            terms[u] = i + u * lanes < count ? load(i + u * lanes) : decltype(load(0)){};
#pragma unroll
        for (int u = 0; u < UNROLL - 1; ++u) add(terms[u]);
    }

    // Adds up the lanes in a fixed order. Lane 0 gets the totals.
    template <int ROWS>
    void combine(Pack<T, ROWS>& sums) const {
        __shared__ Pack<T, ROWS> partial[THREADS];
        const int apart = lanes_are_adjacent ? 1 : outputs(), mine = lane();
        for (int distance = lanes / 2; distance > 0; distance /= 2) {
            Pack<T, ROWS> other = {};
            if (distance * apart < WARP) {
                other = shuffle(sums, threadIdx.x + distance * apart);
            } else {
                if (mine >= distance && mine < 2 * distance) partial[threadIdx.x] = sums;
                __syncthreads();
                if (mine < distance) other = partial[threadIdx.x + distance * apart];
            }
#pragma unroll
            for (int r = 0; r < ROWS; ++r) sums.at[r] += other.at[r];
        }
    }
};

inline void update(T& entry, T alpha, T sum, T beta) {
    entry = beta == 0 ? alpha * sum : fma(alpha, sum, beta * entry);
}

// y = alpha * a * x + beta * y. With gridDim.y > 1, each y takes `split_depth` steps of k and writes its own column.
struct MatrixVector {
    Arrangement threads;
    Matrix<const T> a, x;
    Matrix<T> y;
    i64 split_depth;
    T alpha, beta;

    // One load of A brings ROWS adjacent rows, or STEPS adjacent steps of k.
    template <int ROWS, int STEPS>
    void run() const {
        struct Term {
            Pack<T, ROWS * STEPS> a;
            Pack<T, STEPS> x;
        };
        overlap_with_neighbours();
        const i64 row = threads.output() * ROWS, first = blockIdx.y * split_depth;
        const T *a_first = &a(row, first), *x_first = &x(first, 0);
        Pack<T, ROWS> sums = {};
        threads.for_my_terms(
            row < a.rows ? min(split_depth, a.cols - first) / STEPS : 0,
            [&](i64 i) {
                return Term{
                    *reinterpret_cast<const Pack<T, ROWS * STEPS>*>(a_first + i * (STEPS > 1 ? STEPS : a.col_stride)),
                    *reinterpret_cast<const Pack<T, STEPS>*>(x_first + i * (STEPS > 1 ? STEPS : x.row_stride))};
            },
            [&](const Term& term) {
#pragma unroll
                for (int v = 0; v < ROWS * STEPS; ++v)
                    sums.at[v % ROWS] = fma(term.a.at[v], term.x.at[v % STEPS], sums.at[v % ROWS]);
            });
        threads.combine(sums);
        if (threads.lane() != 0 || row >= a.rows) return;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) update(y(row + r, blockIdx.y), alpha, sums.at[r], beta);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 3) by_values(MatrixVector product) { product.run<1, 1>(); }
extern "C" __global__ void __launch_bounds__(THREADS, 2) by_packs_along_k(MatrixVector product) { product.run<1, N>(); }
extern "C" __global__ void __launch_bounds__(THREADS, 2) by_packs_of_rows(MatrixVector product) { product.run<N, 1>(); }

// Adds up `splits` partial products, each with rows `pitch` apart, and updates C.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    reduce(Arrangement threads, const T* partials, i64 pitch, i64 splits, T alpha, T beta, Matrix<T> c) {
    await_previous_kernel();
    const i64 index = threads.output() * N, row = index / pitch, col = index - row * pitch;
    Pack<T, N> sums = {};
    threads.for_my_terms(
        row < c.rows ? splits : 0,
        [&](i64 split) { return *reinterpret_cast<const Pack<T, N>*>(partials + split * c.rows * pitch + index); },
        [&](const Pack<T, N>& term) {
#pragma unroll
            for (int v = 0; v < N; ++v) sums.at[v] += term.at[v];
        });
    threads.combine(sums);
    if (threads.lane() != 0 || row >= c.rows) return;
#pragma unroll
    for (int v = 0; v < N; ++v) {
        if (col + v < c.cols) update(c(row, col + v), alpha, sums.at[v], beta);
    }
}
