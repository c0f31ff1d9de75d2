// For windows that reach beyond the next tile, finds the middle, which lies between each tile and the values ahead of
// it: some whole tiles, and the head of one more. Both arrays have a row for each tile and a column for each series.
#include "reduction.cuh"

// For such windows, a block has a power of two of series.
inline int across_log2(const Slide& slide) { return __ffs(slide.across) - 1; }

// Joins `len` values of a series from `from` on, with the other lanes that have the same series.
inline Part join_in_warp(const Slide& slide, i64 series, i64 from, int len) {
    const int lanes = WARP >> across_log2(slide), member = threadIdx.x % WARP >> across_log2(slide);
    const int end = series < slide.input.cols ? clamp_count(slide.input.rows - from, len) : 0;
    const int begin = min(clamp_count(-from, len), end);
    const i64 strides[] = {lanes * slide.input.row_stride, lanes * slide.second.row_stride};
    const T* sources[] = {&slide.input(from + begin + member, series), &slide.second(from + begin + member, series)};
    Part all = end - begin < len ? Part::of(missing()) : Part::none();
    for (int first = begin + member; first < end; first += CHUNK * lanes) {
        T values[INPUTS][CHUNK];
#pragma unroll
        for (int input = 0; input < INPUTS; ++input) {
#pragma unroll
            for (int i = 0; i < CHUNK; ++i, sources[input] += strides[input])
                values[input][i] = first + i * lanes < end ? *sources[input] : nothing();
#pragma unroll
            for (const T value : values[input]) slide.give_up_if(!suits_twofold(value));
        }
        all = all + join_pairwise<CHUNK>([&](int i) {
                  const bool exists = Plain::HAS_NEUTRAL_VALUE || first + i * lanes < end;
                  return exists ? Part::of_each([&](int input) { return values[input][i]; }) : Part::none();
              });
    }
#pragma unroll 1
    for (int distance = WARP / 2; distance >> across_log2(slide) > 0; distance /= 2) {
        all = all + shuffle(all, threadIdx.x % WARP ^ distance);
    }
    return all;
}

// A warp writes the total of one of `tiles` tiles, and starts the middle of the tile `whole + 1` back with its first
// `head` values.
extern "C" __global__ void __launch_bounds__(THREADS)
    total_tiles(const __grid_constant__ Slide slide, int span, int head, i64 tiles, i64 whole, Part* totals,
                Part* middles) {
    overlap_with_neighbours();
    const i64 count = slide.input.cols, strips = (count - 1 >> across_log2(slide)) + 1,
              tile = grid_thread() / WARP / strips;
    const i64 series =
        (grid_thread() / WARP - tile * strips << across_log2(slide)) + threadIdx.x % (1 << across_log2(slide));
    if (tile >= tiles || (COUNTS_ITSELF && slide.is_done())) return;
    const Part start = join_in_warp(slide, series, tile * span - slide.lead, head);
    const Part rest = join_in_warp(slide, series, tile * span - slide.lead + head, span - head);
    if (threadIdx.x % WARP >> across_log2(slide) > 0 || series >= count) return;
    totals[tile * count + series] = start + rest;
    if (tile > whole) middles[(tile - whole - 1) * count + series] = start;
}

// One base-4 digit of the number of whole tiles, counted in parts of the arrays. Laid out as `Digit` is in Rust.
struct Digit {
    i64 value, next, reach;
    i64 middles, totals;  // the arrays' lengths
};

// Adds that many totals to each middle, and joins the totals in fours for the next digit.
extern "C" __global__ void __launch_bounds__(THREADS)
    add_digit(Digit digit, const Part* totals, Part* wider, Part* middles) {
    overlap_with_neighbours();
    const i64 index = grid_thread();
    if (index + 3 * digit.reach < digit.totals) {
        wider[index] = join_pairwise<4>([&](int i) { return totals[index + i * digit.reach]; });
    }
    if (index >= digit.middles) return;
    Part all = middles[index];
    for (int i = 0; i < digit.value; ++i) all = all + totals[index + digit.next + i * digit.reach];
    middles[index] = all;
}
