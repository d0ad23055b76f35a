// Copies contiguous lines from any addresses to ones that start on 16 bytes, a vector at a time.
#pragma once
#include "include/arch/grid_dependency.cuh"
#include "include/arch/memory.cuh"
#include "include/indexing.cuh"
#include "include/realign.cuh"

// Everything counts bytes. `source` has `size` of them, and a line's padding may get any.
template <int UNROLL, class From, class To> struct alignas(8) RealignLines {
    const u8* source;
    u8* target;
    FastDivmod per_line;
    Index chunks, length, size;
    From from;
    To to;

    DEVICE void run() const {
        struct Loaded {
            Index from, to, left;
            u32 skipped;
            bool is_inner;
            uint4 low = {}, high = {};
        } loaded[UNROLL];
        const Index first = Index(blockIdx.x) * UNROLL * THREADS + threadIdx.x;
        wait_for_prior_grid();
        PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) {
            Loaded& own = loaded[u];
            const Index chunk = first + u * THREADS, line = per_line.quotient(chunk);
            const Index byte = 16 * per_line.remainder(chunk);
            own.from = from(line) + byte, own.to = to(line) + byte;
            own.left = chunk < chunks ? length - byte : 0;
            own.skipped = (reinterpret_cast<u64>(source) + own.from) % 16;
            // Vectors would reach past the ends of the two buffers.
            own.is_inner = chunk + 1 < chunks && own.from >= 16 && own.from + 32 <= size;
            if (own.is_inner) {
                own.low = load_word<16>(source + (own.from - own.skipped));
                own.high = load_word<16>(source + (own.from - own.skipped) + 16);
            }
        }
        PRAGMA_UNROLL for (const Loaded& own : loaded) {
            if (own.is_inner) {
                const Chunk low = bit_cast<Chunk>(own.low), high = bit_cast<Chunk>(own.high);
                const Chunk chunk = realigned(low, high, own.skipped);
                store_vec(reinterpret_cast<u32*>(target + own.to), chunk);
            } else {
                PRAGMA_NO_UNROLL for (u32 b = 0; b < smaller<Index>(own.left, 16); ++b)
                    target[own.to + b] = source[own.from + b];
            }
        }
    }
};
