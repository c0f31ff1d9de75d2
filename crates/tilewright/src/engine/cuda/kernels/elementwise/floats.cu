// The passes over a matrix of floats that go with factorisations and refinement.
#include "scalar.cuh"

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
enum class Norm : u32 { SUM, LARGEST, LARGEST_UPPER, LEAST, SQUARES };

// Finds a norm of each of `count` columns, which are numbered through the whole batch. A block takes WARP neighbouring
// columns for each `split` warps, and those warps share the rows.
template <Norm NORM>
void find_norms(Batch<const T> batch, i64 count, int split, f64* partial, f64* norms) {
    const auto join = [](f64 norm, f64 value) {
        if constexpr (NORM == Norm::SUM || NORM == Norm::SQUARES) return norm + value;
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
        const T* entry = &batch[column / batch.first.cols](down, col);
        constexpr int AT_ONCE = IS_COMPLEX ? 4 : 8;
        const i64 stride = split * batch.first.row_stride;
        // A row past the end counts as zero, so that the last loads are in flight together too.
#pragma unroll 1
        for (i64 rows_left = rows - down; rows_left > 0; rows_left -= AT_ONCE * split) {
            const int near = clamp_count(rows_left, AT_ONCE * WARP);
            T values[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i, entry = opaque(entry + stride))
                values[i] = i * split < near ? __ldg(entry) : T(0);
#pragma unroll
            for (const T value : values) {
                const f64 size = modulus(value);
                norm = join(norm, NORM == Norm::SQUARES ? size * size : size);
            }
        }
    }
    partial[across * (split + 1) + down] = norm;
    __syncthreads();
    if (down > 0 || column >= count) return;
    for (int part = 1; part < split; ++part) norm = join(norm, partial[across * (split + 1) + part]);
    norms[column] = norm;
}

extern "C" __global__ void __launch_bounds__(WARP* WARP, on_hopper(IS_COMPLEX ? 1 : 2))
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
        case Norm::SQUARES:
            return find_norms<Norm::SQUARES>(batch, count, split, partial, norms);
    }
}

// `Above` in Rust.
enum class Above : u32 { COPIED, ZERO, UNIT, MIRRORED, ADJOINT };

// A block's threads, as the logarithms of how many lie along memory, across it, and through the batch.
struct Brick {
    u32 along, across, members;
};

// `sources` may be `targets`. A thread takes one place in ENTRIES lines, and loads them all before it stores one.
extern "C" __global__ void __launch_bounds__(THREADS)
    copy_lower(Batch<const T> sources, Batch<T> targets, i64 len, Above above, Brick brick, bool conjugates) {
    overlap_with_neighbours();
    const bool runs_down = targets.first.runs_down(), is_in_place = sources.first.origin == targets.first.origin;
    const i64 line = runs_down ? targets.first.rows : targets.first.cols,
              lines = runs_down ? targets.first.cols : targets.first.rows;
    const u32 along = ((line - 1) >> brick.along) + 1, across = ((lines - 1) >> brick.across) / ENTRIES + 1;
    const i64 fast = (i64(blockIdx.x % along) << brick.along) + (threadIdx.x & (1 << brick.along) - 1);
    const i64 slow = (i64(blockIdx.x / along % across) * ENTRIES << brick.across) +
                     (threadIdx.x >> brick.along & (1 << brick.across) - 1);
    const i64 index =
        (i64(blockIdx.x / along / across) << brick.members) + (threadIdx.x >> (brick.along + brick.across));
    if (fast >= line || index >= len) return;

    const i64 row = runs_down ? fast : slow, col = runs_down ? slow : fast;
    const int gap = 1 << brick.across, down = runs_down ? 0 : gap, right = gap - down, FAR = THREADS * ENTRIES;
    const int count = ceil_div(clamp_count(lines - slow, FAR), gap),
              first_depth = clamp_count(row - col + FAR, 2 * FAR) - FAR;
    const bool is_adjoint = IS_COMPLEX && above == Above::ADJOINT, mirrors = above >= Above::MIRRORED;
    const int least_depth = above == Above::COPIED ? -2 * FAR : above == Above::UNIT || is_adjoint;
    if (is_in_place && first_depth - (ENTRIES - 1) * right >= least_depth) return;
    const Matrix<const T> source = sources[index];
    const T *from = &source(row, col), *mirror = &source(col, row);
    T values[ENTRIES];
    bool are_due[ENTRIES];
#pragma unroll
    for (int i = 0; i < ENTRIES; ++i) {
        const int depth = first_depth + i * (down - right);  // below the diagonal
        const bool is_copied = depth >= least_depth;
        are_due[i] = i < count && !(is_copied && is_in_place);
        values[i] = are_due[i] && (is_copied || mirrors) ? *(is_copied ? from : mirror) : T(depth == 0);
        values[i] = is_adjoint && depth == 0 ? T(real(values[i]))
                                             : conj_if(conjugates != (is_adjoint && !is_copied), values[i]);
        from += down * source.row_stride + right * source.col_stride;
        mirror += right * source.row_stride + down * source.col_stride;
    }
    T* to = &targets[index](row, col);
#pragma unroll
    for (int i = 0; i < ENTRIES; ++i, to += down * targets.first.row_stride + right * targets.first.col_stride) {
        if (are_due[i]) *to = values[i];
    }
}
