// A Matrix whose runs start on only a word: 4 bytes, or one f64. It is staged as any other, but a
// word at a time.
#pragma once
#include "schedules/gemm/matrix.cuh"

template <class T, int BITS, bool K_MAJOR, class BatchOffset>
struct WordMatrix : Matrix<T, BITS, K_MAJOR, BatchOffset> {
    static constexpr int WORD = BITS == 64 ? 8 : 4;

    // Starts the copies, which give zeros outside the matrix and from `k_stop` on.
    template <class Tile>
    DEVICE void copy(Tile staged, Index batch, Index line, Index k, Index k_stop) const {
        constexpr u32 WORDS = Tile::RUN_BYTES / WORD, APART = THREADS / WORDS;
        constexpr u32 PER_WORD = 8 * WORD / BITS;
        constexpr s32 PERIOD = APART > 8 ? APART : 8;  // of runs, which are swizzled alike
        static_assert(THREADS % WORDS == 0 && Tile::RUNS % PERIOD == 0);
        const u32 run = threadIdx.x / WORDS, word = threadIdx.x % WORDS;
        const Index first_run = (K_MAJOR ? line : k) + run;
        const Index element = (K_MAJOR ? k : line) + word * PER_WORD;
        const Offset left = Offset((K_MAJOR ? k_stop : this->extent) - element);
        const Offset runs = left > 0 ? Offset((K_MAJOR ? this->extent : k_stop) - first_run) : 0;
        const u32 bytes = PER_WORD > 1 ? (smaller<Index>(left, PER_WORD) * BITS + 7) / 8 : WORD;
        const u32 in_chunk = word * WORD % 16;
        const u8* source = this->chunk_at(batch, first_run, element) + in_chunk;
        const s64 apart = s64(Offset(this->pitch)) * APART;
        PRAGMA_NO_UNROLL for (s32 base = 0; base < Tile::RUNS; base += PERIOD) {
            PRAGMA_UNROLL for (s32 i = 0; i < PERIOD; i += APART, source += apart)
                cp_async_word_zfill<WORD>(staged.chunk(base, run + i, word * WORD / 16) + in_chunk,
                                          source, base + i < runs ? bytes : 0);
        }
    }
};
