// What a kernel that multiplies bricks of bytes does, whatever its instructions. With OF_MAGNITUDES it grades each
// entry by the product of the magnitudes. Otherwise it multiplies residues, and reduces the sums.
#pragma once
#include "residues.cuh"

struct Task {
    u32 plane, tile;

    // The first brick of one half of the tile's lines.
    const Brick* bricks(const Job& job, int side, u32 half) const {
        const u32 lines = job.sides[job.sides[side].own_lines > 0 ? side : 1 - side].own_lines;
        const u32 panel = 2 * (side == 0 ? tile / job.across() : tile % job.across()) + half;
        const u32 own_plane = IS_COMPLEX && !OF_MAGNITUDES ? plane ^ job.sides[side].is_conjugated : plane;
        return job.sides[side].bricks + (u64(own_plane) * (lines / BRICK) + panel) * job.bricks_deep;
    }
};

inline u32 count_tasks(const Job& job) {
    return !OF_MAGNITUDES ? PARTS * job.verdict->moduli * job.verdict->listed : job.needs_grading() ? job.tiles() : 0;
}

// Each `share` blocks have the same tasks.
template <class Visit>
void for_my_tasks(const Job& job, u32 share, Visit visit) {
    const u32 count = count_tasks(job), listed = job.verdict->listed;
    for (u32 turn = blockIdx.x / share; turn < count; turn += gridDim.x / share) {
        const Task task = OF_MAGNITUDES ? Task{0, job.in_order(turn)} : Task{turn / listed, job.list[turn % listed]};
        if (task.tile != Job::NO_TILE) visit(task);
    }
}

// Turns a thread's sums into bytes, and stores them.
class Finisher {
    Sheet& sheet;
    u32 divisor = 0, inverse = 0;
    u32 doubts = 0;  // a byte for each grade

  public:
    Finisher(const Job& job, Task task)
        : sheet(OF_MAGNITUDES ? job.grades[task.tile] : job.sums[u64(task.tile) * MOST_PLANES + task.plane]) {
        for_constants<MOST_MODULI>([&](auto index) {
            constexpr u32 P = nth_modulus(index.value), INVERSE = ceil_div(1ull << 38 + (P > 128), u64(P));
            if (index.value == task.plane / PARTS) divisor = P, inverse = INVERSE;
        });
    }

    // Sums of residues are below 2^31, where the quotient is exact. A thread has fewer than 256 sums.
    void finish(const u32* sums, int strip, int group) {
        Bytes bytes = {};
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) {
            u32 byte = OF_MAGNITUDES
                           ? 0
                           : sums[i] - (__umulhi(sums[i], inverse) >> (IS_COMPLEX ? 6 + (divisor > 128) : 7)) * divisor;
            for_constants<OF_MAGNITUDES ? GRADES : 0>([&](auto grade) {
                constexpr f32 LEAST = least_overlap(grade.value) * MAGNITUDE_NORM * MAGNITUDE_NORM;
                if (__uint_as_float(sums[i]) < LEAST) ++byte, doubts += 1 << 8 * grade.value;
            });
            bytes.at[i / 4] += byte << i % 4 * 8;
        }
        sheet.packs[strip][group][threadIdx.x % WARP] = bytes;
    }

    void count_doubts(const Job& job, Task task) const {
        for (int grade = 0; grade < GRADES && OF_MAGNITUDES; ++grade) {
            const u32 count = __reduce_add_sync(ALL_LANES, doubts >> 8 * grade & 255);
            if (threadIdx.x % WARP == 0 && count > 0) atomicAdd(&job.doubts[task.tile][grade], count);
        }
    }
};
