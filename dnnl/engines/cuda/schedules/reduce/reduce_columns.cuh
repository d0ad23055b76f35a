// A reduction whose inner axes are kept, or too short for a group of threads to read along.
//
// A block lays its threads' vectors over a column tile of `height` rows of `width` contiguous
// positions, and steps it down a reduced axis. Each partial of a thread stays with one result, so
// either every step keeps the alignment or the inputs are realigned. Rows that adjoin are treated
// as one long row, so three columns are read as fast as three thousand. At the end the tile is
// reduced through shared memory. A block has only the warps that its tile needs.
#pragma once
#include "schedules/reduce/epilogue.cuh"
#include "schedules/reduce/mainloop.cuh"

// A pass is all the steps down that axis. Further reduced axes repeat it.
template <bool MANY_PASSES, class TileStart, class PassStart, class KeptCell, class ReducedCell,
          class Loop, class Finish>
struct alignas(8) ReduceColumns {
    Index row_stride, cells_per_pass;
    u32 width, height, cells_per_result;
    u32 joined_rows;  // `height` if the rows adjoin, else 1
    FastDivmod chunks_per_row, steps_per_pass;
    TileStart tile_start;
    PassStart pass_start;
    KeptCell kept_cell;
    ReducedCell reduced_cell;
    Loop mainloop;
    Finish epilogue;

    // A spare cell after every 32 spreads the threads' vectors over the banks.
    static DEVICE u32 padded(u32 cell) { return cell + cell / WARP; }

    DEVICE void run() const {
        using Partial = typename Loop::Acc;
        constexpr int VEC = Loop::SIZE;
        const BlockTile own = epilogue.block_tile();
        const Index row = chunks_per_row.quotient(threadIdx.x);
        const Index start = tile_start(own.tile) + row * row_stride;
        const Index chunk = threadIdx.x - row * chunks_per_row.value;
        const Index column = chunk * VEC - mainloop.skew(start);
        const Index length = own.count * cells_per_result * joined_rows;
        const bool is_inside = row * joined_rows < height;
        const u32 mask = Loop::IS_RAGGED ? (is_inside ? within<VEC>(column, length) : 0)
                                         : (is_inside && column < length ? ALL<VEC> : 0);
        const Index cell = row * width + column;

        const auto chunk_of = [&](Index item) {
            const Index pass = MANY_PASSES ? steps_per_pass.quotient(item) : 0;
            const Index top = (item - pass * steps_per_pass.value) * height;
            const Offset left = Offset(cells_per_pass - top * width - cell);
            const u32 exists = Loop::IS_RAGGED ? first_of<VEC>(left) : left > 0 ? ALL<VEC> : 0;
            return MaskedChunk{start + column + pass_start(pass) + top * row_stride, mask & exists};
        };
        const auto anchor = [&](int e) { return mask >> e & 1 ? start + column + e : 0; };
        const auto partials =
            mainloop.template run<VEC>(mask != 0, own.split, 0, 1, ~mask, chunk_of, anchor);

        Partial* const tile = shared_at<Partial>(0);
        if constexpr (Loop::IS_RAGGED) {
            PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                if (mask >> e & 1) tile[padded(u32(cell + e))] = partials[e];
        } else if (mask) {
            PRAGMA_UNROLL for (int e = 0; e < VEC; ++e) tile[padded(u32(cell)) + e] = partials[e];
        }
        __syncthreads();
        epilogue.template run<1>(
            own, [&](u32 k, u32 j) { return tile[padded(u32(kept_cell(k) + reduced_cell(j)))]; });
    }
};
