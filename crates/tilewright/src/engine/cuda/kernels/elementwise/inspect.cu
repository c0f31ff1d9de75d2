// The passes that visit each matrix of a batch with its summary. `Inspection` in Rust explains them.
#include "summary.cuh"

inline i64 my_warp() { return grid_thread() / WARP; }
inline int my_lane() { return threadIdx.x % WARP; }

// Each matrix has `threads`: one, a warp or the block.
extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(3))
    summarise(i64 len, Summary* summaries, Batch<const T> factors, Batch<const i64> swaps, const f64* sums,
              const f64* tops, u32 threads, u64 stamp) {
    __shared__ Pack<u32, 4> of_warps[THREADS / WARP][sizeof(Tally) / 16];
    overlap_with_neighbours();
    const i64 index = grid_thread() >> __ffs(threads) - 1, n = index < len ? factors.first.rows : 0;
    Tally tally;
#pragma unroll 4
    for (i64 j = threadIdx.x & threads - 1; j < n; j += threads) {
        const auto norm = [&](const f64* norms) { return norms == nullptr ? 0 : __ldg(norms + index * n + j); };
        const bool is_exchanged = swaps.first.origin != nullptr && __ldg(&swaps[index](j, 0)) != 0;
        tally.add(j, __ldg(&factors[index](j, j)), is_exchanged, norm(sums), norm(tops));
    }
    if (threads == 1) return tally.write<1>(summaries, index, len, stamp);
    if (threads == WARP) return tally.write<WARP>(summaries, index, len, stamp);
    tally.write_for_block(reinterpret_cast<Tally*>(of_warps), summaries, index, len, stamp);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    swap_distances(i64 rows, Summary* summaries, i64 n, Matrix<const int> pivots, Matrix<i64> distances) {
    overlap_with_neighbours();
    const i64 index = grid_thread();
    if (index >= rows) return;
    const i64 row = index % n, pivot = pivots(index, 0);
    const bool is_in_range = pivot >= row && pivot < n;
    distances(index, 0) = is_in_range ? pivot - row : 0;
    if (!is_in_range) atomicOr(&summaries[index / n].flags, SUSPECT), Verdict::after(summaries, rows / n).raise();
}

// Each matrix has `lanes`: one, or a warp.
extern "C" __global__ void __launch_bounds__(THREADS)
    screen(i64 len, Summary* summaries, Matrix<const f64> norms, f64 most, u32 lanes) {
    overlap_with_neighbours();
    const i64 index = lanes == 1 ? grid_thread() : my_warp();
    if (index >= len) return;
    const int own = threadIdx.x & lanes - 1;
    f64 largest = 0;
#pragma unroll 4
    for (i64 j = own; j < norms.cols; j += lanes) largest = larger(largest, norms(index, j));
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        largest = larger(largest, shuffle(largest, own ^ distance));
    if (own == 0) note_condition(summaries, index, len, summaries[index].norm * largest, most);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gather(i64 len, const Summary* summaries, i64 room, Summary* list) {
    overlap_with_neighbours();
    const i64 index = grid_thread();
    if (index >= len || summaries[index].flags == 0) return;
    const i64 slot = atomicAdd(reinterpret_cast<u64*>(list + room), 1);
    if (slot < room) list[slot] = summaries[index], list[slot].member = index;
}

// `Probe` in Rust.
enum class Probe : u32 { RANDOM, START, SIGNS, CORNER, IDENTITY };

// The value with a modulus of 1 that points the same way. That of zero is 1.
inline Wide phase(Wide value) {
    if (!IS_COMPLEX || value == Wide(0)) return copysign(1.0, real(value));
    int exponent;
    const Wide moderate = normalised(value, exponent);
    return map_parts(moderate, [&](f64 part) { return part / modulus(moderate); });
}

inline f64 probe_scale(const Summary& summary) { return fmin(fmax(summary.norm, LEAST_NORMAL / UNIT_ROUNDOFF), 1.0); }

// `Probe::CORNER`, with a warp for each column. Of equal entries, the first counts as the largest.
extern "C" __global__ void __launch_bounds__(THREADS, 1) corner(i64 len, const Summary* summaries, Batch<T> vectors) {
    overlap_with_neighbours();
    const i64 index = my_warp() / vectors.first.cols, col = my_warp() % vectors.first.cols;
    if (index >= len) return;
    const Matrix<T> x = vectors[index];
    struct Entry {
        f64 size;
        i64 row;
    } best{-1, 0};
#pragma unroll 8
    for (i64 row = my_lane(); row < x.rows; row += WARP) {
        const f64 size = modulus(x(row, col));
        if (size > best.size) best = {size, row};
    }
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        const Entry other = shuffle(best, my_lane() ^ distance);
        if (other.size > best.size || (other.size == best.size && other.row < best.row)) best = other;
    }
    const Real scale = probe_scale(summaries[index]);
    for (i64 row = my_lane(); row < x.rows; row += WARP) x(row, col) = row == best.row ? scale : Real(0);
}

// The other probes, with a thread for each row.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    probe(i64 len, const Summary* summaries, Probe kind, Batch<T> vectors) {
    overlap_with_neighbours();
    const i64 index = grid_thread() / vectors.first.rows, row = grid_thread() % vectors.first.rows;
    if (index >= len) return;
    const Matrix<T> x = vectors[index];
    const f64 scale = probe_scale(summaries[index]), n = x.rows;
    for (i64 col = 0; col < x.cols; ++col) {
        T& entry = x(row, col);
        switch (kind) {
            case Probe::RANDOM:
                entry = Real(uniform(row * x.cols + col));
                break;
            case Probe::START:
                entry = Real(scale * (col == 0 ? 1 / n : (row % 2 ? -1 : 1) * (1 + row / n) / (1.5 * n - 0.5)));
                break;
            case Probe::SIGNS:
                entry = T(phase(widened(entry)) * scale);
                break;
            case Probe::IDENTITY:
                entry = Real(row == col ? scale : 0);
                break;
            case Probe::CORNER:
                break;
        }
    }
}

