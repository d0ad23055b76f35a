// A product for weight_only_mainloop.cuh, by mma.sync.
//
// A sum does not care for the order of K. So a lane takes a word of weights as it lies, and pairs
// the rows' values to match.
#pragma once
#include "schedules/gemm/weight_only_mainloop.cuh"

template <class Shape> struct WarpProduct {
    using Weights = typename Shape::Weights;
    using T = typename Shape::Values::Type;
    using StagedValues = typename Shape::Values::template Staged<Shape::ROWS, Shape::DEPTH>;
    static constexpr int PAIRS = Weights::PAIRS, OCTETS = Shape::ROWS / 8;
    static constexpr int OCTET_BYTES = 8 * StagedValues::RUN_BYTES;
    static constexpr int TOGETHER = OCTETS > 1 ? 2 : 1;  // octets, whose products interleave
    // A span is a group, or else a chunk, whose two groups lie in the halves of a quad.
    static constexpr int PARTS = Shape::GROUPS > 4 ? 2 : 1, CHUNKS = 4 * PARTS / Shape::GROUPS;
    using Span = Vec<u32, PAIRS>[CHUNKS][4];

    typename Shape::Reader table;
    u32 weights, values, rows;  // the first two are where the lane reads the first stage

    static DEVICE u8* first_byte() { return shared_memory; }
    static DEVICE void publish() {}
    // The row of an octet that is mma's column `n`. Neighbours then read different banks.
    static DEVICE u32 row_of(u32 n) { return n % 2 * 4 + (n & 2) + n / 4; }

    DEVICE WarpProduct(StagedValues a, typename Shape::StagedWeights b, const GroupEntry* entries,
                       u32 column, u32 slice, u32 rows)
        : table(entries), rows(rows) {
        const u32 lane = threadIdx.x % WARP, byte = (16 * slice + lane % 4) * 4 * PAIRS;
        const u8* const chunk = a.chunk(0, smaller(row_of(lane / 4), rows - 1), byte / 16);
        weights = kept(shared_address(b.chunk(column, lane, 4 * slice)));
        values = kept(shared_address(chunk + byte % 16));
    }

    // `stage` counts bytes, and `entry` is the step's first in the table. It calls `refill` once.
    template <class Refill>
    DEVICE void multiply(typename Shape::Sums& sums, u32 stage, u32 entry, Refill refill) const {
        refill();
        const u32 own_part = threadIdx.x % 4 / 2 % PARTS;
        PRAGMA_UNROLL for (int first = 0; first < 4; first += CHUNKS, entry += PARTS) {
            const auto shifts = table.shifts(entry + own_part);
            Span span;
            PRAGMA_UNROLL for (int c = 0; c < CHUNKS; ++c) {
                u32 words[4];
                ldmatrix<4, false>(words, swizzled_sum(weights + stage, (first + c) * 16));
                PRAGMA_UNROLL for (int j = 0; j < 4; ++j)
                    span[c][j] = Weights::pairs(words[j], shifts[j]);
            }
            PRAGMA_UNROLL for (int top = 0; top < OCTETS; top += TOGETHER) {
                if (top && 8 * top >= rows) break;
                const u32 own = values + stage + top * OCTET_BYTES;
                if constexpr (!Shape::SCALED) add_products(sums + top, span, own, first, true);
                PRAGMA_UNROLL for (int part = 0; part < Shape::SCALED * PARTS; ++part) {
                    Vec<f32, 4> unscaled[TOGETHER][2] = {};
                    add_products(unscaled, span, own, first, part == own_part);
                    const auto scales = table.scales(entry + part);
                    PRAGMA_UNROLL for (int i = 0; i < TOGETHER * 8; ++i)
                        sums[top + i / 8][i / 4 % 2][i % 4] +=
                            unscaled[i / 8][i / 4 % 2][i % 4] * scales[i / 2 % 4];
                }
            }
        }
    }

    // Of the span from the `first` chunk on, and of the lanes where it `counts`.
    static DEVICE void add_products(Vec<f32, 4> (*sums)[2], const Span& span, u32 values, int first,
                                    bool counts) {
        PRAGMA_UNROLL for (int i = 0; i < CHUNKS * TOGETHER; ++i) {
            const int c = i / TOGETHER, octet = i % TOGETHER;
            const u8* own = swizzled_sum(values, (first + c) * 16 * PAIRS + octet * OCTET_BYTES);
            const auto x = or_else(Weights::paired(own), counts ? ALL<PAIRS> : 0);
            PRAGMA_UNROLL for (int p = 0; p < PAIRS; p += 2) {
                PRAGMA_UNROLL for (int half = 0; half < 2; ++half) {
                    const auto &low = span[c][2 * half], &high = span[c][2 * half + 1];
                    mma<T, T>(sums[octet][half].data, {low[p], high[p], low[p + 1], high[p + 1]},
                              {x[p], x[p + 1]});
                }
            }
        }
    }
};
