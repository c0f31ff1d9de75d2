// Hopper's own instructions, each in one small function.
#pragma once
#include "common.cuh"

constexpr int WARPGROUP = 4 * WARP;

// An mbarrier in shared memory. A phase ends when all its arrivals, and all the bytes announced for it, are in.
struct Barrier {
    u64 state;

    void initialise(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
    }

    void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory"); }

    // Arrives at the copy that block `rank` of the cluster has.
    void arrive_in_block(u32 rank) {
        asm volatile(
            "{ .reg .u32 theirs; mapa.shared::cluster.u32 theirs, %0, %1; mbarrier.arrive.shared::cluster.b64 _, "
            "[theirs]; }" ::"r"(shared_address(this)),
            "r"(rank)
            : "memory");
    }

    void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                     : "memory");
    }

    // For data that other blocks have sent with `send_to_block`, which releases it at the cluster's scope.
    bool has_received(u32 parity) {
        u32 finished;
        // From CUDA 12.8 the acquire can be kept to shared memory. A whole one also empties L1.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define WAIT                                                                 \
    "mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 p, [%1], %2; " \
    "fence.acquire.sync_restrict::shared::cluster.cluster;"
#else
#define WAIT "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2;"
#endif
        asm volatile("{ .reg .pred p;" WAIT "selp.u32 %0, 1, 0, p; }"
                     : "=r"(finished)
                     : "r"(shared_address(this)), "r"(parity)
                     : "memory");
#undef WAIT
        return finished;
    }

    bool has_finished(u32 parity) {
        u32 finished;
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(finished)
                     : "r"(shared_address(this)), "r"(parity)
                     : "memory");
        return finished;
    }
};

// Shows this thread's writes to shared memory, barriers among them, to TMA.
inline void fence_for_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Has TMA bring in one contiguous run, and count its bytes on `barrier`.
inline void copy_bulk(void* to, const void* from, int bytes, Barrier& barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(&barrier))
                 : "memory");
}

// The same into both blocks of a cluster of two, each of which counts the bytes on its own copy of `barrier`.
inline void copy_bulk_to_pair(void* to, const void* from, int bytes, Barrier& barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], "
        "%4;" ::"r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(&barrier)), "h"((unsigned short)3)
        : "memory");
}

// Stages in shared memory that TMA fills and the tensor cores empty.
template <class Stage, int LEN>
struct Ring {
    Stage stages[LEN];
    Barrier full[LEN], empty[LEN];

    // A place in the ring, and which of the barriers' alternating phases belongs to it.
    struct Cursor {
        u32 stage = 0, parity = 0;

        void advance() {
            if (++stage == LEN) stage = 0, parity ^= 1;
        }
    };

    // A stage is empty after so many arrivals. A barrier for all who use the ring must follow.
    void initialise(int arrivals) {
        if (threadIdx.x >= LEN) return;
        full[threadIdx.x].initialise(1), empty[threadIdx.x].initialise(arrivals);
        fence_for_tma();
    }

    // Waits until a stage is empty, and announces its bytes. The phase before the first counts as finished.
    Stage& claim(Cursor cursor, Watchdog& watchdog) {
        watchdog.wait_until([&] { return empty[cursor.stage].has_finished(cursor.parity ^ 1); });
        full[cursor.stage].arrive_expecting(sizeof(Stage));
        return stages[cursor.stage];
    }

    const Stage& await(Cursor cursor, Watchdog& watchdog) {
        watchdog.wait_until([&] { return full[cursor.stage].has_finished(cursor.parity); });
        return stages[cursor.stage];
    }
};

// A barrier for all threads of a cluster, which also shows each the others' writes to any memory.
inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

// A block's shared memory can be reached only once the block has started. This barrier in two halves shows that, and
// orders no memory, which would wait for all of the multiprocessor's stores.
inline void announce_start_in_cluster() { asm volatile("barrier.cluster.arrive.relaxed;"); }
inline void await_starts_in_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

inline u32 rank_in_cluster() {
    u32 rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// Where block `rank` of the cluster has its own copy of a shared variable.
template <class V>
V* in_block(V* mine, u32 rank) {
    V* theirs;
    asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(mine), "r"(rank));
    return theirs;
}