// A warp takes one matrix.
extern "C" __global__ void __launch_bounds__(THREADS) invalidate(i64 len, const Summary* summaries, Batch<T> results) {
    overlap_with_neighbours();
    if (my_warp() >= len || !(summaries[my_warp()].flags & (SINGULAR | NOT_FINITE))) return;
    const Matrix<T> x = results[my_warp()];
    for (i64 i = my_lane(); i < x.rows * x.cols; i += WARP)
        x(i / x.cols, i % x.cols) = with_parts(T(), Real(not_a_number()), Real(not_a_number()));
}

// The whole grid fills the `len` matrices of `copy`, each from the matrix of `a` that `member_for` gives.
template <class MemberFor>
void copy_members(i64 len, Batch<const T> a, Batch<T> copy, MemberFor member_for) {
    const i64 cols = a.first.cols, each = a.first.rows * cols;
    for (i64 i = grid_thread(); i < len * each; i += grid_threads()) {
        const i64 index = i / each, row = i % each / cols, col = i % cols;
        copy[index](row, col) = a[member_for(index)](row, col);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    keep(i64 len, Summary* summaries, Batch<const T> a, Batch<T> copy) {
    overlap_with_neighbours();
    if (Verdict::after(summaries, len).is_raised()) copy_members(len, a, copy, [](i64 index) { return index; });
}

extern "C" __global__ void __launch_bounds__(THREADS) pick(Matrix<const i64> members, Batch<const T> a, Batch<T> copy) {
    overlap_with_neighbours();
    copy_members(members.rows, a, copy, [&](i64 index) { return members(index, 0); });
}

// `logs` has no rows if plain values are wanted.
extern "C" __global__ void __launch_bounds__(THREADS)
    determinants(i64 len, const Summary* summaries, Matrix<T> values, Matrix<Real> logs) {
    overlap_with_neighbours();
    const i64 index = grid_thread();
    if (index >= len) return;
    const Wide mantissa = mantissa_of(summaries[index]);
    const int exponent = summaries[index].exponent, kept = max(-2, min(exponent, 2));
    // Adding zero turns -0 into 0.
    const Wide sign = modulus(mantissa) > 0 ? phase(mantissa) : mantissa;
    values(index, 0) =
        T(logs.rows > 0 ? sign : map_parts(mantissa, [&](f64 part) { return ldexp(part, exponent); })) + T(0);
    // Near 1, the logarithms of the mantissa and of the power of two would cancel.
    if (logs.rows > 0) logs(index, 0) = log(ldexp(modulus(mantissa), kept)) + (exponent - kept) * 0.693147180559945309;
}
