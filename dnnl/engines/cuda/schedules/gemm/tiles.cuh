// Gives each block a tile of results and a range of K, and joins the blocks that share a tile.
#pragma once
#include "include/indexing.cuh"
#include "include/ticket.cuh"

template <class T, int N> struct alignas(sizeof(T) * N) AlignedVec {
    Vec<T, N> vec;

    DEVICE void operator+=(AlignedVec other) {
        PRAGMA_UNROLL for (int e = 0; e < N; ++e) vec[e] += other.vec[e];
    }
};

// Shares out the numbers below N among a block's threads, which each take a few at once.
template <int N, class F> DEVICE void each_of(F f) {
    constexpr int UNROLL = N < 4 * THREADS ? (N + THREADS - 1) / THREADS : 4;
    static_assert(N < THREADS || N % (UNROLL * THREADS) == 0);
    PRAGMA_NO_UNROLL for (u32 first = threadIdx.x; first < N; first += UNROLL * THREADS)
        PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) f(first + u * THREADS);
}

// Everything but `number` and `split` counts elements.
struct Tile {
    Index number, split, batch, row, column, k, k_stop;
};

// Where the splits of a tile add up their sums. In a cluster there are two, which are neighbours.
enum SplitK { NEVER, IN_MEMORY, IN_CLUSTER };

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

    DEVICE bool is_split(Index block) const { return splits > 1 && block >= whole; }

    template <SplitK SPLIT_K = IN_MEMORY> DEVICE Tile of_block(Index block) const {
        const bool is_whole =
            SPLIT_K == IN_MEMORY ? block < whole : SPLIT_K == NEVER || !is_split(block);
        Index split = 0, number = block;
        if (!is_whole) {
            split = SPLIT_K == IN_CLUSTER ? block % 2 : others.quotient(block - whole);
            number = SPLIT_K == IN_CLUSTER ? (block + whole) / 2 : block - split * others.value;
        }
        const Index k = split * split_depth, in_batch = per_batch.remainder(number);
        const Index band = per_band.quotient(in_batch), in_band = per_band.remainder(in_batch);
        const FastDivmod own = band == last_band ? FastDivmod(last_height) : FastDivmod(height);
        const Index row = band * height.value + own.remainder(in_band);
        const Index column = own.quotient(in_band);
        return {number, split, per_batch.quotient(number), row * ROWS, column * COLUMNS, k,
                is_whole ? depth : smaller(k + split_depth, depth)};
    }

    // A tile's sums lie with some `teams`: one block, or warps. Every thread of a team must call
    // this. It says whether the team now holds its sums over all of K.
    template <int TEAM = THREADS, class Acc, int WIDTH, int N>
    DEVICE bool join(const Tile& tile, Vec<Acc, WIDTH> (&sums)[N], u32 team = 0,
                     u32 teams = 1) const {
        // A slot is one access, so that a warp writes whole sectors.
        constexpr int SLOT = WIDTH * sizeof(Acc) > 16 ? 16 / sizeof(Acc) : WIDTH;
        constexpr int SLOTS = N * WIDTH / SLOT;
        using Slot = AlignedVec<Acc, SLOT>;
        const auto sum = [&](int slot, int e) -> Acc& {
            return sums[slot * SLOT / WIDTH][slot * SLOT % WIDTH + e];
        };
        const auto slots_of = [&](u32 part) {
            return static_cast<Slot*>(partials) + u64(part) * (SLOTS * TEAM) + threadIdx.x % TEAM;
        };
        const auto write = [&](u32 part) {
            Slot* const slots = slots_of(part);
            PRAGMA_UNROLL for (int i = 0; i < SLOTS; ++i) {
                Slot own;
                PRAGMA_UNROLL for (int e = 0; e < SLOT; ++e) own.vec[e] = sum(i, e);
                slots[i * TEAM] = own;
            }
        };
        const auto add = [&](u32 start, u32 stop, u32 apart) {
            PRAGMA_UNROLL for (auto& each : sums) each = splat<WIDTH>(Acc(-0.0));
            // Each turn waits for L2, so it loads as many parts as fit a few registers.
            constexpr u32 PARTS = sizeof sums <= 64 ? 4 : sizeof sums <= 128 ? 2 : 1;
            PRAGMA_NO_UNROLL for (u32 first = start; first < stop; first += PARTS * apart) {
                PRAGMA_UNROLL for (u32 p = 0, other = first; p < PARTS; ++p, other += apart) {
                    const bool exists = p == 0 || other < stop;
                    const Slot* const slots = slots_of(exists ? other : first);
                    PRAGMA_UNROLL for (int i = 0; i < SLOTS; ++i) {
                        const Slot part = slots[i * TEAM];
                        PRAGMA_UNROLL for (int e = 0; e < SLOT; ++e)
                            if (exists) sum(i, e) += part.vec[e];
                    }
                }
            }
        };
        return in_levels<TEAM>(tile, team, teams, write, add);
    }

    // The same for a block's N vectors in shared memory. Many compile far sooner this way.
    template <int WIDTH, int N, class Place>
    DEVICE bool join_staged(const Tile& tile, Place place) const {
        using Slot = AlignedVec<f32, WIDTH>;
        Slot* const slots = static_cast<Slot*>(partials);
        const auto write = [&](u32 part) {
            each_of<N>([&](u32 i) { slots[u64(part) * N + i] = *place(i); });
        };
        const auto add = [&](u32 start, u32 stop, u32 apart) {
            each_of<N>([&](u32 i) {
                Slot total = slots[u64(start) * N + i];
                PRAGMA_UNROLL for (u32 j = 1; j < FAN_IN; ++j) {
                    const u32 other = start + j * apart;
                    const Slot part = slots[u64(other < stop ? other : start) * N + i];
                    if (other < stop) total += part;
                }
                *place(i) = total;
            });
        };
        return in_levels<THREADS>(tile, 0, 1, write, add);
    }

    // The last of each FAN_IN splits to finish adds up their parts, in an order that is fixed.
    template <int TEAM, class Write, class Add>
    DEVICE bool in_levels(const Tile& tile, u32 team, u32 teams, Write write, Add add) const {
        const u32 count = tile.number < whole ? 1 : splits;
        PRAGMA_NO_UNROLL for (u32 own = tile.split, apart = 1; apart < count; apart *= FAN_IN) {
            const u32 first = (u32(tile.number - whole) * teams + team) * count;
            const u32 start = own & (0 - apart * FAN_IN);
            const u32 stop = smaller(start + apart * FAN_IN, count);
            if (start + apart >= stop) continue;
            write(first + own);
            // No other group, at any level, has this split as its second.
            u32* const ticket = tickets + first + start + apart;
            u32 size = 2;
            PRAGMA_UNROLL for (u32 i = 2; i < FAN_IN; ++i) size += start + i * apart < stop;
            if (TEAM == WARP ? !is_last_warp_to_arrive(ticket, size)
                             : !is_last_to_arrive(ticket, size))
                return false;
            add(first + start, first + stop, apart);
            own = start;
        }
        if constexpr (TEAM > WARP) __syncthreads();  // shared memory is now the epilogue's
        return true;
    }
};
