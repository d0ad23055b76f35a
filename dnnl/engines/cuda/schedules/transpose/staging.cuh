// Copies a tile of a tensor into shared memory, from where it can be read in any order.
//
// The tile's contiguous rows are copied in aligned chunks, wherever they start: a row lies as far
// past a chunk boundary in shared memory as it does in the tensor. What a chunk brings from beyond
// the row or the tile is never used.
#pragma once
#include "include/tensors.cuh"
#include "schedules/transpose/column_indexers.cuh"

template <int N, bool PREDICATED> struct TileCoord : Coord<N, PREDICATED> {
    Index tile, row;  // and `index` is the column
    Vec<u32, N> distances;  // for a HoistedIndexer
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

// Permutes each 128-byte line by higher bits of the address, so that lanes which read a power of
// two apart reach different banks. It flips BITS: 0x70 for 16-byte pieces, or 0x7c for words.
template <u32 BITS> struct alignas(8) Swizzle {
    static constexpr bool MOVES_WORDS = BITS % 16 != 0;
    u32 shift;

    DEVICE u32 operator()(u32 byte) const { return byte ^ (byte >> shift & BITS); }
    DEVICE u32 of_piece(u32 byte) const { return byte ^ (byte >> shift & BITS & ~15); }

    // The words of the piece at `byte`, in their new order.
    DEVICE Vec<u32, 4> moved(Vec<u32, 4> words, u32 byte) const {
        PRAGMA_UNROLL for (int bit = 1; bit <= 2 * MOVES_WORDS; ++bit) {
            const bool flips = byte >> shift & 4 * bit;
            words = generated<4>([&](int w) { return flips ? words[w ^ bit] : words[w]; });
        }
        return words;
    }

    // Copies can only place whole pieces. This finishes the job for some bytes of shared memory.
    DEVICE void move_words(u32 first, u32 stop) const {
        if constexpr (MOVES_WORDS) {
            PRAGMA_NO_UNROLL
            for (u32 at = first + threadIdx.x * 16; at < stop; at += THREADS * 16) {
                u32* const piece = shared_at<u32>(at);
                store_vec(piece, moved(bit_cast<Vec<u32, 4>>(load_word<4>(piece)), at));
            }
        }
    }
};

// `data` is aligned to a chunk of CHUNK elements, and [first, stop) may be read. With HAS_HEAD,
// `first` lies inside a chunk.
template <class T, int CHUNK, bool HAS_HEAD, class Tile, class GlobalRow, class SharedRow,
          class Swizzler>
struct alignas(8) TileCopy {
    static constexpr bool MOVES_WORDS = Swizzler::MOVES_WORDS;
    const T* data;
    Index first, stop;
    u32 length, chunks, first_byte, stop_byte;
    FastDivmod chunks_per_row;
    Tile tile_offset;
    GlobalRow global_row;
    SharedRow shared_row;
    Swizzler swizzle;

    DEVICE void start(Index tile, bool via_l1) const {
        const Index origin = tile_offset(tile);
        PRAGMA_NO_UNROLL for (u32 chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
            const Index row = chunks_per_row.quotient(chunk);
            const u32 column = u32(chunk - row * chunks_per_row.value) * CHUNK;
            const Index row_start = origin + global_row(row);
            const u32 skew = row_start % CHUNK;
            const u32 slot = u32(origin % CHUNK + shared_row(row)) - skew + column;
            const Index offset = row_start - skew + column;
            if (column < skew + length && offset < stop)
                copy(shared_at<T>(swizzle.of_piece(slot * sizeof(T))), offset, via_l1);
        }
    }

    DEVICE void finish() const { swizzle.move_words(first_byte, stop_byte); }

    DEVICE void copy(T* target, Index offset, bool via_l1) const {
        const u32 count = u32(smaller<Index>(stop - offset, CHUNK)), bytes = count * sizeof(T);
        if constexpr (CHUNK == 1) cp_async<1>(target, data + offset);
        else if (!HAS_HEAD || offset) cp_async_zfill(target, data + offset, bytes, via_l1);
        else PRAGMA_NO_UNROLL for (u32 e = first; e < count; e = opaque(e + 1)) target[e] = data[e];
    }
};

// Copies that bypass L1 ask L2 for a sector twice where a row starts inside one.
template <class Copies> struct alignas(8) TileCopies {
    u32 via_l1;
    Copies copies;

    // Every thread must call this. After it, all can read the tile of each tensor.
    DEVICE void stage(Index tile) const { stage(copies, tile); }

    template <int... I, class... Copy>
    DEVICE void stage(const TupleOf<Ints<I...>, Copy...>& all, Index tile) const {
        (all.Member<I, Copy>::value.start(tile, via_l1), ...);
        cp_async_wait();
        __syncthreads();
        if constexpr ((Copy::MOVES_WORDS || ...)) {
            (all.Member<I, Copy>::value.finish(), ...);
            __syncthreads();
        }
    }
};

// Reads a staged tensor, WIDTH elements to an access. `row` and `column` give bytes, of which the
// tile's `last` access has the highest.
template <class T, int CHUNK, int WIDTH, class Tile, class Row, class Column, class Swizzler>
struct alignas(8) StagedInput {
    u32 last;
    Tile tile_offset;
    Row row;
    Column column;
    Swizzler swizzle;

    template <int N, bool PREDICATED> DEVICE auto load(const TileCoord<N, PREDICATED>& at) const {
        const u32 start = u32(tile_offset(at.tile) % CHUNK * sizeof(T) + row(at.row));
        // What is not to be read comes from anywhere, since a branch would wait for each load.
        return load_fragment<T, WIDTH>(Coord<N, false>{}, [&](int e) {
            const u32 byte = start + u32(column(at, e));
            return shared_at<T>(swizzle(PREDICATED ? smaller(byte, last) : byte));
        });
    }
};
