// A block's stretch of one or more series, on its way through shared memory.
#pragma once
#include "divide.cuh"

using Output = OUTPUT;

static_assert(CHUNK % 2 == 1, "an odd distance between threads puts them in different banks, with no padding");

// Each column is a series. Result i is for the `width` values from i - lead on. Laid out as `RawSlide` is in Rust.
struct Slide {
    Matrix<const T> input;
    Matrix<Output> output;
    i64 width, lead;
    i64 least;       // the fewest valid values that give a result
    u32 across;      // series in a block
    u32 chunks;      // threads for each of them
    u32 group_log2;  // blocks that go across before any goes along, so that they share memory pages and L2
    u32 takes_root;  // a deviation or a correlation, and not a variance or a covariance
    f64 ddof;
    Matrix<const T> second;  // of each pair
};

// Each thread makes CHUNK consecutive results of one series. If the block has several, their values alternate in
// shared memory. A CONTIGUOUS block has one, and moves it 16 bytes at a time whatever its alignment.
template <bool CONTIGUOUS>
struct Tile {
    const Slide& slide;
    const u32 group_log2 = CONTIGUOUS ? 0 : slide.group_log2;
    const int pitch = CONTIGUOUS ? 1 : slide.across;
    const int chunks = CONTIGUOUS ? blockDim.x : slide.chunks, span = chunks * CHUNK;
    // The float is exact for such small numbers, and far quicker than an integer division.
    const int chunk = CONTIGUOUS ? threadIdx.x : int((threadIdx.x + 0.5f) * rough_reciprocal(f32(pitch)));
    const int side = threadIdx.x - chunk * pitch;
    const i64 index = blockIdx.x >> group_log2, first = index * span;
    const i64 strip = (i64(blockIdx.z) * gridDim.y + blockIdx.y << group_log2) + (blockIdx.x & ((1 << group_log2) - 1));
    const i64 series = strip * pitch + side;

    bool exists() const { return strip * pitch < slide.input.cols; }

    // Where this thread's chunk starts, counted from the tile's first value.
    int offset() const { return chunk * CHUNK * pitch + side; }

    // Starts copying the `len` values from `from` on of `input` into `room`, and returns where the first will be.
    const T* load(const Matrix<const T>& input, T* room, i64 from, int len, T missing) const {
        const T* source = &input(from, series);
        const int begin = clamp_count(-from, len);
        const int end = series < slide.input.cols ? clamp_count(slide.input.rows - from, len) : 0;
        if constexpr (CONTIGUOUS) {
            constexpr int PER_PACK = 16 / sizeof(T);
            const int shift = u64(source) / sizeof(T) % PER_PACK;
            room += shift;
            for (int i = threadIdx.x * PER_PACK - shift; i < len; i += blockDim.x * PER_PACK) {
                if (i >= begin && i + PER_PACK <= end) {
                    fetch_pack(room + i, source + i);
                } else {
#pragma unroll
                    for (int v = i; v < i + PER_PACK; ++v) room[v] = v >= begin && v < end ? source[v] : missing;
                }
            }
        } else {
            source += chunk * input.row_stride;
#pragma unroll 4
            for (int i = chunk; i < len; i += chunks, source += chunks * input.row_stride) {
                if (i >= begin && i < end) {
                    fetch(room[i * pitch + side], source, true);
                } else {
                    room[i * pitch + side] = missing;
                }
            }
        }
        return room;
    }

    // Writes every thread's results out through `room`, which may be where the values were.
    void store(Output* room, const Output (&results)[CHUNK]) const {
        constexpr int PER_PACK = 16 / sizeof(Output);
        Output* target = &slide.output(first, series);
        const int len = series < slide.output.cols ? clamp_count(slide.output.rows - first, span) : 0;
        const int shift = CONTIGUOUS ? u64(target) / sizeof(Output) % PER_PACK : 0;
        room += shift;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) room[offset() + i * pitch] = results[i];
        __syncthreads();
        if constexpr (CONTIGUOUS) {
            using Results = Pack<Output, PER_PACK>;
            for (int i = threadIdx.x * PER_PACK - shift; i < len; i += blockDim.x * PER_PACK) {
                if (i >= 0 && i + PER_PACK <= len) {
                    *reinterpret_cast<Results*>(target + i) = *reinterpret_cast<const Results*>(room + i);
                } else {
                    for (int v = max(i, 0); v < min(i + PER_PACK, len); ++v) target[v] = room[v];
                }
            }
        } else {
            target += chunk * slide.output.row_stride;
#pragma unroll 5
            for (int i = chunk; i < len; i += chunks, target += chunks * slide.output.row_stride)
                *target = room[i * pitch + side];
        }
    }
};
