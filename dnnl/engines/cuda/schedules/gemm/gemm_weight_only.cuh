// gemm_mma on 16-bit rows and narrower weights, which are decompressed in registers.
//
// A sum does not care for the order of K. So of each 32, a lane takes 8 that lie together, and the
// weights need no order but their own.
#pragma once
#include "include/arch/pairs.cuh"
#include "schedules/gemm/gemm_mma.cuh"
#include "schedules/gemm/groups.cuh"

// Eight weights less their zero point, as pairs of T. Pair i is weights i and i + 4, since one mask
// then takes both out of eight nibbles.
template <class T, class W, bool SHIFTED>
DEVICE Vec<u32, 4> decompressed(const u8* weights, f32 zero_point) {
    if constexpr (IS_SAME<W, s4> || IS_SAME<W, u4>) {
        // In a power of two whose last bit is worth 1, setting bits adds their number.
        constexpr u32 POWER = IS_SAME<T, f16> ? 0x64006400 : 0x43004300;
        constexpr u32 BIAS = IS_SAME<W, s4> ? 0x88888888 : 0, NIBBLES = 0x000f000f;
        const u32 word = load_word<4>(weights) ^ BIAS;
        const u32 shift = rounded_pair<T>(zero_point, zero_point);
        return generated<4>([&](int i) {
            const u32 raised = select_bits(NIBBLES, word >> 4 * i, POWER);
            const u32 pair = pair_sub<T>(raised, POWER | (BIAS & NIBBLES));
            return SHIFTED ? pair_sub<T>(pair, shift) : pair;
        });
    } else {
        const auto weight = [&](int e) {
            if constexpr (IS_SAME<W, f4_e2m1>) {
                return widen(W{u8(load_word<4>(weights) >> 4 * e & 15)});
            } else if constexpr (IS_INTEGER<W>) {
                // The same way in f32, as the instruction that converts an integer is slow.
                constexpr u32 POWER = 0x4b000000, BIAS = IS_SAME<W, s8> ? 0x80808080 : 0;
                const u32 word = bit_cast<Vec<u32, 2>>(load_word<8>(weights))[e / 4] ^ BIAS;
                const u32 raised = __byte_perm(word, POWER, 0x7650 + e % 4);
                return bit_cast<f32>(raised) - bit_cast<f32>(POWER | (BIAS & 0xff));
            } else {
                return fast_widen(bit_cast<Vec<W, 8>>(load_word<8>(weights))[e]);
            }
        };
        const f32 shift = SHIFTED ? zero_point : 0;
        return generated<4>([&](int i) {
            return rounded_pair<T>(weight(i) - shift, weight(i + 4) - shift);
        });
    }
}

// `coefficients` are the weights' scale and zero point. Scales multiply a group's f32 sums, so no
// weight is rounded by them. A warp has 32 columns.
template <bool SCALED, bool SHIFTED, class Coefficients> struct alignas(8) WeightOnlyProduct {
    static constexpr int GROUP = Coefficients::GROUP, DEPTH = GROUP * Coefficients::GROUPS;
    using State = typename Coefficients::Loaded;
    Coefficients coefficients;

    // Neighbouring quads read rows four apart, which the swizzle puts in different banks.
    static DEVICE u32 row_of(u32 quad) { return quad / 2 + quad % 2 * 4; }

    DEVICE State load(const Tile& tile, u32, u32 column, Index k) const {
        return coefficients.load(tile.batch, tile.column + column, k);
    }

    template <class T, class W, int DOWN, int ACROSS, class StagedA, class StagedB>
    DEVICE void step(Vec<f32, 4> (&sums)[DOWN * 4], const State& state, StagedA a, StagedB b,
                     u32 row, u32 column, Index k) const {
        const u32 quad = threadIdx.x % WARP / 4, rank = threadIdx.x % 4;
        PRAGMA_UNROLL for (int group = 0; group < Coefficients::GROUPS; ++group) {
            if (!coefficients.has(group, k)) break;
            const auto own = coefficients.own(state, group);
            const auto zero_points = generated<4>([&](int j) {
                return SHIFTED ? __shfl_sync(~0u, get<1>(own), 8 * j + quad) : 0.f;
            });
            Vec<f32, 4> unscaled[DOWN * 4] = {};
            auto& totals = SCALED ? unscaled : sums;
            PRAGMA_UNROLL for (int first = 0; first < GROUP; first += 32) {
                const u32 eighth = (group * GROUP + first) / 8 + rank;
                const u32 byte = eighth * (16 * StagedB::CHUNKS * 8 / DEPTH);
                const auto y = generated<4>([&](int j) {
                    const u8* weights = b.chunk(column + 8 * j, quad, byte / 16) + byte % 16;
                    return decompressed<T, W, SHIFTED>(weights, zero_points[j]);
                });
                PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
                    const auto top = paired(a.chunk(row + 16 * i, row_of(quad), eighth));
                    const auto bottom = paired(a.chunk(row + 16 * i + 8, row_of(quad), eighth));
                    PRAGMA_UNROLL for (int p = 0; p < 4; p += 2) {
                        const u32 x[4] = {top[p], bottom[p], top[p + 1], bottom[p + 1]};
                        PRAGMA_UNROLL for (int j = 0; j < 4; ++j)
                            mma<T, T>(totals[4 * i + j].data, x, {y[j][p], y[j][p + 1]});
                    }
                }
            }
            if constexpr (SCALED)
                add_scaled<DOWN, 4>(sums, unscaled, splat<2 * DOWN>(1.f), get<0>(own));
        }
    }

    // Eight values of a row, paired as the weights are.
    static DEVICE Vec<u32, 4> paired(const u8* chunk) {
        const auto words = bit_cast<Vec<u32, 4>>(load_word<16>(chunk));
        return generated<4>([&](int i) {
            return __byte_perm(words[i / 2], words[i / 2 + 2], i % 2 ? 0x7632 : 0x5410);
        });
    }
};
