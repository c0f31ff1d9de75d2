// The scans for any reducer.
#pragma once
#include "values.cuh"

inline Part join_values(Values values, int len) {
    Part all = Part::none();
#pragma unroll(IS_TWOFOLD ? 1 : 4)
    for (int i = 0; i < len; ++i) all = all + values[i];
    return all;
}

template <int LEN = CHUNK>
Part join_chunk(Values values) {
    return IS_TWOFOLD ? join_values(values, LEN) : join_pairwise<LEN>([&](int i) { return values[i]; });
}

template <bool HAVE_EQUAL_COUNTS>
Part joined(Part first, Part second) {
    return first + second;
}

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

template <class Emit>
void scan_subchunks(Values own, Part middle, Values ahead, Emit emit) {
#pragma unroll UNROLLED
    for (int first = 0; first < CHUNK; first += SUBCHUNK) {
        Part shared = middle;
#pragma unroll UNROLLED
        for (int later = first + SUBCHUNK; later < CHUNK; later += SUBCHUNK)
            shared = join_chunk<SUBCHUNK>(own.from(later)) + shared;
        Suffixes<SUBCHUNK>(own.from(first)).scan(shared, ahead.from(first), [&](int i, Part window) {
            emit(first + i, window);
        });
        if (first + SUBCHUNK < CHUNK) middle = middle + join_chunk<SUBCHUNK>(ahead.from(first));
    }
}

// Windows no wider than a chunk, LEN at a time.
template <int LEN, class Emit>
void scan_narrow(Values own, int width, Emit emit) {
#pragma unroll UNROLLED
    for (int first = 0; first < CHUNK; first += LEN) {
        const Values middle = own.from(first + LEN);
        Part all = Part::none();
#pragma unroll UNROLLED
        for (int i = 0; i < (LEN == 1 ? SUBCHUNK : CHUNK) - 1 - LEN; ++i) {
            if (i < width - 1 - LEN) all = all + middle[i];
        }
        Suffixes<LEN>(own.from(first)).scan(all, own.from(first + width - 1), [&](int i, Part window) {
            emit(first + i, window);
        });
    }
}

// The results from window `first` on. `middle` is not read unless they are wider than a chunk.
inline void scan_windows(const Slide& slide, Values own, Part middle, Values ahead, Output (&results)[CHUNK],
                         Finisher& finisher, i64 first) {
    const auto emit = [&](int i, Part window) { results[i] = finisher(window, first, i); };
    const int width = clamp_count(slide.width, CHUNK + 1);
    if constexpr (Plain::CAN_SUBTRACT) {
        run_total(own, width > CHUNK ? join_chunk(own) + middle : join_values(own, width - 1), ahead, emit);
    } else if (width > CHUNK) {
        if constexpr (SCANS_SUBCHUNKS) {
            scan_subchunks(own, middle, ahead, emit);
        } else {
            Suffixes<CHUNK>(own).scan(middle, ahead, emit);
        }
    } else if (width > SUBCHUNK) {
        scan_narrow<SUBCHUNK>(own, width, emit);
    } else if (width > 1) {
        scan_narrow<1>(own, width, emit);
    } else {
#pragma unroll UNROLLED
        for (int i = 0; i < CHUNK; ++i) emit(i, own[i]);
    }
}
