// One round of block LU without pivoting, by a single thread block. Each thread takes whole blocks of the matrix,
// dealt round-robin, as a CPU thread would. That keeps one multiprocessor busy out of a hundred or more.
#include "common.cuh"

// A row-major block.
struct Block {
    T* values;
    int rows, cols;

    T& operator()(int i, int j) const { return values[i64(i) * cols + j]; }
};

// d = L * U, in place.
inline void factor(Block d) {
    for (int p = 0; p < d.rows; ++p) {
        for (int i = p + 1; i < d.rows; ++i) {
            const T multiplier = d(i, p) /= d(p, p);
            for (int j = p + 1; j < d.cols; ++j) d(i, j) = fma(-multiplier, d(p, j), d(i, j));
        }
    }
}

// b = L⁻¹ * b, for a block to the right of the diagonal one.
inline void solve_row_block(Block d, Block b) {
    for (int i = 0; i < b.rows; ++i) {
        for (int j = 0; j < b.cols; ++j) {
            T x = b(i, j);
            for (int p = 0; p < i; ++p) x = fma(-d(i, p), b(p, j), x);
            b(i, j) = x;
        }
    }
}

// b = b * U⁻¹, for a block below the diagonal one.
inline void solve_column_block(Block d, Block b) {
    for (int i = 0; i < b.rows; ++i) {
        for (int j = 0; j < b.cols; ++j) {
            T x = b(i, j);
            for (int p = 0; p < j; ++p) x = fma(-b(i, p), d(p, j), x);
            b(i, j) = x / d(j, j);
        }
    }
}

// c -= l * u.
inline void update(Block l, Block u, Block c) {
    for (int i = 0; i < c.rows; ++i) {
        for (int j = 0; j < c.cols; ++j) {
            T x = c(i, j);
            for (int p = 0; p < l.cols; ++p) x = fma(-l(i, p), u(p, j), x);
            c(i, j) = x;
        }
    }
}

// `table` holds each block's address, row by row. The last row and column of blocks may be narrower than `size`.
extern "C" __global__ void __launch_bounds__(1024) lu_round(T* const* table, int order, int size, int round) {
    const int count = ceil_div(order, size), rest = count - round - 1;
    const auto block = [&](int i, int j) {
        return Block{table[i64(i) * count + j], min(size, order - i * size), min(size, order - j * size)};
    };

    if (threadIdx.x == 0) factor(block(round, round));
    __syncthreads();

    for (int task = threadIdx.x; task < 2 * rest; task += blockDim.x) {
        if (task < rest) {
            solve_row_block(block(round, round), block(round, round + 1 + task));
        } else {
            solve_column_block(block(round, round), block(round + 1 + task - rest, round));
        }
    }
    __syncthreads();

    for (i64 task = threadIdx.x; task < i64(rest) * rest; task += blockDim.x) {
        const int i = round + 1 + task / rest, j = round + 1 + task % rest;
        update(block(i, round), block(round, j), block(i, j));
    }
}
