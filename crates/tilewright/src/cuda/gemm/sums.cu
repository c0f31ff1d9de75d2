// Kernels that are bound by memory and end in one sum for each output: matrix × vector, and the end of a split of k.
#include "common.cuh"

constexpr int UNROLL = 8;

// A block's threads as outputs × lanes. The lanes of an output share its sum. Both counts are powers of two.
struct Arrangement {
    int lanes;
    int lanes_are_adjacent;  // whether neighbouring threads share an output, which suits terms that are adjacent

    int outputs() const { return THREADS / lanes; }
    int lane() const { return lanes_are_adjacent ? threadIdx.x & (lanes - 1) : threadIdx.x / outputs(); }
    i64 output() const {
        return i64(blockIdx.x) * outputs() + (lanes_are_adjacent ? threadIdx.x / lanes : threadIdx.x & (outputs() - 1));
    }

    // Sums the products of the pairs load(0..count), in a fixed order. Lane 0 gets the total.
    template <class Load>
    T sum(i64 count, Load load) const {
        T total = 0;
        i64 i = lane();
        for (; i + (UNROLL - 1) * lanes < count; i += UNROLL * lanes) {
            Pack<T, 2> terms[UNROLL];
#pragma unroll
            for (int u = 0; u < UNROLL; ++u) terms[u] = load(i + u * lanes);
#pragma unroll
            for (int u = 0; u < UNROLL; ++u) total = fma(terms[u].at[0], terms[u].at[1], total);
        }
#pragma unroll
        for (int u = 0; u < UNROLL - 1; ++u) {
            const Pack<T, 2> term = i + u * lanes < count ? load(i + u * lanes) : Pack<T, 2>{};
            total = fma(term.at[0], term.at[1], total);
        }

        __shared__ T partial[THREADS];
        const int apart = lanes_are_adjacent ? 1 : outputs();
        int distance = lanes / 2;
        for (; distance * apart >= WARP; distance /= 2) {
            if (lane() >= distance && lane() < 2 * distance) partial[threadIdx.x] = total;
            __syncthreads();
            if (lane() < distance) total += partial[threadIdx.x + distance * apart];
        }
        for (; distance > 0; distance /= 2) total += __shfl_down_sync(ALL_LANES, total, distance * apart);
        return total;
    }
};

inline void update(T& entry, T alpha, T sum, T beta) {
    entry = beta == 0 ? alpha * sum : fma(alpha, sum, beta * entry);
}

// y = alpha * a * x + beta * y. With gridDim.y > 1, each y takes `split_depth` steps of k and writes its own column.
extern "C" __global__ void __launch_bounds__(THREADS)
    matrix_vector(Arrangement threads, Matrix<const T> a, Matrix<const T> x, i64 split_depth, T alpha, T beta,
                  Matrix<T> y) {
    const i64 row = threads.output(), first = blockIdx.y * split_depth;
    const i64 steps = row < a.rows ? min(split_depth, a.cols - first) : 0;
    const T *a_first = &a(row, first), *x_first = &x(first, 0);
    const T sum = threads.sum(steps, [&](i64 step) {
        return Pack<T, 2>{__ldg(a_first + step * a.col_stride), __ldg(x_first + step * x.row_stride)};
    });
    if (threads.lane() == 0 && row < a.rows) update(y(row, blockIdx.y), alpha, sum, beta);
}

// Adds up `splits` partial products, each with rows `pitch` apart, and updates C.
extern "C" __global__ void __launch_bounds__(THREADS)
    reduce(Arrangement threads, const T* partials, i64 pitch, i64 splits, T alpha, T beta, Matrix<T> c) {
    const i64 index = threads.output(), row = index / pitch, col = index - row * pitch;
    const bool is_inside = row < c.rows && col < c.cols;
    const T sum = threads.sum(is_inside ? splits : 0,
                              [&](i64 split) { return Pack<T, 2>{partials[split * c.rows * pitch + index], 1}; });
    if (threads.lane() == 0 && is_inside) update(c(row, col), alpha, sum, beta);
}
