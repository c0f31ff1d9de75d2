// A survey looks at SURVEYS small squares of C before it is computed, to foresee whether a method will fail. That
// affects speed alone. A block takes a square, with all of k.
#pragma once
#include "balance.cuh"
#include "problem.cuh"
#include "scalar.cuh"

// Thread t has line t % SIDE of each factor, and every STRIDE-th step. That reads whole sectors in either layout.
class Square {
    static constexpr u32 STRIDE = THREADS / 4;

    // The neighbours of a line that balancing reads, so that each sector leaves memory once. Squares in one region
    // share no lines, and none lies on the diagonal.
    static const T* line(const Matrix<const T>& factor, bool is_col) {
        constexpr u32 IN_REGION = SAMPLES / REGIONS;
        const u32 down = region() / REGIONS, across = region() % REGIONS, turn = blockIdx.x / (REGIONS * REGIONS);
        const u32 place = (is_col ? 2 * down + IN_REGION / 2 : 2 * across) + turn;
        const i64 first = sampled_line(factor, (is_col ? across : down) * IN_REGION + place % IN_REGION) / SIDE * SIDE;
        return &factor(min(first + threadIdx.x % SIDE, factor.rows - 1), threadIdx.x / SIDE);
    }

  public:
    static constexpr int SIDE = THREADS / STRIDE;

    static u32 region() { return blockIdx.x % (REGIONS * REGIONS); }

    // What the thread with line `own ^ turn` holds. Each row meets each column in SIDE turns.
    template <class V>
    static V in_turn(V value, int turn) {
        return turn == 0 ? value : __shfl_xor_sync(ALL_LANES, value, turn);
    }

    // Calls `visit(a, b, shift)` for this thread's steps, and with zeros beyond them. `shifts` may be null.
    template <int AT_ONCE, class Visit>
    static void scan(const Matrix<const T>& a, const Matrix<const T>& b, const signed char* shifts, Visit visit) {
        const T *from_a = line(a, false), *from_b = line(b, true);
        const u32 depth = a.cols;
#pragma unroll 1
        for (u32 first = 0; first < depth; first += AT_ONCE * STRIDE) {
            T of_a[AT_ONCE], of_b[AT_ONCE];
            int by[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) {
                const u32 step = first + i * STRIDE + threadIdx.x / SIDE;
                of_a[i] = step < depth ? __ldg(from_a) : T(0), of_b[i] = step < depth ? __ldg(from_b) : T(0);
                by[i] = step < depth && shifts != nullptr ? shifts[step] : 0;
                from_a = opaque(from_a + STRIDE * a.col_stride), from_b = opaque(from_b + STRIDE * b.col_stride);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) visit(of_a[i], of_b[i], by[i]);
        }
    }

    // Whether `has_doubt(shifts)` holds in any thread. A first look, without shifts, runs beside the kernel that finds
    // them. Only doubt calls for a second, since balancing may lift it.
    template <class HasDoubt, class FindShifts>
    static bool stays_doubtful(HasDoubt has_doubt, FindShifts find_shifts) {
        const bool is_doubtful = __syncthreads_or(has_doubt(nullptr));
        overlap_with_neighbours();
        const signed char* shifts = is_doubtful ? find_shifts() : nullptr;
        return shifts == nullptr ? is_doubtful : __syncthreads_or(has_doubt(shifts));
    }

    // Joins the values of the threads that share a line, always in the same order. The first warp gets the results.
    template <class V, int COUNT, class Join>
    static void join(V (&values)[COUNT], Join joined) {
        __shared__ V of_warps[COUNT][THREADS / WARP * SIDE];
        static_assert(THREADS / WARP * SIDE == WARP, "a lane for each line of each warp");
        const auto join_in_warp = [&](V& value) {
#pragma unroll
            for (int distance = SIDE; distance < WARP; distance *= 2) value = joined(value, in_turn(value, distance));
        };
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            join_in_warp(values[i]);
            if (threadIdx.x % WARP < SIDE) of_warps[i][threadIdx.x / WARP * SIDE + threadIdx.x % WARP] = values[i];
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < COUNT && threadIdx.x < WARP; ++i) join_in_warp(values[i] = of_warps[i][threadIdx.x]);
    }
};
