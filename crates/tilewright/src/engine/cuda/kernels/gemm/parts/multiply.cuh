// What a kernel that multiplies parts does, whatever its instructions: it takes its tiles, judges their sums, and
// updates C. Each of its first STRIPS warps ends with the sums of one strip.
#pragma once
#include "tiles.cuh"
#include "update.cuh"

constexpr int STAGE_CHUNKS = STAGE_DEPTH / CHUNK, MMA_CHUNKS = 16 / CHUNK;

struct Stage {
    Chunk a[STAGE_CHUNKS], b[STAGE_CHUNKS];
};

using WarpStrip = Strip<8, PANEL, 1, 2>;
static_assert(STRIPS * sizeof(WarpStrip) == STRIPS_BYTES, "the host makes this much room");

// Whether this kernel adds the sums that the halves left in doubt. Otherwise it is the first to write C.
inline bool follows_halves(const Job& job) { return !IS_HALVES && !job.skips_halves(); }

template <class Visit>
void for_my_tiles(const Job& job, Visit visit) {
    const bool is_listed = follows_halves(job);
    const u32 count = is_listed ? job.verdict->doubtful_tiles : job.tiles;
    for (u32 turn = blockIdx.x; turn < count; turn += gridDim.x) visit(is_listed ? job.doubtful_tiles[turn] : turn);
}

// The lines that meet in a warp's strip of a tile.
struct Crossing {
    const Lines &rows, &cols;

    Crossing(const Job& job, const Tile& tile)
        : rows(job.sides[0].lines[tile.panel(job, 0)]), cols(job.sides[1].lines[tile.panel(job, 1)]) {}

    // Of bit `offset + bit`. The offset is a multiple of 4, and so moves the column alone.
    Spot spot(int bit, int offset = 0) const {
        const Spot spot = spot_in_strip(threadIdx.x % WARP, bit);
        return {int(threadIdx.x / WARP) * STRIP_ROWS + spot.row, spot.col + 2 * offset};
    }

    // The square root of the two lines' scales. It goes in twice, so that nothing overflows or underflows unless the
    // result does.
    f32 root(int bit, int offset = 0) const {
        const Spot first = spot(bit & ~1, offset);
        const float2 pair = __ldg(reinterpret_cast<const float2*>(&cols.roots[PARTS - 2][first.col]));
        return __ldg(&rows.roots[PARTS - 2][first.row]) * (bit % 2 ? pair.y : pair.x);
    }

    // Whether anything in the tile can be in doubt. Products of thirds can underflow even if no third does.
    bool has_loss() const { return !IS_HALVES || (__ldg(rows.has_loss) | __ldg(cols.has_loss)); }

    // A bound on what underflow has taken from a scaled sum.
    f32 loss(Spot spot, f32 floor) const {
        const auto of = [](const u32& own_units, const u32& other_mass) {
            const u32 units = __ldg(&own_units);
            const f32 most = IS_HALVES ? __ldg(&other_mass) * (MASS_UNIT * LOSS_PER_MASS) : infinity();
            return units == TOTAL_LOSS ? infinity() : fminf(units * LOSS_UNIT, most);
        };
        return of(rows.losses[PARTS - 2][spot.row], cols.masses[spot.col]) +
               of(cols.losses[PARTS - 2][spot.col], rows.masses[spot.row]) + floor;
    }

    bool has_terms(Spot spot) const {
        return ~min(__ldg(&rows.reaches[spot.row]), __ldg(&cols.reaches[spot.col])) <
               min(__ldg(&rows.ends[spot.row]), __ldg(&cols.ends[spot.col]));
    }

    // What a sum's loss is weighed against. Where phases cancel in one part of a complex entry, the other part counts
    // too, but only so far that the small part keeps most of its own digits.
    f32 size(const Job& job, const f32 (&sums)[64], int bit) const {
        constexpr f32 MOST_LIFT = 64;
        const f32 own = fabsf(sums[bit]), other = fabsf(sums[bit ^ 1]);
        return job.has_pairs && root(bit ^ 1) >= root(bit) && other > own ? fminf(other, MOST_LIFT * own) : own;
    }

