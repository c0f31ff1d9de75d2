// The scans for moments with no gaps. A thread's windows then share some values, and sums about those are far cheaper
// than the joins of `Moments`.
#pragma once
#include "values.cuh"

// Sums of the deviations from a centre, and of their products. They join by plain addition, but cancel when they become
// moments. So the centre must be one of a few values that they have, or the mean of a good share of them.
struct Deviations {
    static constexpr int LAST = INPUTS - 1;
    Fine centre[INPUTS], sums[INPUTS], products[2 * INPUTS - 1];

    // No values yet. The compiler drops additions of -0.
    Deviations emptied() const {
        Deviations none = *this;
        none.sums[0] = none.sums[LAST] = none.products[0] = none.products[LAST] = none.products[2 * LAST] = -0.0;
        return none;
    }

    // Centred on value(0), and for a pair value(1).
    template <class Get>
    static Deviations about(Get value) {
        Deviations none{};
        none.centre[0] = value(0), none.centre[LAST] = value(LAST);
        return none.emptied();
    }

    // The same values, centred on their mean.
    static Deviations of(Moments<T> moments) {
        Deviations all;
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) {
            all.centre[i] = moments.anchor[i] + moments.offset[i];
            moments.offset[i] += moments.anchor[i] - all.centre[i];
            all.sums[i] = moments.count * moments.offset[i];
            all.products[i] = fma(all.sums[i], moments.offset[i], moments.products[i]);
        }
        if (INPUTS == 2) all.products[2 * LAST] = fma(all.sums[0], moments.offset[LAST], moments.products[2 * LAST]);
        return all;
    }

    template <class Get>
    void add(Get value) {
        Fine gap[INPUTS];
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) {
            gap[i] = value(i) - centre[i];
            sums[i] += gap[i], products[i] = fma(gap[i], gap[i], products[i]);
        }
        if (INPUTS == 2) products[2 * LAST] = fma(gap[0], gap[LAST], products[2 * LAST]);
    }

    // Both have one centre.
    Deviations operator+(Deviations other) const {
#pragma unroll
        for (int i = 0; i < 2 * INPUTS - 1; ++i) {
            if (i < INPUTS) other.sums[i] += sums[i];
            other.products[i] += products[i];
        }
        return other;
    }

    Moments<T> moments(CountIn<Fine> count) const {
        Moments<T> all;
        all.count = count.value;
#pragma unroll
        for (int i = 0; i < INPUTS; ++i) {
            all.anchor[i] = centre[i], all.offset[i] = sums[i] * count.reciprocal;
            all.products[i] = fma(-sums[i], all.offset[i], products[i]);
        }
        if (INPUTS == 2) all.products[2 * LAST] = fma(-sums[0], all.offset[LAST], products[2 * LAST]);
        return all;
    }
};

inline Part join_values(Values values, int len) {
    if (len <= 0) return Part::none();
    Deviations all = Deviations::about(values.at(0));
#pragma unroll(IS_TWOFOLD ? 2 : 7)
    for (int i = 1; i < len; ++i) all.add(values.at(i));
    return {all.moments(CountIn<Fine>(len))};
}

template <int LEN = CHUNK>
Part join_chunk(Values values) {
    return join_values(values, LEN);
}

template <bool HAVE_EQUAL_COUNTS>
Part joined(Part first, Part second) {
    return {first.plain.joined<HAVE_EQUAL_COUNTS>(second.plain)};
}

// Writes a thread's results, for windows that all have one count. A NaN or an Inf has made their sums NaN by itself.
class Windows {
    const Slide& slide;
    const CountIn<Fine> count;
    const bool takes_root;
    Fine scale;
    Output (&results)[CHUNK];

  public:
    Windows(const Slide& slide, Fine values, Output (&results)[CHUNK])
        : slide(slide), count(values), takes_root(slide.takes_root), results(results) {
        const bool is_correlation = INPUTS == 2 && takes_root;
        scale = is_correlation ? 1 : values > slide.ddof ? rough_reciprocal(values - slide.ddof) : not_a_number();
        if (values < slide.least) scale = not_a_number();
    }

    // The LEN windows from `first` on. Each has a suffix of so many of `own`, then `later` and `prefix`, and then some
    // values `ahead`, which `prefix` gains.
    template <int LEN>
    void scan(Values own, Deviations later, Deviations& prefix, Values ahead, int first) {
        // Opaque, so that no other piece's values are held meanwhile.
        own = own.from(opaque(u32(first))), ahead = ahead.from(opaque(u32(first)));
        Deviations suffixes[LEN];
#pragma unroll
        for (int i = LEN - 1; i >= 0; --i) later.add(own.at(i)), suffixes[i] = later;
        Moments<T> windows[LEN];
#pragma unroll
        for (int i = 0; i < LEN; ++i) prefix.add(ahead.at(i)), windows[i] = (suffixes[i] + prefix).moments(count);
#pragma unroll
        for (int i = 0; i < LEN; ++i) slide.give_up_if(windows[i].is_faint());
        if (takes_root) {
#pragma unroll
            for (int i = 0; i < LEN; ++i) results[first + i] = windows[i].rooted(scale);
        } else {
#pragma unroll
            for (int i = 0; i < LEN; ++i) results[first + i] = Output(windows[i].scaled(scale));
        }
    }
};

// Windows wider than a chunk, about their middle's mean, or the value next to it if it is empty.
inline void scan_wide(const Slide& slide, Values own, Part middle, Values ahead, Output (&results)[CHUNK]) {
    constexpr int PIECES = CHUNK / SUBCHUNK;
    // A middle from the first pass shows a NaN only by its count.
    Windows windows(slide, middle.plain.count + (CHUNK + 1), results);
    Deviations prefix = middle.plain.count > 0 ? Deviations::of(middle.plain) : Deviations::about(own.at(CHUNK - 1));
    Deviations later[PIECES], all = prefix.emptied();
#pragma unroll
    for (int i = CHUNK - 1; i >= SUBCHUNK - 1; --i) {
        if (i % SUBCHUNK == SUBCHUNK - 1) later[i / SUBCHUNK] = all;
        all.add(own.at(i));
    }
#pragma unroll UNROLLED
    for (int piece = 0; piece < PIECES; ++piece)
        windows.scan<SUBCHUNK>(own, later[piece], prefix, ahead, piece * SUBCHUNK);
}

// Windows no wider than a chunk, LEN at a time, about the first value that those share.
template <int LEN>
void scan_narrow(const Slide& slide, Values own, Output (&results)[CHUNK]) {
    const int width = slide.width;
    Windows windows(slide, width, results);
#pragma unroll UNROLLED
    for (int first = 0; first < CHUNK; first += LEN) {
        Deviations prefix = Deviations::about(own.at(first + LEN - 1));
#pragma unroll 1
        for (int i = LEN; i < width - 1; ++i) prefix.add(own.at(first + i));
        windows.scan<LEN>(own, prefix.emptied(), prefix, own.from(width - 1), first);
    }
}

// `middle` is not read unless the windows are wider than a chunk.
inline void scan_windows(const Slide& slide, Values own, Part middle, Values ahead, Output (&results)[CHUNK], Finisher&,
                         i64) {
    if (slide.width > CHUNK) return scan_wide(slide, own, middle, ahead, results);
    if (slide.width > SUBCHUNK) return scan_narrow<SUBCHUNK>(slide, own, results);
    if (slide.width > 1) return scan_narrow<1>(slide, own, results);
#pragma unroll UNROLLED
    for (int i = 0; i < CHUNK; ++i) results[i] = own[i].plain.finish(slide);
}
