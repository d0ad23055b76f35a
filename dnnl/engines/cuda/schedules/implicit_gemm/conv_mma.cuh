// A convolution on gemm_mma's mainloop.
#pragma once
#include "schedules/gemm/gemm_mma.cuh"
#include "schedules/implicit_gemm/gather.cuh"

// Stands for a Matrix, but looks each chunk up in a Source of gather.cuh.
template <class T, bool K_MAJOR, class Source> struct alignas(8) Gathered {
    using Type = T;
    using Plain = Matrix<T, 8 * sizeof(T), K_MAJOR, Nothing>;
    template <int LINES, int DEPTH> using Staged = typename Plain::template Staged<LINES, DEPTH>;
    Source source;

    template <class Tile> static DEVICE Tile staged(u8* first, Index) { return {first}; }

    template <class Tile>
    DEVICE void copy(Tile staged, Index group, Index line, Index k, Index k_stop) const {
        constexpr u32 APART = THREADS / Tile::CHUNKS;
        static_assert(Tile::RUNS % APART == 0);
        const u32 run = threadIdx.x / Tile::CHUNKS, number = threadIdx.x % Tile::CHUNKS;
        const u32 element = number * (16 / sizeof(T));
        PRAGMA_UNROLL for (u32 i = 0; i < Tile::RUNS; i += APART) {
            const Index own_k = k + (K_MAJOR ? element : run + i);
            const Index own_line = line + (K_MAJOR ? run + i : element);
            const SourceChunk chunk = source.chunk(group, own_line, own_k);
            cp_async_zfill(staged.chunk(i / 8 * 8, run + i % 8, number), chunk.address,
                           own_k < k_stop ? chunk.bytes : 0);
        }
    }
};
