// Copies step after step of a Matrix along K, with the addresses worked out once.
#pragma once
#include "include/arch/math.cuh"
#include "schedules/gemm/matrix.cuh"

// A thread's share of a `Staged` tile. Lines outside the matrix are not copied, as their sums are
// never stored, and K is zero from `k_stop` on.
// Each TEAM of threads copies its own part of every line.
template <class Matrix, class Staged, int TEAM> struct LineCopier {
    static constexpr int BITS = Matrix::ITEM_BITS, STEP_BYTES = 16 * Staged::CHUNKS;
    static constexpr int WIDTH = Staged::CHUNKS * TEAM / THREADS, APART = TEAM / WIDTH;
    const u8* source;
    s64 apart;
    Offset left;  // bytes, from `source` to the end of its line
    u32 target;
    s32 lines;  // from the thread's first to the last

    // `staged` is the first stage's tile.
    DEVICE LineCopier(const Matrix& matrix, Staged staged, Index batch, Index line, Index k,
                      Index k_stop) {
        const u32 run = threadIdx.x % TEAM / WIDTH;
        const u32 number = threadIdx.x / TEAM * WIDTH + threadIdx.x % WIDTH;
        source = matrix.chunk_at(batch, line + run, k) + 16 * number;
        apart = s64(Offset(matrix.pitch)) * APART;
        left = Offset((u64(k_stop - k) * BITS + 7) / 8) - 16 * s32(number);
        target = kept(shared_address(staged.chunk(0, run, number)));
        lines = kept(smaller<Index>(matrix.extent - line, Staged::LINES) - run);
    }

    // Into the stage that lies so many bytes after the first.
    DEVICE void copy(u32 stage) {
        const auto place = [&](int i) {
            return shared_pointer(((target + stage) ^ i % 8 * 16) + i * Staged::RUN_BYTES);
        };
        if (left >= 16) {
            PRAGMA_UNROLL for (int i = 0; i < Staged::LINES; i += APART)
                if (i < lines) cp_async<16>(place(i), source + i / APART * apart);
        } else {  // a copy whose size varies takes several times the instructions
            PRAGMA_NO_UNROLL for (int i = 0; i < lines; i += APART)
                cp_async_zfill(place(i), source + i / APART * apart, larger<Offset>(left, 0));
        }
        source += STEP_BYTES, left -= STEP_BYTES;
    }
};
