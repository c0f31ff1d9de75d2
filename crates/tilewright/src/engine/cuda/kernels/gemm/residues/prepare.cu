// The passes before the products of residues: balance, measure, choose the number of moduli, and take residues.
#include "balance.cuh"
#include "residues.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) balance(const __grid_constant__ Job job) {
    __shared__ Samples samples;
    overlap_with_neighbours();
    const int shift = samples.find_shift(job.sides[Samples::side()].values, blockIdx.x);
    // Factors that share their residues cannot be shifted apart.
    if (threadIdx.x >= SAMPLED_STEPS || job.sides[0].bricks == job.sides[1].bricks || shift == 0) return;
    job.shifts[blockIdx.x * SAMPLED_STEPS + threadIdx.x] = shift;
    atomicMax(&job.verdict->widest_shift, abs(shift));
}

// Blocks to a multiprocessor. A thread holds a chunk of values.
constexpr int RESIDENT = 4 / PARTS;

// A thread's place in a block that takes PATCH_LINES lines of A or B: one chunk of one line in each brick.
struct Place {
    static_assert(PATCH_LINES * CHUNKS == THREADS, "a thread for each chunk of each line");
    int side, chunk;
    u32 line, depth;

    // The grid has `deep` blocks for each PATCH_LINES lines.
    Place(const Job& job, u32 index, u32 deep) {
        const u32 in_a = job.sides[0].own_lines / PATCH_LINES * deep;
        side = index >= in_a;
        index -= side * in_a;
        // Neighbouring threads, and neighbouring blocks, read neighbouring memory.
        const bool k_major = !job.sides[side].values.runs_down();
        const u32 wide = job.sides[side].own_lines / PATCH_LINES;
        depth = k_major ? index % deep : index / wide;
        line = (k_major ? index / deep : index % wide) * PATCH_LINES +
               (k_major ? threadIdx.x / CHUNKS : threadIdx.x % PATCH_LINES);
        chunk = k_major ? threadIdx.x % CHUNKS : threadIdx.x / PATCH_LINES;
    }

    // What lies outside the factor becomes zero.
    void load(const Job& job, u32 brick, T (&values)[CHUNK]) const {
        const Matrix<const T>& source = job.sides[side].values;
        const int first = brick * BRICK + chunk, steps = line < source.rows ? int(source.cols) - first : 0;
        const T* entry = &source(line, first);
#pragma unroll
        for (int i = 0; i < CHUNK; ++i, entry += CHUNKS * source.col_stride)
            values[i] = i * CHUNKS < steps ? __ldg(entry) : T(0);
    }

    void balance(const Job& job, u32 brick, T (&values)[CHUNK]) const {
        if (job.verdict->widest_shift == 0) return;
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) {
            const int shift = job.shifts[brick * BRICK + i * CHUNKS + chunk];
            values[i] = values[i] * power_of_two(side == 0 ? shift : -shift);
        }
    }

    Bytes& bytes(const Job& job, int plane) const {
        const Side& own = job.sides[side];
        return own.bricks[(u64(plane) * (own.own_lines / BRICK) + line / BRICK) * job.bricks_deep + depth].at(
            line % BRICK, chunk);
    }
};

inline u32 patches(const Job& job, u32 deep) {
    return (job.sides[0].own_lines + job.sides[1].own_lines) / PATCH_LINES * deep;
}

enum Kind : u32 { HAS_NONZERO = 1, HAS_FRACTION = 2 };  // A number from 2^63 on counts as a fraction.

inline u32 kind_of(f64 value) {
    return HAS_NONZERO * (value != 0) | HAS_FRACTION * (rint(value) != value || fabs(value) >= 0x1p63);
}

inline u32 top_of(f64 value) { return (u32(__double2hiint(value)) << 1 >> 21) + (value != 0); }

