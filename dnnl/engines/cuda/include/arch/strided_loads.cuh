// Loads at a run-time stride in three instructions each: the address, the condition and the load.
// From plain C++, the compiler rebuilds each address from its parts, inside a branch.
#pragma once
#include "include/arch/memory.cuh"

// The registers that an access of so many bytes fills, from the lowest bits up.
template <int BYTES> using Registers = Vec<u32, (BYTES + 3) / 4>;

// address + step * times, in elements. `times` should be a constant.
template <class T> DEVICE const T* stepped(const T* address, Offset step, int times) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Offset) == 4) {
        asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(step), "r"(times * int(sizeof(T))));
        return address;
    }
#endif
    return address + s64(step) * times;
}

// From global memory. Without the condition, `word` keeps its value.
template <int BYTES> DEVICE void load_if(u32 condition, Registers<BYTES>& word, const void* address) {
#ifdef __CUDA_ARCH__
#define LOAD_IF(type, registers, c, a, ...)                                                   \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, " c ", 0;"                                   \
                 " @p ld.global.L2::128B." type " " registers ", [" a "]; }"                  \
                 : __VA_ARGS__ : "r"(condition), "l"(address))
    if constexpr (BYTES == 1) LOAD_IF("u8", "%0", "%1", "%2", "+r"(word[0]));
    else if constexpr (BYTES == 2) LOAD_IF("u16", "%0", "%1", "%2", "+r"(word[0]));
    else if constexpr (BYTES == 4) LOAD_IF("u32", "%0", "%1", "%2", "+r"(word[0]));
    else if constexpr (BYTES == 8) LOAD_IF("v2.u32", "{%0, %1}", "%2", "%3", "+r"(word[0]), "+r"(word[1]));
    else LOAD_IF("v4.u32", "{%0, %1, %2, %3}", "%4", "%5",
                 "+r"(word[0]), "+r"(word[1]), "+r"(word[2]), "+r"(word[3]));
#undef LOAD_IF
#else
    if (!condition) return;
    const auto loaded = load_word<BYTES>(static_cast<const u8*>(address));
    if constexpr (BYTES < 4) word[0] = loaded;
    else word = bit_cast<Registers<BYTES>>(loaded);
#endif
}

// Has a value computed here, where the compiler would move the work into a later branch.
template <class T> DEVICE void pin(T& value) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<T, f32>) asm volatile("" : "+f"(value));
#endif
}
