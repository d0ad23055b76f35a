// wgmma of any type, on sums that are only read once it has ended.
//
// They lie in PTX registers with names of their own. As variables that go round a loop, they would
// take a quarter of a kernel's time to compile.
#pragma once
#include "include/arch/wgmma.cuh"
#include "include/tuple.cuh"

template <class T> constexpr bool IS_FP8 = IS_SAME<T, f8_e4m3> || IS_SAME<T, f8_e5m2>;

// The registers come in runs of 16, and an operand gives a run's number.
#define RUN_OF(n)                                                                                \
    "sum%" #n "_0,sum%" #n "_1,sum%" #n "_2,sum%" #n "_3,sum%" #n "_4,sum%" #n "_5,sum%" #n "_6," \
    "sum%" #n "_7,sum%" #n "_8,sum%" #n "_9,sum%" #n "_10,sum%" #n "_11,sum%" #n "_12,"          \
    "sum%" #n "_13,sum%" #n "_14,sum%" #n "_15"
#define RUNS_32 RUN_OF(0) "," RUN_OF(1)
#define RUNS_64 RUNS_32 "," RUN_OF(2) "," RUN_OF(3)
#define RUNS_80 RUNS_64 "," RUN_OF(4)
#define RUNS_96 RUNS_80 "," RUN_OF(5)
#define RUNS_128 RUNS_96 "," RUN_OF(6) "," RUN_OF(7)