inline u32 measures_deep(const Job& job) { return ceil_div(job.bricks_deep, u32(MEASURED_DEPTH / BRICK)); }

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) measure_parts(const __grid_constant__ Job job) {
    __shared__ f64 all_squares[CHUNKS][PATCH_LINES], all_sums[CHUNKS][PATCH_LINES];
    __shared__ u32 all_kinds[CHUNKS][PATCH_LINES], all_tops[CHUNKS][PATCH_LINES][2];
    overlap_with_neighbours();
    if (job.is_foreseen_hopeless()) return;
    const Place place(job, blockIdx.x, measures_deep(job));
    const u32 first = place.depth * (MEASURED_DEPTH / BRICK), own = place.line % PATCH_LINES;
    f64 squares = 0, sum = 0;
    u32 kinds = 0, tops[2] = {};
#pragma unroll 1
    for (u32 brick = first; brick < min(first + MEASURED_DEPTH / BRICK, job.bricks_deep); ++brick) {
        T values[CHUNK];
        place.load(job, brick, values);
        if (kinds != (HAS_NONZERO | HAS_FRACTION)) {
#pragma unroll
            for (const T value : values) kinds |= kind_of(real(value)) | kind_of(imaginary(value));
        }
        place.balance(job, brick, values);
#pragma unroll
        for (const T value : values) {
            squares = fma(real(value), real(value), squares), sum += least_modulus(value);
            if (!IS_COMPLEX) continue;
            squares = fma(imaginary(value), imaginary(value), squares);
            tops[0] = max(tops[0], top_of(real(value))), tops[1] = max(tops[1], top_of(imaginary(value)));
        }
    }
    all_squares[place.chunk][own] = squares, all_sums[place.chunk][own] = sum, all_kinds[place.chunk][own] = kinds;
    for (int part = 0; part < 2 * IS_COMPLEX; ++part) all_tops[place.chunk][own][part] = tops[part];
    __syncthreads();
    if (place.chunk > 0) return;
    for (int chunk = 1; chunk < CHUNKS; ++chunk) {
        squares += all_squares[chunk][own], sum += all_sums[chunk][own], kinds |= all_kinds[chunk][own];
        for (int part = 0; part < 2 * IS_COMPLEX; ++part) tops[part] = max(tops[part], all_tops[chunk][own][part]);
    }
    const Side& side = job.sides[place.side];
    side.measures[u64(place.depth) * side.own_lines + place.line] = {
        squares, squares > 0 ? f32(sum * rsqrt(squares)) : 0, kinds, {tops[0], tops[1]}};
}

// A thread joins a line's parts, always in the same order.
extern "C" __global__ void __launch_bounds__(THREADS, 1) measure_lines(const __grid_constant__ Job job) {
    overlap_with_neighbours();
    if (job.is_foreseen_hopeless()) return;
    const int which = grid_thread() >= job.sides[0].own_lines;
    const Side& side = job.sides[which];
    const u32 line = grid_thread() - which * job.sides[0].own_lines;
    f64 squares = 0, sum = 0;
    u32 kinds = 0, tops[2] = {};
#pragma unroll 4
    for (u32 part = 0; part < measures_deep(job); ++part) {
        const Measure measure = side.measures[u64(part) * side.own_lines + line];
        squares += measure.squares, kinds |= measure.kinds;
        sum = fma(f64(measure.evenness_sum), sqrt(measure.squares), sum);
        tops[0] = max(tops[0], measure.tops[0]), tops[1] = max(tops[1], measure.tops[1]);
    }
    const f64 norm = sqrt(squares);
    // Both parts get the modulus's error. Where one is far the smaller, as in a complex-step derivative, native
    // arithmetic would do much better by it.
    constexpr u32 MOST_GAP = 8;
    const bool is_lopsided = min(tops[0], tops[1]) > 0 && __usad(tops[0], tops[1], 0) > MOST_GAP;
    // Whole numbers must stay whole, since native arithmetic may be exact on them.
    const bool is_taken =
        !is_lopsided && norm > 0x1p-440 && norm < 0x1p440 &&
        (kinds & HAS_FRACTION || scaling_exponent<LEAST_MODULI>(norm) >= int(job.verdict->widest_shift));
    side.norms[line] = kinds == 0 ? 0 : is_taken ? norm : not_a_number();
    const f32 cosine = kinds == 0 ? 1 : is_taken ? sum / (norm * sqrt(f64(side.values.cols))) : 0;
    const u32 unevenness = __reduce_max_sync(ALL_LANES, __float_as_uint(fmaxf(1 - cosine, 0)));
    const u32 refused = __popc(__ballot_sync(ALL_LANES, kinds != 0 && !is_taken));
    if (threadIdx.x % WARP > 0) return;
    for (int each = 0; each < 2; ++each) {
        if (each != which && job.sides[each].own_lines > 0) continue;
        atomicMax(&job.verdict->unevenness[each], unevenness);
        if (refused > 0) atomicAdd(&job.verdict->refused_lines[each], refused);
    }
}

