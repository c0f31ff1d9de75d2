// The tensor-core instructions that every card has from compute capability 8.0 on, and a pipeline that feeds them.
#pragma once
#include "common.cuh"

// A thread's share of a 16 × 32-byte operand: four cores of 8 lines by 16 bytes.
struct Fragment {
    u32 cores[4];

    Fragment() = default;

    // Lanes 8 * i to 8 * i + 7 point at the lines of core i.
    explicit Fragment(const void* line) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(cores[0]), "=r"(cores[1]), "=r"(cores[2]), "=r"(cores[3])
                     : "r"(shared_address(line)));
    }
};

// The line, and which 16 bytes of it, that a lane points at. The cores of A go down first, and those of B along k.
struct Pointee {
    int line, chunk;

    explicit Pointee(bool is_of_b) {
        const int lane = threadIdx.x % WARP, low = lane / 8 % 2, high = lane / 16;
        line = lane % 8 + 8 * (is_of_b ? high : low), chunk = is_of_b ? low : high;
    }
};

enum class Terms { F16, BF16, U8 };

// Adds the product of 16 lines of A and 16 of B. sums[4 * j + 2 * i + v] is at row lane / 4 + 8 * i, and column
// 8 * j + lane % 4 * 2 + v. Sums of floats are rounded toward zero, and may be given as their bits.
template <Terms TERMS, class V>
void mma_16x16(V* sums, const Fragment& a, const Fragment& b) {
#define MMA(kind, class)                                                                                      \
    asm volatile("mma.sync.aligned." kind " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"            \
                 : class(sums[4 * j]), class(sums[4 * j + 1]), class(sums[4 * j + 2]), class(sums[4 * j + 3]) \
                 : "r"(a.cores[0]), "r"(a.cores[1]), "r"(a.cores[2]), "r"(a.cores[3]), "r"(b.cores[2 * j]),   \
                   "r"(b.cores[2 * j + 1]))
#pragma unroll
    for (int j = 0; j < 2; ++j) {
        if constexpr (TERMS == Terms::U8) {
            MMA("m16n8k32.row.col.s32.u8.u8.s32", "+r");
        } else if constexpr (TERMS == Terms::BF16) {
            MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
        } else if constexpr (IS_SAME<V, f32>) {
            MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
        } else {
            MMA("m16n8k16.row.col.f32.f16.f16.f32", "+r");
        }
    }
#undef MMA
}

// Passes `count` stages through shared memory, with LEN - 1 on their way while one is used. `fill(stage, index)` starts
// the fetches. `use(stage, refill)` calls `refill` once, when it has given the tensor cores some work.
template <class Stage, int LEN, class Fill, class Use>
void for_each_stage(Stage (&stages)[LEN], u32 count, Fill fill, Use use) {
    const auto start = [&](Stage& stage, u32 index) {
        if (index < count) fill(stage, index);
        end_fetch_group();
    };
    __syncthreads();
#pragma unroll
    for (int index = 0; index < LEN - 1; ++index) start(stages[index], index);
    u32 reading = 0, writing = LEN - 1;
#pragma unroll 1
    for (u32 index = 0; index < count; ++index) {
        await_fetch_groups<LEN - 2>();
        __syncthreads();
        use(stages[reading], [&] { start(stages[writing], index + LEN - 1); });
        writing = reading, reading = reading + 1 == LEN ? 0 : reading + 1;
    }
}
