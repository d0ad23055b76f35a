// Rows that are short and no whole vectors. A block stages many of them at once, and a few lanes
// loop over each in shared memory. So one kernel serves every such length.
#pragma once
#include "include/warp_reduce.cuh"
#include "include/dense_tile.cuh"
#include "schedules/rowwise/row_fragment.cuh"

// 2^lanes_log2 lanes share a row. The functors take the staged inputs, then the others, then the
// row's values. The output's tile may be an input's.
template <class Tiles, class Others, class Uniform, class Init, class Stages, class Save,
          class Saved, class Functor, class OutputTile>
struct alignas(8) ShortRows {
    Index rows;
    u32 length, rows_per_block, lanes_log2, spacing_log2;
    Tiles tiles;
    Others others;
    Uniform uniform;
    Init init;
    Stages stages;
    Save save;
    Saved saved;
    Functor functor;
    OutputTile output;

    // The staged inputs at an element of the tile that starts at `first`.
    template <int... I, class... T>
    static DEVICE auto read(const TupleOf<Ints<I...>, DenseTile<T>...>& all, Index first, u32 at) {
        return Tuple<Vec<T, 1>...>{{{all.Member<I, DenseTile<T>>::value.in_shared(first)[at]}}...};
    }

    DEVICE void run() const {
        const Index first_row = Index(blockIdx.x) * rows_per_block, first = first_row * length;
        const u32 count = u32(smaller<Index>(rows - first_row, rows_per_block));
        for_each(tiles, [&](auto, const auto& tile) { tile.start_load(first, count * length); });
        cp_async_wait();
        __syncthreads();

        const u32 lanes = 1u << lanes_log2, rank = threadIdx.x & (lanes - 1);
        // A warp's rows are 2^spacing_log2 apart, which spreads its reads over the banks.
        const u32 warp = threadIdx.x / WARP, turn = warp & ((1u << spacing_log2) - 1);
        const u32 own = (warp - turn) * (WARP >> lanes_log2) + turn +
                        (threadIdx.x % WARP >> lanes_log2 << spacing_log2);
        PRAGMA_NO_UNROLL for (u32 top = 0; top < count; top += THREADS >> lanes_log2) {
            const u32 row = top + own, stop = row < count ? length : 0;
            const RowCoord<1> start{{0, row < count}, first_row + row};
            auto values = evaluate<1>(init, load_all(uniform, start));
            const auto apply = [&](const auto& f, u32 column) {
                const RowCoord<1> at{{column, 1}, start.row};
                const auto staged = read(tiles, first, row * length + column);
                return evaluate<1>(f, staged, load_all(others, at), values)[0];
            };
            for_each(stages, [&](auto, const auto& stage) {
                using Op = typename Plain<decltype(stage)>::Op;
                auto total = Op::identity();
                _Pragma("unroll 4") for (u32 column = rank; column < stop; column += lanes)
                    total = Op::combine(total, apply(stage.term, column));
                values[0] = stage.update(values[0], warp_reduce<Op>(total, lanes));
            });
            if constexpr (!IS_SAME<Saved, Nothing>)
                store_all(saved, start, elementwise<1>(save, values), rank == 0 && start.valid);
            auto* const results = output.in_shared(first) + row * length;
            _Pragma("unroll 4") for (u32 column = rank; column < stop; column += lanes)
                results[column] = convert<typename OutputTile::Element>(apply(functor, column));
        }
        __syncthreads();
        output.store(first, count * length);
    }
};
