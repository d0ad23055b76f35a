// Cuts rows into tiles, and stages a tile's vectors in shared memory.
#pragma once
#include "schedules/rowwise/row_fragment.cuh"

struct Tile {
    Index slab, split;
};

// What a thread takes of a tile: in each batch, some vectors of one row or of neighbouring ones.
struct Strip {
    Index row, column;  // of its first vector; past the end, if it has none
};

// Rows that are whole and aligned vectors.
struct alignas(8) WholeRuns {
    static constexpr bool IS_RAGGED = false;

    template <int N, int VEC> DEVICE RowCoord<N> coord(Index row, Index column) const {
        return {{column, ALL<N>}, row};
    }
};

// Rows of contiguous runs that start and end anywhere in a vector. Each run is given the columns
// of the most aligned vectors that it may touch. Every tensor's offsets are those of `offset`,
// which count from `alignment_offset` elements past alignment, and stay below `span`.
template <class OffsetCalc> struct alignas(8) RaggedRuns {
    static constexpr bool IS_RAGGED = true;
    Index length, span;
    u32 alignment_offset;
    FastDivmod columns;
    OffsetCalc offset;

    // Its index is an offset. A single element is the run's nearest.
    template <int N, int VEC> DEVICE RowCoord<N> coord(Index row, Index column) const {
        const Index run = columns.quotient(column);
        const Index start = offset(RowCoord<1>{{run * length}, row}, 0);
        Index first = column - run * columns.value - (start + alignment_offset) % VEC;
        if (N == 1) first = smaller(larger(Offset(first), Offset(0)), Offset(length - 1));
        return {{start + first, within<N>(first, length)}, row};
    }
};

// A slab is `width` rows, and `height` threads share each. A vector lies along a row, or with
// SIDE_BY_SIDE across VEC of them. The splits of a slab take batches of `steps` vectors in turn.
template <int WIDTH, bool SIDE_BY_SIDE, class Runs> struct alignas(8) SlabTiling {
    static constexpr int VEC = WIDTH, ROWS = SIDE_BY_SIDE ? VEC : 1, COLUMNS = VEC / ROWS;
    static constexpr bool IS_RAGGED = Runs::IS_RAGGED;
    Index rows, length, splits;
    u32 width, height, steps, is_in_memory_order;
    FastDivmod lanes;       // neighbouring threads with neighbouring vectors
    FastDivmod neighbours;  // the splits, or in memory order the slabs
    FastDivmod stride;      // columns from one step to the next
    Runs runs;

    DEVICE Tile tile(Index number) const {
        const Index outer = neighbours.quotient(number), inner = number - outer * neighbours.value;
        return is_in_memory_order ? Tile{inner, outer} : Tile{outer, inner};
    }

    DEVICE Strip strip(Tile tile) const {
        const u32 outer = u32(lanes.quotient(threadIdx.x));
        const u32 lane = threadIdx.x - outer * u32(lanes.value);
        const u32 row = SIDE_BY_SIDE ? lane * VEC : outer, rank = SIDE_BY_SIDE ? outer : lane;
        const Index first = tile.slab * width + row;
        const bool exists = row < width && rank < height && first < rows;
        const Index column = tile.split * steps * stride.value + rank * COLUMNS;
        return {first, exists ? column : length};
    }

    // The vectors in the batch that starts at a strip's column.
    DEVICE u32 count(const Strip& strip) const {
        if (strip.column >= length) return 0;
        return u32(smaller<Index>(stride.quotient(length - strip.column - 1) + 1, steps));
    }

    DEVICE void next_batch(Strip& strip) const { strip.column += splits * steps * stride.value; }

    template <int N = VEC> DEVICE RowCoord<N> coord(const Strip& strip, u32 step) const {
        return runs.template coord<N, VEC>(strip.row, strip.column + step * stride.value);
    }

    // Whether a vector reaches outside the tensors.
    DEVICE bool overhangs(const RowCoord<VEC>& at) const {
        if constexpr (IS_RAGGED) return at.index > runs.span - VEC;
        else return false;
    }
};

// An input whose vectors go through shared memory, so that a whole batch is in flight and takes no
// registers. A thread reads only what it copied, and needs no barrier.
template <class In> struct StagedInput;
template <class T, int WIDTH, class OffsetCalc>
struct alignas(8) StagedInput<Input<T, WIDTH, OffsetCalc>> {
    u32 byte, pitch;  // of the first step, and from one to the next
    Input<T, WIDTH, OffsetCalc> input;

