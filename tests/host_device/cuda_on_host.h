// Just enough of CUDA for a host compiler to build our kernels unchanged.

#define __device__
#define __global__ __attribute__((visibility("default")))
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(blocks)
#define __grid_constant__
#define __shared__
#define __align__(bytes)
// Turns the kernels' `extern u8 shared_memory[]` into a pointer that the scheduler sets.
#define shared_memory (*host_shared_memory)
#define memcpy __builtin_memcpy

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

// The elements of the tensor cores' operands.
template <class T> constexpr HostType HOST_TYPE = HostType::tf32;
template <> constexpr HostType HOST_TYPE<struct f16> = HostType::f16;
template <> constexpr HostType HOST_TYPE<struct bf16> = HostType::bf16;
template <> constexpr HostType HOST_TYPE<struct f8_e4m3> = HostType::e4m3;
template <> constexpr HostType HOST_TYPE<struct f8_e5m2> = HostType::e5m2;
template <> constexpr HostType HOST_TYPE<signed char> = HostType::s8;
template <> constexpr HostType HOST_TYPE<unsigned char> = HostType::u8;

inline unsigned __cvta_generic_to_shared(const void* pointer) {
    return (const unsigned char*)pointer - *host_shared_memory;
}

inline void* __cvta_shared_to_generic(unsigned address) { return *host_shared_memory + address; }

template <class T> T __shfl_sync(unsigned, T value, unsigned lane) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = host_shuffle(bits, lane);
    memcpy(&value, &bits, sizeof value);
    return value;
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned distance) {
    return __shfl_sync(mask, value, threadIdx.x ^ distance);
}
inline bool __any_sync(unsigned mask, bool value) {
    for (unsigned distance = 1; distance < 32; distance *= 2)
        value |= __shfl_xor_sync(mask, value, distance);
    return value;
}
inline void __syncwarp() { host_shuffle(0, 0); }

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
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
    const unsigned long long bytes = 1ull * high << 32 | low;
    unsigned word = 0;
    for (int i = 0; i < 4; ++i) word |= (bytes >> (picks >> 4 * i & 7) * 8 & 255) << 8 * i;
    return word;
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
HOST_MATH(ceil) HOST_MATH(cos) HOST_MATH(erf) HOST_MATH(floor) HOST_MATH(fmod) HOST_MATH(sin) HOST_MATH(trunc)
HOST_MATH(exp2)
#define ceil host_ceil
#define cos host_cos
#define erf host_erf
#define floor host_floor
#define fmod host_fmod
#define sin host_sin
#define trunc host_trunc
#define copysign host_copysign
#define erfc host_erfc
#define exp host_exp
#define exp2 host_exp2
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
