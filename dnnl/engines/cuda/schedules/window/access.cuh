// Tensors as a window kernel indexes them: by a position in the batch, and three indices.
//
// The batch is all the dims that have no window. The windows' axes are called d, h and w.
#pragma once
#include "include/tensors.cuh"

// A result, for a vector of N batch positions.
template <int N, bool PREDICATED> struct Point : Coord<N, PREDICATED> {
    Offset d, h, w;
};

// Its last index is `w + along_w`, so that the taps of a row can share an address register.
struct Tap {
    Offset d, h, w, along_w;
    bool is_loaded;
};

template <class Batch> struct alignas(8) WindowIndexer {
    Index d_stride, h_stride, w_stride;
    Batch batch;

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        return batch(at, e) + at.w * w_stride + at.d * d_stride + at.h * h_stride;
    }
};

// For any layout: `position` counts the elements of the space that `offset` is for.
template <class Position, class OffsetCalc> struct alignas(8) ByPosition {
    Position position;
    OffsetCalc offset;

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        return offset(Coord<1, false>{position(at, e)}, 0);
    }
};

// A source is an input of the terms. Its `at` gives a cursor on a vector of the batch, whose `load`
// takes a Tap. One that is not loaded has the bits FILL, which repeat to fill 8 bytes.
template <class T, int WIDTH, u64 FILL>
DEVICE Word<T, WIDTH> load_if(bool wanted, const T* address) {
    const u64 bits[] = {FILL, FILL};
    Word<T, WIDTH> word;
    memcpy(&word, bits, sizeof word);
    if (wanted) word = load_word<WIDTH>(address);
    if constexpr (sizeof(T) < 4 && sizeof word >= 4) {  // or each element is filled by itself
        const auto parts = bit_cast<Vec<u32, sizeof word / 4>>(word);
        const auto hidden = generated<sizeof word / 4>([&](int i) { return opaque(parts[i]); });
        word = bit_cast<decltype(word)>(hidden);
    }
    return word;
}

template <class T, int WIDTH, u64 FILL, bool HAS_CONTIGUOUS_ROWS, class Indexer>
struct alignas(8) StridedSource {
    const T* data;
    Indexer offset;

    template <int N> struct Cursor {
        const T* data;
        Index origins[N / WIDTH], d_stride, h_stride, w_stride;

        DEVICE auto load(const Tap& tap) const {
            const Offset near = HAS_CONTIGUOUS_ROWS ? tap.along_w : 0;
            const Index column = (tap.w + tap.along_w - near) * w_stride;
            const Index row = tap.d * d_stride + tap.h * h_stride;
            Fragment<T, N, WIDTH> fragment;
            PRAGMA_UNROLL for (int i = 0; i < N / WIDTH; ++i) {
                const T* const address = data + Offset(origins[i] + column + row) + near;
                fragment.words[i] = load_if<T, WIDTH, FILL>(tap.is_loaded, address);
            }
            return fragment;
        }
    };

    template <class At> DEVICE auto at(const At& at) const {
        const Index w_stride = HAS_CONTIGUOUS_ROWS ? 1 : offset.w_stride;
        Cursor<At::SIZE> cursor = {data, {}, offset.d_stride, offset.h_stride, w_stride};
        PRAGMA_UNROLL for (int i = 0; i < At::SIZE / WIDTH; ++i)
            cursor.origins[i] = offset.batch(at, i * WIDTH);
        return cursor;
    }
};

template <class T, u64 FILL, class OffsetCalc> struct alignas(8) PlainSource {
    const T* data;
    OffsetCalc offset;

    struct Cursor {
        const PlainSource* source;
        Index position;

        DEVICE Fragment<T, 1, 1> load(const Tap& tap) const {
            const Point<1, false> at = {{position}, tap.d, tap.h, tap.w + tap.along_w};
            const T* const address = source->data + Offset(source->offset(at, 0));
            return {load_if<T, 1, FILL>(tap.is_loaded, address)};
        }
    };

    template <class At> DEVICE Cursor at(const At& at) const { return {this, at.index}; }
};

// How many taps of result o have an index times `up` in [low, high). They lie `spacing` apart,
// from the window's start if it is dilated, and else from 0.
template <bool IS_SPACED> struct alignas(8) TapCounter {
    FastDivmod spacing;
    Offset down, padding, width, low, high, is_dilated;

    DEVICE Offset operator()(Offset o) const {
        const Offset start = o * down - padding, from = larger(start, low);
        const Offset to = larger(smaller(start + width, high), from);
        if constexpr (!IS_SPACED) return to - from;
        const Offset bias = spacing.value - 1 - start * is_dilated;
        return spacing.quotient(to + bias) - spacing.quotient(from + bias);
    }
};

struct alignas(8) OneTap {
    DEVICE Offset operator()(Offset) const { return 1; }
};

// An input of the epilogue, or a source. Terms divide by it, so there it is never 0.
template <class T, class D, class H, class W> struct alignas(8) TapCount {
    D d;
    H h;
    W w;

    template <class At> DEVICE auto load(const At& at) const {
        return splat<At::SIZE>(T(d(at.d) * h(at.h) * w(at.w)));
    }

    template <int N> struct Cursor {
        const TapCount* count;

        DEVICE Vec<T, N> load(const Tap& tap) const {
            const Point<N, false> at = {{}, tap.d, tap.h, tap.w + tap.along_w};
            return splat<N>(larger(count->load(at)[0], T(1)));
        }
    };

    template <class At> DEVICE Cursor<At::SIZE> at(const At&) const { return {this}; }
};
