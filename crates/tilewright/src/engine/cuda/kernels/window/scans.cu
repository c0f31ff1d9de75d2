// Windows of any width from forward and backward scans. The CHUNK windows of one thread are each a suffix of its own
// values, a middle, and a prefix of the values width - 1 further on. They share the middle.
#if COUNTS_ITSELF && !SKIPS_NAN
#include "deviations.cuh"
#else
#include "suffixes.cuh"
#endif

// A middle of up to this many values is read directly, which saves the barriers.
constexpr int MOST_DIRECT = 30;

// For each thread, joins the `len` totals of its series that follow its own. It takes one base-4 digit of `len` at a
// time, and in between replaces each total with the join of four. There are `count`, at most two for each thread.
template <bool HAVE_EQUAL_COUNTS>
Part join_following(Spread<Part> totals, int len, int pitch) {
    const int count = totals.len;
    Part all = Part::none();
    for (int next = threadIdx.x + pitch, reach = pitch;; reach *= 4) {
        __syncthreads();
        for (int digit = 0; digit < len % 4; ++digit, next += reach) all = all + totals[next];
        if ((len /= 4) == 0) return all;
        Part wider[2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int first = threadIdx.x + half * blockDim.x;
            const auto pair = [&](int at) { return joined<HAVE_EQUAL_COUNTS>(totals[at], totals[at + reach]); };
            wider[half] = first + 3 * reach < count ? joined<HAVE_EQUAL_COUNTS>(pair(first), pair(first + 2 * reach))
                                                    : Part::none();
        }
        __syncthreads();
        totals.set(threadIdx.x, wider[0]);
        if (threadIdx.x + blockDim.x < count) totals.set(threadIdx.x + blockDim.x, wider[1]);
    }
}

// Shared memory holds the values in its first `room_bytes`, an equal share for each input, and then the chunks' totals.
// If the windows reach beyond the next tile, `middles` has the middle of each tile; otherwise it is null.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, on_hopper(RESIDENT_BLOCKS))
    scan_tiles(const __grid_constant__ Slide slide, const __grid_constant__ Overflow overflow, const Part* middles,
               u32 room_bytes) {
    extern __shared__ Pack<char, 16> memory[];
    overlap_with_neighbours();
    const Tile<IS_CONTIGUOUS> tile{slide};
    if (!tile.exists() || (COUNTS_ITSELF && slide.is_done())) return;
    const int width = middles ? 0 : slide.width, pitch = tile.pitch;
    const i64 from = tile.first - slide.lead;

    const auto load = [&](u32 packs, i64 from, int len) {
        const T* first = tile.load(slide.input, reinterpret_cast<T*>(memory + packs), from, len, missing());
        T* const beyond = reinterpret_cast<T*>(memory + packs + room_bytes / 32);
        const int apart = INPUTS == 2 ? tile.load(slide.second, beyond, from, len, missing()) - first : 0;
        return Values{first + tile.offset(), pitch, apart};
    };

    const Values own = load(0, from, tile.span + max(width - 1, 0));
    // Opaque on Blackwell, where a strided i64 minimum would spill.
    Values ahead = own.from((__CUDA_ARCH__ >= 1000 ? int(opaque(u32(width))) : width) - 1);
    Part middle = Part::none();
    if (middles) {
        ahead = load(room_bytes / (32 * INPUTS), from + slide.width - 1, tile.span);
        if (tile.chunk == 0 && tile.series < slide.input.cols)
            middle = middles[tile.index * slide.input.cols + tile.series];
    }
    await_fetches();
    __syncthreads();

    for (int input = 0; input < INPUTS * IS_TWOFOLD; ++input) {
#pragma unroll 5
        for (int i = 0; i < CHUNK; ++i)
            slide.give_up_if(!suits_twofold(own.at(i)(input)) || !suits_twofold(ahead.at(i)(input)));
    }

    Output results[CHUNK];
    Finisher finisher(slide, overflow);
    const i64 first = tile.first + tile.chunk * CHUNK;
    const auto finish = [&] {
        finisher.report(tile.series, first);
        // The tile's place is found again, so that no register holds it through the scans.
        Tile<IS_CONTIGUOUS>{slide, opaque(threadIdx.x), opaque(blockIdx.x)}.store(reinterpret_cast<Output*>(memory),
                                                                                  results);
    };
    const auto middle_from_totals = [&](Part own_total) {
        const int whole = (width - 1) / CHUNK - 1, rest = (width - 1) % CHUNK;
        const Spread<Part> totals{memory + room_bytes / 16, int(blockDim.x) + whole * pitch};
        totals.set(threadIdx.x, own_total);
        if (tile.chunk < whole) totals.set(blockDim.x + threadIdx.x, join_chunk(own.from(tile.span)));
        return join_following<true>(totals, whole, pitch) + join_values(ahead.from(-rest), rest);
    };

    if (middles) {
        const Spread<Part> totals{memory + room_bytes / 16, 2 * int(blockDim.x)};
        totals.set(threadIdx.x, join_chunk(own));
        totals.set(blockDim.x + threadIdx.x, tile.chunk == 0 ? middle : join_chunk(ahead.from(-CHUNK)));
        middle = join_following<false>(totals, tile.chunks, pitch);
    } else if (width - 1 - CHUNK > MOST_DIRECT) {
#if KEEPS_SUFFIXES
        const Suffixes<CHUNK> suffixes(own);
        suffixes.scan(middle_from_totals(suffixes.at[0]), ahead,
                      [&](int i, Part window) { results[i] = finisher(window, first, i); });
        return finish();
#else
        middle = middle_from_totals(join_chunk(own));
#endif
    } else {
        middle = join_values(own.from(CHUNK), width - 1 - CHUNK);
    }
    scan_windows(slide, own, middle, ahead, results, finisher, first);
    finish();
}
