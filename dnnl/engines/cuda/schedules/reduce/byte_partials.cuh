// A thread's sums, sums of squares or extremes of bytes, which it takes a word at a time. Element
// by element, it would have too few instructions to keep up with memory.
#pragma once
#include "include/arch/integer_simd.cuh"

enum ByteReduction { NOT_BYTES, BYTE_SUM, BYTE_SQUARES, BYTE_MAX, BYTE_MIN };

// With fewer SLOTS than a chunk has bytes, any byte may go to any of them.
template <ByteReduction KIND, class T, int SLOTS> struct BytePartials {
    static constexpr bool IS_SUM = KIND == BYTE_SUM || KIND == BYTE_SQUARES;
    // Flipping these bits makes any extreme an unsigned maximum, so that 0 is every identity.
    static constexpr u32 FLIP = IS_SUM ? 0 : (KIND == BYTE_MIN) * 0xff ^ IS_SAME<T, s8> * 0x80;
    // Sums, or else each maximum in the high byte of a half, whose low byte only breaks ties.
    Vec<u32, IS_SUM ? SLOTS : SLOTS / 2> totals = {};

    // Of the bytes in the mask, which unless RAGGED has all or none.
    template <bool RAGGED, int WORDS> DEVICE void add(Vec<u32, WORDS> words, u32 mask) {
        PRAGMA_UNROLL for (u32& word : words.data)
            word = RAGGED || mask ? word ^ FLIP * 0x01010101 : 0;
        if (RAGGED && mask != ALL<4 * WORDS>) {
            PRAGMA_UNROLL for (int i = 0; i < WORDS; ++i)
                words[i] &= ((mask >> 4 * i & 15) * 0x00204081 & 0x01010101) * 0xff;
        }
        PRAGMA_UNROLL for (int i = 0; i < WORDS; ++i) {
            if constexpr (!IS_SUM) {
                u32* const pair = totals.data + 2 * i % (SLOTS / 2);
                pair[0] = max_u16x2(pair[0], words[i] << 8);
                pair[1] = max_u16x2(pair[1], words[i]);
            } else if constexpr (SLOTS < 4 * WORDS) {
                totals[i % SLOTS] = plus(totals[i % SLOTS], words[i], 0x01010101);
            } else {
                PRAGMA_UNROLL for (int e = 0; e < 4; ++e)
                    totals[4 * i + e] = plus(totals[4 * i + e], words[i], 1 << 8 * e);
            }
        }
    }

    // Adds the terms of those bytes that are 1 in `ones`.
    static DEVICE s32 plus(s32 total, u32 word, u32 ones) {
        if constexpr (KIND == BYTE_SUM) return dp4a<T>(word, ones, total);
        else return dp4a<T, T>(word, word & ones * 0xff, total);
    }

    DEVICE Vec<s32, SLOTS> unpack() const {
        return generated<SLOTS>([&](int e) -> s32 {
            if constexpr (IS_SUM) return totals[e];
            else return T(totals[e / 4 * 2 + e % 2] >> (e / 2 % 2 * 16 + 8) ^ FLIP);
        });
    }
};
