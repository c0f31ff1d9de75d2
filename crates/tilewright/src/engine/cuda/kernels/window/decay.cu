// The exponentially weighted mean, as a scan: each tile's total, then what comes before each tile, then the results.
#include "tile.cuh"

// A stretch of a series. Its weight is that at its last value, so that no gap after it can make that underflow.
struct Stretch {
    f64 mean, weight;
    f64 reach, tail;  // what is left of a weight from its start to that value, and from there to its end

    static Stretch none() { return {not_a_number(), 0, 1, 1}; }

    static Stretch of(T value, f64 factor) {
        return isfinite(value) ? Stretch{value, 1, factor, 1} : Stretch{not_a_number(), 0, 1, factor};
    }

    // It is associative, but not commutative.
    Stretch operator+(Stretch later) const {
        const f64 between = tail * later.reach, kept = weight * between, total = kept + later.weight;
        const f64 both = kept == 0 ? later.mean : fma(mean - later.mean, kept * rough_reciprocal(total), later.mean);
        return later.weight == 0 ? Stretch{mean, weight, reach, tail * later.tail}
                                 : Stretch{both, total, reach * between, later.tail};
    }
};
static_assert(sizeof(Stretch) == PART_BYTES, "the host makes this much room");

// Joins the stretches of the threads before this one, which is number `place` of `count` that lie `pitch` apart.
inline Stretch join_earlier(Stretch* totals, Stretch own, int place, int count, int pitch) {
    totals[threadIdx.x] = own;
    __syncthreads();
    for (int reach = 1; reach < count; reach *= 2) {
        if (place >= reach) own = totals[threadIdx.x - reach * pitch] + own;
        __syncthreads();
        totals[threadIdx.x] = own;
        __syncthreads();
    }
    return place > 0 ? totals[threadIdx.x - pitch] : Stretch::none();
}

// `carries` has `tiles` stretches for each series. Unless it `is_last`, this writes each tile's total there.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
    decay_tiles(const __grid_constant__ Slide slide, f64 factor, Stretch* carries, i64 tiles, u32 room_bytes,
                int is_last) {
    extern __shared__ Pack<char, 16> memory[];
    overlap_with_neighbours();
    const Tile<IS_CONTIGUOUS> tile{slide};
    if (!tile.exists()) return;
    T* const room = reinterpret_cast<T*>(memory);
    const T* values = tile.load(slide.input, room, tile.first, tile.span, not_a_number()) + tile.offset();
    const bool has_series = tile.series < slide.input.cols;
    Stretch* const carry = carries + tile.series * tiles + tile.index;
    const Stretch before = is_last && has_series && tile.index > 0 ? *carry : Stretch::none();
    await_fetches();
    __syncthreads();

    Stretch own = Stretch::of(values[0], factor);
#pragma unroll
    for (int i = 1; i < CHUNK; ++i) own = own + Stretch::of(values[i * tile.pitch], factor);
    Stretch* const totals = reinterpret_cast<Stretch*>(memory + room_bytes / 16);
    Stretch so_far = before + join_earlier(totals, own, tile.chunk, tile.chunks, tile.pitch);
    if (!is_last) {
        if (has_series && tile.chunk == tile.chunks - 1) *carry = so_far + own;
        return;
    }
    T results[CHUNK];
#pragma unroll
    for (int i = 0; i < CHUNK; ++i) {
        so_far = so_far + Stretch::of(values[i * tile.pitch], factor);
        results[i] = so_far.mean;
    }
    tile.store(room, results);
}

// A block replaces each of one series' totals with the join of those before it.
extern "C" __global__ void __launch_bounds__(CARRYING_THREADS, 1) find_carries(Stretch* carries, i64 tiles) {
    __shared__ Stretch totals[CARRYING_THREADS];
    overlap_with_neighbours();
    carries += blockIdx.x * tiles;
    const i64 each = ceil_div(tiles, i64(blockDim.x)), first = threadIdx.x * each, end = min(first + each, tiles);
    Stretch own = Stretch::none();
    for (i64 tile = first; tile < end; ++tile) own = own + carries[tile];
    Stretch so_far = join_earlier(totals, own, threadIdx.x, blockDim.x, 1);
    for (i64 tile = first; tile < end; ++tile) {
        const Stretch total = carries[tile];
        carries[tile] = so_far;
        so_far = so_far + total;
    }
}
