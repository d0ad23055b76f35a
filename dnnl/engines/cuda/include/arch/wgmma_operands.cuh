// wgmma of f16 or bf16 on sums that are variables, for a loop that works on them itself.
#pragma once
#include "include/arch/wgmma.cuh"

// The PTX has an operand for each sum. For COUNT sums, WGMMA_SUMS is their constraints, WGMMA_LIST
// their names, and WGMMA_NEXT the eight names that follow.
#define WGMMA_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define WGMMA_SUMS_8 WGMMA_4(0), WGMMA_4(4)
#define WGMMA_SUMS_16 WGMMA_SUMS_8, WGMMA_4(8), WGMMA_4(12)
#define WGMMA_SUMS_24 WGMMA_SUMS_16, WGMMA_4(16), WGMMA_4(20)
#define WGMMA_SUMS_32 WGMMA_SUMS_24, WGMMA_4(24), WGMMA_4(28)
#define WGMMA_SUMS_40 WGMMA_SUMS_32, WGMMA_4(32), WGMMA_4(36)
#define WGMMA_SUMS_48 WGMMA_SUMS_40, WGMMA_4(40), WGMMA_4(44)
#define WGMMA_SUMS_56 WGMMA_SUMS_48, WGMMA_4(48), WGMMA_4(52)
#define WGMMA_SUMS_64 WGMMA_SUMS_56, WGMMA_4(56), WGMMA_4(60)
#define WGMMA_SUMS_72 WGMMA_SUMS_64, WGMMA_4(64), WGMMA_4(68)
#define WGMMA_SUMS_80 WGMMA_SUMS_72, WGMMA_4(72), WGMMA_4(76)
#define WGMMA_SUMS_88 WGMMA_SUMS_80, WGMMA_4(80), WGMMA_4(84)
#define WGMMA_SUMS_96 WGMMA_SUMS_88, WGMMA_4(88), WGMMA_4(92)
#define WGMMA_SUMS_104 WGMMA_SUMS_96, WGMMA_4(96), WGMMA_4(100)
#define WGMMA_SUMS_112 WGMMA_SUMS_104, WGMMA_4(104), WGMMA_4(108)
#define WGMMA_SUMS_120 WGMMA_SUMS_112, WGMMA_4(112), WGMMA_4(116)
#define WGMMA_SUMS_128 WGMMA_SUMS_120, WGMMA_4(120), WGMMA_4(124)

#define WGMMA_NEXT_8 "%8", "%9", "%10", "%11", "%12", "%13", "%14", "%15"
#define WGMMA_NEXT_16 "%16", "%17", "%18", "%19", "%20", "%21", "%22", "%23"
#define WGMMA_NEXT_24 "%24", "%25", "%26", "%27", "%28", "%29", "%30", "%31"
#define WGMMA_NEXT_32 "%32", "%33", "%34", "%35", "%36", "%37", "%38", "%39"
#define WGMMA_NEXT_40 "%40", "%41", "%42", "%43", "%44", "%45", "%46", "%47"
#define WGMMA_NEXT_48 "%48", "%49", "%50", "%51", "%52", "%53", "%54", "%55"
#define WGMMA_NEXT_56 "%56", "%57", "%58", "%59", "%60", "%61", "%62", "%63"
#define WGMMA_NEXT_64 "%64", "%65", "%66", "%67", "%68", "%69", "%70", "%71"
#define WGMMA_NEXT_72 "%72", "%73", "%74", "%75", "%76", "%77", "%78", "%79"
#define WGMMA_NEXT_80 "%80", "%81", "%82", "%83", "%84", "%85", "%86", "%87"
#define WGMMA_NEXT_88 "%88", "%89", "%90", "%91", "%92", "%93", "%94", "%95"
#define WGMMA_NEXT_96 "%96", "%97", "%98", "%99", "%100", "%101", "%102", "%103"
#define WGMMA_NEXT_104 "%104", "%105", "%106", "%107", "%108", "%109", "%110", "%111"
#define WGMMA_NEXT_112 "%112", "%113", "%114", "%115", "%116", "%117", "%118", "%119"
#define WGMMA_NEXT_120 "%120", "%121", "%122", "%123", "%124", "%125", "%126", "%127"
#define WGMMA_NEXT_128 "%128", "%129", "%130", "%131", "%132", "%133", "%134", "%135"

