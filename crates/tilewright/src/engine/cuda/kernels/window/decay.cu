// The exponentially weighted mean, in segments of some tiles. A first pass takes each segment as if nothing came before
// it. A second redoes the start of each, for as long as what did come before still shows.
#include "tile.cuh"

// A stretch of a series. Its weight is that at its last value, so that no gap after it can make that underflow.
struct Stretch {
    Fine mean, weight;
    Fine reach, tail;  // what is left of a weight from its start to that value, and from there to its end

    static Stretch none() { return {not_a_number(), 0, 1, 1}; }

    static Stretch of(T value, Fine factor) {
        return isfinite(value) ? Stretch{value, 1, factor, 1} : Stretch{not_a_number(), 0, 1, factor};
    }

    // Whether both give the same means from here on.
    bool acts_as(Stretch other) const {
        return weight == other.weight && (weight == 0 || (mean == other.mean && tail == other.tail));
    }

    // It is associative, but not commutative.
    Stretch operator+(Stretch later) const {
        const Fine between = tail * later.reach, kept = weight * between, total = kept + later.weight;
        const Fine both = kept == 0 ? later.mean : fma(mean - later.mean, kept * rough_reciprocal(total), later.mean);
        return later.weight == 0 ? Stretch{mean, weight, reach, tail * later.tail}
                                 : Stretch{both, total, reach * between, later.tail};
    }
};
static_assert(sizeof(Stretch) == PART_BYTES, "the host makes this much room");

// Joins the stretches of the threads before this one, which is number `place` of `count` that lie `pitch` apart. It
// leaves the join up to each thread in `totals`.
inline Stretch join_earlier(Spread<Stretch> totals, Stretch own, int place, int count, int pitch) {
    totals.set(threadIdx.x, own);
    __syncthreads();
    for (int reach = 1; reach < count; reach *= 2) {
        if (place >= reach) own = totals[threadIdx.x - reach * pitch] + own;
        __syncthreads();
        totals.set(threadIdx.x, own);
        __syncthreads();
    }
    return place > 0 ? totals[threadIdx.x - pitch] : Stretch::none();
}

// What a weight shrinks by at each step, and for a chunk with no gap, its `Stretch` and each value's share of its mean.
struct Decay {
    Fine factor, weight, reach, shares[CHUNK];

    Stretch of_chunk(const T* values, int pitch) const {
        // Deviations from the last value keep the mean of equal values exact. A gap makes their sum NaN or infinite.
        const Fine last = values[(CHUNK - 1) * pitch];
        Fine offset = 0;
#pragma unroll
        for (int i = 0; i < CHUNK - 1; ++i) offset = fma(shares[i], values[i * pitch] - last, offset);
        if (isfinite(offset)) return {last + offset, weight, reach, 1};
        Stretch all = Stretch::none();
#pragma unroll 1
        for (int i = 0; i < CHUNK; ++i) all = all + Stretch::of(values[i * pitch], factor);
        return all;
    }

    void find_means(const Slide& slide, Stretch before, const T* values, int pitch, T (&means)[CHUNK]) const {
        Fine mean = before.mean, kept = before.weight * before.tail;
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) {
            const T value = values[i * pitch];
            kept *= factor;
            const Fine total = kept + 1, both = fma(mean - value, kept * rough_reciprocal(total), Fine(value));
            if (isfinite(value)) mean = kept == 0 ? value : both, kept = total;
            means[i] = T(mean);
            // Beside such a mean, what a weight's underflow takes from such values is nothing.
            slide.give_up_if(fabs(value) > 0x1p44f || fabs(means[i]) < 0x1p-50f);
        }
    }
};

// `carries` has a stretch for each of a series' `segments`, unless there is only one. The first pass writes each
// segment's total there, and the second reads what comes before it.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, on_hopper(IS_TWOFOLD ? 1 : RESIDENT_BLOCKS))
    decay_segments(const __grid_constant__ Slide slide, const __grid_constant__ Decay decay, Stretch* carries,
                   u32 segments, u32 tiles_each, u32 room_bytes, u32 is_second) {
    extern __shared__ Pack<char, 16> memory[];
    // For each series, all that has come so far, and the part of it that lies in this segment.
    __shared__ Stretch all[WARP], own[WARP];
    overlap_with_neighbours();
    Tile<IS_CONTIGUOUS> tile{slide};
    if (!tile.exists() || (is_second && tile.index == 0) || slide.is_done()) return;
    T* const room = reinterpret_cast<T*>(memory);
    const Spread<Stretch> totals{memory + room_bytes / 16, int(blockDim.x)};
    const bool keeps_total = tile.chunk == tile.chunks - 1 && tile.series < slide.input.cols;
    const auto carry = [&]() -> Stretch& { return carries[tile.series * segments + tile.index]; };
    if (tile.chunk == tile.chunks - 1) {
        own[tile.side] = Stretch::none();
        all[tile.side] = is_second && keeps_total ? carry() : Stretch::none();
    }

    tile.first *= tiles_each;
    for (u32 turn = 0; turn < tiles_each && tile.first < slide.input.rows; ++turn, tile.first += tile.span) {
        const T* values = tile.load(slide.input, room, tile.first, tile.span, not_a_number()) + tile.offset();
        await_fetches();
        __syncthreads();
        const Stretch earlier =
            join_earlier(totals, decay.of_chunk(values, tile.pitch), tile.chunk, tile.chunks, tile.pitch);
        T means[CHUNK];
        decay.find_means(slide, all[tile.side] + earlier, values, tile.pitch, means);
        tile.store(room, means);
        bool still_shows = !is_second;
        if (keeps_total) {
            const Stretch total = totals[threadIdx.x];
            all[tile.side] = all[tile.side] + total, own[tile.side] = own[tile.side] + total;
            still_shows |= !all[tile.side].acts_as(own[tile.side]);
        }
        if (!__syncthreads_or(still_shows)) return;
    }
    if (keeps_total && !is_second && segments > 1) carry() = own[tile.side];
}

// A block replaces each of one series' totals with the join of those before it.
extern "C" __global__ void __launch_bounds__(CARRYING_THREADS, 1) find_carries(Stretch* carries, u32 segments) {
    __shared__ Stretch room[CARRYING_THREADS];
    overlap_with_neighbours();
    Stretch* const carry = carries + i64(blockIdx.x) * segments + threadIdx.x;
    const Stretch total = threadIdx.x < segments ? *carry : Stretch::none();
    const Stretch before = join_earlier({room, CARRYING_THREADS}, total, threadIdx.x, segments, 1);
    if (threadIdx.x < segments) *carry = before;
}
