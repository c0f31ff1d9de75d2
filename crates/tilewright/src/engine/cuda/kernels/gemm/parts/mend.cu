// Adds the sums that are still in doubt to C, from the factors themselves and in f64, which holds any product of two
// f32 values exactly.
#include "dot.cuh"
#include "tiles.cuh"

// A strip of C, and the lines that meet in it.
struct Strip {
    Matrix<const f32> a, b;
    Matrix<f32> c;
    f64 alpha;

    void add(Spot spot, f64 sum) const { c(spot.row, spot.col) = fma(alpha, sum, f64(c(spot.row, spot.col))); }
};

inline void mend_entry(const Strip& strip, Spot spot) {
    __shared__ f64 sums[THREADS / WARP];
    f64 sum = warp_dot<THREADS>(strip.a, spot.row, strip.b, spot.col);
    __syncthreads();
    if (threadIdx.x % WARP == 0) sums[threadIdx.x / WARP] = sum;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int warp = 1; warp < THREADS / WARP; ++warp) sum += sums[warp];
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

extern "C" __global__ void __launch_bounds__(THREADS) mend(const __grid_constant__ Job job) {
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
        if (__reduce_add_sync(ALL_LANES, __popcll(doubts)) > MOST_DOTS) {
            mend_strip(strip, doubts);
            continue;
        }
        for (u32 lanes = __ballot_sync(ALL_LANES, doubts != 0); lanes != 0; lanes &= lanes - 1) {
            const int lane = __ffs(lanes) - 1;
            for (u64 bits = shuffle(doubts, lane); bits != 0; bits &= bits - 1) {
                mend_entry(strip, spot_in_strip(lane, __ffsll(bits) - 1));
            }
        }
    }
}
