// The three steps of every kernel: load a tuple of inputs, evaluate a functor, store its results.
//
// They are apart so that a thread can start the loads of several vectors before it waits for the
// first. An input is anything whose `load(at)` gives something whose `unpack()` gives a vector.
#pragma once
#include "include/arch/memory.cuh"
#include "include/functions.cuh"
#include "include/indexing.cuh"

// N elements as the words of WIDTH that were loaded, so that narrow ones share registers.
template <class T, int N, int WIDTH> struct Fragment {
    Word<T, WIDTH> words[N / WIDTH];
    DEVICE auto packed() const { return bit_cast<Vec<u32, N * sizeof(T) / 4>>(*this); }
    DEVICE Vec<T, N> unpack() const {
        if constexpr (IS_SAME<T, bf16> && WIDTH > 1) {
            // Given the shift, the compiler widens a high half in one instruction, and not two.
            const auto pairs = packed();
            Vec<T, N> vec;
            PRAGMA_UNROLL for (int e = 0; e < N; ++e) vec[e].bits = u16(pairs[e / 2] >> e % 2 * 16);
            return vec;
        } else {
            return bit_cast<Vec<T, N>>(*this);
        }
    }
};

// Loads up to MAX_WIDTH contiguous and aligned elements to an access.
template <class T, int MAX_WIDTH, class At, class AddressOf>
DEVICE auto load_fragment(const At& at, AddressOf address_of) {
    constexpr int N = At::SIZE, WIDTH = MAX_WIDTH < N ? MAX_WIDTH : N;
    Fragment<T, N, WIDTH> fragment = {};
    PRAGMA_UNROLL for (int first = 0; first < N; first += WIDTH)
        if (at.reads_any(ALL<WIDTH> << first))
            fragment.words[first / WIDTH] = load_word<WIDTH>(address_of(first));
    return fragment;
}

template <class T, int WIDTH, class OffsetCalc> struct alignas(8) Input {
    const T* data;
    OffsetCalc offset;

    template <class At> DEVICE auto load(const At& at) const {
        return load_fragment<T, WIDTH>(at, [&](int e) { return data + Offset(offset(at, e)); });
    }
};

// An input whose index map leaves the tensor, one element at a time.
template <class T, class In, class Bounds> struct alignas(8) FilledInput {
    In input;
    Bounds bounds;
    T fill;

    template <class At> DEVICE Vec<T, 1> load(const At& at) const {
        return within_bounds(bounds, at) ? input.load(at).unpack() : Vec<T, 1>{fill};
    }
};

// The elements' offsets in a tensor's buffer. They come in aligned runs of MAX_RUN.
template <int MAX_RUN, class OffsetCalc> struct alignas(8) OffsetInput {
    s64 lowest;
    OffsetCalc offset;

    template <class At> DEVICE auto load(const At& at) const {
        constexpr int RUN = MAX_RUN < At::SIZE ? MAX_RUN : At::SIZE;
        return generated<At::SIZE>([&](int e) {
            return ((lowest + Offset(offset(at, e / RUN * RUN))) & -RUN) | e % RUN;
        });
    }
};

// The scaled sum of `count` tensors of one type and layout.
template <class Acc, class T, int WIDTH, int CAPACITY, class OffsetCalc>
struct alignas(8) InputSum {
    const T* data[CAPACITY];
    Acc scales[CAPACITY];
    int count;
    OffsetCalc offset;

    template <class At> DEVICE auto load(const At& at) const {
        auto total = splat<At::SIZE>(Acc(-0.0));  // adding -0 changes no value, not even -0
        _Pragma("unroll 4") for (int i = 0; i < count; ++i) {
            const auto address_of = [&](int e) { return data[i] + Offset(offset(at, e)); };
            const auto vec = load_fragment<T, WIDTH>(at, address_of).unpack();
            PRAGMA_UNROLL for (int e = 0; e < At::SIZE; ++e)
                total[e] = op::add(total[e], scales[i] * convert<Acc>(vec[e]));
        }
        return total;
    }
};

template <class T, int MAX_WIDTH, class OffsetCalc> struct alignas(8) Output {
    T* data;
    OffsetCalc offset;

    // Rounds and stores member I of the results in `mask`.
    template <int I, class At, class Result, int N>
    DEVICE void store(const At& at, const Vec<Result, N>& results, u32 mask) const {
        constexpr int WIDTH = MAX_WIDTH < N ? MAX_WIDTH : N;
        PRAGMA_UNROLL for (int first = 0; first < N; first += WIDTH) {
            Vec<T, WIDTH> run;
            PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e)
                run[e] = convert<T>(get<I>(results[first + e]));
            T* const address = data + Offset(offset(at, first));
            const u32 wanted = mask >> first & ALL<WIDTH>;
            if (wanted == ALL<WIDTH>) {
                store_vec(address, run);
            } else if (wanted) {
                PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e)
                    if (wanted >> e & 1) address[e] = run[e];
            }
        }
    }
};

template <int... I, class... In, class At>
DEVICE auto load_all(const TupleOf<Ints<I...>, In...>& inputs, const At& at) {
    using Fragments = Tuple<decltype(In{}.load(at))...>;
    return Fragments{{inputs.Member<I, In>::value.load(at)}...};
}

// The functor's arguments are the members of one tuple, then those of another, then any more.
template <int N, class Functor, int... I, class... A, int... J, class... B, class... More>
DEVICE auto evaluate(const Functor& functor, const TupleOf<Ints<I...>, A...>& a,
                     const TupleOf<Ints<J...>, B...>& b, const More&... more) {
    return elementwise<N>(functor, a.Member<I, A>::value.unpack()...,
                          b.Member<J, B>::value.unpack()..., more...);
}

template <int N, class Functor, int... I, class... A>
DEVICE auto evaluate(const Functor& functor, const TupleOf<Ints<I...>, A...>& a) {
    return elementwise<N>(functor, a.Member<I, A>::value.unpack()...);
}

template <int... I, class... Out, class At, class Results>
DEVICE void store_all(const TupleOf<Ints<I...>, Out...>& outputs, const At& at,
                      const Results& results, u32 mask) {
    (outputs.Member<I, Out>::value.template store<I>(at, results, mask), ...);
}
