// Copies a tile of a tensor into shared memory, from where it can be read in any order.
//
// The tile's contiguous rows are copied in aligned chunks, wherever they start: a row lies as far
// past a chunk boundary in shared memory as it does in the tensor. What a chunk brings from beyond
// the row or the tile is never used.
#pragma once
#include "include/tensors.cuh"

template <int N, bool PREDICATED> struct TileCoord : Coord<N, PREDICATED> {
    Index tile, row;  // and `index` is the column
};

template <class Tile, class Row, class Column> struct alignas(8) TileIndexer {
    static constexpr bool COUNTS_UP = Column::COUNTS_UP;
    static constexpr int EQUAL_RUN = Column::EQUAL_RUN;
    Tile tile;
    Row row;
    Column column;

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        return tile(at.tile) + row(at.row) + column(at, e);
    }
};

// Permutes the 16-byte pieces of each 128-byte line by higher bits of the address, so that lanes
// which read a power of two apart reach different banks.
template <bool ENABLED> struct alignas(8) Swizzle {
    u32 shift;
    DEVICE u32 operator()(u32 byte) const { return ENABLED ? byte ^ (byte >> shift & 0x70) : byte; }
};

// `data` is aligned to a chunk of CHUNK elements, and [first, stop) may be read.
template <class T, int CHUNK, class Tile, class GlobalRow, class SharedRow, class Swizzler>
struct alignas(8) TileCopy {
    const T* data;
    Index first, stop;
    u32 length, chunks;
    FastDivmod chunks_per_row;
    Tile tile_offset;
    GlobalRow global_row;
    SharedRow shared_row;
    Swizzler swizzle;

    DEVICE void start(Index tile) const {
        const Index origin = tile_offset(tile);
        PRAGMA_NO_UNROLL for (u32 chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
            const Index row = chunks_per_row.quotient(chunk);
            const u32 column = u32(chunk - row * chunks_per_row.value) * CHUNK;
            const Index row_start = origin + global_row(row);
            const u32 skew = row_start % CHUNK;
            const u32 slot = u32(origin % CHUNK + shared_row(row)) - skew + column;
            if (column < skew + length)
                copy(shared_at<T>(swizzle(slot * u32(sizeof(T)))), row_start - skew + column);
        }
    }

    DEVICE void copy(T* target, Index offset) const {
        if (first <= offset && offset < stop && stop - offset >= CHUNK) {
            cp_async<CHUNK>(target, data + offset);
        } else if (CHUNK > 1 && offset < stop) {  // the chunk holds an end of the tensor
            PRAGMA_NO_UNROLL for (u32 e = 0; e < CHUNK; e = opaque(e + 1))
                if (first <= offset + e && offset + e < stop) target[e] = data[offset + e];
        }
    }
};

// Every thread must call this. After it, all can read the tile of each tensor.
template <int... I, class... Copy>
DEVICE void stage(const TupleOf<Ints<I...>, Copy...>& copies, Index tile) {
    (copies.Member<I, Copy>::value.start(tile), ...);
    cp_async_wait();
    __syncthreads();
}

// For an indexer whose terms change within a vector. Only BASES offsets take its divisions, and
// the others lie at `distances` from those. It looks `ahead`, as a vector may start before 0.
template <int BASES, int VEC, class Indexer> struct alignas(8) PeriodicIndexer {
    Index ahead;
    struct alignas(8) { Index of[VEC]; } distances;
    Indexer indexer;

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        return indexer(at.index + ahead + e % BASES) + distances.of[e];
    }
};

// Reads a staged tensor, WIDTH elements to an access. `row` and `column` give bytes.
template <class T, int CHUNK, int WIDTH, class Tile, class Row, class Column, class Swizzler>
struct alignas(8) StagedInput {
    Tile tile_offset;
    Row row;
    Column column;
    Swizzler swizzle;

    template <class At> DEVICE auto load(const At& at) const {
        const u32 start = u32(tile_offset(at.tile) % CHUNK * sizeof(T) + row(at.row));
        // What is not to be read comes from byte 0, since a branch would wait for each load.
        return load_fragment<T, WIDTH>(Coord<At::SIZE, false>{}, [&](int e) {
            const u32 byte = swizzle(start + u32(column(at, e)));
            return shared_at<T>(at.reads_any(ALL<WIDTH> << e) ? byte : 0);
        });
    }
};
