// Types and vectors. Generated source defines Index, Offset (its signed twin) and THREADS first.
//
// A kernel's parameter is a tree of structs that Python fills in. Each is `alignas(8)`, unless it
// holds a TensorMap, with naturally aligned members: the layout that codegen/params.py writes.
//
// All PTX is in arch/, where it has a C++ twin for older GPUs and for running on the host.
#pragma once

#define DEVICE __device__ __forceinline__
#define PRAGMA_UNROLL _Pragma("unroll")
#define PRAGMA_NO_UNROLL _Pragma("unroll 1")

using f64 = double;
using f32 = float;
using s64 = long long;
using s32 = int;
using s8 = signed char;
using u64 = unsigned long long;
using u32 = unsigned;
using u16 = unsigned short;
using u8 = unsigned char;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
struct f8_e4m3 { u8 bits; };
struct f8_e5m2 { u8 bits; };
struct e8m0 { u8 bits; };
// In a register, these take the low half of a byte. In memory, see packed.cuh.
struct s4 { u8 bits; };
struct u4 { u8 bits; };
struct f4_e2m1 { u8 bits; };

template <class A, class B> constexpr bool IS_SAME = false;
template <class A> constexpr bool IS_SAME<A, A> = true;
template <class T>
constexpr bool IS_INTEGER = IS_SAME<T, s64> || IS_SAME<T, s32> || IS_SAME<T, s8> || IS_SAME<T, u8>;

// The type of a generic lambda's parameter, without its `const&`.
template <class T> struct PlainOf;
template <class T> struct PlainOf<const T&> { using Type = T; };
template <class T> using Plain = typename PlainOf<T>::Type;

constexpr int WARP = 32;

extern __shared__ __align__(128) u8 shared_memory[];

template <class T> DEVICE T* shared_at(u32 byte) {
    return reinterpret_cast<T*>(shared_memory + byte);
}

template <class To, class From> DEVICE To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From));
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

template <class T> DEVICE T smaller(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T larger(T a, T b) { return a < b ? b : a; }

// N values that one thread holds in registers. Index it only in unrolled loops.
template <class T, int N> struct Vec {
    T data[N];
    DEVICE T& operator[](int e) { return data[e]; }
    DEVICE const T& operator[](int e) const { return data[e]; }
    DEVICE const Vec& unpack() const { return *this; }
};

template <int N, class T> DEVICE Vec<T, N> splat(T value) {
    Vec<T, N> vec;
    PRAGMA_UNROLL for (int e = 0; e < N; ++e) vec[e] = value;
    return vec;
}

template <int N, class F, class... Vecs> DEVICE auto elementwise(const F& f, const Vecs&... vecs) {
    Vec<decltype(f(vecs[0]...)), N> result;
    PRAGMA_UNROLL for (int e = 0; e < N; ++e) result[e] = f(vecs[e]...);
    return result;
}

template <int N, class F> DEVICE auto generated(const F& element) {
    Vec<decltype(element(0)), N> result;
    PRAGMA_UNROLL for (int e = 0; e < N; ++e) result[e] = element(e);
    return result;
}

// In a mask, bit e stands for element e of a vector.
template <int N> constexpr u32 ALL = (1u << N) - 1;

// The first `count` elements of N, for any count.
template <int N> DEVICE u32 first_of(Offset count) {
    if constexpr (N == 1) return count > 0;
    else return (1u << u32(smaller(larger(count, Offset(0)), Offset(N)))) - 1;
}

// The elements of a vector at `start`, which may be negative, that lie in [0, length).
template <int N> DEVICE u32 within(Index start, Index length) {
    return first_of<N>(Offset(length - start)) & ~first_of<N>(Offset(0 - start));
}

// `vec` in the mask, and `other` outside it.
template <class T, int N> DEVICE Vec<T, N> or_else(Vec<T, N> vec, u32 mask, T other = {}) {
    PRAGMA_UNROLL for (int e = 0; e < N; ++e) vec[e] = mask >> e & 1 ? vec[e] : other;
    return vec;
}
