// What a primitive computes is a tree of these nodes. Each gives a pack of values for a site.
#pragma once
#include "access.cuh"
#include "functions.cuh"
#include "indexing.cuh"

template <class M> struct alignas(8) Constant {
    M value;
    template <class At> DEVICE auto operator()(const At&) const { return splat<At::SIZE>(value); }
};

template <class F, class M, int V, class... Packs>
DEVICE Pack<M, V> elementwise(const Pack<M, V>& first, const Packs&... others) {
    Pack<M, V> result;
    UNROLL for (int e = 0; e < V; ++e) result[e] = F::of(first[e], others[e]...);
    return result;
}

template <class F, class A, class B> struct alignas(8) Apply2 {
    A a;
    B b;
    template <class At> DEVICE auto operator()(const At& at) const {
        return elementwise<F>(a(at), b(at));
    }
};

template <class F, class A, class B, class C> struct alignas(8) Apply3 {
    A a;
    B b;
    C c;
    template <class At> DEVICE auto operator()(const At& at) const {
        return elementwise<F>(a(at), b(at), c(at));
    }
};

// Reads a site from a tensor, WIDTH contiguous and aligned elements to an access.
template <class M, int WIDTH, class T, class Locator, class At>
DEVICE Pack<M, At::SIZE> read(const T* data, const Locator& locate, const At& at) {
    constexpr int V = At::SIZE, W = WIDTH < V ? WIDTH : V;
    Pack<M, V> values;
    UNROLL for (int first = 0; first < V; first += W) {
        Pack<T, W> run = {};
        if (at.reads_any(ALL<W> << first)) run = load_pack<W>(data + Offset(locate(at, first)));
        UNROLL for (int e = 0; e < W; ++e) values[first + e] = convert<M>(run[e]);
    }
    return values;
}

template <class M, class T, int WIDTH, class Locator> struct alignas(8) Input {
    const T* data;
    Locator locate;
    template <class At> DEVICE auto operator()(const At& at) const {
        return read<M, WIDTH>(data, locate, at);
    }
};

// The scaled sum of `count` tensors of one type and layout.
template <class M, class T, int WIDTH, int CAPACITY, class Locator> struct alignas(8) InputSum {
    const T* data[CAPACITY];
    M scales[CAPACITY];
    int count;
    Locator locate;

    template <class At> DEVICE auto operator()(const At& at) const {
        auto total = splat<At::SIZE>(M(-0.0));  // adding -0 changes no value, not even -0
        _Pragma("unroll 4") for (int i = 0; i < count; ++i) {
            const auto values = read<M, WIDTH>(data[i], locate, at);
            UNROLL for (int e = 0; e < At::SIZE; ++e) total[e] += scales[i] * values[e];
        }
        return total;
    }
};

template <class T, int WIDTH, class Locator> struct alignas(8) Output {
    T* data;
    Locator locate;

    // Rounds and stores the elements in `mask`.
    template <class At, class M, int V>
    DEVICE void store(const At& at, const Pack<M, V>& values, u32 mask) const {
        constexpr int W = WIDTH < V ? WIDTH : V;
        UNROLL for (int first = 0; first < V; first += W) {
            Pack<T, W> run;
            UNROLL for (int e = 0; e < W; ++e) run[e] = convert<T>(values[first + e]);
            T* const address = data + Offset(locate(at, first));
            const u32 wanted = mask >> first & ALL<W>;
            if (wanted == ALL<W>) {
                store_pack(address, run);
            } else if (wanted) {
                UNROLL for (int e = 0; e < W; ++e)
                    if (wanted >> e & 1) address[e] = run[e];
            }
        }
    }
};

// Padding is stored as zero, whatever the expression makes of it.
template <class M, int V> DEVICE Pack<M, V> zero_outside(Pack<M, V> values, u32 real) {
    UNROLL for (int e = 0; e < V; ++e) values[e] = real >> e & 1 ? values[e] : M{};
    return values;
}
