// A product for wgmma_mainloop.cuh, of factors that wgmma reads from the stages as they are.
#pragma once
#include "include/arch/wgmma_accumulator.cuh"
#include "schedules/gemm/wgmma_mainloop.cuh"

template <class Shape> struct SharedProduct {
    using A = typename Shape::Values;
    using B = typename Shape::Weights;
    using Acc = typename Shape::Acc;
    static constexpr int COLUMNS = Shape::COLUMNS;
    static constexpr bool COOPERATIVE = Shape::TEAM > 1;
    static constexpr u32 BYTES = 0;

    // A consumer's sums are DOWN by ACROSS results of one wgmma, each 64 by WIDTH. Those of fp8
    // are promoted: one result's at a time are Running, and then added to the Sums.
    static constexpr bool PROMOTES = IS_FP8<typename A::Type>;
    static constexpr int WIDTH = COLUMNS > (PROMOTES ? 192 : 256) ? COLUMNS / 2 : COLUMNS;
    static constexpr int DOWN = Shape::ROWS / Shape::TEAM / 64, ACROSS = COLUMNS / WIDTH;
    static_assert(DOWN * ACROSS <= 2);
    using Running = Accumulator<Acc, PROMOTES ? 1 : DOWN * ACROSS, WIDTH / 2>;
    using Sums = Vec<Acc, 4>[DOWN * COLUMNS / 8];

    static constexpr u32 left = 0;
    u32 consumer, top;

    DEVICE SharedProduct(u32 warp, u8*)
        : consumer(warp / (WARPGROUP / WARP)), top(COOPERATIVE ? consumer * DOWN * 64 : 0) {}

    DEVICE void begin() const {
        if (PROMOTES && consumer) let_other_multiply();
    }
    DEVICE void end() const {
        if (PROMOTES && !consumer) wait_to_multiply();  // or the last arrival would stay
    }
    static DEVICE void begin_tile(Running&) {}
    static DEVICE void read(const Running& running, Sums& sums) { running.read(sums); }

    // Starts the products of the i-th of a consumer's results, for so many PARTS of a step's four,
    // from `first` on.
    template <int INTO, int PARTS>
    DEVICE void start(Running& running, int i, u32 stage, u32 first, bool adds) const {
        const u32 row = top + i / ACROSS * 64, column = i % ACROSS * WIDTH;
        const u32 tiles = A::Shared::at(first_tile()).start + stage * (Shape::STAGE_BYTES / 16);
        const auto x = typename A::Shared{tiles} + row * SWIZZLE_ROW;
        const auto y = typename B::Shared{tiles} + Shape::A_BYTES;
        PRAGMA_UNROLL for (u32 k = 0; k < PARTS; ++k)
            running.template multiply<INTO>(x.part(first + k),
                                            (y + column * SWIZZLE_ROW).part(first + k),
                                            adds || first + k > 0);
    }

    // Starts a step, and only then waits for the last one, so that the tensor cores never rest.
    DEVICE void multiply(Running& running, u32 stage, bool adds) const {
        // ptxas takes up to 20 ms for each wgmma in the code, so the parts are a loop where the
        // other consumer hides its cycles. It would unroll one that ends at a count.
        constexpr int GROUPS = COOPERATIVE && !Shape::CATCHES_UP_SLOWLY ? 4 : 1;
        constexpr int PARTS = 4 / GROUPS;
        PRAGMA_NO_UNROLL for (u32 part = 0, rest = ALL<GROUPS>; rest; part += PARTS, rest /= 2) {
            if constexpr (GROUPS > 1) rest = opaque(rest);
            wgmma_fence();
            start<0, PARTS>(running, 0, stage, part, adds);
            if constexpr (DOWN * ACROSS == 2) start<1, PARTS>(running, 1, stage, part, adds);
            wgmma_commit();
        }
        wgmma_wait<GROUPS>();
    }

    // Tensor cores keep too few bits of a sum of fp8, so ordinary cores add up the steps'.
    template <class Release>
    DEVICE void multiply_and_promote(Sums& sums, Running& running, u32 stage,
                                     Release release) const {
        PRAGMA_UNROLL for (int i = 0; i < DOWN * ACROSS; ++i) {
            wait_to_multiply();
            wgmma_fence();
            start<0, 4>(running, i, stage, 0, false);
            wgmma_commit();
            let_other_multiply();
            wgmma_wait<0>();
            if (i == DOWN * ACROSS - 1) release();
            typename Running::Fragments part;
            running.read(part);
            PRAGMA_UNROLL for (int e = 0; e < WIDTH / 2; ++e)
                sums[i * WIDTH / 8 + e / 4][e % 4] += part[e / 4][e % 4];
        }
    }

    // Left alone, a team's consumers would share the tensor cores, and then both leave them idle.
    // With the fewest sums, taking turns costs more than that.
    static constexpr bool ALTERNATES = COOPERATIVE && DOWN * COLUMNS > 128;
    DEVICE void wait_to_multiply() const {
        if constexpr (ALTERNATES) named_barrier(1 + consumer, 2 * WARPGROUP);
    }
    DEVICE void let_other_multiply() const {
        if constexpr (ALTERNATES) named_barrier_arrive(2 - consumer, 2 * WARPGROUP);
    }
};
