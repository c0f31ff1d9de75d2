// Adds the sums that are still in doubt to C, from the factors themselves and in f64, which holds any product of two
// f32 values exactly.
#include "tiles.cuh"

// A strip of C, and the lines that meet in it.
struct Strip {
    Matrix<const f32> a, b;
    Matrix<f32> c;
    f64 alpha;

    void add(Spot spot, f64 sum) const { c(spot.row, spot.col) = fma(alpha, sum, f64(c(spot.row, spot.col))); }
};

// A dot product for each of `count` doubts. Neighbouring threads take different ones at the same steps, so that doubts
// in neighbouring columns, as on a diagonal, share what they read of B.
inline void mend_entries(const Strip& strip, u64 doubts, u32 count) {
    constexpr int RUN = 8;
    __shared__ Spot spots[MOST_DOTS];
    __shared__ f64 sums[THREADS];
    __shared__ u32 firsts[WARP];
    const u32 lane = threadIdx.x % WARP, group = 1 << 32 - __clz(count - 1), own = threadIdx.x & group - 1;
    __syncthreads();
    if (threadIdx.x < WARP) {
        firsts[lane] = __popcll(doubts);
        __syncwarp();
        u32 place = 0;
        for (u32 earlier = 0; earlier < lane; ++earlier) place += firsts[earlier];
        for (u64 bits = doubts; bits != 0; bits &= bits - 1) spots[place++] = spot_in_strip(lane, __ffsll(bits) - 1);
    }
    __syncthreads();
    const Spot spot = spots[min(own, count - 1)];
    const i64 depth = strip.a.cols;
    f64 sum = 0;
#pragma unroll 1
    for (i64 first = threadIdx.x / group * RUN; first < depth; first += THREADS / group * RUN) {
        f32 left[RUN], right[RUN];
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
            // Unconditional loads are all in flight at once.
            const i64 step = min(first + i, depth - 1);
            left[i] = __ldg(&strip.a(spot.row, step)), right[i] = __ldg(&strip.b(spot.col, step));
        }
#pragma unroll
        for (int i = 0; i < RUN; ++i) sum = first + i < depth ? fma(f64(left[i]), f64(right[i]), sum) : sum;
    }
    for (u32 distance = group; distance < WARP; distance *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= count) return;
    for (u32 other = own + max(group, WARP); other < THREADS; other += max(group, WARP)) sum += sums[other];
    strip.add(spot, sum);
}

constexpr int SLICE_DEPTH = 32;

template <int LINES>
void fetch_slice(f32 (&slice)[SLICE_DEPTH][LINES + 2], const Matrix<const f32>& factor, i64 first_step) {
    constexpr int EACH = LINES * SLICE_DEPTH / THREADS;
    const bool runs_down = factor.runs_down();
#pragma unroll 8
    for (int i = 0; i < EACH; ++i) {
        const int index = i * THREADS + threadIdx.x;
        const int line = runs_down ? index % LINES : index / SLICE_DEPTH,
                  step = runs_down ? index / LINES : index % SLICE_DEPTH;
        const bool exists = line < factor.rows && first_step + step < factor.cols;
        fetch(slice[step][line], exists ? &factor(line, first_step + step) : factor.origin, exists);
    }
}

// Each warp takes eight bits of its lanes' masks.
inline void mend_strip(const Strip& strip, u64 doubts) {
    constexpr int BITS = 64 * WARP / THREADS;
    __shared__ f32 a[SLICE_DEPTH][STRIP_ROWS + 2], b[SLICE_DEPTH][PANEL + 2];
    const int first_bit = threadIdx.x / WARP * BITS;
    const auto spot = [&](int i) {
        const Spot first = spot_in_strip(threadIdx.x % WARP, first_bit), offset = spot_in_strip(0, i);
        return Spot{first.row + offset.row, first.col + offset.col};
    };
    f64 sums[BITS] = {};
    for (i64 first_step = 0; first_step < strip.a.cols; first_step += SLICE_DEPTH) {
        __syncthreads();
        fetch_slice<STRIP_ROWS>(a, strip.a, first_step);
        fetch_slice<PANEL>(b, strip.b, first_step);
        await_fetches();
        __syncthreads();
#pragma unroll 4
        for (int step = 0; step < SLICE_DEPTH; ++step) {
#pragma unroll
            for (int i = 0; i < BITS; ++i) sums[i] = fma(f64(a[step][spot(i).row]), f64(b[step][spot(i).col]), sums[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < BITS; ++i) {
        if (doubts >> (first_bit + i) & 1) strip.add(spot(i), sums[i]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(3)) mend(const __grid_constant__ Job job) {
    await_previous_kernel();
    // Neighbouring blocks take the same strip of different tiles, so that a doubtful row is shared out evenly.
    const u32 tiles = job.verdict->doubtful_tiles;
    for (u64 task = blockIdx.x; task < u64(tiles) * STRIPS; task += gridDim.x) {
        const u32 index = job.doubtful_tiles[task % tiles], place = task / tiles;
        if (!(job.doubtful_strips[index] >> place & 1)) continue;
        const Tile tile(job, index);
        const Corner corner{tile.corner.row + place * STRIP_ROWS, tile.corner.col};
        const auto from_line = [&](int side, i64 line) {
            Matrix<const f32> lines = job.sides[side].values[tile.product];
            lines.origin = &lines(line, 0), lines.rows -= line;
            return lines;
        };
        const Strip strip{from_line(0, corner.row), from_line(1, corner.col), from_corner(job.c[tile.product], corner),
                          job.alpha};
        const u64 doubts = job.doubts[u64(index) * STRIPS + place][threadIdx.x % WARP];
        const u32 count = __reduce_add_sync(ALL_LANES, __popcll(doubts));
        if (count > MOST_DOTS) {
            mend_strip(strip, doubts);
        } else if (count > 0) {
            mend_entries(strip, doubts, count);
        }
    }
}
