// What a primitive computes is a tree of these nodes.
//
// `node.fetch(at)` only loads. Calling its result computes a pack of values for the site. So a
// thread can start the loads of several sites before it waits for the first.
#pragma once
#include "access.cuh"
#include "eltwise.cuh"
#include "indexing.cuh"

// Values as they were loaded, which convert to M when called.
template <class M, class T, int V> struct Fetched {
    Pack<T, V> raw;
    DEVICE Pack<M, V> operator()() const {
        Pack<M, V> values;
        UNROLL for (int e = 0; e < V; ++e) values[e] = convert<M>(raw[e]);
        return values;
    }
};

template <class M> struct alignas(8) Constant {
    M value;
    template <class At> DEVICE Fetched<M, M, At::SIZE> fetch(const At&) const {
        return {splat<At::SIZE>(value)};
    }
};

template <class F, class M, int V, class... Packs>
DEVICE Pack<M, V> elementwise(const Pack<M, V>& first, const Packs&... others) {
    Pack<M, V> result;
    UNROLL for (int e = 0; e < V; ++e) result[e] = F::of(first[e], others[e]...);
    return result;
}

template <class F, class A, class B> struct Pending2 {
    A a;
    B b;
    DEVICE auto operator()() const { return elementwise<F>(a(), b()); }
};

template <class F, class A, class B> struct alignas(8) Apply2 {
    A a;
    B b;
    template <class At> DEVICE auto fetch(const At& at) const {
        return Pending2<F, decltype(a.fetch(at)), decltype(b.fetch(at))>{a.fetch(at), b.fetch(at)};
    }
};

template <class F, class A, class B, class C> struct Pending3 {
    A a;
    B b;
    C c;
    template <class G> DEVICE auto with() const { return elementwise<G>(a(), b(), c()); }
    DEVICE auto operator()() const { return with<F>(); }
};

template <class F, class A, class B, class C> struct alignas(8) Apply3 {
    A a;
    B b;
    C c;
    template <class At> DEVICE auto fetch(const At& at) const {
        return Pending3<F, decltype(a.fetch(at)), decltype(b.fetch(at)), decltype(c.fetch(at))>{
            a.fetch(at), b.fetch(at), c.fetch(at)};
    }
};

template <class F, class A, class B, class C, class D> struct Pending4 {
    A a;
    B b;
    C c;
    D d;
    DEVICE auto operator()() const { return elementwise<F>(a(), b(), c(), d()); }
};

template <class F, class A, class B, class C, class D> struct alignas(8) Apply4 {
    A a;
    B b;
    C c;
    D d;
    template <class At> DEVICE auto fetch(const At& at) const {
        using First = decltype(a.fetch(at));
        using Second = decltype(b.fetch(at));
        return Pending4<F, First, Second, decltype(c.fetch(at)), decltype(d.fetch(at))>{
            a.fetch(at), b.fetch(at), c.fetch(at), d.fetch(at)};
    }
};

// A site's runs of W elements as the words that were loaded, which pack the registers.
template <class M, class T, int V, int W> struct FetchedWords {
    static constexpr int SIZE = V;
    Word<T, W> words[V / W];
    DEVICE auto typed() const { return bit_cast<Fetched<M, T, V>>(*this); }
    DEVICE Pack<M, V> operator()() const { return typed()(); }
};

template <class M, class Words> struct PendingIsSet {
    Words words;
    DEVICE auto operator()() const {
        decltype(words()) values;
        UNROLL for (int e = 0; e < Words::SIZE; ++e) values[e] = widen(words.typed().raw[e]) != 0;
        return values;
    }
};

// 1 where an input is not zero. It is tested in its own type, since converting it may give 0.
template <class M, class In> struct alignas(8) IsSet {
    In input;
    template <class At> DEVICE auto fetch(const At& at) const {
        return PendingIsSet<M, decltype(input.fetch(at))>{input.fetch(at)};
    }
};

// Loads a site, WIDTH contiguous and aligned elements to an access.
template <class M, class T, int WIDTH, class At, class AddressOf>
DEVICE auto load_runs(const At& at, AddressOf address_of) {
    constexpr int V = At::SIZE, W = WIDTH < V ? WIDTH : V;
    FetchedWords<M, T, V, W> fetched = {};
    UNROLL for (int first = 0; first < V; first += W)
        if (at.reads_any(ALL<W> << first))
            fetched.words[first / W] = load_word<W>(address_of(first));
    return fetched;
}

template <class M, int WIDTH, class T, class Locator, class At>
DEVICE auto load(const T* data, const Locator& locate, const At& at) {
    return load_runs<M, T, WIDTH>(at, [&](int e) { return data + Offset(locate(at, e)); });
}

template <class M, class T, int WIDTH, class Locator> struct alignas(8) Input {
    const T* data;
    Locator locate;
    template <class At> DEVICE const T* address(const At& at) const {
        return data + Offset(locate(at, 0));
    }
    template <class At> DEVICE auto fetch(const At& at) const {
        return load<M, WIDTH>(data, locate, at);
    }
};

// The scaled sum of `count` tensors of one type and layout.
template <class M, class T, int WIDTH, int CAPACITY, class Locator> struct alignas(8) InputSum {
    const T* data[CAPACITY];
    M scales[CAPACITY];
    int count;
    Locator locate;

    template <class At> DEVICE Fetched<M, M, At::SIZE> fetch(const At& at) const {
        auto total = splat<At::SIZE>(M(-0.0));  // adding -0 changes no value, not even -0
        _Pragma("unroll 4") for (int i = 0; i < count; ++i) {
            const auto values = load<M, WIDTH>(data[i], locate, at)();
            UNROLL for (int e = 0; e < At::SIZE; ++e) total[e] += scales[i] * values[e];
        }
        return {total};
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

// `values` in the mask, and `other` outside it.
template <class M, int V> DEVICE Pack<M, V> or_else(Pack<M, V> values, u32 mask, M other = {}) {
    UNROLL for (int e = 0; e < V; ++e) values[e] = mask >> e & 1 ? values[e] : other;
    return values;
}
