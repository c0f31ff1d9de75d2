// Finds each sum from its residues by the Chinese remainder theorem, exactly, and updates C. An entry that needs more
// moduli than there are gets a dot product instead.
#include "residues.cuh"

// The number that is 1 under one of the first `count` moduli, and 0 under the others. The sum of a complex number's
// two residues is twice its real part, and their difference is 2j times the other, so a part's basis divides by that.
constexpr u128 basis(int count, int index, int part) {
    const u32 modulus = nth_modulus(index), divisor = PARTS * (part == 0 ? 1 : root_of_minus_one(modulus));
    const u128 others = product_of_moduli(count) / modulus;
    const u32 each = u32(others % modulus) * divisor;
    u32 multiple = 1;
    while (each * multiple % modulus != 1) ++multiple;
    return others * multiple;
}

// Sums are found modulo 2^128, moved up by the bytes that the moduli do not need, so that the top bit is their sign.
// It is all done in integers, since most cards have few f64 units.
constexpr int spare_bits(int moduli) { return 8 * (MOST_MODULI - moduli); }
constexpr int QUARTETS = ceil_div(MOST_MODULI, 4), SHARE_BYTES = 3;

// For each grade: byte by byte, four moduli to a word, each basis and its share of the moduli's product; and that
// product.
struct Tables {
    u32 bases[GRADES][16][QUARTETS] = {}, shares[GRADES][SHARE_BYTES][QUARTETS] = {};
    u128 products[GRADES] = {};

    constexpr explicit Tables(int part) {
        for (int grade = 0; grade < GRADES; ++grade) {
            const int count = LEAST_MODULI + grade;
            products[grade] = product_of_moduli(count) << spare_bits(count);
            for (int index = 0; index < count; ++index) {
                const u128 own = basis(count, index, part), share = own / (product_of_moduli(count) >> 8 * SHARE_BYTES);
                const auto byte_of = [&](u128 number, int byte) {
                    return u32(u8(number >> 8 * byte)) << index % 4 * 8;
                };
                for (int byte = 0; byte < 16; ++byte)
                    bases[grade][byte][index / 4] |= byte_of(own << spare_bits(count), byte);
                for (int byte = 0; byte < SHARE_BYTES; ++byte) shares[grade][byte][index / 4] |= byte_of(share, byte);
            }
        }
    }
};
constexpr Tables OF_REAL_PART(0), OF_LAST_PART(PARTS - 1);
__constant__ Tables tables_of_parts[2] = {OF_REAL_PART, OF_LAST_PART};

// The number nearest zero that has these residues, times 2^spare_bits. It is exact if an f64 can hold it.
template <int MODULI>
f64 from_residues(const u32 (&residues)[QUARTETS], const Tables& tables) {
    constexpr int GRADE = MODULI - LEAST_MODULI;
    const auto dot = [&](const u32(&bytes)[QUARTETS], u32 sum) {
#pragma unroll
        for (int word = 0; word < ceil_div(MODULI, 4); ++word) sum = __dp4a(residues[word], bytes[word], sum);
        return sum;
    };
    // Two bytes' sums fit a word, so every second pair has its own, and no carries.
    u128 pairs[2] = {};
#pragma unroll
    for (int pair = spare_bits(MODULI) / 16; pair < 8; ++pair) {
        pairs[pair % 2] |= u128(dot(tables.bases[GRADE][2 * pair], dot(tables.bases[GRADE][2 * pair + 1], 0) << 8))
                           << pair / 2 * 32;
    }
    // The number is within 0.49 of a multiple of the product, and the shares' sum is good to 0.001.
    const auto& shares = tables.shares[GRADE];
    const u32 wraps = dot(shares[2], dot(shares[1], dot(shares[0], 1 << 23) >> 8) >> 8) >> 8;
    const u128 number = pairs[0] + (pairs[1] << 16) - wraps * tables.products[GRADE];
    const u32 sign = int(number >> 96) >> 31;
    // The words of a negative number would cancel. Those of its magnitude do not.
    const u64 mask = i64(int(sign));
    const u128 size = (u128(u64(number >> 64) ^ mask) << 64 | u64(number) ^ mask) + (sign & 1);
    const f64 magnitude = fma(f64(u64(size >> 64)), 0x1p64, f64(u64(size)));
    return __hiloint2double(__double2hiint(magnitude) | sign << 31, __double2loint(magnitude));
}