#define ACCUMULATE(count, types, options)                                                        \
    if constexpr (COUNT == count)                                                                \
        asm volatile(WGMMA_TEXT("%8", types, RUNS_##count, "%9", "%10", "%11", options)          \
                     :: "n"(RUN), "n"(RUN + 1), "n"(RUN + 2), "n"(RUN + 3), "n"(RUN + 4),        \
                        "n"(RUN + 5), "n"(RUN + 6), "n"(RUN + 7), "n"(2 * COUNT), "l"(x), "l"(y), \
                        "r"(u32(adds)), "n"(int(!K_A)), "n"(int(!K_B)))
#define ACCUMULATE_FLOATS(Type, ...)                                                             \
    if constexpr (IS_SAME<A, Type>) {                                                            \
        ACCUMULATE(32, __VA_ARGS__); ACCUMULATE(64, __VA_ARGS__); ACCUMULATE(80, __VA_ARGS__);   \
        ACCUMULATE(96, __VA_ARGS__); ACCUMULATE(128, __VA_ARGS__);                               \
    }
#define ACCUMULATE_HELD(count, Type)                                                             \
    if constexpr (COUNT == count && IS_SAME<B, Type>)                                            \
        asm volatile(WGMMA_TEXT("%8", "k16.f32." #Type "." #Type, RUNS_##count,                  \
                                "{%9,%10,%11,%12}", "%13", "1", ", 1, 1, %14")                   \
                     :: "n"(0), "n"(1), "n"(2), "n"(3), "n"(4), "n"(5), "n"(6), "n"(7),          \
                        "n"(2 * COUNT), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(y),      \
                        "n"(int(!K_B)))
#define ACCUMULATE_HALVES(count) ACCUMULATE_HELD(count, f16); ACCUMULATE_HELD(count, bf16)
#define ACCUMULATE_INTEGERS(TypeA, TypeB)                                                        \
    if constexpr (IS_SAME<A, TypeA> && IS_SAME<B, TypeB>) {                                      \
        ACCUMULATE(64, "k32.s32." #TypeA "." #TypeB, "");                                        \
        ACCUMULATE(128, "k32.s32." #TypeA "." #TypeB, "");                                       \
    }
#define ACCUMULATE_FP8(TypeA, TypeB)                                                             \
    if constexpr (IS_SAME<A, f8_##TypeA> && IS_SAME<B, f8_##TypeB>) {                            \
        ACCUMULATE(64, "k32.f32." #TypeA "." #TypeB, ", 1, 1");                                  \
        ACCUMULATE(96, "k32.f32." #TypeA "." #TypeB, ", 1, 1");                                  \
    }

// A thread's sums of so many RESULTS, each of 64 rows and 2 COUNT columns. A kernel has one, which
// it makes before any branch.
template <class Acc, int RESULTS, int COUNT> struct Accumulator {
    static constexpr int RUNS = RESULTS * COUNT / 16;
    using Fragments = Vec<Acc, 4>[4 * RUNS];
    static constexpr u32 SLOT_PITCH = WARPGROUP * sizeof(Vec<Acc, 4>);
#ifdef __CUDA_ARCH__
    using Runs = typename IntsBelow<RUNS>::Type;
    DEVICE Accumulator() { declare(Runs{}); }

    DEVICE void read(Fragments& sums) const { read(sums, Runs{}); }

    DEVICE void clear() { clear(Runs{}); }

    // For these two, the thread's fragments lie in shared memory from `slots` on, SLOT_PITCH apart.
    // This sends its sums to that place in the block of a rank, as `Mbarrier::store_async` would.
    DEVICE void send(u32 rank, u8* slots, const Mbarrier& full) const {
        send(Mbarrier::in_block(rank, shared_address(slots)),
             Mbarrier::in_block(rank, full.address()), Runs{});
    }

    DEVICE void add(const u8* slots) { add(shared_address(slots), Runs{}); }

    template <int... RUN> static DEVICE void declare(Ints<RUN...>) { (declare_run<RUN>(), ...); }
    template <int RUN> static DEVICE void declare_run() {
        asm volatile(".reg .b32 sum%0_<16>;" :: "n"(RUN));
    }

    template <int... RUN> static DEVICE void clear(Ints<RUN...>) { (clear_run<RUN>(), ...); }
#define ZERO(i) "mov.b32 sum%0_" #i ", 0;"
    template <int RUN> static DEVICE void clear_run() {
        asm volatile(ZERO(0) ZERO(1) ZERO(2) ZERO(3) ZERO(4) ZERO(5) ZERO(6) ZERO(7) ZERO(8) ZERO(9)
                     ZERO(10) ZERO(11) ZERO(12) ZERO(13) ZERO(14) ZERO(15) :: "n"(RUN));
    }

    template <int... RUN> static DEVICE void read(Fragments& sums, Ints<RUN...>) {
        (read_run<RUN>(sums + 4 * RUN), ...);
    }
#define MOVE(i) "mov.b32 %" #i ", sum%16_" #i ";"
#define FOUR(to, i) to(d[i].data[0]), to(d[i].data[1]), to(d[i].data[2]), to(d[i].data[3])
#define READ_RUN(to)                                                                             \
    asm volatile(MOVE(0) MOVE(1) MOVE(2) MOVE(3) MOVE(4) MOVE(5) MOVE(6) MOVE(7) MOVE(8) MOVE(9) \
                 MOVE(10) MOVE(11) MOVE(12) MOVE(13) MOVE(14) MOVE(15)                           \
                 : FOUR(to, 0), FOUR(to, 1), FOUR(to, 2), FOUR(to, 3) : "n"(RUN))
    template <int RUN> static DEVICE void read_run(Vec<Acc, 4>* d) {
        if constexpr (IS_SAME<Acc, f32>) READ_RUN("=f");
        else READ_RUN("=r");
    }

#define EACH_FRAGMENT(TEXT)                                                                      \
    TEXT(0, 0, 1, 2, 3) TEXT(1, 4, 5, 6, 7) TEXT(2, 8, 9, 10, 11) TEXT(3, 12, 13, 14, 15)
#define SLOT(i) "[%1 + (4 * %0 + " #i ") * %2]"
    template <int... RUN> static DEVICE void send(u32 target, u32 full, Ints<RUN...>) {
        (send_run<RUN>(target, full), ...);
    }
#define SEND(i, a, b, c, d)                                                                      \
    "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 " SLOT(i)                      \
    ", {sum%0_" #a ", sum%0_" #b ", sum%0_" #c ", sum%0_" #d "}, [%3];"
    template <int RUN> static DEVICE void send_run(u32 target, u32 full) {
        asm volatile(EACH_FRAGMENT(SEND)
                     :: "n"(RUN), "r"(target), "n"(SLOT_PITCH), "r"(full) : "memory");
    }

    template <int... RUN> static DEVICE void add(u32 address, Ints<RUN...>) {
        (add_run<RUN>(address), ...);
    }
#define ADD_TO(i, term) "add.f32 sum%0_" #i ", sum%0_" #i ", " #term ";"
#define ADD(i, a, b, c, d)                                                                       \
    "{ .reg .b32 x, y, z, w; ld.shared.v4.b32 {x, y, z, w}, " SLOT(i) ";"                        \
    ADD_TO(a, x) ADD_TO(b, y) ADD_TO(c, z) ADD_TO(d, w) "}"
    template <int RUN> static DEVICE void add_run(u32 address) {
        static_assert(IS_SAME<Acc, f32>);
        asm volatile(EACH_FRAGMENT(ADD) :: "n"(RUN), "r"(address), "n"(SLOT_PITCH) : "memory");
    }
#else
    Acc sums[RESULTS][COUNT];
    void read(Fragments& copy) const { memcpy(copy, sums, sizeof sums); }
    void clear() { *this = {}; }
    void send(u32 rank, u8* slots, const Mbarrier& full) const {
        Fragments own;
        read(own);
        for (int i = 0; i < 4 * RUNS; ++i)
            full.store_async(rank, reinterpret_cast<Vec<Acc, 4>*>(slots + i * SLOT_PITCH), own[i]);
    }
    void add(const u8* slots) {
        for (int i = 0; i < RESULTS * COUNT; ++i)
            sums[i / COUNT][i % COUNT] +=
                reinterpret_cast<const Acc*>(slots + i / 4 * SLOT_PITCH)[i % 4];
    }
#endif

    // Starts d = a b, or with `adds` d += a b, for result I and 32 bytes of K. The types are those
    // of mma(). Sums of fp8 keep only about 14 bits.
    template <int I, class A, bool K_A, int ROWS_A, class B, bool K_B, int ROWS_B>
    DEVICE void multiply(SharedMatrix<A, K_A, ROWS_A> a, SharedMatrix<B, K_B, ROWS_B> b,
                         bool adds) {
        static_assert(sizeof(A) > 1 ? (COUNT % 32 == 0 && COUNT <= 128) || COUNT == 80
                                    : COUNT == 64 || COUNT == (IS_FP8<A> ? 96 : 128));
        static_assert(sizeof(A) > 1 ? IS_SAME<A, B> : sizeof(B) == 1 && IS_FP8<A> == IS_FP8<B>);
        static_assert(IS_SAME<Acc, decltype(widen(A{}))> && I < RESULTS);
        const u64 x = a.descriptor(), y = b.descriptor();
#ifdef __CUDA_ARCH__
        constexpr int RUN = I * COUNT / 16;
        ACCUMULATE_FLOATS(f16, "k16.f32.f16.f16", ", 1, 1, %12, %13")
        ACCUMULATE_FLOATS(bf16, "k16.f32.bf16.bf16", ", 1, 1, %12, %13")
        ACCUMULATE_FLOATS(f32, "k8.f32.tf32.tf32", ", 1, 1")
        ACCUMULATE_INTEGERS(s8, s8)
        ACCUMULATE_INTEGERS(s8, u8)
        ACCUMULATE_INTEGERS(u8, s8)
        ACCUMULATE_INTEGERS(u8, u8)
        ACCUMULATE_FP8(e4m3, e4m3);
        ACCUMULATE_FP8(e4m3, e5m2);
        ACCUMULATE_FP8(e5m2, e4m3);
        ACCUMULATE_FP8(e5m2, e5m2);
#else
        host_wgmma(sums[I], 2 * COUNT, {x, HOST_TYPE<A>, K_A}, {y, HOST_TYPE<B>, K_B}, adds);
#endif
    }

    // Starts d += a b for one result of 16-bit factors, with A held as in wgmma_operands.cuh.
    template <class B, bool K_B, int ROWS_B>
    DEVICE void multiply(const u32 (&a)[4], SharedMatrix<B, K_B, ROWS_B> b) {
        static_assert(sizeof(B) == 2 && RESULTS == 1 && COUNT % 32 == 0 && COUNT <= 128);
        const u64 y = b.descriptor();
#ifdef __CUDA_ARCH__
        ACCUMULATE_HALVES(32); ACCUMULATE_HALVES(64); ACCUMULATE_HALVES(96); ACCUMULATE_HALVES(128);
#else
        host_wgmma(sums[0], 2 * COUNT, {0, HOST_TYPE<B>, true, a}, {y, HOST_TYPE<B>, K_B}, true);
#endif
    }
};
