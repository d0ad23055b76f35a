// Inputs and outputs of the 4-bit types. Two elements share a byte, the even offset in the low bits.
//
// `data` is the byte of a tensor's lowest element, and `first` says which half of it that is.
// An access of two or more elements starts at a byte.
#pragma once
#include "include/arch/memory.cuh"
#include "include/convert.cuh"
#include "include/tuple.cuh"

template <class T, int N, int WIDTH> struct PackedFragment {
    Word<u8, WIDTH / 2> words[N / WIDTH];

    DEVICE Vec<T, N> unpack() const {
        const auto bytes = bit_cast<Vec<u8, N / 2>>(*this);
        return generated<N>([&](int e) { return T{u8(bytes[e / 2] >> e % 2 * 4 & 15)}; });
    }
};

template <class T, int MAX_WIDTH, class OffsetCalc> struct alignas(8) PackedInput {
    const u8* data;
    Index first;
    OffsetCalc offset;

    template <class At> DEVICE auto load(const At& at) const {
        constexpr int N = At::SIZE, WIDTH = MAX_WIDTH < N ? MAX_WIDTH : N;
        if constexpr (WIDTH == 1) {
            return generated<N>([&](int e) {
                const Offset place = first + offset(at, e);
                return T{u8(at.reads_any(1u << e) ? data[place >> 1] >> (place & 1) * 4 & 15 : 0)};
            });
        } else {
            PackedFragment<T, N, WIDTH> fragment = {};
            PRAGMA_UNROLL for (int e = 0; e < N; e += WIDTH)
                if (at.reads_any(ALL<WIDTH> << e))
                    fragment.words[e / WIDTH] =
                        load_word<WIDTH / 2>(data + (Offset(first + offset(at, e)) >> 1));
            return fragment;
        }
    }
};

// No two threads may write one byte. So where a thread has only one element of it, a launch stores
// only those that lie in `half`, and a second launch the others.
template <class T, int MAX_WIDTH, class OffsetCalc> struct alignas(8) PackedOutput {
    u8* data;
    Index first, half;
    OffsetCalc offset;

    DEVICE void store_one(Offset place, u8 code) const {
        u8& byte = data[place >> 1];
        byte = place & 1 ? (byte & 15) | code << 4 : (byte & 240) | code;
    }

    template <int I, class At, class Result, int N>
    DEVICE void store(const At& at, const Vec<Result, N>& results, u32 mask) const {
        constexpr int WIDTH = MAX_WIDTH < N ? MAX_WIDTH : N;
        const auto codes = generated<N>([&](int e) { return convert<T>(get<I>(results[e])).bits; });
        PRAGMA_UNROLL for (int start = 0; start < N; start += WIDTH) {
            const Offset place = first + offset(at, start);
            const u32 wanted = mask >> start & ALL<WIDTH>;
            if constexpr (WIDTH == 1) {
                if (wanted && Index(place & 1) == half) store_one(place, codes[start]);
            } else if (wanted == ALL<WIDTH>) {
                store_vec(data + (place >> 1), generated<WIDTH / 2>([&](int b) {
                    return u8(codes[start + 2 * b] | codes[start + 2 * b + 1] << 4);
                }));
            } else {
                PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e)
                    if (wanted >> e & 1) store_one(place + e, codes[start + e]);
            }
        }
    }
};
