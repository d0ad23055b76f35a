// Depthwise convolutions and others with few inputs to a result, on ordinary cores.
#pragma once
#include "schedules/conv/sliding.cuh"

// A thread has all the inputs of its results' groups. Its rows have SPAN columns.
template <class Sum, int SPAN, class Tile> struct alignas(8) ThreadProduct {
    using Acc = Sum;
    static constexpr int VEC = Tile::RESULTS, INPUTS = Tile::INPUTS, SOURCES = Tile::SOURCES;
    Tile tile;

    template <int COLUMNS, int CHANNELS, class Row> static DEVICE auto widened(const Row& row) {
        return generated<COLUMNS * CHANNELS>(
            [&](int e) { return row.template as<Acc>(e / CHANNELS, e % CHANNELS); });
    }

    template <class Stencil, class Rows> static DEVICE auto prepared(const Rows& rows) {
        return generated<Stencil::ROWS>([&](int r) { return widened<SPAN, SOURCES>(rows[r]); });
    }

    // Calls visit(slot, element of the slot, element of the data, place among the weights).
    template <class Stencil, class Rows, class Visit>
    static DEVICE void for_each(const Rows& rows, Visit visit) {
        Stencil::for_each([&](int slot, int row, int tap) {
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

template <class Base, class Weights> struct alignas(8) ThreadResults {
    using Acc = typename Base::Acc;
    using Tile = decltype(Base::tile);
    static constexpr int VEC = Base::VEC, INPUTS = Base::INPUTS;
    static constexpr bool MAY_LEAK = false;
    Base base;
    Weights weights;
    FastDivmod out_channels;

    template <class Stencil> DEVICE auto load(const Strip& own) const {
        const Index channel = own.is_valid ? own.channel : 0;
        const Index first = out_channels.quotient(channel) * weights.group_stride +
                            out_channels.remainder(channel) * weights.major_stride;
        const auto loaded = generated<Stencil::TAPS * INPUTS>([&](int i) {
            const Index offset = first + i % INPUTS * weights.minor_stride +
                                 tap_offset<Stencil>(weights, i / INPUTS);
            return converted<Acc>(weights.template load<VEC>(offset));
        });
        return generated<Stencil::TAPS * INPUTS * VEC>([&](int i) { return loaded[i / VEC][i % VEC]; });
    }

    template <class Stencil, class Rows> static DEVICE auto prepared(const Rows& rows) {
        return Base::template prepared<Stencil>(rows);
    }

    template <class Stencil, class Sums, class Rows, class Loaded>
    static DEVICE void add(Sums& sums, const Rows& rows, const Loaded& weights) {
        Base::template for_each<Stencil>(rows, [&](int slot, int e, Acc x, int place) {
            multiply_add(sums[slot][e], x, weights[place]);
        });
    }
};

template <class Base, class Partials> struct alignas(8) ThreadWeights {
    using Acc = typename Base::Acc;
    static constexpr int VEC = Base::VEC, INPUTS = Base::INPUTS;
    template <class Stencil> using Sums = Vec<Acc, Stencil::TAPS * INPUTS * VEC>;
    Base base;
    Partials partials;

    template <class Stencil, class Rows> static DEVICE auto prepared(const Rows& rows) {
        return Base::template prepared<Stencil>(rows);
    }

    template <class Stencil, class Row> static DEVICE auto slot(const Row& row) {
        return Base::template widened<Stencil::COLUMNS, VEC>(row);
    }

    template <class Stencil, class Rows, class Slots>
    static DEVICE void add(Sums<Stencil>& sums, const Rows& rows, const Slots& slots) {
        Base::template for_each<Stencil>(rows, [&](int slot, int e, Acc x, int place) {
            multiply_add(sums[place], x, slots[slot][e]);
        });
    }

    template <class Stencil> DEVICE void store(const Strip& own, const Sums<Stencil>& sums) const {
        constexpr int WIDTH = VEC * sizeof(Acc) > 16 ? 16 / sizeof(Acc) : VEC;
        PRAGMA_UNROLL for (int i = 0; i < Stencil::TAPS * INPUTS * VEC; i += WIDTH)
            store_vec(&partials.at(own.range, own.part, own.channel + i % VEC, i / VEC),
                      generated<WIDTH>([&](int e) { return sums[i + e]; }));
    }
};
