// A reduction whose inner axes are kept, or too short to sweep along.
//
// A block lays its threads' packs over a window of `height` rows of `width` contiguous positions,
// and slides it down a reduced axis. Every step keeps the alignment, so each of a thread's partials
// stays with one output. Rows that adjoin are treated as one long row, so three columns are read
// as fast as three thousand. At the end the window is folded through shared memory.
#pragma once
#include "finish.cuh"
#include "sweep.cuh"

template <bool MANY_SLIDES, class TileStart, class SlideStart, class KeptCell, class ReducedCell,
          class Sweeper, class Finisher>
struct alignas(8) ReduceColumns {
    Index row_stride, cells_per_slide;
    u32 width, height, cells_per_output;
    u32 joined_rows;  // `height` if the rows adjoin, else 1
    Divisor chunks_per_row, steps_per_slide;
    TileStart tile_start;
    SlideStart slide_start;  // further reduced axes repeat the slide
    KeptCell kept_cell;
    ReducedCell reduced_cell;
    Sweeper sweep;
    Finisher finish;

    // A spare word after every 32 spreads the threads' packs over the banks.
    static DEVICE u32 skewed(u32 cell) { return cell + cell / WARP; }

    DEVICE void run() const {
        using R = typename Finisher::Reducer;
        using Partial = typename R::Partial;
        constexpr int V = Sweeper::SIZE;
        const Share share = finish.share();
        const Index row = chunks_per_row.quotient(threadIdx.x);
        const Index start = tile_start(share.tile) + row * row_stride;
        const Index column = (threadIdx.x - row * chunks_per_row.value) * V - sweep.lead(start);
        const Index length = share.count * cells_per_output * joined_rows;
        const u32 own = row * joined_rows < height ? within<V>(column, length) : 0;
        const Index cell = row * width + column;

        const auto chunk_of = [&](Index item) {
            const Index slide = MANY_SLIDES ? steps_per_slide.quotient(item) : 0;
            const Index top = (item - slide * steps_per_slide.value) * height;
            const Offset left = Offset(cells_per_slide - top * width - cell);
            const u32 exists = Sweeper::IS_RAGGED ? first_of<V>(left) : left > 0 ? ALL<V> : 0;
            return Chunk{start + column + slide_start(slide) + top * row_stride, own & exists};
        };
        const auto anchor = [&](int e) { return own >> e & 1 ? start + column + e : 0; };
        const auto partials =
            sweep.template run<R, V>(own != 0, share.split, 0, 1, ~own, chunk_of, anchor);

        Partial* const window = shared_at<Partial>(0);
        UNROLL for (int e = 0; e < V; ++e)
            if (own >> e & 1) window[skewed(u32(cell + e))] = partials[e];
        __syncthreads();
        finish.template run<1>(share, [&](u32 k, u32 j) {
            return window[skewed(u32(kept_cell(k) + reduced_cell(j)))];
        });
    }
};
