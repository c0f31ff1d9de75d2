// How the blocks that share a panel agree on a pivot row. Each sends its best row to all, so it takes one trip.
#pragma once
#include "pivot.cuh"
#if CLUSTERED
#include "hopper.cuh"
#elif COOPERATIVE
#include "meet.cuh"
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
    Real value;  // as `size_of` gives it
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
        Row boards[2][LEAF];
    };

    const u32 rank = rank_in_cluster(), blocks;

    Exchange(Shared& shared, u32 blocks, void*, u32* alarm) : blocks(blocks), shared(shared), watchdog(alarm) {
        if (threadIdx.x < ROUNDS) shared.arrived[threadIdx.x].initialise(1);
    }

    static void sync() { sync_cluster(); }

    // Where a block leaves the rows that it holds, for all to read after the next `sync`.
    Row* board() { return shared.boards[boards++ % 2]; }
    static T read(T& value, u32 rank) { return *in_block(&value, rank); }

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
    u32 boards = 0;
};

#elif COOPERATIVE

// Without clusters, messages go through L2. Each word travels with its round's number, so that no fence is needed.
class Exchange {
    using Tagged = Pack<u64, 2>;
    static constexpr int PIECES = sizeof(Message) / sizeof(uint2);

    // One for each matrix. It starts as zeros. A block is at most one round ahead of another.
    struct Post {
        Tagged messages[2][MOST_BLOCKS * PIECES];
        Row boards[2][LEAF];
        u32 arrivals;
    };
    static_assert(sizeof(Post) <= POST_BYTES, "the host makes this much room");

    template <class V>
    void post_16_bytes(u32 round, int place, V value) {
        u32 words[4];
        memcpy(words, &value, sizeof(words));
        const u64 tag = u64(round + 1) << 32;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const Tagged* const to = &post.messages[round % 2][rank * PIECES + 2 * place + i];
            asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(tag | words[2 * i]),
                         "l"(tag | words[2 * i + 1]));
        }
    }

  public:
    struct Shared {
        Message inboxes[2][MOST_BLOCKS];
    };

    const u32 rank, blocks;

    Exchange(Shared& shared, u32 blocks, void* posts, u32* alarm)
        : rank(blockIdx.x % blocks),
          blocks(blocks),
          shared(shared),
          alarm(alarm),
          watchdog(alarm),
          post(*reinterpret_cast<Post*>(static_cast<char*>(posts) + blockIdx.x / blocks * POST_BYTES)) {}

    // Only once for each board.
    void sync() {
        __syncthreads();
        if (threadIdx.x < WARP && !meet(&post.arrivals, boards * blocks)) *alarm = 1;
        __syncthreads();
    }

    Row* board() { return post.boards[boards++ % 2]; }
    static T read(T& value, u32) { return __ldcg(&value); }

    void send(u32 round, Header header, Values values, int) {
        if (threadIdx.x < PACKS) post_16_bytes(round, 1 + threadIdx.x, values);
        if (threadIdx.x == WARP) post_16_bytes(round, 0, header);
    }

    const Message& receive(u32 round) {
        constexpr int EACH = ceil_div(MOST_BLOCKS * PIECES, LEAST_THREADS);
        Message* const inboxes = shared.inboxes[round % 2];
        watchdog.wait_until([&] {
            Tagged pieces[EACH];
            bool is_whole = true;
#pragma unroll
            for (int i = 0; i < EACH; ++i) {
                const Tagged* const from =
                    &post.messages[round % 2][min(i * blockDim.x + threadIdx.x, blocks * PIECES - 1)];
                asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                             : "=l"(pieces[i].at[0]), "=l"(pieces[i].at[1])
                             : "l"(from));
            }
#pragma unroll
            for (int i = 0; i < EACH; ++i) {
                const u32 place = i * blockDim.x + opaque(threadIdx.x);
                is_whole &= pieces[i].at[0] >> 32 == round + 1 & pieces[i].at[1] >> 32 == round + 1;
                if (place < blocks * PIECES)
                    reinterpret_cast<uint2*>(inboxes)[place] = {u32(pieces[i].at[0]), u32(pieces[i].at[1])};
            }
            return is_whole;
        });
        __syncthreads();
        return inboxes[choose<MOST_BLOCKS>(inboxes, blocks)];
    }

  private:
    Shared& shared;
    u32* const alarm;
    Watchdog watchdog;
    Post& post;
    u32 boards = 0;
};

#else

// With one block, its best row is the pivot row. Each warp keeps a copy, which saves a barrier.
class Exchange {
  public:
    struct Shared {
        Message inboxes[MOST_WARPS][2];
        Row board[LEAF];
    };

    static constexpr u32 rank = 0, blocks = 1;

    Exchange(Shared& shared, u32, void*, u32*) : inboxes(shared.inboxes[threadIdx.x / WARP]), rows(shared.board) {}

    static void sync() { __syncthreads(); }

    Row* board() { return rows; }
    static T read(T& value, u32) { return value; }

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
    Row* rows;
};

#endif
