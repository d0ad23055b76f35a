// Sliding products on ordinary cores, for groups with few inputs.
#pragma once
#include "schedules/conv/register_rows.cuh"
#include "schedules/conv/sliding_results.cuh"
#include "schedules/conv/sliding_weights.cuh"

// A thread has all the inputs of its results' groups.
template <class Sum, class Tile> struct ThreadProduct {
    using Acc = Sum;
    static constexpr int VEC = Tile::RESULTS, INPUTS = Tile::INPUTS;

    static DEVICE u32 thread() { return threadIdx.x; }

    // This frees the rows' registers for the next.
    template <class Row, int ROWS> static DEVICE auto prepared(const Vec<Row, ROWS>& rows) {
        return generated<ROWS>([&](int r) { return rows[r].template widened<Acc>(); });
    }

    // Calls visit(slot, place in the slot, element of the data, place among the weights).
    template <class Stencil, class Rows, class Visit>
    static DEVICE void for_each(const Rows& rows, Visit visit) {
        Stencil::for_each_line([&](int slot, int row, int line) {
            Tile::template for_each_product<typename Stencil::Across, Stencil::COLUMNS>(
                [&](int result, int source, int weight) {
                    const int first = line * Stencil::WIDTH * INPUTS * VEC;
                    visit(slot, result, rows[row][source], first + weight);
                });
        });
    }
};

template <class Acc, class Tile, class Weights>
struct alignas(8) ThreadResults : ThreadProduct<Acc, Tile> {
    using Base = ThreadProduct<Acc, Tile>;
    using Base::INPUTS, Base::VEC;
    static constexpr bool MAY_LEAK = false;
    Tile tile;
    Weights weights;
    FastDivmod out_channels;

    template <class Stencil> DEVICE auto load(const Strip& own) const {
        const Index first = weights.offset_of(own.is_valid ? own.channel : 0, out_channels);
        const auto loaded = generated<Stencil::TAPS * INPUTS>([&](int i) {
            const Index input = i % INPUTS * weights.minor_stride;
            const Index tap = Stencil::offset(weights, i / INPUTS);
            return weights.template widened<Acc, VEC>(first + input + tap);
        });
        return bit_cast<Vec<Acc, Stencil::TAPS * INPUTS * VEC>>(loaded);
    }

    template <class Stencil, class Sums, class Rows, class Loaded>
    static DEVICE void add(Sums& sums, const Rows& rows, const Loaded& weights) {
        Base::template for_each<Stencil>(rows, [&](int slot, int e, Acc x, int place) {
            multiply_add(sums[slot][e], x, weights[place]);
        });
    }

    template <class Stencil, class Sums> static DEVICE auto finished(const Sums& sums) {
        return generated<Stencil::UP>([&](int row) { return sums[row]; });
    }
};

template <class Acc, class Tile, class Partials>
struct alignas(8) ThreadWeights : ThreadProduct<Acc, Tile> {
    using Base = ThreadProduct<Acc, Tile>;
    using Base::INPUTS, Base::VEC;
    template <class Stencil> using Sums = Vec<Acc, Stencil::TAPS * INPUTS * VEC>;
    Tile tile;
    Partials partials;

    template <class Row> static DEVICE auto slot(const Row& row) {
        return row.template widened<Acc>();
    }

    template <class Stencil, class Rows, class Slots>
    static DEVICE void add(Sums<Stencil>& sums, const Rows& rows, const Slots& slots) {
        Base::template for_each<Stencil>(rows, [&](int slot, int e, Acc x, int place) {
            multiply_add(sums[place], x, slots[slot][e]);
        });
    }

    template <class Stencil>
    DEVICE void store(Index range, const Strip& own, const Sums<Stencil>& sums) const {
        constexpr int WIDTH = VEC < WIDEST<Acc> ? VEC : WIDEST<Acc>;
        PRAGMA_UNROLL for (int i = 0; i < Stencil::TAPS * INPUTS * VEC; i += WIDTH)
            store_vec(partials.at(range, own.part, own.channel + i % VEC, i / VEC),
                      generated<WIDTH>([&](int e) { return sums[i + e]; }));
    }
};