// If `is_due`, stores 16 bytes in block `rank`'s copy of `to`, and counts them on that block's copy of `barrier`.
template <class V>
void send_to_block(bool is_due, u32 rank, V& to, V value, Barrier& barrier) {
    static_assert(sizeof(V) == 16, "one instruction moves four words");
    union {
        V whole;
        u32 words[4];
    } parts{value};
    asm volatile(
        "{ .reg .u32 to, barrier; .reg .pred due; setp.ne.u32 due, %7, 0;"
        "mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 barrier, %1, %2;"
        "@due st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [barrier]; }" ::
            "r"(shared_address(&to)),
        "r"(shared_address(&barrier)), "r"(is_due ? rank : 0), "r"(parts.words[0]), "r"(parts.words[1]),
        "r"(parts.words[2]), "r"(parts.words[3]), "r"(u32(is_due))
        : "memory");
}

// Moves registers between the warpgroups of a block.
template <int COUNT>
void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Describes an operand of wgmma that is made of unswizzled cores: 8 lines of 16 bytes, 128 bytes in a row.
inline u64 describe_cores(u32 address, u32 bytes_to_next_along_k, u32 bytes_to_next_8_lines) {
    return u64(address >> 4 & 0x3fff) | u64(bytes_to_next_along_k >> 4) << 16 | u64(bytes_to_next_8_lines >> 4) << 32;
}

inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most PENDING groups are in flight.
template <int PENDING>
void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The same, and it keeps the compiler from reading `sums` before that.
template <int PENDING, class V, int COUNT>
void wgmma_wait(V (&sums)[COUNT]) {
    wgmma_wait<PENDING>();
#pragma unroll
    for (V& sum : sums) {
        if constexpr (IS_SAME<V, f32>) {
            asm volatile("" : "+f"(sum)::"memory");
        } else {
            asm volatile("" : "+r"(sum)::"memory");
        }
    }
}

// Starts a 64 × 16 by 16 × 128 product of f16 or bf16 values. In each warp, sums[4 * j + 2 * i + v] is at row
// lane / 4 + 8 * i of the warp's 16, and column 8 * j + lane % 4 * 2 + v.
template <bool IS_F16>
void wgmma_64x128x16(f32 (&sums)[64], u64 a, u64 b, bool accumulate) {
#define EIGHT(i)                                                                                                  \
    "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), "+f"(sums[i + 4]), "+f"(sums[i + 5]), \
        "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define WGMMA(types)                                                                           \
    asm volatile(                                                                              \
        "{ .reg .pred p; setp.ne.u32 p, %66, 0;"                                               \
        "wgmma.mma_async.sync.aligned.m64n128k16.f32." types                                   \
        " {"                                                                                   \
        "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"                               \
        "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"                     \
        "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"                     \
        "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"                      \
        "}, %64, %65, p, 1, 1, 0, 0; }"                                                        \
        : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), EIGHT(32), EIGHT(40), EIGHT(48), EIGHT(56) \
        : "l"(a), "l"(b), "r"(u32(accumulate)))
    if constexpr (IS_F16) {
        WGMMA("f16.f16");
    } else {
        WGMMA("bf16.bf16");
    }
#undef WGMMA
#undef EIGHT
}

// The same for 64 × 32 by 32 × 256 bytes: whole numbers with no sign, or floats with five bits of exponent, whose sums
// are the bits of f32 values and are rounded toward zero.
template <bool ARE_FLOATS>
void wgmma_64x256x32(u32 (&sums)[128], u64 a, u64 b, bool accumulate) {
#define FOUR(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define WGMMA(types, scales)                                                                                     \
    asm volatile(                                                                                                \
        "{ .reg .pred p; setp.ne.u32 p, %130, 0;"                                                                \
        "wgmma.mma_async.sync.aligned.m64n256k32." types                                                         \
        " {"                                                                                                     \
        "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"                                                 \
        "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"                                       \
        "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"                                       \
        "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,"                                       \
        "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,"                                       \
        "%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,"                                       \
        "%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,"                           \
        "%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"                        \
        "}, %128, %129, p" scales "; }"                                                                          \
        : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48), SIXTEEN(64), SIXTEEN(80), SIXTEEN(96), SIXTEEN(112) \
        : "l"(a), "l"(b), "r"(u32(accumulate)))
    if constexpr (ARE_FLOATS) {
        WGMMA("f32.e5m2.e5m2", ", 1, 1");
    } else {
        WGMMA("s32.u8.u8", "");
    }
#undef WGMMA
#undef SIXTEEN
#undef FOUR
}
