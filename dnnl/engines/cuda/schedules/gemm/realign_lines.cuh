// Copies contiguous lines from any addresses to ones that start on 16 bytes, a vector at a time.
#pragma once
#include "include/arch/grid_dependency.cuh"
#include "include/arch/memory.cuh"
#include "include/indexing.cuh"
#include "include/realign.cuh"

// Everything counts bytes. `source` has `size` of them. Zeros fill up each line's last vector.
template <class From, class To> struct alignas(8) LineCopy {
    const u8* source;
    u8* target;
    FastDivmod per_line;
    Index chunks, length, size;
    From from;
    To to;

    DEVICE void run(Index number) const {
        const Index line = per_line.quotient(number), byte = 16 * per_line.remainder(number);
        const Index first = from(line) + byte;
        const u32 wanted = u32(smaller<Index>(length - byte, 16));
        const u32 skipped = (reinterpret_cast<u64>(source) + first) % 16;
        wait_for_prior_grid();
        if (number >= chunks) return;
        Chunk chunk;
        if (first < 16 || first + 32 > size) {  // vectors would reach past an end of the source
            chunk = read_singly(source + first, wanted);
        } else {
            const u8* const low = source + (first - skipped);
            chunk = realigned(bit_cast<Chunk>(load_word<16>(low)),
                              bit_cast<Chunk>(load_word<16>(low + 16)), skipped);
            if (wanted < 16) chunk = first_bytes(chunk, wanted);
        }
        store_vec(reinterpret_cast<u32*>(target + (to(line) + byte)), chunk);
    }

    static DEVICE Chunk first_bytes(const Chunk& chunk, u32 count) {
        return generated<4>([&](int w) {
            const u32 kept = smaller(larger(s32(count) - 4 * w, 0), 4);
            return chunk[w] & u32((1ull << 8 * kept) - 1);
        });
    }

    // All the loads start at once, as a small product waits for the last block.
    static DEVICE Chunk read_singly(const u8* bytes, u32 count) {
        return bit_cast<Chunk>(generated<16>([&](u32 b) { return b < count ? bytes[b] : u8(0); }));
    }
};

// One launch serves both factors of a product.
template <class Copy, class Other> struct alignas(8) RealignLines {
    static_assert(IS_SAME<Copy, Other>);
    Index first_blocks;
    Copy copies[2];

    DEVICE void run() const {
        const bool is_second = blockIdx.x >= first_blocks;
        const Index block = blockIdx.x - (is_second ? first_blocks : 0);
        copies[is_second].run(block * THREADS + threadIdx.x);
    }
};
