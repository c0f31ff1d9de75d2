// Householder QR of many matrices of at most ORDER rows. A lane holds a column, so a warp takes WARP / ORDER matrices.
#include "reflection.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    factor(Batch<const T> sources, Batch<T> panels, Batch<T> taus, i64 len) {
    await_previous_kernel();
    const int own = threadIdx.x % ORDER, first_lane = threadIdx.x % WARP - own, cols = panels.first.cols;
    const i64 index = grid_thread() / ORDER;
    const int rows = index < len && own < cols ? panels.first.rows : 0;

    T column[ORDER];
    Real largest = 0;
    const T* source = &sources[index](0, own);
#pragma unroll
    for (int row = 0; row < ORDER; ++row) column[row] = row < rows ? source[row * sources.first.row_stride] : T(0);
#pragma unroll
    for (int row = 0; row < ORDER; ++row) largest = fmax(largest, largest_part(column[row]));
    const ColumnScale scale(largest);
#pragma unroll
    for (int row = 0; row < ORDER; ++row) column[row] = column[row] * scale.down;

    T own_scale(0), own_tau(0);
#pragma unroll
    for (int j = 0; j < ORDER; ++j) {
        if (j == cols) break;
        T below[ORDER], dot(0);
#pragma unroll
        for (int row = j + 1; row < ORDER; ++row) {
            below[row] = shuffle(column[row], first_lane + j);
            dot = fma(conj(below[row]), column[row], dot);
        }
        const Reflection reflection(shuffle(column[j], first_lane + j), shuffle(real(dot), first_lane + j));
        if (own == j) own_scale = reflection.scale, own_tau = reflection.tau, column[j] = reflection.beta;
        if (own <= j) continue;
        const T product = reflection.product(column[j], dot), multiple = reflection.multiple(product);
        column[j] = reflection.reflected(column[j], product);
#pragma unroll
        for (int row = j + 1; row < ORDER; ++row) column[row] = fma(-below[row], multiple, column[row]);
    }

    T* target = &panels[index](0, own);
#pragma unroll
    for (int row = 0; row < ORDER; ++row) {
        if (row < rows) target[row * panels.first.row_stride] = column[row] * (row > own ? own_scale : T(scale.up));
    }
    if (rows > 0) taus[index](own, 0) = own_tau;
}
