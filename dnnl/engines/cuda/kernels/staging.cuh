// Copies a tile of a tensor into shared memory, from where it can be read in any order.
//
// The tile's contiguous rows are copied in aligned chunks, wherever they start: a row lies as far
// past a chunk boundary in shared memory as it does in the tensor. What a chunk brings from beyond
// the row or the tile is never used.
#pragma once
#include "expression.cuh"

template <int V, bool GUARDED> struct TileSite : Site<V, GUARDED> {
    Index tile, row;  // and `index` is the column
};

template <class Tile, class Row, class Column> struct alignas(8) TileIndexer {
    static constexpr bool COUNTS_UP = Column::COUNTS_UP;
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

// A list of tensors to stage. `data` is aligned to a chunk, and [first, stop) may be read.
template <class T, int CHUNK, class Tile, class GlobalRow, class SharedRow, class Mix, class Rest>
struct alignas(8) Stage {
    const T* data;
    Index first, stop;
    u32 length, chunks;
    Divisor chunks_per_row;
    Tile tile_offset;
    GlobalRow global_row;
    SharedRow shared_row;
    Mix swizzle;
    Rest rest;

    DEVICE void start(Index tile) const {
        const Index origin = tile_offset(tile);
        _Pragma("unroll 1") for (u32 chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
            const Index row = chunks_per_row.quotient(chunk);
            const u32 column = u32(chunk - row * chunks_per_row.value) * CHUNK;
            const Index row_start = origin + global_row(row);
            const u32 lead = row_start % CHUNK;
            const u32 slot = u32(origin % CHUNK + shared_row(row)) - lead + column;
            if (column < lead + length)
                copy(shared_at<T>(swizzle(slot * u32(sizeof(T)))), row_start - lead + column);
        }
        if constexpr (!IS_SAME<Rest, Nothing>) rest.start(tile);
    }

    DEVICE void copy(T* target, Index offset) const {
        if (first <= offset && offset < stop && stop - offset >= CHUNK) {
            start_copy<CHUNK>(target, data + offset);
        } else if (CHUNK > 1 && offset < stop) {  // the chunk holds an end of the tensor
            _Pragma("unroll 1") for (int e = 0; e < CHUNK; ++e)
                if (first <= offset + e && offset + e < stop) target[e] = data[offset + e];
        }
    }
};

// An expression's leaf that reads a staged tensor, WIDTH elements to an access. `row` and `column`
// give bytes.
template <class M, class T, int CHUNK, int WIDTH, class Tile, class Row, class Column, class Mix>
struct alignas(8) Staged {
    Tile tile_offset;
    Row row;
    Column column;
    Mix swizzle;

    template <class At> DEVICE auto fetch(const At& at) const {
        const u32 start = u32(tile_offset(at.tile) % CHUNK * sizeof(T) + row(at.row));
        return load_runs<M, T, WIDTH>(
            at, [&](int e) { return shared_at<T>(swizzle(start + u32(column(at, e)))); });
    }
};
