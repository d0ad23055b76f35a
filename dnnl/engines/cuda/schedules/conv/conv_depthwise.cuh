// Depthwise convolutions, and others with few inputs to a result, on ordinary cores.
#pragma once
#include "schedules/conv/register_rows.cuh"
#include "schedules/conv/sliding.cuh"
#include "schedules/conv/sliding_weights.cuh"

// A thread has all the inputs of its results' groups.
template <class Sum, class Tile> struct ThreadProduct {
    using Acc = Sum;
    static constexpr int VEC = Tile::RESULTS, INPUTS = Tile::INPUTS, SOURCES = Tile::SOURCES;

    static DEVICE u32 thread() { return threadIdx.x; }

    // This frees the row's registers for the next.
    template <int CHANNELS, class Row> static DEVICE auto widened(const Row& row) {
        return generated<Row::SPAN * CHANNELS>(
            [&](int e) { return row.template as<Acc>(e / CHANNELS, e % CHANNELS); });
    }

    template <class Row, int ROWS> static DEVICE auto prepared(const Vec<Row, ROWS>& rows) {
        return generated<ROWS>([&](int r) { return widened<SOURCES>(rows[r]); });
    }

    // Calls visit(slot, element of the slot, element of the data, place among the weights).
    template <class Stencil, class Rows, class Visit>
    static DEVICE void for_each(const Rows& rows, Visit visit) {
        Stencil::for_each_tap([&](int slot, int row, int tap) {
            PRAGMA_UNROLL for (int i = 0; i < INPUTS * VEC; ++i) {
                PRAGMA_UNROLL for (int column = 0; column < Stencil::COLUMNS; ++column) {
                    const int source = Stencil::source(tap, column), e = i % VEC;
                    if (source < 0) continue;
                    const Acc x = rows[row][source * SOURCES + Tile::source(e, i / VEC)];
                    visit(slot, column * VEC + e, x, tap * INPUTS * VEC + i);
                }
            }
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
            return converted<Acc>(weights.template load<VEC>(first + input + tap));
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
        return Base::template widened<VEC>(row);
    }

    template <class Stencil, class Rows, class Slots>
    static DEVICE void add(Sums<Stencil>& sums, const Rows& rows, const Slots& slots) {
        Base::template for_each<Stencil>(rows, [&](int slot, int e, Acc x, int place) {
            multiply_add(sums[place], x, slots[slot][e]);
        });
    }

    template <class Stencil>
    DEVICE void store(Index range, const Strip& own, const Sums<Stencil>& sums) const {
        constexpr int WIDTH = VEC * sizeof(Acc) > 16 ? 16 / sizeof(Acc) : VEC;
        PRAGMA_UNROLL for (int i = 0; i < Stencil::TAPS * INPUTS * VEC; i += WIDTH)
            store_vec(partials.at(range, own.part, own.channel + i % VEC, i / VEC),
                      generated<WIDTH>([&](int e) { return sums[i + e]; }));
    }
};
