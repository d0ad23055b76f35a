// The epilogue of a warp that holds wgmma's sums, for any inputs and outputs.
//
// The warp has DOWN strips of 16 rows, 64 apart, by some COLUMNS. A patch is 64 columns of a strip.
// For each tile it calls `load`, `start_copy`, `finish_copy` and perhaps `store`; at last, `drain`.
// A store that DEFERS may leave work for `catch_up`, which must then be called in each step of the
// next mainloop, and at the end, with the number of such calls that are left before the next store.
// If it CATCHES_UP_SLOWLY, a whole step's products should be queued by then.
// Any one thread of the block may first call `prefetch`.
#pragma once
#include "include/arch/tma.cuh"
#include "schedules/gemm/epilogue.cuh"

constexpr int PATCH_ROWS = 16, PATCH_COLUMNS = 64, STRIP_PITCH = 64;
constexpr int PATCH_FRAGMENTS = PATCH_COLUMNS / 8;  // each laid out as mma()'s sums

// Of a warp's first sum.
struct Corner { Index batch, row, column; };

// A warp's own shared memory, aligned as a tile, and an mbarrier of one arrival for loads into it.
struct EpilogueBuffer {
    u8* bytes;
    Mbarrier* full;
    u32 phase = 0, held = 0;  // pieces of a tile that are left for `catch_up`
};

// Passes the sums through shared memory a patch at a time, which makes whole vectors of them and
// lets the functor be a loop.
template <int DOWN, int COLUMNS, class Epilogue> struct alignas(8) PatchEpilogue : Epilogue {
    using Acc = typename Epilogue::Acc;
    using Buffer = EpilogueBuffer;
    using Loaded = Nothing;
    static constexpr u32 ACROSS = COLUMNS / PATCH_COLUMNS, PATCHES = DOWN * ACROSS;
    static constexpr bool COPIES = false, CATCHES_UP_SLOWLY = false;
    static constexpr u32 BYTES = PATCH_ROWS * PATCH_COLUMNS * sizeof(Acc);

    DEVICE void prefetch() const {}
    DEVICE Loaded load(Corner) const { return {}; }
    DEVICE void start_copy(EpilogueBuffer, Corner) const {}
    DEVICE void finish_copy(EpilogueBuffer&) const {}
    DEVICE void catch_up(EpilogueBuffer&, u32) const {}
    DEVICE void drain() const {}

    // Swizzled, so that neither four rows of pairs nor one row of vectors share a bank.
    static DEVICE u32 byte_of(u32 row, u32 column) {
        return (row * PATCH_COLUMNS + (column ^ column / 32 * 4 ^ row % 4 * 8)) * sizeof(Acc);
    }

    template <bool DEFERS = false>
    DEVICE void store(const Vec<Acc, 4> (&sums)[PATCHES * PATCH_FRAGMENTS], Nothing,
                      EpilogueBuffer buffer, Corner at) const {
        const u32 lane = threadIdx.x % WARP, first = opaque(byte_of(lane / 4, lane % 4 * 2));
        const auto place = [&](u32 r, u32 c) {
            return reinterpret_cast<const Acc*>(buffer.bytes + byte_of(r, c));
        };
        struct alignas(8) Pair { Acc left, right; };
        Pair* pairs[PATCH_FRAGMENTS];
        PRAGMA_UNROLL for (u32 j = 0; j < PATCH_FRAGMENTS; ++j)
            pairs[j] = reinterpret_cast<Pair*>(buffer.bytes + (first ^ byte_of(0, 8 * j)));
        PRAGMA_NO_UNROLL for (u32 number = 0; number < PATCHES; ++number) {
            PRAGMA_UNROLL for (u32 p = 0; p < PATCHES; ++p) {
                if (p != number) continue;
                PRAGMA_UNROLL for (u32 j = 0; j < PATCH_FRAGMENTS; ++j) {
                    const auto& own = sums[p * PATCH_FRAGMENTS + j];
                    pairs[j][0] = {own[0], own[1]};
                    pairs[j][8 * PATCH_COLUMNS / 2] = {own[2], own[3]};
                }
            }
            __syncwarp();
            this->template store_from<PATCH_ROWS, PATCH_COLUMNS, WARP>(
                place, lane, at.batch, at.row + number / ACROSS * STRIP_PITCH,
                at.column + number % ACROSS * PATCH_COLUMNS);
            __syncwarp();
        }
    }
};
