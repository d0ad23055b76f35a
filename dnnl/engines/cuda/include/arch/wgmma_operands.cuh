// The operands of a wgmma's PTX, which has a register for each sum. For COUNT sums, WGMMA_SUMS is
// their constraints, WGMMA_LIST their names, and WGMMA_NEXT the eight names that follow.
#pragma once

#define WGMMA_4(sum, i) sum(d[i]), sum(d[i + 1]), sum(d[i + 2]), sum(d[i + 3])
#define WGMMA_SUMS_8(sum) WGMMA_4(sum, 0), WGMMA_4(sum, 4)
#define WGMMA_SUMS_16(sum) WGMMA_SUMS_8(sum), WGMMA_4(sum, 8), WGMMA_4(sum, 12)
#define WGMMA_SUMS_24(sum) WGMMA_SUMS_16(sum), WGMMA_4(sum, 16), WGMMA_4(sum, 20)
#define WGMMA_SUMS_32(sum) WGMMA_SUMS_24(sum), WGMMA_4(sum, 24), WGMMA_4(sum, 28)
#define WGMMA_SUMS_40(sum) WGMMA_SUMS_32(sum), WGMMA_4(sum, 32), WGMMA_4(sum, 36)
#define WGMMA_SUMS_48(sum) WGMMA_SUMS_40(sum), WGMMA_4(sum, 40), WGMMA_4(sum, 44)
#define WGMMA_SUMS_56(sum) WGMMA_SUMS_48(sum), WGMMA_4(sum, 48), WGMMA_4(sum, 52)
#define WGMMA_SUMS_64(sum) WGMMA_SUMS_56(sum), WGMMA_4(sum, 56), WGMMA_4(sum, 60)
#define WGMMA_SUMS_72(sum) WGMMA_SUMS_64(sum), WGMMA_4(sum, 64), WGMMA_4(sum, 68)
#define WGMMA_SUMS_80(sum) WGMMA_SUMS_72(sum), WGMMA_4(sum, 72), WGMMA_4(sum, 76)
#define WGMMA_SUMS_88(sum) WGMMA_SUMS_80(sum), WGMMA_4(sum, 80), WGMMA_4(sum, 84)
#define WGMMA_SUMS_96(sum) WGMMA_SUMS_88(sum), WGMMA_4(sum, 88), WGMMA_4(sum, 92)
#define WGMMA_SUMS_104(sum) WGMMA_SUMS_96(sum), WGMMA_4(sum, 96), WGMMA_4(sum, 100)
#define WGMMA_SUMS_112(sum) WGMMA_SUMS_104(sum), WGMMA_4(sum, 104), WGMMA_4(sum, 108)
#define WGMMA_SUMS_120(sum) WGMMA_SUMS_112(sum), WGMMA_4(sum, 112), WGMMA_4(sum, 116)
#define WGMMA_SUMS_128(sum) WGMMA_SUMS_120(sum), WGMMA_4(sum, 120), WGMMA_4(sum, 124)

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
#define WGMMA(count, sum, text, types, ...)                                                   \
    if constexpr (COUNT == count)                                                             \
        asm volatile(WGMMA_APPLY(text, types, WGMMA_LIST_##count, WGMMA_NEXT_##count)         \
                     : WGMMA_SUMS_##count(sum) : __VA_ARGS__)
#define WGMMA_ANY_COUNT(...)                                                                  \
    WGMMA(8, __VA_ARGS__); WGMMA(16, __VA_ARGS__); WGMMA(24, __VA_ARGS__);                    \
    WGMMA(32, __VA_ARGS__); WGMMA(40, __VA_ARGS__); WGMMA(48, __VA_ARGS__);                   \
    WGMMA(56, __VA_ARGS__); WGMMA(64, __VA_ARGS__); WGMMA(72, __VA_ARGS__);                   \
    WGMMA(80, __VA_ARGS__); WGMMA(88, __VA_ARGS__); WGMMA(96, __VA_ARGS__);                   \
    WGMMA(104, __VA_ARGS__); WGMMA(112, __VA_ARGS__); WGMMA(120, __VA_ARGS__);                \
    WGMMA(128, __VA_ARGS__)
