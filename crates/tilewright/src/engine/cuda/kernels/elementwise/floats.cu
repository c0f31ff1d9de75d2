// The passes over a matrix of floats that go with LU and refinement.
#include "common.cuh"

constexpr int PASSES = WARP * WARP / THREADS;

// Transposes a square matrix where it lies. A block exchanges the tile at (y, x) with its mirror image.
extern "C" __global__ void __launch_bounds__(THREADS) transpose(Matrix<T> a) {
    __shared__ T tiles[2][WARP][WARP + 1];
    if (blockIdx.x > blockIdx.y) return;
    const int fast = threadIdx.x % WARP;
    const auto for_each_entry = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < 2 * PASSES; ++i) {
            const int side = i / PASSES, slow = (i % PASSES * THREADS + threadIdx.x) / WARP;
            const i64 row = i64(side ? blockIdx.x : blockIdx.y) * WARP + slow;
            const i64 col = i64(side ? blockIdx.y : blockIdx.x) * WARP + fast;
            visit(side, slow, &a(row, col), row < a.rows && col < a.cols);
        }
    };
    for_each_entry([&](int side, int slow, T* entry, bool exists) { fetch(tiles[side][slow][fast], entry, exists); });
    await_fetches();
    __syncthreads();
    for_each_entry([&](int side, int slow, T* entry, bool exists) {
        if (exists) *entry = tiles[1 - side][fast][slow];
    });
}

// `Norm` in Rust.
enum class Norm : u32 { SUM, LARGEST, LARGEST_UPPER, LEAST };

// Finds a norm of each of `count` columns, which are numbered through the whole batch. A block takes WARP neighbouring
// columns for each `split` warps, and those warps share the rows.
template <Norm NORM>
void find_norms(Batch<const T> batch, i64 count, int split, f64* partial, f64* norms) {
    const auto join = [](f64 norm, f64 value) {
        if constexpr (NORM == Norm::SUM) return norm + value;
        if constexpr (NORM == Norm::LEAST) return value > 0 && value < norm ? value : norm;
        return value > norm || isnan(value) ? value : norm;
    };
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const bool runs_down = split == WARP && batch.first.runs_down();
    const int across = runs_down ? warp : warp / split * WARP + lane, down = runs_down ? lane : warp % split;
    const i64 column = i64(blockIdx.x) * (blockDim.x / split) + across;

    f64 norm = NORM == Norm::LEAST ? infinity() : 0;
    if (column < count) {
        const i64 col = column % batch.first.cols, rows = NORM == Norm::LARGEST_UPPER ? col + 1 : batch.first.rows;
        const T* top = &batch[column / batch.first.cols](0, col);
#pragma unroll 16
        for (i64 row = down; row < rows; row += split) norm = join(norm, fabs(f64(top[row * batch.first.row_stride])));
    }
    partial[across * (split + 1) + down] = norm;
    __syncthreads();
    if (down > 0 || column >= count) return;
    for (int part = 1; part < split; ++part) norm = join(norm, partial[across * (split + 1) + part]);
    norms[column] = norm;
}

extern "C" __global__ void __launch_bounds__(WARP* WARP)
    column_norms(Batch<const T> batch, i64 count, int split, Norm norm, f64* norms) {
    __shared__ f64 partial[2 * WARP * WARP];
    overlap_with_neighbours();
    switch (norm) {
        case Norm::SUM:
            return find_norms<Norm::SUM>(batch, count, split, partial, norms);
        case Norm::LARGEST:
            return find_norms<Norm::LARGEST>(batch, count, split, partial, norms);
        case Norm::LARGEST_UPPER:
            return find_norms<Norm::LARGEST_UPPER>(batch, count, split, partial, norms);
        case Norm::LEAST:
            return find_norms<Norm::LEAST>(batch, count, split, partial, norms);
    }
}