    template <int N> DEVICE T* slot(u32 step) const {
        return shared_at<T>(byte + step * pitch) + threadIdx.x * N;
    }

    template <int N> DEVICE void start_load(const RowCoord<N>& at, u32 step) const {
        PRAGMA_UNROLL for (int e = 0; e < N; e += WIDTH)
            cp_async<WIDTH>(slot<N>(step) + e, input.data + Offset(input.offset(at, e)));
    }

    template <int N> DEVICE void load_singly(const RowCoord<N>& at, u32 step) const {
        PRAGMA_NO_UNROLL for (int e = 0; e < N; ++e)
            if (at.valid >> e & 1) slot<N>(step)[e] = input.data[Offset(input.offset(at, 0) + e)];
    }

    // Here the coordinate's index is the step.
    template <int N> DEVICE auto load(const Coord<N, false>& at) const {
        return Fragment<T, N, N>{{load_word<N>(slot<N>(u32(at.index)))}};
    }
};

// A functor of the staged inputs and of some coefficients. `hoist` finds those once for a strip,
// from the inputs that are the same all along a row and from the first staged vectors.
template <class Staged, class Invariants, class Hoist, class Functor> struct alignas(8) StripLoop {
    Staged staged;
    Invariants invariants;
    Hoist hoist;
    Functor functor;

    template <class Tiles>
    DEVICE void start_load(const Tiles& tiling, const Strip& strip, u32 steps = ~0u) const {
        compiler_fence();
        const u32 count = smaller(tiling.count(strip), steps);
        PRAGMA_NO_UNROLL for (u32 step = 0; step < count; ++step) {
            const auto at = tiling.coord(strip, step);
            for_each(staged, [&](auto, const auto& input) {
                if (tiling.overhangs(at)) input.load_singly(at, step);
                else input.start_load(at, step);
            });
        }
    }

    // The threads whose vectors share a sector take the steps in turn.
    template <class Tiles> DEVICE void prefetch_into_l2(const Tiles& tiling, Strip strip) const {
        constexpr u32 SHARING = 32 / (Tiles::VEC * sizeof *member<0>(staged).input.data);
        const u32 count = tiling.count(strip);
        PRAGMA_NO_UNROLL for (u32 step = threadIdx.x % SHARING; step < count; step += SHARING) {
            const auto at = tiling.coord(strip, step);
            for_each(staged, [&](auto, const auto& it) {
                if (!tiling.overhangs(at)) prefetch(it.input.data + Offset(it.input.offset(at, 0)));
            });
        }
    }

    // A ragged strip's first vector may not have them.
    template <class Tiles, int... I, class... In, class At>
    static DEVICE auto first_elements(const TupleOf<Ints<I...>, In...>& all, const At& at) {
        if constexpr (!Tiles::IS_RAGGED) return load_all(all, Coord<Tiles::VEC, false>{0});
        else return load_all(Tuple<decltype(In::input)...>{{member<I>(all).input}...}, at);
    }

    // For a strip that is not empty, and whose first batch has been started. It passes each
    // vector's coordinate and results to `take`, and returns the coefficients.
    template <class Tiles, class Take>
    DEVICE auto run(const Tiles& tiling, Strip strip, Take take) const {
        constexpr int VEC = Tiles::VEC, ROWS = Tiles::ROWS;
        const auto first = tiling.template coord<ROWS>(strip, 0);
        const auto loaded = load_all(invariants, first);
        cp_async_wait();
        const auto values = evaluate<ROWS>(hoist, loaded, first_elements<Tiles>(staged, first));
        const Broadcast<Plain<decltype(values[0])>, ROWS> coefficients{values};
        while (const u32 count = tiling.count(strip)) {
            PRAGMA_NO_UNROLL for (u32 step = 0; step < count; ++step) {
                const auto vectors = load_all(staged, Coord<VEC, false>{step});
                take(tiling.coord(strip, step),
                     evaluate<VEC>(functor, vectors, Nothing{}, coefficients));
            }
            tiling.next_batch(strip);
            start_load(tiling, strip);
            cp_async_wait();
        }
        return values;
    }
};
