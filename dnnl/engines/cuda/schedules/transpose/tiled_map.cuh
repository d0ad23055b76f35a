// Stores a functor's results, where its inputs run along other axes than the first output does. A
// block stages a tile of each input, then writes the tile along that output's contiguous rows.
#pragma once
#include "schedules/transpose/staging.cuh"

// The output's rows may start anywhere. With SHIFTED, each row's vectors begin at column `start`,
// moved back to the output's last boundary of `boundary_mask` + 1 elements; its pointer lies
// `alignment_offset` elements past one. Then either the tile has a halo of `start` columns, so that
// blocks never share a sector, or it is RAGGED and its vectors are clipped to its `length` columns.
// `stored` also bounds the tiles at the edges.
template <int VEC, bool SHIFTED, bool RAGGED, class Copies, class Inputs, class Functor,
          class Outputs, class Valid, class Stored, class Hoisted>
struct alignas(8) TiledMap {
    u32 length, vecs, start, alignment_offset, boundary_mask;
    FastDivmod vecs_per_row;
    Copies copies;
    Inputs inputs;
    Functor functor;
    Outputs outputs;
    Valid valid;
    Stored stored;
    Hoisted hoisted;  // the inputs' HoistedIndexer, if they have one

    DEVICE TileCoord<VEC, RAGGED> coord(u32 vec) const {
        TileCoord<VEC, RAGGED> at = {};
        at.tile = blockIdx.x;
        at.row = vecs_per_row.quotient(vec);
        if (SHIFTED) {
            const Index row_start = member<0>(outputs).offset(at, 0);
            at.index = start - ((row_start + start + alignment_offset) & boundary_mask);
        }
        at.index += (vec - at.row * vecs_per_row.value) * VEC;
        at.valid = RAGGED ? within<VEC>(at.index, length) : ALL<VEC>;
        return at;
    }

    DEVICE void store(const TileCoord<VEC, RAGGED>& at) const {
        if (const u32 mask = at.valid & within_bounds(stored, at)) {
            auto results = evaluate<VEC>(functor, load_all(inputs, at));
            if constexpr (!IS_SAME<Valid, Nothing>)
                results = or_else(results, within_bounds(valid, at));
            store_all(outputs, at, results, mask);
        }
    }

    DEVICE void store_alike(u32 first) const {
        auto at = coord(first);
        const auto distances = hoisted.template distances<VEC>(at.index);
        const u32 period = hoisted.period, rows_apart = u32(vecs_per_row.quotient(period));
        PRAGMA_NO_UNROLL for (u32 vec = first; vec < vecs; vec += period, at.row += rows_apart) {
            if constexpr (!Hoisted::KEEPS_COLUMN) at = coord(vec);
            at.distances = distances;
            store(at);
        }
    }

    DEVICE void run() const {
        copies.stage(blockIdx.x);
        if constexpr (IS_SAME<Hoisted, Nothing>) {
            PRAGMA_NO_UNROLL for (u32 vec = threadIdx.x; vec < vecs; vec += THREADS)
                store(coord(vec));
        } else {
            PRAGMA_NO_UNROLL for (u32 vec = threadIdx.x; vec < hoisted.period; vec += THREADS)
                store_alike(vec);
        }
    }
};
