// Gives each block a tile of results and a range of K, and joins the blocks that share a tile.
#pragma once
#include "include/indexing.cuh"
#include "include/ticket.cuh"

// Everything but `number` and `split` counts elements.
struct Tile {
    Index number, split, batch, row, column, k, k_stop;
};

// Tiles are numbered down the columns of a band of BAND rows of them, so that blocks which run
// together share both operands in L2.
template <int TILE_ROWS, int TILE_COLUMNS, int TILE_DEPTH, int BAND, int FAN_IN>
struct alignas(8) Tiles {
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = TILE_DEPTH;
    void* partials;
    u32* tickets;
    FastDivmod count, per_batch, per_band;
    Index down, split_depth, depth;
    u32 splits;

    DEVICE Tile of_block(Index block) const {
        const Index number = count.remainder(block), split = count.quotient(block);
        const Index in_batch = per_batch.remainder(number);
        const Index top = per_band.quotient(in_batch) * BAND, k = split * split_depth;
        const u32 in_band = per_band.remainder(in_batch), height = smaller<Index>(down - top, BAND);
        return {number, split, per_batch.quotient(number), (top + in_band % height) * ROWS,
                Index(in_band / height) * COLUMNS, k, smaller(k + split_depth, depth)};
    }

    // Every thread must call this. It says whether its N `sum(i)` are now the tile's whole sums.
    // The last of each FAN_IN blocks to finish adds up their sums, in an order that is fixed.
    template <int N, class SumAt> DEVICE bool join(const Tile& tile, SumAt sum) const {
        using Acc = decltype(+sum(0));
        constexpr int WIDTH = 16 / sizeof(Acc);
        const auto slot = [&](u32 split, int i) {
            const u64 first = u64(tile.number * splits + split) * (N * THREADS);
            return static_cast<Acc*>(partials) + first + i * THREADS + threadIdx.x * WIDTH;
        };
        PRAGMA_NO_UNROLL for (u32 own = tile.split, apart = 1; apart < splits; apart *= FAN_IN) {
            PRAGMA_UNROLL for (int i = 0; i < N; i += WIDTH)
                store_vec(slot(own, i), generated<WIDTH>([&](int e) { return sum(i + e); }));
            own -= own % (apart * FAN_IN);
            const u32 stop = smaller(own + apart * FAN_IN, splits);
            if (own + apart >= stop) continue;
            // No other group, at any level, has this split as its second.
            u32* const ticket = tickets + tile.number * splits + own + apart;
            if (!is_last_to_arrive(ticket, (stop - own + apart - 1) / apart)) return false;
            PRAGMA_UNROLL for (int i = 0; i < N; ++i) sum(i) = 0;
            PRAGMA_NO_UNROLL for (u32 other = own; other < stop; other += apart) {
                PRAGMA_UNROLL for (int i = 0; i < N; i += WIDTH) {
                    const auto part = bit_cast<Vec<Acc, WIDTH>>(load_word<WIDTH>(slot(other, i)));
                    PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e) sum(i + e) += part[e];
                }
            }
        }
        __syncthreads();  // shared memory is now the epilogue's
        return true;
    }
};
