// gemm_mma on factors whose scales vary along K. Tensor cores add up each group's products as they
// are, and ordinary cores scale that sum. A warp has up to 32 rows and 32 columns.
#pragma once
#include "schedules/gemm/gemm_mma.cuh"
#include "schedules/gemm/groups.cuh"

template <class ScalesA, class ScalesB> struct alignas(8) BlockScaledProduct : DirectProduct {
    ScalesA scales_a;
    ScalesB scales_b;

    struct State {
        typename ScalesA::Loaded a;
        typename ScalesB::Loaded b;
    };

    DEVICE State load(const Tile& tile, u32 row, u32 column, Index k) const {
        return {scales_a.load(tile.batch, tile.row + row, k),
                scales_b.load(tile.batch, tile.column + column, k)};
    }

    template <class A, class B, int DOWN, int ACROSS, class StagedA, class StagedB>
    DEVICE void step(Vec<f32, 4> (&sums)[DOWN * ACROSS], const State& state, StagedA a, StagedB b,
                     u32 row, u32 column, Index k) const {
        constexpr int SLICES = DirectProduct::SLICES / ScalesA::GROUPS;
        PRAGMA_UNROLL for (int group = 0; group < ScalesA::GROUPS; ++group) {
            if (!scales_a.has(group, k)) break;
            Vec<decltype(widen(A{})), 4> unscaled[DOWN * ACROSS] = {};
            PRAGMA_UNROLL for (int slice = group * SLICES; slice < (group + 1) * SLICES; ++slice)
                DirectProduct::multiply<A, B, DOWN, ACROSS>(unscaled, a, b, row, column, slice);
            const f32 own = scales_a.own(state.a, group);
            const auto row_scales = generated<2 * DOWN>([&](int r) {
                return __shfl_sync(~0u, own, 8 * r + threadIdx.x % WARP / 4);
            });
            add_scaled<DOWN, ACROSS>(sums, unscaled, row_scales, scales_b.own(state.b, group));
        }
    }
};
