// Blocks of a cluster that have neighbouring tiles. Those in a row share their tile of a, and those
// in a column that of b: each loads a part of it, for all of them.
#pragma once
#include "include/base.cuh"

// A block's `number` among those that share a tile, and a bit for each of their ranks, or 0.
struct Sharers {
    u32 number, ranks;
};

// A group's blocks are numbered down its columns. A cluster is one group, or two that split K.
// Unless IS_ON, a group is one block.
template <bool IS_ON> struct alignas(8) Multicast {
    static constexpr bool SHARES = IS_ON;
    u32 log_down, log_across, cluster;
    u32 row_ranks, column_ranks;  // as in Sharers, for the cluster's first row and column

    DEVICE u32 down() const { return IS_ON ? 1 << log_down : 1; }
    DEVICE u32 across() const { return IS_ON ? 1 << log_across : 1; }
    DEVICE u32 size() const { return down() * across(); }
    DEVICE u32 group() const { return IS_ON ? blockIdx.x >> (log_down + log_across) : blockIdx.x; }
    DEVICE u32 in_group() const { return blockIdx.x & (size() - 1); }
    DEVICE u32 rank() const { return blockIdx.x & (cluster - 1); }

    DEVICE Sharers of_a() const {
        if constexpr (!IS_ON) return {};
        return {in_group() >> log_down, row_ranks << (rank() & ~(size() - down()))};
    }
    DEVICE Sharers of_b() const {
        if constexpr (!IS_ON) return {};
        return {blockIdx.x & (down() - 1), column_ranks << (rank() & ~(down() - 1))};
    }

    // A bit for the rank of each block of the group.
    DEVICE u32 ranks() const { return ((1 << size()) - 1) << (rank() & ~(size() - 1)); }
};
