// Fill, scale, copy and convert, for any strides. The launcher orients the target so that its rows run along memory.
#include "scalar.cuh"

// A block takes one tile of blockDim.x * PER_THREAD entries at a time.
constexpr int PER_THREAD = 4;

// Matrices of `rows` one below the other, and a row of scales for each. `Rescale` in Rust explains it.
template <class V>
struct Scaled {
    Matrix<const V> values;
    Matrix<const f64> scales;
    i64 rows;
    bool accumulates;
};

template <class Visit>
void for_each_entry(i64 rows, i64 cols, int tile_cols_log2, Visit visit) {
    await_previous_kernel();
    const int tile_cols = 1 << tile_cols_log2, tile_rows = blockDim.x * PER_THREAD >> tile_cols_log2;
    const i64 across = ceil_div(cols, i64(tile_cols)), tiles = ceil_div(rows, i64(tile_rows)) * across;
    for (i64 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const i64 first_row = tile / across * tile_rows, first_col = tile % across * tile_cols;
#pragma unroll
        for (int pass = 0; pass < PER_THREAD; ++pass) {
            const int index = pass * blockDim.x + threadIdx.x;
            const i64 row = first_row + (index >> tile_cols_log2), col = first_col + (index & (tile_cols - 1));
            if (row < rows && col < cols) visit(row, col);
        }
    }
}

extern "C" __global__ void fill(Matrix<T> target, int tile_cols_log2, T value) {
    for_each_entry(target.rows, target.cols, tile_cols_log2, [&](i64 row, i64 col) { target(row, col) = value; });
}

extern "C" __global__ void scale(Matrix<T> target, int tile_cols_log2, T factor) {
    for_each_entry(target.rows, target.cols, tile_cols_log2,
                   [&](i64 row, i64 col) { target(row, col) = times(target(row, col), factor); });
}

// For a transposing copy the tile is square, so that the reads use whole cache lines between them.
#define COPY_KERNEL(NAME, S)                                                                        \
    extern "C" __global__ void NAME(Matrix<T> target, int tile_cols_log2, Matrix<const S> source) { \
        for_each_entry(target.rows, target.cols, tile_cols_log2,                                    \
                       [&](i64 row, i64 col) { target(row, col) = T(__ldg(&source(row, col))); });  \
    }

COPY_KERNEL(copy, T)

// Complex values are converted and rescaled part by part.
#if !HAS_PARTS
COPY_KERNEL(from_f32, f32)
COPY_KERNEL(from_f64, f64)
COPY_KERNEL(from_i32, i32)
COPY_KERNEL(from_i64, i64)

// Each row holds one matrix's pivots. The source has their distances from the diagonal.
extern "C" __global__ void pivot_rows(Matrix<T> target, int tile_cols_log2, Matrix<const i64> distances) {
    for_each_entry(target.rows, target.cols, tile_cols_log2,
                   [&](i64 row, i64 col) { target(row, col) = T(col + __ldg(&distances(row, col))); });
}

#define RESCALE_KERNEL(NAME, S)                                                                                       \
    extern "C" __global__ void NAME(Matrix<T> target, int tile_cols_log2, Scaled<S> source) {                         \
        for_each_entry(target.rows, target.cols, tile_cols_log2, [&](i64 row, i64 col) {                              \
            const f64 value = __ldg(&source.values(row, col)), scale = __ldg(&source.scales(row / source.rows, col)); \
            if (!source.accumulates) target(row, col) = scale == 0 ? 0 : value / scale;                               \
            if (source.accumulates && scale != 0) target(row, col) += value * scale;                                  \
        });                                                                                                           \
    }

RESCALE_KERNEL(rescale_f32, f32)
RESCALE_KERNEL(rescale_f64, f64)
#else
extern "C" __global__ void conjugate(Matrix<T> target, int tile_cols_log2, bool) {
    for_each_entry(target.rows, target.cols, tile_cols_log2, [&](i64 row, i64 col) { target(row, col).im *= -1; });
}
#endif