    // The sums that may have lost more than 4u of their value. An exact zero, where the lines' nonzeros do not overlap,
    // has lost nothing, and neither has a sum whose loss is too small for an f32.
    u64 doubts(const Job& job, const f32 (&sums)[64]) const {
        const f32 floor = IS_HALVES ? 0 : job.chunks_per_panel * (CHUNK * 0x1p-122f);
        u64 doubts = 0;
#pragma unroll
        for (int bit = 0; bit < 64; ++bit)
            doubts |= u64(loss(spot(bit), floor) * 0x1p22f > size(job, sums, bit)) << bit;
        // A triangle's zeros fill whole tiles, so doubts are cleared 16 entries at a time, whose loads overlap.
#pragma unroll 1
        for (u64 left = doubts; left != 0;) {
            const int first = (__ffsll(left) - 1) / 16 * 16;
            left &= ~(0xffffull << first);
            u32 harmless = 0;
#pragma unroll
            for (int i = 0; i < 16; ++i) {
                const Spot at = spot(i, first);
                const f32 lost = loss(at, floor), both = root(i, first);
                harmless |= u32(lost != infinity() & (!has_terms(at) | lost * both * both == 0)) << i;
            }
            doubts &= ~(u64(harmless) << first);
        }
        return doubts;
    }
};

// The entries of a lane's mask that lie inside C.
inline u64 inside(u64 mask, const Crossing& crossing, const Matrix<f32>& c) {
    if (c.rows >= PANEL && c.cols >= PANEL) return mask;
    for (u64 left = mask; left != 0; left &= left - 1) {
        const Spot spot = crossing.spot(__ffsll(left) - 1);
        if (spot.row >= c.rows || spot.col >= c.cols) mask ^= left & -left;
    }
    return mask;
}

// Judges a thread's sums, takes the lines' scales out, and updates C with those that are beyond doubt.
inline void finish_tile(const Job& job, const Tile& tile, f32 (&sums)[64], WarpStrip* strips) {
    const int strip = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const Crossing crossing(job, tile);
    // The roots load before any branch, so that the epilogue waits for memory only once.
    f32 roots[64];
#pragma unroll
    for (int bit = 0; bit < 64; ++bit) roots[bit] = crossing.root(bit);
    const bool is_second = follows_halves(job);
    if (is_second && !(job.doubtful_strips[tile.index] >> strip & 1)) return;
    if (crossing.has_loss()) {
        u64& saved = job.doubts[u64(tile.index) * STRIPS + strip][lane];
        const u64 wanted = is_second ? saved : ~0ull;
        const u64 doubts = inside(wanted & crossing.doubts(job, sums), crossing, tile.c(job));
        const u32 count = __reduce_add_sync(ALL_LANES, __popcll(doubts));
        if (is_second || count > 0) {
            saved = doubts;
#pragma unroll
            for (int bit = 0; bit < 64; ++bit) sums[bit] = (wanted & ~doubts) >> bit & 1 ? sums[bit] : 0;
        }
        if (!is_second && count > 0 && lane == 0) {
            atomicAdd(&job.verdict->dots, min(count, MOST_DOTS));
            if (count > MOST_DOTS) job.verdict->has_dense_doubt = 1;
            if (atomicOr(&job.doubtful_strips[tile.index], 1 << strip) == 0) {
                job.doubtful_tiles[atomicAdd(&job.verdict->doubtful_tiles, 1)] = tile.index;
            }
        }
    }
    Pack<f32, 2> results[2][16];
#pragma unroll
    for (int bit = 0; bit < 64; ++bit) results[bit / 2 % 2][bit / 4].at[bit % 2] = sums[bit] * roots[bit] * roots[bit];
    const Spot first = crossing.spot(0);
    update_tile<PANEL, PANEL, 2>(
        tile.c(job), job.alpha, is_second ? 1.f : job.beta, results, [&](int i) { return first.row + 8 * i; },
        [&](int j) { return first.col + 8 * j; }, [&] { return strips; });
}
