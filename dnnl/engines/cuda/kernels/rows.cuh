// Softmax and normalization, where each crew takes one row.
#pragma once
#include "row_program.cuh"

// The first PREFETCHED holds are also asked for `prefetch_distance` rows ahead, on behalf of a
// later block. That keeps DRAM busy while the blocks that fill a multiprocessor compute.
//
// Short rows that end inside sectors would be stored a part of a sector at a time, which is slow.
// With GATHERS, a block's rows adjoin in the output, and go there by way of shared memory.
template <int PREFETCHED, bool GATHERS, class Program> struct alignas(8) Rows {
    Index prefetch_distance;
    u32 tile_byte;
    Program program;

    DEVICE void run() const {
        auto crew = program.assemble();
        const Index first = program.first_row(crew), row = first + crew.number() * Program::S;
        typename Program::Share share, later;
        program.place(share, row, crew);
        program.load(share);

        program.place(later, row + prefetch_distance, crew);
        program.template prefetch_first<PREFETCHED>(later);

        program.steps.run(share, crew);
        if constexpr (GATHERS) gather(share, first, crew.count());
        else share.for_each([&](const auto& at) { program.store(program.output, at); });
    }

    template <class Share> DEVICE void gather(const Share& share, Index first, Index crews) const {
        const Index rows = smaller(program.rows - first, crews);
        const Index origin = program.output.locate(RowPlace<1>{{}, first}, 0);
        auto tile = program.output;
        using T = decltype(element_of(tile.data));
        constexpr u32 CHUNK = 16 / sizeof(T);
        // The tile lies as far past a chunk's boundary as its place in the output does.
        const u32 lead = (origin + program.phase) % CHUNK, stop = lead + u32(rows * program.length);
        T* const source = shared_at<T>(tile_byte);
        T* const target = program.output.data + origin - lead;
        tile.data = source + lead - origin;
        share.for_each([&](const auto& at) { program.store(tile, at); });
        __syncthreads();
        _Pragma("unroll 1") for (u32 at = threadIdx.x * CHUNK; at < stop; at += THREADS * CHUNK) {
            if (lead <= at && at + CHUNK <= stop) {
                *reinterpret_cast<uint4*>(target + at) = load_word<CHUNK>(source + at);
            } else {
                const u32 end = smaller(at + CHUNK, stop);
                _Pragma("unroll 1") for (u32 e = larger(at, lead); e < end; ++e)
                    target[e] = source[e];
            }
        }
    }
};