inline u32 low_bytes(u32 a, u32 b, u32 c, u32 d) {
    return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
}

// Writes each magnitude, rounded down, in the first plane. A line of zeros is exact whatever it meets, so it
// counts as overlapping everything, and a line that cannot be taken as overlapping nothing.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) take_magnitudes(const __grid_constant__ Job job) {
    overlap_with_neighbours();
    if (!job.needs_grading()) return;
    for (u32 index = blockIdx.x; index < patches(job, job.bricks_deep); index += gridDim.x) {
        const Place place(job, index, job.bricks_deep);
        T values[CHUNK];
        place.load(job, place.depth, values);
        const f64 norm = job.sides[place.side].norms[place.line], scale = norm > 0 ? MAGNITUDE_NORM / norm : 0;
        place.balance(job, place.depth, values);
        const auto byte = [&](int i) {
            const int bits = (__double2hiint(norm == 0 ? MAGNITUDE_NORM : least_modulus(values[i]) * scale) >> 18) -
                             (1023 - 15 << 2);
            return bits < 4 || isnan(norm) ? 0 : bits;
        };
        Bytes bytes;
#pragma unroll
        for (int i = 0; i < CHUNK; i += 4) bytes.at[i / 4] = low_bytes(byte(i), byte(i + 1), byte(i + 2), byte(i + 3));
        place.bytes(job, 0) = bytes;
    }
}

// Sums a count over the block.
inline u32 total(u32 count) {
    __shared__ u32 sum;
    __syncthreads();
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    count = __reduce_add_sync(ALL_LANES, count);
    if (threadIdx.x % WARP == 0) atomicAdd(&sum, count);
    __syncthreads();
    return sum;
}

// One block finds the cheapest way: all natively, or some number of moduli, with a dot product for each entry that
// needs more and native arithmetic for tiles that have many of those.
extern "C" __global__ void __launch_bounds__(THREADS) choose_moduli(const __grid_constant__ Job job) {
    constexpr u32 DOTS_PER_PRODUCT = 12;
    __shared__ u32 of_warps[THREADS / WARP];
    overlap_with_neighbours();
    const auto natively = [&](u32 tiles) {
        const u32 wave = ceil_div(job.multiprocessors, 4u);
        return job.native_cost * (ceil_div(tiles, wave) * wave);
    };
    int best = -1;
    f32 least = 0;
    for (int grade = 0; grade < (job.is_hopeless() ? 0 : job.is_even() ? 1 : GRADES); ++grade) {
        u32 all = 0, taken = 0, dots = 0;
        for (u32 turn = threadIdx.x; turn < job.tiles(); turn += THREADS) {
            const u32 tile = job.in_order(turn), doubts = tile == Job::NO_TILE ? ~0u : job.doubts[tile][grade];
            all += tile != Job::NO_TILE, taken += doubts <= MOST_DOTS, dots += doubts <= MOST_DOTS ? doubts : 0;
        }
        all = total(all), taken = total(taken), dots = total(dots);
        const f32 cost = job.fixed_cost + PARTS * (f32(taken) * (LEAST_MODULI + grade) + dots / DOTS_PER_PRODUCT) +
                         natively(all - taken);
        if (grade == 0) least = job.is_even() ? infinity() : natively(all);
        if (cost < least) best = grade, least = cost;
    }

    u32 listed = 0;
    for (u32 first = 0; first < job.tiles(); first += THREADS) {
        const u32 tile = first + threadIdx.x < job.tiles() ? job.in_order(first + threadIdx.x) : Job::NO_TILE;
        const bool is_taken = tile != Job::NO_TILE && best >= 0 && job.doubts[tile][best] <= MOST_DOTS;
        if (tile != Job::NO_TILE) job.is_native[tile] = !is_taken;
        const u32 lanes = __ballot_sync(ALL_LANES, is_taken);
        __syncthreads();
        if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = __popc(lanes);
        __syncthreads();
        u32 place = listed + __popc(lanes & (1u << threadIdx.x % WARP) - 1);
        for (u32 warp = 0; warp < THREADS / WARP; ++warp)
            place += warp < threadIdx.x / WARP ? of_warps[warp] : 0, listed += of_warps[warp];
        if (is_taken) job.list[place] = tile;
    }
    if (threadIdx.x == 0) job.verdict->moduli = listed == 0 ? 0 : LEAST_MODULI + best, job.verdict->listed = listed;
}

