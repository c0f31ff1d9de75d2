// Finds each sum from its residues by the Chinese remainder theorem, exactly, and updates C. An entry that needs more
// moduli than there are gets a dot product instead.
#include "dot.cuh"
#include "residues.cuh"

// Long numbers are limbs in f64 values, which leaves room for exact sums of a byte times each modulus's limb.
constexpr int LIMB_BITS = 40;
constexpr f64 LIMB_BASE = 0x1p40;
constexpr int limbs(int moduli) { return product_of_moduli(moduli) >> 3 * LIMB_BITS == 0 ? 3 : 4; }

// The number that is 1 under one of the first `count` moduli, and 0 under the others.
constexpr u128 basis(int count, int index) {
    const u128 others = product_of_moduli(count) / modulus(index);
    u32 multiple = 1;
    while (u32(others % modulus(index)) * multiple % modulus(index) != 1) ++multiple;
    return others * multiple;
}

// For each grade: each modulus's basis, then the moduli's product, and the reciprocal of that but for its first limb.
struct Tables {
    f64 bases[GRADES][MOST_MODULI][4] = {}, products[GRADES][4] = {}, reciprocals[GRADES] = {};

    constexpr Tables() {
        for (int grade = 0; grade < GRADES; ++grade) {
            const int count = LEAST_MODULI + grade;
            f64 upper = 0;
            for (int place = 3; place >= 0; --place) {
                const auto limb = [&](u128 number) { return f64(u64(number >> LIMB_BITS * place) % (1ull << LIMB_BITS)); };
                for (int index = 0; index < count; ++index) bases[grade][index][place] = limb(basis(count, index));
                products[grade][place] = limb(product_of_moduli(count));
                if (place > 0) upper = upper * LIMB_BASE + products[grade][place];
            }
            reciprocals[grade] = 1 / upper;
        }
    }
};
constexpr Tables KNOWN_TABLES;
__constant__ Tables tables = KNOWN_TABLES;

// For products well below 2^51.
inline f64 nearest_whole(f64 value, f64 factor) { return fma(value, factor, 0x1.8p52) - 0x1.8p52; }

// Takes whole multiples of the moduli's product from a long number, which leaves the one nearest zero. It is exact if an
// f64 can hold it.
template <int LIMBS>
f64 nearest_zero(f64 (&limbs)[LIMBS], int grade) {
    const auto from_limb = [&](int last) {
        f64 number = limbs[LIMBS - 1];
#pragma unroll
        for (int place = LIMBS - 2; place >= last; --place) number = fma(number, LIMB_BASE, limbs[place]);
        return number;
    };
    const f64 wraps = nearest_whole(from_limb(1), tables.reciprocals[grade]);
    f64 carry = -0.0;
#pragma unroll
    for (int place = 0; place < LIMBS; ++place) {
        limbs[place] = fma(-wraps, tables.products[grade][place], limbs[place]) + carry;
        if (place == LIMBS - 1) break;
        carry = nearest_whole(limbs[place], 1 / LIMB_BASE), limbs[place] = fma(carry, -LIMB_BASE, limbs[place]);
    }
    return from_limb(0);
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
        constexpr int GRADE = MODULI - LEAST_MODULI, LIMBS = limbs(MODULI);
        u32 residues[MODULI];
#pragma unroll
        for (int index = 0; index < MODULI; ++index) residues[index] = in(job.sums[u64(tile) * MOST_MODULI + index]);
        f64 numbers[4][LIMBS] = {};
#pragma unroll
        for (int index = 0; index < MODULI; ++index) {
#pragma unroll
            for (int i = 0; i < 4 * LIMBS; ++i) {
                f64& limb = numbers[i / LIMBS][i % LIMBS];
                limb = fma(f64(residues[index] >> i / LIMBS * 8 & 255), tables.bases[GRADE][index][i % LIMBS], limb);
            }
        }
        const auto unscale = [&](int side, i64 line) {
            const f64 norm = __ldg(job.sides[side].norms + line);
            return norm > 0 ? power_of_two(-scaling_exponent<MODULI>(norm)) : 0;
        };
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
            const auto [row, col] = place(job, byte);
            sums[byte] = nearest_zero(numbers[byte], GRADE) * unscale(0, row) * unscale(1, col);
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
            const bool exists = byte / 2 * 8 < c.rows && byte % 2 < c.cols, is_due = exists && u8(grades >> 8 * byte) <= grade;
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
