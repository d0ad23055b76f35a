// A factor on its way from global memory, through shared memory, into mma's fragments.
#pragma once
#include "include/arch/mma.cuh"
#include "include/indexing.cuh"

// `extent` lines of K. In memory, runs along K if K_MAJOR, or else across the lines, start on
// 16 bytes and lie `pitch` bytes apart. `batch_offset` is in bytes too.
template <class T, int BITS, bool K_MAJOR, class BatchOffset> struct alignas(8) Matrix {
    using Type = T;
    const u8* data;
    Index extent, pitch;
    BatchOffset batch_offset;

    // One step's LINES x DEPTH elements in shared memory, as runs of 16-byte chunks.
    template <int LINES, int DEPTH> struct Staged {
        static constexpr u32 BYTES = LINES * DEPTH * BITS / 8;
        static constexpr u32 RUNS = K_MAJOR ? LINES : DEPTH, CHUNKS = BYTES / RUNS / 16;
        u8* first;

        // Swizzled, so that the same chunk of eight neighbouring runs covers all the banks.
        DEVICE u8* chunk(u32 run, u32 number) const {
            const u32 flipped = CHUNKS < 8 ? run * CHUNKS / 8 % CHUNKS : run % 8;
            return first + (run * CHUNKS + (number ^ flipped)) * 16;
        }

        // 16 lines by the 32 bytes of K in `slice`: one fragment of mma's A, or two of its B.
        template <bool IS_B> DEVICE void read(u32 (&fragment)[4], u32 line, u32 slice) const {
            const u32 lane = threadIdx.x % WARP, low = lane / 8 % 2, high = lane / 16;
            const u32 own_line = line + (IS_B ? high : low) * 8;
            const u32 half = 2 * slice + (IS_B ? low : high);
            if constexpr (K_MAJOR) ldmatrix<4, false>(fragment, chunk(own_line + lane % 8, half));
            else ldmatrix<4, true>(fragment, chunk(8 * half + lane % 8, own_line / 8));
            if constexpr (IS_SAME<T, f32>)
                PRAGMA_UNROLL for (u32& word : fragment) word = to_tf32(bit_cast<f32>(word));
        }
    };

    // Starts the copies, which give zeros outside the matrix and from `k_stop` on.
    template <class Tile>
    DEVICE void copy(Tile staged, Index batch, Index line, Index k, Index k_stop) const {
        constexpr u32 APART = THREADS / Tile::CHUNKS;
        static_assert(Tile::RUNS % APART == 0);
        const u32 run = threadIdx.x / Tile::CHUNKS, number = threadIdx.x % Tile::CHUNKS;
        const Index first_run = (K_MAJOR ? line : k) + run, runs = K_MAJOR ? extent : k_stop;
        const Index element = (K_MAJOR ? k : line) + number * (128 / BITS);
        const Offset left = Offset((K_MAJOR ? k_stop : extent) - element);
        const u32 inside = smaller<Offset>(larger<Offset>(left, 0), 128 / BITS);
        const u32 bytes = (inside * BITS + 7) / 8;
        const Index offset = batch_offset(batch) + first_run * pitch + element / (128 / BITS) * 16;
        PRAGMA_UNROLL for (u32 i = 0; i < Tile::RUNS; i += APART) {
            cp_async_zfill(staged.chunk(run + i, number), data + Offset(offset + i * pitch),
                           first_run + i < runs ? bytes : 0);
        }
    }
};