// A fraction that looks random. Adding it before rounding down makes the errors independent of the data, with a mean of
// zero, and leaves whole numbers as they are. It is the same for all lines, so equal lines give equal results.
inline f64 dither(u32 step, int side) {
    const u32 mixed = (2 * step + side + 1) * 0x9e3779b1u;
    return __hiloint2double(0x3ff00000 | (mixed ^ mixed >> 15) * 0x85ebca6bu >> 12, 0) - 1;
}

// What four bytes from number `first` on, times `factor`, are worth under a modulus.
constexpr u32 byte_weights(u32 modulus, u32 factor, int first) {
    u32 weights = 0;
    for (int byte = 0; byte < 4; ++byte)
        weights |= u32((1ull << 8 * (first + byte)) % modulus * factor % modulus) << 8 * byte;
    return weights;
}

// A number under 2^20 that has the residue of FACTOR times a whole number, which is given plus 2^63.
template <u32 P, u32 FACTOR>
u32 congruent(u64 whole) {
    constexpr u32 LOW = byte_weights(P, FACTOR, 0), HIGH = byte_weights(P, FACTOR, 4);
    constexpr u32 START = P - (1ull << 63) % P * FACTOR % P;
    return P == 256 ? u32(whole) : __dp4a(u32(whole), LOW, __dp4a(u32(whole >> 32), HIGH, START));
}

// Backwards, because what was measured last is still in L2.
extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(RESIDENT))
    take_residues(const __grid_constant__ Job job) {
    overlap_with_neighbours();
    const u32 moduli = job.verdict->moduli;
    if (moduli == 0) return;
    const Place place(job, gridDim.x - 1 - blockIdx.x, job.bricks_deep);
    T values[CHUNK];
    f64 scale = 0;
    place.load(job, place.depth, values);
    const f64 norm = job.sides[place.side].norms[place.line];
    with_constant<LEAST_MODULI, MOST_MODULI>(moduli, [&](auto count) {
        if (norm > 0) scale = power_of_two(scaling_exponent<count.value>(norm));
    });
    place.balance(job, place.depth, values);
    u64 wholes[CHUNK][PARTS];  // plus 2^63
#pragma unroll
    for (int turn = 0; turn < CHUNK * PARTS; ++turn) {
        const int i = turn / PARTS, part = turn % PARTS;
        const f64 fraction = dither((place.depth * BRICK + i * CHUNKS + place.chunk) * PARTS + part, place.side);
        const f64 value = part == 0 ? real(values[i]) : imaginary(values[i]);
        wholes[i][part] = u64(__double2ll_rd(__fma_rd(value, scale, fraction))) ^ 1ull << 63;
    }
    // The place is found again, so that no register holds it beside the values.
    const Place again(job, gridDim.x - 1 - opaque(blockIdx.x), job.bricks_deep);
    Bytes* bytes = &again.bytes(job, 0);
    const u64 plane = &again.bytes(job, 1) - bytes;
    for_constants<MOST_MODULI>([&](auto index) {
        constexpr u32 P = nth_modulus(index.value), ROOT = root_of_minus_one(P), INVERSE = ceil_div(1ull << 32, u64(P));
        if (index.value >= moduli) return;
        const auto residue = [&](int i, bool subtracts) {
            const u32 turned = IS_COMPLEX ? congruent<P, ROOT>(wholes[i][PARTS - 1]) : 0;
            const u32 sum = congruent<P, 1>(wholes[i][0]) + (subtracts ? (P << 14) - turned : turned);
            return P == 256 ? sum : sum - __umulhi(sum, INVERSE) * P;
        };
        Bytes all[PARTS];
#pragma unroll
        for (int turn = 0; turn < CHUNK / 4 * PARTS; ++turn) {
            const int i = turn / PARTS * 4, part = turn % PARTS;
            all[part].at[i / 4] =
                low_bytes(residue(i, part), residue(i + 1, part), residue(i + 2, part), residue(i + 3, part));
        }
#pragma unroll
        for (const Bytes& each : all) *bytes = each, bytes += plane;
    });
}
