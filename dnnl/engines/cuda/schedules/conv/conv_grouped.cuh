// Convolutions in groups of up to 32 channels, on tensor cores.
//
// A block takes 64 channels, and a warp 16 of those results with the 16 or 32 of data that they
// depend on. A sum does not care for the order of its terms, so each lane gives mma the channels
// that lie together, and the weights are ordered to match.
#pragma once
#include "schedules/conv/sliding_weights.cuh"
#include "schedules/conv/warp_product.cuh"

constexpr int BLOCK_CHANNELS = 64;

// Lane 4g + t has strip g, and four channels of results from 4t on. Two of its columns are the rows
// g and g + 8 of a product. The weights between different groups are zeros.
template <class T, int SOURCES, class Weights, class Exact>
struct alignas(8) GroupedResults : WarpProduct<8> {
    static constexpr int VEC = 4, SLICES = SOURCES / 4;
    static constexpr bool MAY_LEAK = !IS_SAME<Exact, Nothing>;
    Weights weights;
    Exact exact;
    FastDivmod group;
    Index channels;

    // Column g of each half's weights is for the lanes with t = g / 2.
    template <class Stencil> DEVICE auto load(const Strip& own) const {
        const int g = Order::strip(), t = Order::lane();
        const Index block = own.channel - own.channel % BLOCK_CHANNELS;
        const Index source = block + Order::channel<BLOCK_CHANNELS, SOURCES>();
        return generated<Stencil::TAPS * SLICES * 2>([&](int i) {
            const int half = i % 2, slice = i / 2 % SLICES, tap = i / 2 / SLICES;
            const Index channel = own.channel + (g / 2 - t) * 4 + 2 * half + g % 2;
            const Index input = source + 4 * slice - group.quotient(channel) * group.value;
            const Index offset = weights.offset_of(channel, group) + input * weights.minor_stride +
                                 Stencil::offset(weights, tap);
            const bool is_joined = channel < channels && input < group.value;
            return bit_cast<Vec<u32, 2>>(weights.template load<4>(offset, is_joined));
        });
    }

    template <class Stencil, class Sums, class Rows, class Loaded>
    static DEVICE void add(Sums& sums, const Rows& rows, const Loaded& weights) {
        constexpr int APART = Stencil::COLUMNS / 2;
        Stencil::for_each_tap([&](int slot, int row, int tap) {
            PRAGMA_UNROLL for (int i = 0; i < SLICES * APART * 2; ++i) {
                const int half = i % 2, column = i / 2 % APART, slice = i / 2 / APART;
                if (Stencil::source(tap, column) < 0) continue;
                const auto a = generated<4>([&](int e) {
                    const int source = Stencil::source(tap, column + e % 2 * APART);
                    const u32 pair = rows[row].pair(source, 4 * slice + e / 2 * 2);
                    return permuted_copy(pair, 0, 0x3210, e + 1);  // as in `paired`
                });
                const auto& b = weights[(tap * SLICES + slice) * 2 + half];
                multiply<T>(sums[slot], 2 * column + half, a, b);
            }
        });
    }

    template <class Stencil, class Sums> static DEVICE auto finished(const Sums& sums) {
        return handed_over<Stencil::UP>(sums, [](int i) {
            const int column = i / 8 + i % 4 / 2 * (Stencil::COLUMNS / 2);
            return column * VEC + i / 4 % 2 * 2 + i % 2;
        });
    }
};

// Lane 4g + t has strip t, and two channels of the gradient from 2g on. A product sums over four of
// each lane's columns. What it finds between different groups is dropped.
template <class T, int SOURCES, class Partials> struct alignas(8) GroupedWeights : WarpProduct<4> {
    static constexpr int VEC = 2;
    template <class Stencil> using Sums = Vec<f32, Stencil::TAPS * SOURCES * 4>;
    Partials partials;
    FastDivmod group;

    template <class Row> static DEVICE auto slot(const Row& row) {
        return generated<Row::SPAN / 4>([&](int slice) {
            return generated<4>([&](int e) {
                const int column = 4 * slice + e / 2 * 2;
                return paired(row, column, column + 1, e % 2);
            });
        });
    }

    template <class Stencil, class Rows, class Slots>
    static DEVICE void add(Sums<Stencil>& sums, const Rows& rows, const Slots& slots) {
        Stencil::for_each_tap([&](int slot, int row, int tap) {
            PRAGMA_UNROLL for (int i = 0; i < Stencil::COLUMNS / 4 * SOURCES; ++i) {
                const int slice = i / SOURCES, input = i % SOURCES;
                const auto b = generated<2>([&](int e) {
                    const int low = Stencil::source(tap, 4 * slice + 2 * e);
                    const int high = low + Stencil::Across::DOWN;
                    return paired(rows[row], low, high, input, tap % Stencil::WIDTH);
                });
                multiply<T>(sums, tap * SOURCES + input, slots[slot][slice], b);
            }
        });
    }

    template <class Stencil>
    DEVICE void store(Index range, const Strip& own, const Sums<Stencil>& sums) const {
        const int t = Order::strip(), g = Order::lane();
        const Index block = own.channel - own.channel % BLOCK_CHANNELS;
        const Index loaded = block + Order::channel<BLOCK_CHANNELS, SOURCES>();
        const Index first = loaded + (2 * t - g) * SOURCES;  // as the lanes with g = 2t loaded
        PRAGMA_UNROLL for (int i = 0; i < 2 * SOURCES; ++i) {
            const Index input = first + i - group.quotient(own.channel) * group.value;
            if (input >= group.value) continue;
            PRAGMA_UNROLL for (int tap = 0; tap < Stencil::TAPS; ++tap) {
                const int e = (tap * SOURCES + i % SOURCES) * 4 + i / SOURCES;
                store_vec(partials.at(range, own.part / 4, own.channel, tap * group.value + input),
                          Vec<f32, 2>{sums[e], sums[e + 2]});
            }
        }
    }
};