// Adds four pairs of bytes that are at most `modulus`. A sum that would not fit a byte has the modulus taken off.
inline u32 add_residues(u32 x, u32 y, u32 modulus) { return x + y - (__vhaddu4(x, y) >> 7 & 0x01010101) * modulus; }

inline T updated(const Job& job, T sum, T old) {
    return with_parts(sum, fma(job.alpha, real(sum), job.beta * real(old)),
                      fma(job.alpha, imaginary(sum), job.beta * imaginary(old)));
}

// The four entries whose bytes make one word of a sheet.
struct Quartet {
    u32 tile, word;

    u32 in(const Sheet& sheet) const { return __ldg(reinterpret_cast<const u32*>(&sheet) + word); }

    Corner place(const Job& job, int byte) const {
        const u32 j = word % 4, lane = word / 4 % WARP, pack = word / 4 / WARP, groups = TILE / GROUP_COLS;
        const Corner corner = job.corner(tile);
        return {corner.row + pack / groups * STRIP_ROWS + lane / 4 + byte / 2 * 8,
                corner.col + pack % groups * GROUP_COLS + 8 * j + lane % 4 * 2 + byte % 2};
    }

    // The residues of one part of the entries under one modulus.
    template <int INDEX>
    u32 residues_under(const Job& job, int part) const {
        constexpr u32 P = nth_modulus(INDEX);
        const Sheet* const planes = job.sums + u64(tile) * MOST_PLANES + PARTS * INDEX;
        if (!IS_COMPLEX) return in(planes[0]);
        return add_residues(in(planes[0]), part == 0 ? in(planes[1]) : P * 0x01010101 - in(planes[1]), P);
    }

    template <int MODULI>
    void find_sums(const Job& job, int part, f64 (&sums)[4]) const {
        u32 given[QUARTETS][4] = {}, residues[4][QUARTETS];
        for_constants<MODULI>(
            [&](auto index) { given[index.value / 4][index.value % 4] = residues_under<index.value>(job, part); });
#pragma unroll
        for (int word = 0; word < QUARTETS; ++word) {
            const auto& planes = given[word];
#pragma unroll
            for (int byte = 0; byte < 4; ++byte) {
                const u32 pairs = byte < 2 ? 0x5140 : 0x7362, half = byte % 2 ? 0x7632 : 0x5410;
                residues[byte][word] = __byte_perm(__byte_perm(planes[0], planes[1], pairs),
                                                   __byte_perm(planes[2], planes[3], pairs), half);
            }
        }
        const auto unscale = [&](int side, i64 line) {
            const f64 norm = __ldg(job.sides[side].norms + line);
            return norm > 0 ? power_of_two(-scaling_exponent<MODULI>(norm) - spare_bits(MODULI) / 2) : 0;
        };
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
            const auto [row, col] = place(job, byte);
            sums[byte] =
                from_residues<MODULI>(residues[byte], tables_of_parts[part]) * unscale(0, row) * unscale(1, col);
        }
    }

    // Gives the mask of the entries that it has left alone.
    u32 update(const Job& job, u32 moduli) const {
        const u32 grade = moduli - LEAST_MODULI, grades = job.doubts[tile][grade] > 0 ? in(job.grades[tile]) : 0;
        const Matrix<T> c = from_corner(job.c, place(job, 0));
        u32 due = 0, doubts = 0;
        Pack<T, 2> pairs[2] = {};
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
            const bool exists = byte / 2 * 8 < c.rows && byte % 2 < c.cols,
                       is_due = exists && u8(grades >> 8 * byte) <= grade;
            due |= is_due << byte, doubts |= (exists && !is_due) << byte;
        }
        const auto read_old = [&] {
#pragma unroll
            for (int byte = 0; byte < 4; ++byte) {
                if (due >> byte & 1 && job.beta != 0) pairs[byte / 2].at[byte % 2] = c(byte / 2 * 8, byte % 2);
            }
        };
        // Complex residues leave no registers for C to wait in.
        if (!IS_COMPLEX) read_old();
        f64 sums[PARTS][4];
        with_constant<LEAST_MODULI, MOST_MODULI>(moduli, [&](auto count) {
#pragma unroll
            for (int part = 0; part < PARTS; ++part) find_sums<count.value>(job, part, sums[part]);
        });
        if (IS_COMPLEX) read_old();
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
            T& entry = pairs[byte / 2].at[byte % 2];
            entry = updated(job, with_parts(entry, sums[0][byte], sums[PARTS - 1][byte]), entry);
        }
        if (due == 15 && c.col_stride == 1 && Factor{c.origin, c.row_stride}.has_packs_of(2)) {
            reinterpret_cast<Pack<T, 2>&>(c(0, 0)) = pairs[0], reinterpret_cast<Pack<T, 2>&>(c(8, 0)) = pairs[1];
            return 0;
        }
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
            if (due >> byte & 1) c(byte / 2 * 8, byte % 2) = pairs[byte / 2].at[byte % 2];
        }
        return doubts;
    }
};

