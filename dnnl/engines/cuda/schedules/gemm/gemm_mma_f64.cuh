// gemm_mma on the tensor cores for f64, for factors of f32 or f64.
#pragma once
#include "include/arch/dmma.cuh"
#include "include/arch/math.cuh"
#include "schedules/gemm/gemm_mma.cuh"

struct alignas(8) F64Product : DirectProduct {
    template <class Acc> using Running = f64;

    // The K that lane t of a quad takes for one part of a step. A sum does not care for their
    // order, and in this one a warp reads all the banks, whichever way a factor lies.
    template <class T> static DEVICE u32 k_of(u32 t, u32 part) {
        if constexpr (IS_SAME<T, f32>) return part / 2 * 8 + 2 * t + (part % 2 ^ t / 2);
        else return part / 4 * 16 + t / 2 * 8 + 2 * (part % 4 ^ t) + t % 2;
    }

    template <class T, class Staged> static DEVICE u32 place_of(u32 line) {
        return kept(Staged::offset(line + threadIdx.x % WARP / 4, k_of<T>(threadIdx.x % 4, 0)));
    }

    template <class A, class B, int DOWN, int ACROSS, class Sums, class StagedA, class StagedB>
    DEVICE void step(Sums& sums, State, StagedA a, StagedB b, u32 own_a, u32 own_b, Index) const {
        static_assert(IS_SAME<A, B> && StagedA::DEPTH % (IS_SAME<A, f32> ? 8 : 16) == 0);
        PRAGMA_UNROLL for (u32 part = 0; part < StagedA::DEPTH / 4; part += 2) {
            const u32 k[2] = {k_of<A>(0, part), k_of<A>(0, part + 1)};
            f64 x[DOWN][4];
            PRAGMA_UNROLL for (int i = 0; i < 4 * DOWN; ++i)
                x[i / 4][i % 4] = a.element(own_a, i / 4 * 16 + i % 2 * 8, k[i / 2 % 2]);
            PRAGMA_UNROLL for (int j = 0; j < ACROSS; ++j) {
                const f64 y[2] = {b.element(own_b, 8 * j, k[0]), b.element(own_b, 8 * j, k[1])};
                PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                    dmma(sums[i * ACROSS + j].data, x[i], y);
            }
        }
    }
};
