// The textbook ways to compute C = alpha * A * B + beta * C. All matrices are row-major.
#include "common.cuh"

struct Product {
    i64 m, k, n;
    const T *a, *b;
    T* c;
    T alpha, beta;

    void store(i64 row, i64 col, T sum) const {
        T& entry = c[row * n + col];
        entry = beta == 0 ? alpha * sum : fma(alpha, sum, beta * entry);
    }
};

// A grid-stride loop: a grid of any size covers an array of any length.
extern "C" __global__ void fill(T* values, i64 len, T value) {
    for (i64 i = grid_thread(); i < len; i += grid_threads()) values[i] = value;
}

// Two loads for each multiply-add. Threads along x take neighbouring columns, so their loads of B coalesce.
inline void compute_entry(const Product& p, i64 row, i64 col) {
    T sum = 0;
    for (i64 step = 0; step < p.k; ++step) sum = fma(p.a[row * p.k + step], p.b[step * p.n + col], sum);
    p.store(row, col, sum);
}

// One thread for each entry of C.
extern "C" __global__ void __launch_bounds__(BLOCK_X* BLOCK_Y) naive(Product p) {
    const i64 row = i64(blockIdx.y) * BLOCK_Y + threadIdx.y, col = i64(blockIdx.x) * BLOCK_X + threadIdx.x;
    if (row < p.m && col < p.n) compute_entry(p, row, col);
}

// A fixed grid, whose threads stride over C.
extern "C" __global__ void __launch_bounds__(BLOCK_X* BLOCK_Y) naive_grid_stride(Product p) {
    for (i64 row = blockIdx.y * BLOCK_Y + threadIdx.y; row < p.m; row += gridDim.y * BLOCK_Y) {
        for (i64 col = blockIdx.x * BLOCK_X + threadIdx.x; col < p.n; col += gridDim.x * BLOCK_X) {
            compute_entry(p, row, col);
        }
    }
}

constexpr int TILE = 32;

// Calls visit(i, j, y, x) for each place (y, x) of a tile that is this thread's: the i-th down and the j-th across.
// In a 32×32 block that is a single place.
constexpr int DOWN = ceil_div(TILE, BLOCK_Y), ACROSS = ceil_div(TILE, BLOCK_X);
template <class Visit>
void for_my_places(Visit visit) {
    for (int i = 0; i < DOWN; ++i) {
        for (int j = 0; j < ACROSS; ++j) {
            const int y = i * BLOCK_Y + threadIdx.y, x = j * BLOCK_X + threadIdx.x;
            if (y < TILE && x < TILE) visit(i, j, y, x);
        }
    }
}

// The block stages tiles of A and B in shared memory, so each value from global memory is used TILE times. Zeros
// stand in for whatever lies beyond an edge.
inline void compute_tile(const Product& p, i64 top, i64 left) {
    __shared__ T a[TILE][TILE], b[TILE][TILE];
    T sums[DOWN][ACROSS] = {};
    for (i64 first = 0; first < p.k; first += TILE) {
        for_my_places([&](int, int, int y, int x) {
            a[y][x] = top + y < p.m && first + x < p.k ? p.a[(top + y) * p.k + first + x] : 0;
            b[y][x] = first + y < p.k && left + x < p.n ? p.b[(first + y) * p.n + left + x] : 0;
        });
        __syncthreads();  // the tiles are whole
        for_my_places([&](int i, int j, int y, int x) {
            for (int step = 0; step < TILE; ++step) sums[i][j] = fma(a[y][step], b[step][x], sums[i][j]);
        });
        __syncthreads();  // nobody still reads them
    }
    for_my_places([&](int i, int j, int y, int x) {
        if (top + y < p.m && left + x < p.n) p.store(top + y, left + x, sums[i][j]);
    });
}

// One block for each tile of C.
extern "C" __global__ void __launch_bounds__(BLOCK_X* BLOCK_Y) tiled(Product p) {
    compute_tile(p, i64(blockIdx.y) * TILE, i64(blockIdx.x) * TILE);
}

// A fixed grid, whose blocks stride over the tiles. Whole blocks loop together, so the barriers stay safe.
extern "C" __global__ void __launch_bounds__(BLOCK_X* BLOCK_Y) tiled_grid_stride(Product p) {
    for (i64 top = blockIdx.y * TILE; top < p.m; top += gridDim.y * TILE) {
        for (i64 left = blockIdx.x * TILE; left < p.n; left += gridDim.x * TILE) compute_tile(p, top, left);
    }
}
