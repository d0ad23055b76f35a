// A factor on its way from global memory, through shared memory, into mma's fragments.
#pragma once
#include "include/arch/mma.cuh"
#include "include/indexing.cuh"

// `extent` lines of K. In memory, runs along K if K_MAJOR, or else across the lines, start on
// 16 bytes and lie `pitch` bytes apart. `batch_offset` is in bytes too.
// With `via_l1`, whole tiles are copied as those at the edges are.
template <class T, int BITS, bool K_MAJOR, class BatchOffset> struct alignas(8) Matrix {
    using Type = T;
    static constexpr int ITEM_BITS = BITS;
    const u8* data;
    Index extent, pitch;
    u32 via_l1;
    BatchOffset batch_offset;

    // One step's LINES x DEPTH elements in shared memory, as runs of 16-byte chunks.
    template <int TILE_LINES, int TILE_DEPTH> struct Staged {
        static constexpr u32 LINES = TILE_LINES, DEPTH = TILE_DEPTH;
        static constexpr u32 BYTES = LINES * DEPTH * BITS / 8;
        static constexpr u32 RUNS = K_MAJOR ? LINES : DEPTH, CHUNKS = BYTES / RUNS / 16;
        static constexpr u32 RUN_BYTES = 16 * CHUNKS;
        u8* first;

        // Swizzled, so that the same chunk of eight neighbouring runs covers all the banks.
        static DEVICE u32 position(u32 run, u32 number) {
            return run * CHUNKS + (number ^ (CHUNKS < 8 ? run * CHUNKS / 8 % CHUNKS : run % 8));
        }

        // Of run `base + run`. `base` is a multiple of 8, and so only adds to the address.
        DEVICE u8* chunk(u32 base, u32 run, u32 number) const {
            return first + position(run, number) * 16 + base * CHUNKS * 16;
        }

        // An element's first byte. Each bit of `line` and of `k` flips some bits of it.
        static DEVICE u32 offset(u32 line, u32 k) {
            const u32 byte = (K_MAJOR ? k : line) * sizeof(T);
            return 16 * position(K_MAJOR ? line : k, byte / 16) + byte % 16;
        }

        // The one whose line and K differ in these bits from those of the element at `own`, which
        // lacks the bits of `line`. So a lane needs few addresses.
        DEVICE T element(u32 own, u32 line, u32 k) const {
            const u32 near = line % (K_MAJOR ? 8 : 128 / sizeof(T));
            const u8* const address = first + (own ^ offset(near, k)) + offset(line - near, 0);
            return *reinterpret_cast<const T*>(address);
        }

        // 16 lines by the 32 bytes of K in `slice`: one fragment of mma's A, or two of its B.
        template <bool IS_B> DEVICE void read(u32 (&fragment)[4], u32 line, u32 slice) const {
            const u32 lane = threadIdx.x % WARP, low = lane / 8 % 2, high = lane / 16;
            if constexpr (K_MAJOR || BITS == 16) {
                const u32 line_half = IS_B ? high : low, k_half = IS_B ? low : high;
                const u8* const row = K_MAJOR
                    ? chunk(line, 8 * line_half + lane % 8, 2 * slice + k_half)
                    : chunk(16 * slice, 8 * k_half + lane % 8, line / 8 + line_half);
                ldmatrix<4, !K_MAJOR>(fragment, row);
            } else {  // ldmatrix does not transpose words
                PRAGMA_UNROLL for (u32 i = 0; i < 4; ++i) {
                    const u32 own = line + lane / 4 + 8 * (IS_B ? i / 2 : i % 2);
                    const u32 k = lane % 4 + 4 * (IS_B ? i % 2 : i / 2);
                    const u8* const words = chunk(8 * slice, k, own / 4);
                    fragment[i] = reinterpret_cast<const u32*>(words)[own % 4];
                }
            }
            if constexpr (IS_SAME<T, f32>)
                PRAGMA_UNROLL for (u32& word : fragment) word = to_tf32(bit_cast<f32>(word));
        }
    };

    template <class Tile> static DEVICE Tile staged(u8* first, Index) { return {first}; }

    // The 16 bytes of a run that hold an element.
    DEVICE const u8* chunk_at(Index batch, Index run, Index element) const {
        return data + Offset(batch_offset(batch) + run * pitch + element / (128 / BITS) * 16);
    }

    // Starts the copies, which give zeros outside the matrix and from `k_stop` on.
    template <class Tile>
    DEVICE void copy(Tile staged, Index batch, Index line, Index k, Index k_stop) const {
        constexpr u32 APART = THREADS / Tile::CHUNKS;
        static_assert(Tile::RUNS % APART == 0 || Tile::RUNS < APART);
        const u32 run = threadIdx.x / Tile::CHUNKS, number = threadIdx.x % Tile::CHUNKS;
        if (Tile::RUNS < APART && run >= Tile::RUNS) return;
        const Index first_run = (K_MAJOR ? line : k) + run, runs = K_MAJOR ? extent : k_stop;
        const Index element = (K_MAJOR ? k : line) + number * (128 / BITS);
        const u8* source = chunk_at(batch, first_run, element);
        const s64 apart = s64(Offset(pitch)) * APART;
        if (line + Tile::LINES <= extent && k + Tile::DEPTH <= k_stop && !via_l1) {
            PRAGMA_UNROLL for (u32 i = 0; i < Tile::RUNS; i += APART, source += apart)
                cp_async<16>(staged.chunk(i / 8 * 8, run + i % 8, number), source);
            return;
        }
        // A copy whose size varies takes several times the instructions. It goes through L1, as
        // every block may be reading the same few sectors of a narrow factor.
        const Offset left = Offset((K_MAJOR ? k_stop : extent) - element);
        const u32 inside = smaller<Offset>(larger<Offset>(left, 0), 128 / BITS);
        PRAGMA_NO_UNROLL for (u32 i = 0; i < Tile::RUNS; i += APART, source += apart) {
            const u32 bytes = first_run + i < runs ? (inside * BITS + 7) / 8 : 0;
            cp_async_zfill(staged.chunk(i / 8 * 8, run + i % 8, number), source, bytes, true);
        }
    }
};