// The sum for one entry, from the factors themselves.
inline T warp_dot(const Job& job, i64 row, i64 col) {
    constexpr int UNROLL = 8 / PARTS;
    const auto& [a, b] = job.sides;
    const i64 depth = a.values.cols;
    T sum = 0;
#pragma unroll 1
    for (i64 first = opaque(threadIdx.x) % WARP; first < depth; first += UNROLL * WARP) {
        T left[UNROLL], right[UNROLL];
#pragma unroll
        for (int i = 0; i < UNROLL; ++i) {
            const i64 step = min(first + i * WARP, depth - 1);
            left[i] = conj_if(a.is_conjugated, __ldg(&a.values(row, step)));
            right[i] = conj_if(b.is_conjugated, __ldg(&b.values(col, step)));
        }
#pragma unroll
        for (int i = 0; i < UNROLL; ++i) sum = first + i * WARP < depth ? fma(left[i], right[i], sum) : sum;
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        sum = sum + shuffle(sum, opaque(threadIdx.x) % WARP ^ distance);
    return sum;
}

// A block takes a strip of a tile.
extern "C" __global__ void __launch_bounds__(THREADS, on_hopper(2)) rebuild(const __grid_constant__ Job job) {
    constexpr u32 STRIPS = TILE / STRIP_ROWS, WORDS = STRIP_ROWS * TILE / 4;
    overlap_with_neighbours();
    if (blockIdx.x / STRIPS >= job.verdict->listed) return;
    const u32 tile = job.list[blockIdx.x / STRIPS], moduli = job.verdict->moduli;
#pragma unroll 1
    for (u32 turn = 0; turn < WORDS / THREADS; ++turn) {
        const u32 word = blockIdx.x % STRIPS * WORDS + turn * THREADS + threadIdx.x;
        const u32 doubts = Quartet{tile, word}.update(job, moduli);
        for (u32 lanes = __ballot_sync(ALL_LANES, doubts != 0); lanes != 0; lanes &= lanes - 1) {
            const int lane = __ffs(lanes) - 1;
            for (u32 bits = shuffle(doubts, lane); bits != 0; bits &= bits - 1) {
                const auto [row, col] = Quartet{tile, word / WARP * WARP + lane}.place(job, __ffs(bits) - 1);
                const T sum = warp_dot(job, row, col);
                T& entry = job.c(row, col);
                if (threadIdx.x % WARP == 0) entry = updated(job, sum, job.beta == 0 ? T(0) : entry);
            }
        }
    }
}
