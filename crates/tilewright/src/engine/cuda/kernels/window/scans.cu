// Windows of any width from forward and backward scans. The CHUNK windows of one thread are each a suffix of its own
// values, a middle, and a prefix of the values width - 1 further on. They share the middle.
#include "reduction.cuh"

// A middle of up to this many values is read directly, which saves the barriers.
constexpr int MOST_DIRECT = 2 * CHUNK;
constexpr int SUBCHUNK = 5;
static_assert(CHUNK % SUBCHUNK == 0, "narrow windows take a chunk in equal pieces");

struct Values {
    const T* origin;
    int pitch;
    int apart;  // from a value to the other of its pair

    Part operator[](int index) const {
        return Part::of_each([&](int input) { return origin[index * pitch + input * apart]; });
    }
    Values from(int index) const { return {origin + index * pitch, pitch, apart}; }

    Part join(int len) const {
        Part all = Part::none();
#pragma unroll 4
        for (int i = 0; i < len; ++i) all = all + (*this)[i];
        return all;
    }

    template <int LEN = CHUNK>
    Part join_chunk() const {
        return join_pairwise<LEN>([&](int i) { return (*this)[i]; });
    }
};

// The joins of the last LEN, LEN - 1, ... of a thread's own values.
template <int LEN>
struct Suffixes {
    Part at[LEN];

    explicit Suffixes(Values own) {
#pragma unroll
        for (int i = LEN - 1; i >= 0; --i) at[i] = i == LEN - 1 ? own[i] : own[i] + at[i + 1];
    }

    // Calls emit(i, whole window) for the LEN windows that end at `ahead`.
    template <class Emit>
    void scan(Part middle, Values ahead, Emit emit) const {
        Part prefix;
#pragma unroll
        for (int i = 0; i < LEN; ++i) {
            prefix = i == 0 ? ahead[i] : prefix + ahead[i];
            emit(i, (at[i] + prefix) + middle);
        }
    }
};

// Parts so large that a chunk's suffixes would not fit in registers are scanned a subchunk at a time.
constexpr bool IS_LARGE = sizeof(Part) > 32 || (sizeof(Part) == 32 && SKIPS_NAN);

// Parts that are dear to make are worth making once, if their error bound lets them be joined in any order.
constexpr bool KEEPS_SUFFIXES = (IS_SAME<Plain, Mean<f32>> || (COUNTS_ITSELF && !IS_LARGE)) && !SKIPS_NAN;

// Exact sums may subtract, and then need no registers for the suffixes. `window` lacks only the first value ahead.
template <class P, class Emit>
void run_total(Values own, P window, Values ahead, Emit emit) {
#pragma unroll
    for (int i = 0; i < CHUNK; ++i) {
        window.plain = window.plain + ahead[i].plain;
        emit(i, window);
        if constexpr (decltype(window.plain)::CAN_SUBTRACT) window.plain = window.plain - own[i].plain;
    }
}

template <int FIRST = 0, class Emit>
void scan_subchunks(Values own, Part middle, Values ahead, Emit emit) {
    constexpr int NEXT = FIRST + SUBCHUNK;
    Part shared = middle;
    if constexpr (NEXT < CHUNK) shared = own.from(NEXT).join_chunk<CHUNK - NEXT>() + middle;
    Suffixes<SUBCHUNK>(own.from(FIRST)).scan(shared, ahead.from(FIRST), [&](int i, Part window) {
        emit(FIRST + i, window);
    });
    if constexpr (NEXT < CHUNK)
        scan_subchunks<NEXT>(own, middle + ahead.from(FIRST).join_chunk<SUBCHUNK>(), ahead, emit);
}

// Windows no wider than a chunk, LEN at a time.
template <int LEN, class Emit>
void scan_narrow(Values own, int width, Emit emit) {
#pragma unroll
    for (int first = 0; first < CHUNK; first += LEN) {
        const Values middle = own.from(first + LEN);
        Part all = Part::none();
#pragma unroll
        for (int i = 0; i < (LEN == 1 ? SUBCHUNK : CHUNK) - 1 - LEN; ++i) {
            if (i < width - 1 - LEN) all = all + middle[i];
        }
        Suffixes<LEN>(own.from(first)).scan(all, own.from(first + width - 1), [&](int i, Part window) {
            emit(first + i, window);
        });
    }
}

// For each thread, joins the `len` totals of its series that follow its own. It takes one base-4 digit of `len` at a
// time, and in between replaces each total with the join of four. There are `count`, at most two for each thread.
inline Part join_following(Part* totals, int count, int len, int pitch) {
    Part all = Part::none();
    for (int next = threadIdx.x + pitch, reach = pitch;; reach *= 4) {
        __syncthreads();
        for (int digit = 0; digit < len % 4; ++digit, next += reach) all = all + totals[next];
        if ((len /= 4) == 0) return all;
        Part wider[2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int first = threadIdx.x + half * blockDim.x;
            wider[half] = first + 3 * reach < count ? join_pairwise<4>([&](int i) { return totals[first + i * reach]; })
                                                    : Part::none();
        }
        __syncthreads();
        totals[threadIdx.x] = wider[0];
        if (threadIdx.x + blockDim.x < count) totals[threadIdx.x + blockDim.x] = wider[1];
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
    if (!tile.exists()) return;
    Part* const totals = reinterpret_cast<Part*>(memory + room_bytes / 16);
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

    Output results[CHUNK];
    Finisher finisher(slide, overflow);
    const i64 first = tile.first + tile.chunk * CHUNK;
    const auto emit = [&](int i, Part window) { results[i] = finisher(window, first, i); };
    const auto finish = [&] {
        finisher.report(tile.series, first);
        tile.store(reinterpret_cast<Output*>(memory), results);
    };
    const auto middle_from_totals = [&](Part own_total) {
        const int whole = (width - 1) / CHUNK - 1, rest = (width - 1) % CHUNK;
        totals[threadIdx.x] = own_total;
        if (tile.chunk < whole) totals[blockDim.x + threadIdx.x] = own.from(tile.span).join_chunk();
        return join_following(totals, blockDim.x + whole * pitch, whole, pitch) + ahead.from(-rest).join(rest);
    };

    if (middles) {
        totals[threadIdx.x] = own.join_chunk();
        totals[blockDim.x + threadIdx.x] = tile.chunk == 0 ? middle : ahead.from(-CHUNK).join_chunk();
        middle = join_following(totals, 2 * blockDim.x, tile.chunks, pitch);
    } else if (width - 1 - CHUNK > MOST_DIRECT) {
        if constexpr (KEEPS_SUFFIXES) {
            const Suffixes<CHUNK> suffixes(own);
            suffixes.scan(middle_from_totals(suffixes.at[0]), ahead, emit);
            return finish();
        } else {
            middle = middle_from_totals(own.join_chunk());
        }
    } else {
        middle = own.from(CHUNK).join(width - 1 - CHUNK);
    }

    if constexpr (Plain::CAN_SUBTRACT) {
        run_total(own, middles || width > CHUNK ? own.join_chunk() + middle : own.join(width - 1), ahead, emit);
    } else if (middles || width > CHUNK) {
        if constexpr (IS_LARGE) {
            scan_subchunks(own, middle, ahead, emit);
        } else {
            Suffixes<CHUNK>(own).scan(middle, ahead, emit);
        }
    } else if (width > SUBCHUNK) {
        scan_narrow<SUBCHUNK>(own, width, emit);
    } else if (width > 1) {
        scan_narrow<1>(own, width, emit);
    } else {
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) emit(i, own[i]);
    }
    finish();
}
