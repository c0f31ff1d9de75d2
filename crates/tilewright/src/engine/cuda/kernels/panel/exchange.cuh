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
    u32 key;
    short position;
    unsigned short stored;  // where the row lies in memory
};

// A candidate's row, from the candidate on.
struct Message {
    Header header;
    Row row;
};

// The best of `count` offers or messages. The array has room for MOST, so every lane can read one.
template <int MOST, class Offer>
int choose(const Offer* offers, u32 count) {
    const u32 lane = threadIdx.x % WARP;
    const Header& mine = offers[lane % MOST].header;
    const auto candidate = [&] {
        return lane < count && mine.key != 0 ? Candidate{mine.value, mine.position} : Candidate::none();
    };
    // If none has a candidate, any will do but one that was never written.
    return min(u32(best_lane(mine.key & (lane < count ? ~0u : 0), candidate)), count - 1);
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
        send_to_block(threadIdx.x < blocks, threadIdx.x, slot.header, header, arrived);
#pragma unroll
        for (int pass = 0; pass < ceil_div(MOST_BLOCKS * PACKS, LEAST_THREADS); ++pass) {
            const u32 to = (pass * blockDim.x + threadIdx.x) / PACKS;
            send_to_block(to < blocks & pack < packs, to, slot.row.packs[pack], values, arrived);
        }
        if (threadIdx.x == blockDim.x - 1) arrived.arrive_expecting(blocks * (1 + packs) * sizeof(Values));
    }

    const Message& receive(u32 round) {
        watchdog.wait_until([&] { return shared.arrived[round % ROUNDS].has_received(round / ROUNDS % 2); });
        const Message* inboxes = shared.inboxes[round % ROUNDS];
        return inboxes[choose<MOST_BLOCKS>(inboxes, blocks)];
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

    const Message& receive(u32 round) {
        __syncwarp();
        return inboxes[round % 2];
    }

  private:
    Message* inboxes;
};

#endif
