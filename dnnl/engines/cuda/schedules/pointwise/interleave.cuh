// A concat of short rows whose pieces have no wide accesses in common. A block stages some rows of
// every piece, and interleaves them in shared memory.
#pragma once
#include "include/dense_tile.cuh"
#include "include/tensors.cuh"

template <class T, int PIECES, class Functor, class Tile> struct alignas(8) Interleave {
    Index rows;
    u32 row_length, rows_per_block, count;
    struct alignas(8) {
        DenseTile<T> tile;
        FastDivmod length;
        u32 start;
    } pieces[PIECES];
    Functor functor;
    Tile output;

    DEVICE void run() const {
        const Index first = Index(blockIdx.x) * rows_per_block;
        const u32 own = u32(smaller<Index>(rows - first, rows_per_block));
        PRAGMA_NO_UNROLL for (u32 p = 0; p < count; ++p) {
            const u32 length = u32(pieces[p].length.value);
            pieces[p].tile.start_load(first * length, own * length);
        }
        cp_async_wait();
        __syncthreads();
        PRAGMA_NO_UNROLL for (u32 p = 0; p < count; ++p) {
            const FastDivmod length = pieces[p].length;
            const u32 size = own * u32(length.value), others = row_length - u32(length.value);
            const T* const source = pieces[p].tile.in_shared(first * length.value);
            auto* const target = output.in_shared(first * row_length) + pieces[p].start;
            _Pragma("unroll 4") for (u32 at = threadIdx.x; at < size; at += THREADS)
                target[at + u32(length.quotient(at)) * others] =
                    convert<typename Tile::Element>(functor(source[at]));
        }
        __syncthreads();
        output.store(first * row_length, own * row_length);
    }
};