#define WGMMA_APPLY(macro, ...) macro(__VA_ARGS__)
#define WGMMA_JOIN(a, b, c, d, e, f, g, h) "," a "," b "," c "," d "," e "," f "," g "," h
#define WGMMA_MORE(...) WGMMA_JOIN(__VA_ARGS__)
#define WGMMA_LIST_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define WGMMA_LIST_16 WGMMA_LIST_8 WGMMA_MORE(WGMMA_NEXT_8)
#define WGMMA_LIST_24 WGMMA_LIST_16 WGMMA_MORE(WGMMA_NEXT_16)
#define WGMMA_LIST_32 WGMMA_LIST_24 WGMMA_MORE(WGMMA_NEXT_24)
#define WGMMA_LIST_40 WGMMA_LIST_32 WGMMA_MORE(WGMMA_NEXT_32)
#define WGMMA_LIST_48 WGMMA_LIST_40 WGMMA_MORE(WGMMA_NEXT_40)
#define WGMMA_LIST_56 WGMMA_LIST_48 WGMMA_MORE(WGMMA_NEXT_48)
#define WGMMA_LIST_64 WGMMA_LIST_56 WGMMA_MORE(WGMMA_NEXT_56)
#define WGMMA_LIST_72 WGMMA_LIST_64 WGMMA_MORE(WGMMA_NEXT_64)
#define WGMMA_LIST_80 WGMMA_LIST_72 WGMMA_MORE(WGMMA_NEXT_72)
#define WGMMA_LIST_88 WGMMA_LIST_80 WGMMA_MORE(WGMMA_NEXT_80)
#define WGMMA_LIST_96 WGMMA_LIST_88 WGMMA_MORE(WGMMA_NEXT_88)
#define WGMMA_LIST_104 WGMMA_LIST_96 WGMMA_MORE(WGMMA_NEXT_96)
#define WGMMA_LIST_112 WGMMA_LIST_104 WGMMA_MORE(WGMMA_NEXT_104)
#define WGMMA_LIST_120 WGMMA_LIST_112 WGMMA_MORE(WGMMA_NEXT_112)
#define WGMMA_LIST_128 WGMMA_LIST_120 WGMMA_MORE(WGMMA_NEXT_120)

// `text` makes the instruction from the sums' names and the inputs'.
#define WGMMA(count, text, types, ...)                                                        \
    if constexpr (COUNT == count)                                                             \
        asm volatile(WGMMA_APPLY(text, types, WGMMA_LIST_##count, WGMMA_NEXT_##count)         \
                     : WGMMA_SUMS_##count : __VA_ARGS__)
#define WGMMA_ANY_COUNT(...)                                                                  \
    WGMMA(8, __VA_ARGS__); WGMMA(16, __VA_ARGS__); WGMMA(24, __VA_ARGS__);                    \
    WGMMA(32, __VA_ARGS__); WGMMA(40, __VA_ARGS__); WGMMA(48, __VA_ARGS__);                   \
    WGMMA(56, __VA_ARGS__); WGMMA(64, __VA_ARGS__); WGMMA(72, __VA_ARGS__);                   \
    WGMMA(80, __VA_ARGS__); WGMMA(88, __VA_ARGS__); WGMMA(96, __VA_ARGS__);                   \
    WGMMA(104, __VA_ARGS__); WGMMA(112, __VA_ARGS__); WGMMA(120, __VA_ARGS__);                \
    WGMMA(128, __VA_ARGS__)
#define WGMMA_OF(Type, text, ...)                                                             \
    if constexpr (IS_SAME<T, Type>) {                                                         \
        WGMMA_ANY_COUNT(text, "k16.f32." #Type "." #Type, "n"(2 * COUNT),                     \
                        "l"(b.descriptor()), "r"(u32(adds)), __VA_ARGS__, "n"(int(!K_B)));    \
    }
#define WGMMA_OF_HALVES(...) WGMMA_OF(f16, __VA_ARGS__) WGMMA_OF(bf16, __VA_ARGS__)
#define WGMMA_SHARED(types, sums, n, b, adds, a, turns_a, turns_b, ...) \
    WGMMA_TEXT(n, types, sums, a, b, adds, ", 1, 1, " turns_a ", " turns_b)
#define WGMMA_HELD(types, sums, n, b, adds, a0, a1, a2, a3, turns_b) \
    WGMMA_TEXT(n, types, sums, "{" a0 "," a1 "," a2 "," a3 "}", b, adds, ", 1, 1, " turns_b)

// Starts d = a b, or with `adds` d += a b, for 64 rows, 2 COUNT columns and 16 of K.
template <int COUNT, class T, bool K_A, int ROWS_A, bool K_B, int ROWS_B>
DEVICE void wgmma(f32 (&d)[COUNT], SharedMatrix<T, K_A, ROWS_A> a, SharedMatrix<T, K_B, ROWS_B> b,
                  bool adds) {
    static_assert(sizeof(T) == 2 && COUNT % 8 == 0 && COUNT <= 128);
#ifdef __CUDA_ARCH__
    WGMMA_OF_HALVES(WGMMA_SHARED, "l"(a.descriptor()), "n"(int(!K_A)))
#else
    host_wgmma(d, 2 * COUNT, {a.descriptor(), HOST_TYPE<T>, K_A},
               {b.descriptor(), HOST_TYPE<T>, K_B}, adds);
#endif
}

// The same, where each warp holds its 16 rows of A as for mma(). Those registers are read until the
// wait, and a fence must come after they were written.
template <int COUNT, class T, bool K_B, int ROWS_B>
DEVICE void wgmma(f32 (&d)[COUNT], const u32 (&a)[4], SharedMatrix<T, K_B, ROWS_B> b, bool adds) {
    static_assert(sizeof(T) == 2 && COUNT % 8 == 0 && COUNT <= 128);
#ifdef __CUDA_ARCH__
    WGMMA_OF_HALVES(WGMMA_HELD, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
#else
    host_wgmma(d, 2 * COUNT, {0, HOST_TYPE<T>, true, a}, {b.descriptor(), HOST_TYPE<T>, K_B}, adds);
#endif
}
