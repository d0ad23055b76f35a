// A product for weight_only_mainloop.cuh on Hopper, where mma.sync is too slow for many rows.
//
// wgmma reads the rows' values itself, in the order of K. So each lane of a quad reads a whole
// chunk of weights, and picks its own.
#pragma once
#include "include/arch/wgmma_operands.cuh"
#include "schedules/gemm/weight_only_mainloop.cuh"

template <class Shape> struct WarpgroupProduct {
    using Weights = typename Shape::Weights;
    using Values = SharedMatrix<typename Shape::Values::Type, true, Shape::ROWS>;
    static constexpr int PAIRS = Weights::PAIRS, PARTS = Shape::DEPTH / 16 / Shape::GROUPS;
    static constexpr int OCTET_BYTES = 8 * Shape::StagedWeights::RUN_BYTES;
    static_assert(Shape::COLUMNS == THREADS);

    // As a Matrix's Staged, in the tiles of a SharedMatrix.
    struct StagedValues {
        static constexpr u32 LINES = Shape::ROWS, CHUNKS = Shape::DEPTH / 8;
        static constexpr u32 RUN_BYTES = SWIZZLE_ROW;
        u8* first;

        DEVICE u8* chunk(u32 base, u32 run, u32 number) const {
            return first + (number / 8 * LINES + base + run) * RUN_BYTES + (number ^ run) % 8 * 16;
        }
    };

    typename Shape::Reader table;
    Values values;
    u32 weights;

    static DEVICE u8* first_byte() { return first_tile(); }
    static DEVICE void publish() { fence_proxy_async(); }
    static DEVICE u32 row_of(u32 n) { return n; }

    DEVICE WarpgroupProduct(StagedValues a, typename Shape::StagedWeights b,
                            const GroupEntry* entries, u32 column, u32, u32)
        : table(entries), values(Values::at(a.first)),
          weights(kept(shared_address(b.chunk(column, threadIdx.x % WARP / 4, 0)))) {}

    // One half of the warp's columns is multiplied while the other is decompressed. Scales multiply
    // a group's f32 sums, so no weight is rounded by them.
    template <class Refill>
    DEVICE void multiply(typename Shape::Sums& sums, u32 stage, u32 entry, Refill refill) const {
        const Values own = values + stage;
        PRAGMA_UNROLL for (int group = 0; group < Shape::GROUPS; ++group) {
            const auto shifts = table.shifts(entry + group);
            u32 held[2][PARTS][4];
            f32 unscaled[2][Shape::ROWS / 2];
            PRAGMA_UNROLL for (int half = 0; half < 2; ++half) {
                PRAGMA_UNROLL for (int i = 0; i < 4 * PARTS; ++i) {
                    const int j = 2 * half + i % 2, pair = 2 * group * PARTS + i / 2;
                    const u8* chunk = swizzled_sum(weights + stage, pair / PAIRS * 16);
                    const auto words = load_word<16>(chunk + j * OCTET_BYTES);
                    held[half][i / 4][i % 4] = Weights::neighbours(
                        bit_cast<Vec<u32, 4>>(words), pair % PAIRS, threadIdx.x % 4, shifts[j]);
                }
                wgmma_pin(held[half]);
                wgmma_fence();
                PRAGMA_UNROLL for (int k = 0; k < PARTS; ++k)
                    wgmma(unscaled[half], held[half][k], own.part(group * PARTS + k), k > 0);
                wgmma_commit();
            }
            if (group == 0) refill();
            const auto scales = table.scales(entry + group);
            PRAGMA_UNROLL for (int half = 0; half < 2; ++half) {
                half ? wgmma_wait<0>() : wgmma_wait<1>();
                wgmma_pin(unscaled[half]);
                PRAGMA_UNROLL for (int i = 0; i < Shape::ROWS / 2; ++i)
                    sums[i / 4][half][i % 4] += unscaled[half][i] * scales[2 * half + i / 2 % 2];
            }
        }
    }
};
