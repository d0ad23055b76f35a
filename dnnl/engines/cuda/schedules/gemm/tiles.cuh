// Gives each block a tile of results and a range of K, and joins the blocks that share a tile.
#pragma once
#include "include/indexing.cuh"
#include "include/ticket.cuh"

// Everything but `number` and `split` counts elements.
struct Tile {
    Index number, split, batch, row, column, k, k_stop;
};

// Tiles are numbered down the columns of a band of some rows of them, so that blocks which run
// together share both operands in L2. The first `whole` take all of K, and the others are split.
template <int TILE_ROWS, int TILE_COLUMNS, int TILE_DEPTH, int FAN_IN>
struct alignas(8) Tiles {
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = TILE_DEPTH;
    static_assert((FAN_IN & (FAN_IN - 1)) == 0);
    void* partials;
    u32* tickets;
    FastDivmod others, per_batch, per_band, height, last_height;
    Index whole, last_band, split_depth, depth;
    u32 splits;

    template <bool MAY_SPLIT = true> DEVICE Tile of_block(Index block) const {
        const bool is_whole = !MAY_SPLIT || block < whole;
        const Index split = is_whole ? 0 : others.quotient(block - whole), k = split * split_depth;
        const Index number = block - split * others.value, in_batch = per_batch.remainder(number);
        const Index band = per_band.quotient(in_batch), in_band = per_band.remainder(in_batch);
        const FastDivmod own = band == last_band ? FastDivmod(last_height) : FastDivmod(height);
        const Index row = band * height.value + own.remainder(in_band);
        const Index column = own.quotient(in_band);
        return {number, split, per_batch.quotient(number), row * ROWS, column * COLUMNS, k,
                is_whole ? depth : smaller(k + split_depth, depth)};
    }

    // A tile's sums lie with some `teams`: one block, or warps. Every thread of a team must call
    // this. It says whether the team now holds its sums over all of K.
    // The last of each FAN_IN splits to finish adds up their sums, in an order that is fixed.
    template <int TEAM = THREADS, class Acc, int WIDTH, int N>
    DEVICE bool join(const Tile& tile, Vec<Acc, WIDTH> (&sums)[N], u32 team = 0,
                     u32 teams = 1) const {
        struct alignas(sizeof(Acc) * WIDTH) Slot { Vec<Acc, WIDTH> vec; };
        const u32 count = tile.number < whole ? 1 : splits;
        PRAGMA_NO_UNROLL for (u32 own = tile.split, apart = 1; apart < count; apart *= FAN_IN) {
            const u32 first = (u32(tile.number - whole) * teams + team) * count;
            const u32 start = own & (0 - apart * FAN_IN);
            const u32 stop = smaller(start + apart * FAN_IN, count);
            if (start + apart >= stop) continue;
            Slot* const slots = static_cast<Slot*>(partials) + u64(first) * (N * TEAM);
            Slot* const written = slots + own * (N * TEAM) + threadIdx.x % TEAM;
            PRAGMA_UNROLL for (int i = 0; i < N; ++i) written[i * TEAM] = {sums[i]};
            // No other group, at any level, has this split as its second.
            u32* const ticket = tickets + first + start + apart;
            u32 size = 2;
            PRAGMA_UNROLL for (u32 i = 2; i < FAN_IN; ++i) size += start + i * apart < stop;
            if (TEAM == WARP ? !is_last_warp_to_arrive(ticket, size)
                             : !is_last_to_arrive(ticket, size))
                return false;
            // The first two commute, so either need not read its own sums back.
            const bool keeps = own <= start + apart;
            if (!keeps) PRAGMA_UNROLL for (auto& each : sums) each = splat<WIDTH>(Acc(-0.0));
            PRAGMA_NO_UNROLL for (u32 other = start; other < stop; other += apart) {
                if (keeps && other == own) continue;
                const Slot* const read = slots + other * (N * TEAM) + threadIdx.x % TEAM;
                PRAGMA_UNROLL for (int i = 0; i < N; ++i) {
                    const Slot part = read[i * TEAM];
                    PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e) sums[i][e] += part.vec[e];
                }
            }
            own = start;
        }
        if constexpr (TEAM > WARP) __syncthreads();  // shared memory is now the epilogue's
        return true;
    }
};
