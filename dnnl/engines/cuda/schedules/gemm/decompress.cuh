// Turns a word of narrow weights W into pairs of the 16-bit float T, less their zero point.
#pragma once
#include "include/arch/minifloats.cuh"
#include "include/arch/memory.cuh"
#include "include/arch/pairs.cuh"
#include "include/convert.cuh"

// Setting the low bits of a power of two whose last bit is worth 1 adds their number to it, which
// is quicker than converting an integer. With FOLDS, T holds that offset plus any zero point.
template <class T, class W, bool FOLDS> struct Decompress {
    static constexpr bool IS_INT4 = IS_SAME<W, s4> || IS_SAME<W, u4>;
    static constexpr int PAIRS = IS_INT4 || IS_SAME<W, f4_e2m1> ? 4 : 2;
    // u4 counts up from below a negative power, which leaves bf16 room for a zero point of u8.
    static constexpr u32 POWER = (IS_SAME<T, f16> ? 0x6400 : 0x4300) | IS_SAME<W, u4> << 15;
    static constexpr u32 OFFSET = (POWER | (IS_SAME<W, u4> ? 15 : 8)) * 0x10001;

    // The form in which `pairs` takes a zero point.
    static DEVICE u32 shift_of(f32 zero_point) {
        if constexpr (!IS_INT4) return bit_cast<u32>(zero_point);
        const f32 shift = FOLDS ? widen(T{u16(OFFSET)}) + zero_point : zero_point;
        return rounded_pair<T>(shift, shift);
    }

    // Of eight nibbles, pair i is i and i + 4, which one mask takes out. Bytes pair in order.
    static DEVICE Vec<u32, PAIRS> pairs(u32 word, u32 shift) {
        return generated<PAIRS>([&](int i) {
            if constexpr (IS_INT4) return of_nibbles(word >> 4 * i, shift);
            else return PAIRS == 4 ? of(word, i, i + 4, shift) : of(word, 2 * i, 2 * i + 1, shift);
        });
    }

    // Weights 8i + 2 rank and the next, of a chunk.
    static DEVICE u32 neighbours(const Vec<u32, 4>& chunk, int i, u32 rank, u32 shift) {
        if constexpr (PAIRS == 2) {
            return of(__byte_perm(chunk[2 * i], chunk[2 * i + 1], 0x10 + 0x22 * rank), 0, 1, shift);
        } else {
            const u32 byte = __byte_perm(chunk[i], 0, 0x4440 + rank);
            if constexpr (IS_INT4) return of_nibbles(byte * 0x1001, shift);
            else return of(byte, 0, 1, shift);
        }
    }

    // The lowest nibble of each half.
    static DEVICE u32 of_nibbles(u32 word, u32 shift) {
        const u32 raised = and_xor(word, 0x000f000f, OFFSET);
        return pair_sub<T>(FOLDS ? raised : pair_sub<T>(raised, OFFSET), shift);
    }

    static DEVICE u32 of(u32 word, int low, int high, u32 shift) {
        const f32 zero_point = bit_cast<f32>(shift);
        return rounded_pair<T>(one(word, low) - zero_point, one(word, high) - zero_point);
    }

    static DEVICE f32 one(u32 word, int e) {
        if constexpr (IS_SAME<W, f4_e2m1>) {
            return widen(W{u8(word >> 4 * e & 15)});
        } else if constexpr (IS_INTEGER<W>) {
            constexpr u32 WHOLE = 0x4b000000, BIAS = IS_SAME<W, s8> ? 0x80808080 : 0;
            const u32 raised = __byte_perm(word ^ BIAS, WHOLE, 0x7650 + e);
            return bit_cast<f32>(raised) - bit_cast<f32>(WHOLE | (BIAS & 0xff));
        } else {
            return fast_widen(W{u8(word >> 8 * e)});
        }
    }

    // The values of a row that go with one word of weights, as `pairs` pairs those.
    static DEVICE Vec<u32, PAIRS> paired(const u8* values) {
        const auto words = bit_cast<Vec<u32, PAIRS>>(load_word<4 * PAIRS>(values));
        if constexpr (PAIRS == 2) return words;
        else return generated<4>([&](int i) {
            return __byte_perm(words[i / 2], words[i / 2 + 2], i % 2 ? 0x7632 : 0x5410);
        });
    }
};
