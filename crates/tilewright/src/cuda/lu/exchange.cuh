// How the blocks that share a panel agree on a pivot row. Each sends its best row to all, so it takes one trip.
#pragma once
#include "pivot.cuh"
#if CLUSTERED
#include "hopper.cuh"
#endif

constexpr int PER_PACK = 16 / sizeof(T), PACKS = LEAF / PER_PACK;
constexpr int MOST_WARPS = MOST_THREADS / WARP;
using Values = Pack<T, PER_PACK>;

// One row of a leaf.
struct Row {
    Values packs[PACKS];

    T& operator[](int col) { return reinterpret_cast<T*>(packs)[col]; }
    T operator[](int col) const { return reinterpret_cast<const T*>(packs)[col]; }
};

struct alignas(16) Header {
    T value;
    u32 position;
    u32 home;  // where the row lies in memory

    Candidate candidate() const { return {value, position}; }
};

// A candidate's row, from the candidate on.
struct Message {
    Header header;
    Row row;
};

struct Choice {
    int index;
    Divisor divisor;
};

// The best of `count` offers or messages. Every candidate's reciprocal is computed while the best is being found.
template <class Offer>
Choice choose(const Offer* offers, int count) {
    const int lane = threadIdx.x % WARP;
    const Candidate mine = lane < count ? offers[lane].header.candidate() : Candidate::none();
    const Divisor divisor = Divisor::of(mine.value);
    const int index = best_lane(mine);
    return {min(index, count - 1), shuffle(divisor, index)};
}

#if CLUSTERED

class Exchange {
    // A block may still read one round's pivot while the next is arriving and a quicker block sends a third.
    static constexpr int ROUNDS = 4;

  public:
    struct Shared {
        Message inboxes[ROUNDS][MOST_BLOCKS];
        Barrier arrived[ROUNDS];
    };

    const u32 rank = rank_in_cluster(), blocks;

    Exchange(Shared& shared, u32 blocks, u32* alarm) : blocks(blocks), shared(shared), watchdog(alarm) {
        if (threadIdx.x < ROUNDS) shared.arrived[threadIdx.x].initialise(1);
    }

    static void sync() { sync_cluster(); }

    template <class V>
    static V* in(V* mine, u32 rank) {
        return in_block(mine, rank);
    }

    // Each thread brings pack threadIdx.x % PACKS of the row, of which only `len` values matter.
    void send(u32 round, Header header, Values values, int len) {
        Message& slot = shared.inboxes[round % ROUNDS][rank];
        Barrier& arrived = shared.arrived[round % ROUNDS];
        const u32 pack = threadIdx.x % PACKS, packs = ceil_div(u32(len), u32(PER_PACK));
        if (threadIdx.x < blocks) send_to_block(threadIdx.x, slot.header, header, arrived);
        if (pack < packs) {
#pragma unroll 1
            for (u32 to = threadIdx.x / PACKS; to < blocks; to += blockDim.x / PACKS) {
                send_to_block(to, slot.row.packs[pack], values, arrived);
            }
        }
        if (threadIdx.x == blockDim.x - 1) arrived.arrive_expecting(blocks * (1 + packs) * sizeof(Values));
    }

    const Message& receive(u32 round, Divisor& divisor) {
        watchdog.wait_until([&] { return shared.arrived[round % ROUNDS].has_finished(round / ROUNDS % 2); });
        const Choice choice = choose(shared.inboxes[round % ROUNDS], blocks);
        divisor = choice.divisor;
        return shared.inboxes[round % ROUNDS][choice.index];
    }

  private:
    Shared& shared;
    Watchdog watchdog;
};

#else

// With one block, its best row is the pivot row. Each warp keeps a copy, which saves a barrier.
class Exchange {
  public:
    struct Shared {
        Message inboxes[MOST_WARPS][2];
    };

    static constexpr u32 rank = 0, blocks = 1;

    Exchange(Shared& shared, u32, u32*) : inboxes(shared.inboxes[threadIdx.x / WARP]) {}

    static void sync() { __syncthreads(); }

    template <class V>
    static V* in(V* mine, u32) {
        return mine;
    }

    void send(u32 round, Header header, Values values, int) {
        if (threadIdx.x % WARP == 0) inboxes[round % 2].header = header;
        if (threadIdx.x % WARP < PACKS) inboxes[round % 2].row.packs[threadIdx.x % PACKS] = values;
    }

    // The block's own divisor stands.
    const Message& receive(u32 round, Divisor&) {
        __syncwarp();
        return inboxes[round % 2];
    }

  private:
    Message* inboxes;
};

#endif
