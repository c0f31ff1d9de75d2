// Combinations of complex matrices. The launcher orients the target so that its rows run along memory.
#include "scalar.cuh"

// `Combination` in Rust.
struct alignas(16) Term {
    Batch<T> values;
    T factor;
    bool is_conjugated;
};
struct Combination {
    Term terms[2], target, twin;
    i64 len;
    bool spreads_nan;
};

// A block takes a tile of 2^`wide` columns and 2^`tall` rows in each of some matrices, and a thread ENTRIES rows of it.
extern "C" __global__ void __launch_bounds__(THREADS)
    combine(const __grid_constant__ Combination pass, u32 wide, u32 tall) {
    overlap_with_neighbours();
    const i64 rows = pass.target.values.first.rows, cols = pass.target.values.first.cols;
    const u32 across = ((cols - 1) >> wide) + 1, down = ((rows - 1) >> tall) / ENTRIES + 1;
    const i64 col = (i64(blockIdx.x % across) << wide) + (threadIdx.x & (1 << wide) - 1);
    const i64 top = (i64(blockIdx.x / across % down) * ENTRIES << tall) + (threadIdx.x >> wide & (1 << tall) - 1);
    const i64 index = i64(blockIdx.x / across / down) * (THREADS >> (wide + tall)) + (threadIdx.x >> (wide + tall));
    if (col >= cols || index >= pass.len) return;

    T values[3][ENTRIES];
#pragma unroll
    for (int i = 0; i < 3 * ENTRIES; ++i) {
        const Term& term = i < 2 * ENTRIES ? pass.terms[i / ENTRIES] : pass.target;
        const i64 row = top + (i % ENTRIES << tall);
        const bool is_read = row < rows && !(term.factor == T(0));
        values[i / ENTRIES][i % ENTRIES] = is_read ? conj_if(term.is_conjugated, term.values[index](row, col)) : T(0);
    }
#pragma unroll
    for (int i = 0; i < ENTRIES; ++i) {
        const i64 row = top + (i << tall);
        if (row >= rows) break;
        T sum = times(values[0][i], pass.terms[0].factor);
        if (!(pass.target.factor == T(0))) sum = sum + times(values[2][i], pass.target.factor);
        if (!(pass.terms[1].factor == T(0))) sum = sum + times(values[1][i], pass.terms[1].factor);
        if (pass.spreads_nan && (isnan(sum.re) || isnan(sum.im))) sum = {not_a_number(), not_a_number()};
        pass.target.values[index](row, col) = sum;
        if (pass.twin.values.first.origin != nullptr)
            pass.twin.values[index](row, col) = times(values[0][i], pass.twin.factor);
    }
}
