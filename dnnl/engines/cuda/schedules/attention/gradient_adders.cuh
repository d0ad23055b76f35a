// The ways in which the tiles of keys add up their shares of the queries' gradient.
//
// A warp has 16 queries, and takes their panels of 64 columns in turn. `load` says whether it has
// put earlier sums in the registers that the product will add to. `store` then takes them.
#pragma once
#include "include/arch/flag.cuh"
#include "schedules/attention/tma_tiles.cuh"

struct Share {
    Place at;
    f32* sums;  // of GradientTiles
    u32* turn;
    u32 number;  // of the tile of keys
    bool is_last;  // whether these queries see no later one
    u8* staging;  // the warp's own
};

// Calls `use` with each four of a thread's sums that lie within the head, and their offset.
template <int COLUMNS, class Use> DEVICE void for_each_four(f32 (&sums)[32], int panel, Use use) {
    PRAGMA_UNROLL for (int i = 0; i < 32; i += 4)
        if (64 * panel + 2 * i < COLUMNS)
            use(*reinterpret_cast<Vec<f32, 4>*>(sums + i), u64(threadIdx.x % WARP * 4) + WARP * i);
}

constexpr u32 PANEL_SUMS = 16 * 64;

// Atomically from registers. If IS_ORDERED, a tile waits for those before it. They were dealt out
// earlier, so their blocks are running.
template <int COLUMNS, bool IS_ORDERED> struct alignas(8) DirectAdder {
    static constexpr bool OWNS_HEADS = false;
    static constexpr u32 STAGING_BYTES = 0;

    static DEVICE bool load(f32 (&)[32], const Share& share, int panel) {
        if (IS_ORDERED && panel == 0) wait_for_count(share.turn, share.number);
        return false;
    }

    static DEVICE void store(f32 (&sums)[32], const Share& share, int panel) {
        for_each_four<COLUMNS>(sums, panel, [&](const Vec<f32, 4>& four, u64 offset) {
            red_add(share.sums + panel * PANEL_SUMS + offset, four);
        });
        if (!IS_ORDERED || 64 * (panel + 1) < COLUMNS) return;
        __syncwarp();
        if (threadIdx.x % WARP == 0) count_up(share.turn);
        __syncwarp();
    }
};

// Atomically by TMA, which keeps them out of the way of the consumers' reads of shared memory.
template <int COLUMNS> struct alignas(8) BulkAdder {
    static constexpr bool OWNS_HEADS = false;
    static constexpr u32 STAGING_BYTES = PANEL_SUMS * sizeof(f32);

    static DEVICE bool load(f32 (&)[32], const Share&, int) { return false; }

    static DEVICE void store(f32 (&sums)[32], const Share& share, int panel) {
        f32* const staged = reinterpret_cast<f32*>(share.staging);
        const u32 count = 16 * smaller(COLUMNS - 64 * panel, 64);
        wait_for_warps_stores();
        for_each_four<COLUMNS>(sums, panel, [&](const Vec<f32, 4>& four, u64 offset) {
            store_vec(staged + offset, four);
        });
        fence_proxy_async();
        __syncwarp();
        if (elect_one()) {
            bulk_add(share.sums + panel * PANEL_SUMS, staged, count * sizeof(f32));
            bulk_commit();
        }
        __syncwarp();
    }
};

// Where one block takes all of a head's keys. A thread reads back only what it wrote itself, and
// the last tile stores the gradient, so no kernel clears or rounds the sums.
template <int COLUMNS, class DiffQuery> struct OwningAdder {
    static constexpr bool OWNS_HEADS = true;
    static constexpr u32 STAGING_BYTES = DiffQuery::WARP_BYTES;
    DiffQuery diff_query;
    f32 scale;

    static DEVICE bool load(f32 (&sums)[32], const Share& share, int panel) {
        PRAGMA_UNROLL for (int i = 0; i < 32; ++i) sums[i] = 0;
        const f32* const earlier = share.sums + panel * PANEL_SUMS;
        if (share.number)
            for_each_four<COLUMNS>(sums, panel, [&](Vec<f32, 4>& four, u64 offset) {
                four = bit_cast<Vec<f32, 4>>(load_word<4>(earlier + offset));
            });
        wgmma_pin(sums);
        return true;
    }

    DEVICE void store(f32 (&sums)[32], const Share& share, int panel) const {
        if (share.is_last) {
            scale_rows(sums, {scale, scale});
            diff_query.store(sums, share.staging, share.at, 64 * panel);
        } else {
            for_each_four<COLUMNS>(sums, panel, [&](const Vec<f32, 4>& four, u64 offset) {
                store_vec(share.sums + panel * PANEL_SUMS + offset, four);
            });
        }
    }
};
