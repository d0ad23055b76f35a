// Just enough of CUDA for a host compiler to build our kernels unchanged.
#pragma once

#define __device__
#define __global__ __attribute__((visibility("default")))
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__
#define __align__(bytes)
// Turns the kernels' `extern u8 shared_memory[]` into a pointer that the scheduler sets.
#define shared_memory (*host_shared_memory)
#define memcpy __builtin_memcpy

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct Dim { unsigned x; };

extern "C" {
extern Dim threadIdx, blockIdx;
extern unsigned char (*host_shared_memory)[];
void __syncthreads();
void host_cp_async(uint4* shared, const uint4* word);
void host_cp_async_wait();
unsigned long long host_shuffle_xor(unsigned long long bits, unsigned distance);
}

template <class T> T __shfl_xor_sync(unsigned, T value, unsigned distance) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = host_shuffle_xor(bits, distance);
    memcpy(&value, &bits, sizeof value);
    return value;
}

// One thread runs at a time, so these need not be atomic.
template <class T> T atomicExch(T* cell, T value) {
    const T old = *cell;
    *cell = value;
    return old;
}
template <class T> T atomicAdd(T* cell, T value) { return atomicExch(cell, *cell + value); }
template <class T> T atomicCAS(T* cell, T old, T value) {
    return atomicExch(cell, *cell == old ? value : *cell);
}
template <class T> T atomicMax(T* cell, T value) {
    return atomicExch(cell, *cell < value ? value : *cell);
}
inline unsigned atomicInc(unsigned* cell, unsigned top) {
    return atomicExch(cell, *cell >= top ? 0 : *cell + 1);
}

inline int __popc(unsigned bits) {
    int count = 0;
    for (; bits; bits &= bits - 1) ++count;
    return count;
}
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }

template <class T> T host_round(double value, T for_nan) {
    constexpr T highest = T(~0ull >> (65 - 8 * sizeof(T))), lowest = -highest - 1;
    if (value != value) return for_nan;
    return value >= double(highest) ? highest : value <= lowest ? lowest : T(__builtin_rint(value));
}
inline int __float2int_rn(float value) { return host_round(value, 0); }
inline int __double2int_rn(double value) { return host_round(value, int(1u << 31)); }
inline long long __double2ll_rn(double value) { return host_round(value, (long long)(1ull << 63)); }

// Renamed, since the compiler's own declarations of these take only doubles.
#define HOST_MATH(n)                                                                            \
    template <class... A> float host_##n(float x, A... a) { return __builtin_##n##f(x, a...); } \
    template <class... A> double host_##n(double x, A... a) { return __builtin_##n(x, a...); }
HOST_MATH(copysign) HOST_MATH(erfc) HOST_MATH(exp) HOST_MATH(expm1) HOST_MATH(fabs) HOST_MATH(log)
HOST_MATH(fma) HOST_MATH(log1p) HOST_MATH(log2) HOST_MATH(pow) HOST_MATH(rint) HOST_MATH(sqrt) HOST_MATH(tanh)
#define copysign host_copysign
#define erfc host_erfc
#define exp host_exp
#define expm1 host_expm1
#define fabs host_fabs
#define fma host_fma
#define log host_log
#define log1p host_log1p
#define log2 host_log2
#define pow host_pow
#define rint host_rint
#define sqrt host_sqrt
#define tanh host_tanh
inline float __frsqrt_rn(float x) { return float(1 / sqrt(double(x))); }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
