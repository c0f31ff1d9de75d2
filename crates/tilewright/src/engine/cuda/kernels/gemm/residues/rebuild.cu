// Finds each sum from its residues by the Chinese remainder theorem, exactly, and updates C. An entry that needs more
// moduli than there are gets a dot product instead.
#include "dot.cuh"
#include "residues.cuh"

// The number that is 1 under one of the first `count` moduli, and 0 under the others.
constexpr u128 basis(int count, int index) {
    const u128 others = product_of_moduli(count) / modulus(index);
    u32 multiple = 1;
    while (u32(others % modulus(index)) * multiple % modulus(index) != 1) ++multiple;
    return others * multiple;
}

// Sums are found modulo 2^128, moved up by the bytes that the moduli do not need, so that the top bit is their sign.
// It is all done in integers, since most cards have few f64 units.
constexpr int spare_bits(int moduli) { return 128 - 8 * moduli; }
constexpr int QUARTETS = MOST_MODULI / 4, SHARE_BYTES = 3;

// For each grade: byte by byte, four moduli to a word, each basis and its share of the moduli's product; and that
// product.
struct Tables {
    u32 bases[GRADES][16][QUARTETS] = {}, shares[GRADES][SHARE_BYTES][QUARTETS] = {};
    u128 products[GRADES] = {};

    constexpr Tables() {
        for (int grade = 0; grade < GRADES; ++grade) {
            const int count = LEAST_MODULI + grade;
            products[grade] = product_of_moduli(count) << spare_bits(count);
            for (int index = 0; index < count; ++index) {
                const u128 own = basis(count, index), share = own / (product_of_moduli(count) >> 8 * SHARE_BYTES);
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
constexpr Tables KNOWN_TABLES;
__constant__ Tables tables = KNOWN_TABLES;

// The number nearest zero that has these residues, times 2^spare_bits. It is exact if an f64 can hold it.
template <int MODULI>
f64 from_residues(const u32 (&residues)[QUARTETS]) {
    constexpr int GRADE = MODULI - LEAST_MODULI;
    const auto dot = [&](const u32(&bytes)[QUARTETS], u32 sum) {
#pragma unroll
        for (int word = 0; word < QUARTETS; ++word) sum = __dp4a(residues[word], bytes[word], sum);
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

    template <int MODULI>
    void find_sums(const Job& job, f64 (&sums)[4]) const {
        u32 residues[4][QUARTETS];
#pragma unroll
        for (int word = 0; word < QUARTETS; ++word) {
            const auto of = [&](int i) {
                return 4 * word + i < MODULI ? in(job.sums[u64(tile) * MOST_MODULI + 4 * word + i]) : 0;
            };
            const u32 planes[4] = {of(0), of(1), of(2), of(3)};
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
            sums[byte] = from_residues<MODULI>(residues[byte]) * unscale(0, row) * unscale(1, col);
        }
    }

    // Gives the mask of the entries that it has left alone.
    u32 update(const Job& job, u32 moduli) const {
        const u32 grade = moduli - LEAST_MODULI, grades = job.doubts[tile][grade] > 0 ? in(job.grades[tile]) : 0;
        const Matrix<f64> c = from_corner(job.c, place(job, 0));
        u32 due = 0, doubts = 0;
        Pack<f64, 2> pairs[2] = {};
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
            const bool exists = byte / 2 * 8 < c.rows && byte % 2 < c.cols,
                       is_due = exists && u8(grades >> 8 * byte) <= grade;
            due |= is_due << byte, doubts |= (exists && !is_due) << byte;
            if (is_due && job.beta != 0) pairs[byte / 2].at[byte % 2] = c(byte / 2 * 8, byte % 2);
        }
        f64 sums[4];
        with_constant<LEAST_MODULI, MOST_MODULI>(moduli, [&](auto count) { find_sums<count.value>(job, sums); });
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
            f64& entry = pairs[byte / 2].at[byte % 2];
            entry = fma(job.alpha, sums[byte], job.beta * entry);
        }
        if (due == 15 && c.col_stride == 1 && Factor{c.origin, c.row_stride}.has_packs_of(2)) {
            reinterpret_cast<Pack<f64, 2>&>(c(0, 0)) = pairs[0], reinterpret_cast<Pack<f64, 2>&>(c(8, 0)) = pairs[1];
            return 0;
        }
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
            if (due >> byte & 1) c(byte / 2 * 8, byte % 2) = pairs[byte / 2].at[byte % 2];
        }
        return doubts;
    }
};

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
                const f64 sum = warp_dot<WARP>(job.sides[0].values, row, job.sides[1].values, col);
                f64& entry = job.c(row, col);
                if (threadIdx.x % WARP == 0) entry = fma(job.alpha, sum, job.beta == 0 ? 0 : job.beta * entry);
            }
        }
    }
}
