// A Matrix of 16-bit elements whose runs start on an ALIGNMENT of only 2 or 4 bytes. It copies the
// chunks that cover a run, and reads elements or pairs of them. Copying words is up to 20% slower.
#pragma once
#include "schedules/gemm/matrix.cuh"

// It also copies the bytes before a run's first, back to a multiple of 16, and uses none of them.
// They lie in the same allocation, as each starts on 256 bytes.
template <class T, int BITS, bool K_MAJOR, int ALIGNMENT, class BatchOffset>
struct ShiftedMatrix : Matrix<T, BITS, K_MAJOR, BatchOffset> {
    static_assert(BITS == 16 && (ALIGNMENT == 2 || K_MAJOR));

    // The chunk more also keeps neighbouring runs in different banks.
    template <int TILE_LINES, int TILE_DEPTH> struct Staged {
        static constexpr u32 DEPTH = TILE_DEPTH, RUNS = K_MAJOR ? TILE_LINES : TILE_DEPTH;
        static constexpr u32 CHUNKS = TILE_LINES * TILE_DEPTH / RUNS / 8 + 1;
        static constexpr u32 BYTES = RUNS * CHUNKS * 16;
        u8* first;
        u32 origin, pitch;  // in global memory

        // Runs 8 apart are shifted alike, so `base` only adds to the address.
        template <class Word = u16> DEVICE u32 element(u32 base, u32 run, u32 number) const {
            const u32 start = (base + run) * CHUNKS * 16 + (origin + run * pitch) % 16;
            return *reinterpret_cast<const Word*>(first + start + 2 * number);
        }

        // One fragment of mma's A, or two of its B.
        template <bool IS_B> DEVICE void read(u32 (&fragment)[4], u32 line, u32 slice) const {
            const u32 quad = threadIdx.x % WARP / 4, pair = threadIdx.x % 4 * 2;
            PRAGMA_UNROLL for (u32 i = 0; i < 4; ++i) {
                const u32 lines = line + 8 * (IS_B ? i / 2 : i % 2);
                const u32 k = 16 * slice + 8 * (IS_B ? i % 2 : i / 2);
                const auto half = [&](u32 e) {
                    return K_MAJOR ? element(lines, quad, k + pair + e)
                                   : element(k, pair + e, lines + quad);
                };
                fragment[i] = ALIGNMENT == 4 ? element<u32>(lines, quad, k + pair)
                                             : __byte_perm(half(0), half(1), 0x5410);
            }
        }
    };

    DEVICE const u8* origin(Index batch) const {
        return this->data + Offset(this->batch_offset(batch));
    }

    template <class Tile> DEVICE Tile staged(u8* first, Index batch) const {
        return {first, u32(reinterpret_cast<u64>(origin(batch))), u32(this->pitch)};
    }

    // Starts the copies, which give zeros outside the matrix and from `k_stop` on.
    template <class Tile>
    DEVICE void copy(Tile staged, Index batch, Index line, Index k, Index k_stop) const {
        // A thread's runs lie a multiple of 8 apart, and so need the same bytes.
        constexpr u32 APART = THREADS / (Tile::CHUNKS - 1);
        static_assert(APART % 8 == 0 && Tile::RUNS <= THREADS);
        // Short runs share their sectors, which every block would ask L2 for several times.
        constexpr bool IS_SHORT = Tile::CHUNKS <= 5;
        const Index first_run = K_MAJOR ? line : k, element = K_MAJOR ? k : line;
        const u32 runs = smaller<Index>((K_MAJOR ? this->extent : k_stop) - first_run, Tile::RUNS);
        const s32 length =
            2 * smaller<Index>((K_MAJOR ? k_stop : this->extent) - element, 8 * Tile::CHUNKS - 8);
        const auto copy_chunks = [&](u32 run, u32 number, u32 count) {
            const Offset byte = (first_run + run) * this->pitch + 2 * element;
            const u8* source = origin(batch) + byte;
            const u32 shift = reinterpret_cast<u64>(source) % 16;
            const u32 bytes = smaller(larger(length + s32(shift - 16 * number), 0), 16);
            source += s32(16 * number - shift);
            PRAGMA_UNROLL for (u32 i = 0; i < count; ++i, run += APART) {
                cp_async_zfill(staged.first + (run * Tile::CHUNKS + number) * 16, source,
                               run < runs ? bytes : 0, IS_SHORT || this->via_l1);
                source += s64(Offset(this->pitch)) * APART;
            }
        };
        const u32 run = threadIdx.x / (Tile::CHUNKS - 1);
        if (Tile::RUNS >= APART || run < Tile::RUNS)
            copy_chunks(run, threadIdx.x % (Tile::CHUNKS - 1), (Tile::RUNS + APART - 1) / APART);
        if (threadIdx.x < Tile::RUNS) copy_chunks(threadIdx.x, Tile::CHUNKS - 1, 1);
    }
};
