// As staging.cuh's TileCopy, where one of a tile's axes stands for several of the tensor's. Rows
// then start anywhere, so they pass through registers, and each is staged on a chunk's boundary.
#pragma once
#include "include/realigned_input.cuh"

// A tile and a row each add to an offset, and to a position on that axis.
template <class Offsets, class Positions> struct alignas(8) FlattenedIndexer {
    Offsets offset;
    Positions position;
};

// `last_whole` is the last offset at which `input` can load a chunk, and `stop` the tensor's end.
template <class T, class In, class Tile, class Row, class Flattened, class Swizzler>
struct alignas(8) RealignedTileCopy {
    static constexpr bool MOVES_WORDS = false;  // afterwards, as it stores them in their order
    // The usual tile of bytes gives a thread five chunks, and has no instructions for idle slots.
    static constexpr int CHUNK = 16 / sizeof(T), UNROLL = sizeof(T) == 1 ? 5 : 3;
    Index last_whole, stop, last_position;
    u32 chunks, first_byte;
    FastDivmod chunks_per_row;
    In input;
    Tile of_tile;
    Row of_row;
    Flattened flattened;
    Swizzler swizzle;

    DEVICE void start(Index tile, bool) const {
        const Index origin = of_tile.offset(tile), first = of_tile.position(tile);
        const auto offset_of = [&](u32 chunk) -> Index {
            const Index row = chunks_per_row.quotient(chunk);
            const Index position = smaller<Index>(first + of_row.position(row), last_position);
            const Index column = (chunk - row * chunks_per_row.value) * CHUNK;
            return origin + of_row.offset(row) + flattened(position) + column;
        };
        Index highest = 0;
        PRAGMA_NO_UNROLL for (u32 own = threadIdx.x; own < chunks; own += UNROLL * THREADS) {
            // A slot past the end rereads the first, so that the loads need no branch.
            const auto loaded = generated<UNROLL>([&](int u) {
                const u32 chunk = own + u * THREADS;
                const Index offset = offset_of(chunk < chunks ? chunk : own);
                highest = larger(highest, offset);
                return input.load(Coord<CHUNK, false>{smaller(offset, last_whole)});
            });
            PRAGMA_UNROLL for (u32 u = 0, chunk = own; u < UNROLL; ++u, chunk += THREADS) {
                const u32 byte = first_byte + 16 * chunk;
                u32* const piece = shared_at<u32>(swizzle.of_piece(byte));
                if (chunk < chunks) store_vec(piece, swizzle.moved(loaded[u].packed(), byte));
            }
        }
        // A chunk that passes either end of the tensor is copied again, an element at a time.
        if (highest <= last_whole) return;
        PRAGMA_NO_UNROLL for (u32 chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
            const Index offset = offset_of(chunk);
            PRAGMA_NO_UNROLL for (u32 e = 0; e < CHUNK; e = opaque(e + 1))
                if (offset + e < stop)
                    *shared_at<T>(swizzle(first_byte + 16 * chunk + e * sizeof(T))) =
                        input.load(Coord<1, false>{offset + e}).unpack()[0];
        }
    }

    DEVICE void finish() const {}
};
