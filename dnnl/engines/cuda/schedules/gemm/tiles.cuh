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

    // Every thread must call this. It says whether this block now holds the tile's whole sums.
    // The last of each FAN_IN blocks to finish adds up their sums, in an order that is fixed.
    template <class Acc, int WIDTH, int N>
    DEVICE bool join(const Tile& tile, Vec<Acc, WIDTH> (&sums)[N]) const {
        struct alignas(sizeof(Acc) * WIDTH) Slot { Vec<Acc, WIDTH> vec; };
        const u64 first = u64(tile.number * splits) * (N * THREADS) + threadIdx.x;
        Slot* const slots = static_cast<Slot*>(partials) + first;
        PRAGMA_NO_UNROLL for (u32 own = tile.split, apart = 1; apart < splits; apart *= FAN_IN) {
            Slot* const written = slots + own * (N * THREADS);
            PRAGMA_UNROLL for (int i = 0; i < N; ++i) {
                written[i * THREADS] = {sums[i]};
                sums[i] = {};
            }
            own -= own % (apart * FAN_IN);
            const u32 stop = smaller(own + apart * FAN_IN, splits);
            // No other group, at any level, has this split as its second.
            u32* const ticket = tickets + tile.number * splits + own + apart;
            const u32 size = (stop - own + apart - 1) / apart;
            if (size > 1 && !is_last_to_arrive(ticket, size)) return false;
            PRAGMA_NO_UNROLL for (u32 other = own; other < stop; other += apart) {
                const Slot* const read = slots + other * (N * THREADS);
                PRAGMA_UNROLL for (int i = 0; i < N; ++i) {
                    const Slot part = read[i * THREADS];
                    PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e) sums[i][e] += part.vec[e];
                }
            }
        }
        __syncthreads();  // shared memory is now the epilogue's
        return true;
    }
};
