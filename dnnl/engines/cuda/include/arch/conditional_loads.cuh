// Loads that give zeros without their condition, in one predicated instruction. From plain C++, the
// compiler puts each in a branch, with all the work on its address.
#pragma once
#include "include/arch/memory.cuh"

// The registers that an access of so many bytes fills, from the lowest bits up.
template <int BYTES> using Registers = Vec<u32, (BYTES + 3) / 4>;

// From global memory.
template <int BYTES> DEVICE Registers<BYTES> load_if(u32 condition, const void* address) {
    Registers<BYTES> r = {};
#ifdef __CUDA_ARCH__
#define LOAD_IF(operands, predicate, ...)                                                    \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, " predicate ", 0;"                          \
                 " @p ld.global.L2::128B." operands "; }"                                    \
                 : __VA_ARGS__ : "r"(condition), "l"(address))
    if constexpr (BYTES == 1) LOAD_IF("u8 %0, [%2]", "%1", "+r"(r[0]));
    else if constexpr (BYTES == 2) LOAD_IF("u16 %0, [%2]", "%1", "+r"(r[0]));
    else if constexpr (BYTES == 4) LOAD_IF("u32 %0, [%2]", "%1", "+r"(r[0]));
    else if constexpr (BYTES == 8) LOAD_IF("v2.u32 {%0, %1}, [%3]", "%2", "+r"(r[0]), "+r"(r[1]));
    else LOAD_IF("v4.u32 {%0, %1, %2, %3}, [%5]", "%4",
                 "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]));
#undef LOAD_IF
#else
    if (!condition) return r;
    const auto word = load_word<BYTES>(static_cast<const u8*>(address));
    if constexpr (BYTES < 4) r[0] = word;
    else r = bit_cast<Registers<BYTES>>(word);
#endif
    return r;
}

// Starts a copy of 16 aligned bytes through L1, from sm_80 on.
DEVICE void cp_async_if(u32 condition, void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0;"
                 " cp.async.ca.shared.global.L2::128B [%0], [%1], 16, p; }"
                 :: "r"(shared_address(shared)), "l"(global), "r"(condition));
#else
    cp_async_zfill(shared, global, condition ? 16 : 0);
#endif
}

// Has a value computed here, where the compiler would move the work into a later branch.
template <class T> DEVICE void pin(T& value) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<T, f32>) asm volatile("" : "+f"(value));
#endif
}
