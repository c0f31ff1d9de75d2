// A block's stretch of one or more series, on its way through shared memory.
#pragma once
#include "twofold.cuh"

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
    u32* needs_f64;          // unless it is null, a launch in Twofold sets it, and one in f64 follows

    // Whether a launch in Twofold has done this one's work.
    bool is_done() const { return IS_SAME<T, f32> && !IS_TWOFOLD && needs_f64 != nullptr && *needs_f64 == 0; }

    void give_up_if(bool is_out_of_range) const {
        if (IS_TWOFOLD && is_out_of_range) *needs_f64 = 1;
    }
};

// Between such values, no square of a difference overflows or vanishes in f32. NaN passes.
inline bool suits_twofold(f32 value) { return !(fabsf(value) > 0x1p44f || (fabsf(value) < 0x1p-44f && value != 0)); }

// The float is exact for such small numbers, and far quicker than an integer division.
inline int row_of(u32 place, int pitch) { return (place + 0.5f) * rough_reciprocal(f32(pitch)); }

// An array in shared memory that is stored word by word, so that neighbouring threads reach different banks.
template <class V>
struct Spread {
    using Word = Pack<u32, sizeof(V) % 8 == 0 ? 2 : 1>;
    static constexpr int WORDS = sizeof(V) / sizeof(Word);
    void* origin;
    int len;

    V operator[](int index) const {
        Word words[WORDS];
#pragma unroll
        for (int i = 0; i < WORDS; ++i) words[i] = static_cast<const Word*>(origin)[i * len + index];
        V value;
        memcpy(&value, words, sizeof(V));
        return value;
    }

    void set(int index, V value) const {
        Word words[WORDS];
        memcpy(words, &value, sizeof(V));
#pragma unroll
        for (int i = 0; i < WORDS; ++i) static_cast<Word*>(origin)[i * len + index] = words[i];
    }
};

// Each thread makes CHUNK consecutive results of one series. If the block has several, their values alternate in
// shared memory. A CONTIGUOUS block has one, and moves it 16 bytes at a time whatever its alignment.
template <bool CONTIGUOUS>
struct Tile {
    const Slide& slide;
    const u32 thread = threadIdx.x, block = blockIdx.x;
    const u32 group_log2 = CONTIGUOUS ? 0 : slide.group_log2;
    const int pitch = CONTIGUOUS ? 1 : slide.across;
    const int chunks = CONTIGUOUS ? blockDim.x : slide.chunks, span = chunks * CHUNK;
    const int chunk = CONTIGUOUS ? thread : row_of(thread, pitch);
    const int side = thread - chunk * pitch;
    const i64 index = block >> group_log2;
    i64 first = index * span;
    const i64 strip = (i64(blockIdx.z) * gridDim.y + blockIdx.y << group_log2) + (block & ((1 << group_log2) - 1));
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
#pragma unroll 1
            for (int i = chunk; i < begin; i += chunks) room[i * pitch + side] = missing;
#pragma unroll 1
            for (int i = max(begin, end) + chunk; i < len; i += chunks) room[i * pitch + side] = missing;
            for_rows(input, from + begin, room + begin * pitch, end - begin, [](auto* shared, auto* global) {
                if constexpr (sizeof(*shared) == 16) {
                    fetch_pack(shared, global);
                } else {
                    fetch(*shared, global, true);
                }
            });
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
            for_rows(slide.output, first, room, len, [](auto* shared, auto* global) { *global = *shared; });
        }
    }

  private:
    // Calls `move(place in room, place in matrix)` for `len` rows of the block's series from `top` on: for packs if the
    // rows are made of whole ones, and else for values.
    template <class V, class W, class Move>
    void for_rows(const Matrix<V>& matrix, i64 top, W* room, int len, Move move) const {
        constexpr int PER_PACK = 16 / sizeof(V);
        const auto walk = [&](auto* shared, int row, int col, int rows_apart) {
            using Unit = decltype(shared);
            V* global = &matrix(top + row, strip * pitch + col);
            const i64 step = rows_apart * matrix.row_stride;
            shared += threadIdx.x;
#pragma unroll 1
            for (; row + 3 * rows_apart < len; row += 4 * rows_apart) {
#pragma unroll
                for (int i = 0; i < 4; ++i, shared += blockDim.x, global += step) move(shared, Unit(global));
            }
#pragma unroll 1
            for (; row < len; row += rows_apart, shared += blockDim.x, global += step) move(shared, Unit(global));
        };
        if (matrix.col_stride != 1 || (u64(matrix.origin) / sizeof(V) | matrix.row_stride | pitch) % PER_PACK != 0 ||
            (strip + 1) * pitch > matrix.cols) {
            return walk(room, chunk, side, chunks);
        }
        const int row = row_of(threadIdx.x * PER_PACK, pitch);
        walk(reinterpret_cast<Pack<W, PER_PACK>*>(room), row, threadIdx.x * PER_PACK - row * pitch, chunks * PER_PACK);
    }
};
