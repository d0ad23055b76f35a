// Convolutions of 16-bit floats in small groups, on tensor cores.
//
// A warp takes 16 channels of results, with the 16 or 32 of data that they depend on. The weights
// between different groups are zeros. A sum does not care for the order of its terms, so each lane
// gives mma the neighbouring channels that it loaded, and the weights are ordered to match.
#pragma once
#include "include/arch/mma.cuh"
#include "schedules/conv/direct_sums.cuh"
#include "schedules/conv/sliding.cuh"

template <class T> DEVICE u32 pair_of(T low, T high) { return low.bits | u32(high.bits) << 16; }

// Which channels meet in a warp's slab.
struct alignas(8) SlabGroups {
    FastDivmod out_channels;
    Index in_channels;

    // The number within its group of a channel of data, for a channel of results. If they have
    // different groups, it is not below `in_channels`.
    DEVICE Index input(Index channel, Index source_channel) const {
        return source_channel - out_channels.quotient(channel) * in_channels;
    }
};

// Lane 4g + t has strip g, four channels of results from 4t on, and SOURCES of data. Two of its
// columns are the rows g and g + 8 of a product.
template <class T, int SOURCES, bool HAS_ZEROS, class Weights, class Exact>
struct alignas(8) WarpResults {
    using Acc = f32;
    static constexpr int VEC = 4, SLICES = SOURCES / 4;
    static constexpr bool MAY_LEAK = HAS_ZEROS;
    Weights weights;
    Exact sums;
    SlabGroups groups;
    Index channels, width, height, depth;

    // Column g of a half gives its results to the lanes with t = g / 2.
    template <class Stencil> DEVICE auto load(const Strip& own) const {
        const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
        return generated<Stencil::TAPS * SLICES * 2>([&](int i) {
            const int half = i % 2, slice = i / 2 % SLICES, tap = i / 2 / SLICES;
            const Index channel = own.channel - 4 * t + g / 2 * 4 + 2 * half + g % 2;
            const Index input = groups.input(channel, own.source_channel + 4 * slice);
            const Index offset = groups.out_channels.quotient(channel) * weights.group_stride +
                                 groups.out_channels.remainder(channel) * weights.major_stride +
                                 input * weights.minor_stride + tap_offset<Stencil>(weights, tap);
            const bool is_joined = channel < channels && input < groups.in_channels;
            return bit_cast<Vec<u32, 2>>(weights.template load<4>(offset, is_joined));
        });
    }

    template <class Stencil, class Rows> static DEVICE Rows prepared(const Rows& rows) {
        return rows;
    }

    template <class Stencil, class Sums, class Rows, class Loaded>
    static DEVICE void add(Sums& sums, const Rows& rows, const Loaded& weights) {
        constexpr int APART = Stencil::COLUMNS / 2;
        Stencil::for_each([&](int slot, int row, int tap) {
            PRAGMA_UNROLL for (int i = 0; i < SLICES * APART * 2; ++i) {
                const int half = i % 2, column = i / 2 % APART, slice = i / 2 / APART;
                if (Stencil::source(tap, column) < 0) continue;
                u32 a[4];
                f32 d[4];
                const auto sum = [&](int e) -> f32& {
                    return sums[slot][(column + e / 2 * APART) * VEC + 2 * half + e % 2];
                };
                PRAGMA_UNROLL for (int e = 0; e < 4; ++e) {
                    const int source = Stencil::source(tap, column + e % 2 * APART);
                    a[e] = rows[row].pair(source, 4 * slice + e / 2 * 2);
                    d[e] = sum(e);
                }
                mma<T, T>(d, a, weights[(tap * SLICES + slice) * 2 + half].data);
                PRAGMA_UNROLL for (int e = 0; e < 4; ++e) sum(e) = d[e];
            }
        });
    }

    // A zero times another group's infinity spoils all of a lane's channels alike.
    template <class Stencil, class Sums> static DEVICE bool has_nan(const Sums& sums) {
        f32 total = sums[0][0];
        PRAGMA_UNROLL for (int i = 1; i < Stencil::UP * Stencil::COLUMNS; ++i)
            total += sums[i / Stencil::COLUMNS][i % Stencil::COLUMNS * VEC];
        return total != total;
    }

    DEVICE Vec<f32, VEC> exact(Index position) const {
        const Index pixel = position / channels, line = pixel / width, plane = line / height;
        return sums.of(plane / depth, plane % depth, line % height, pixel % width, position % channels)[0];
    }
};

// Lane 4g + t has strip t, two channels of the gradient from 2g on, and SOURCES of data. A product
// sums over four of each lane's columns. What it finds between different groups is dropped.
template <class T, int SOURCES, class Partials> struct alignas(8) WarpWeights {
    using Acc = f32;
    static constexpr int VEC = 2;
    template <class Stencil> using Sums = Vec<Vec<f32, 4>, Stencil::TAPS * SOURCES>;
    Partials partials;
    SlabGroups groups;

    template <class Stencil, class Rows> static DEVICE Rows prepared(const Rows& rows) {
        return rows;
    }

    template <class Stencil, class Row> static DEVICE auto slot(const Row& row) {
        return generated<Stencil::COLUMNS / 4>([&](int slice) {
            return generated<4>([&](int e) {
                const int column = 4 * slice + e / 2 * 2;
                return pair_of(row.at(column, e % 2), row.at(column + 1, e % 2));
            });
        });
    }

    template <class Stencil, class Rows, class Slots>
    static DEVICE void add(Sums<Stencil>& sums, const Rows& rows, const Slots& slots) {
        Stencil::for_each([&](int slot, int row, int tap) {
            PRAGMA_UNROLL for (int i = 0; i < Stencil::COLUMNS / 4 * SOURCES; ++i) {
                const int slice = i / SOURCES, input = i % SOURCES;
                const auto x = [&](int column) {
                    return rows[row].at(Stencil::source(tap, 4 * slice + column), input);
                };
                const u32 b[2] = {pair_of(x(0), x(1)), pair_of(x(2), x(3))};
                mma<T, T>(sums[tap * SOURCES + input].data, slots[slot][slice].data, b);
            }
        });
    }

    template <class Stencil> DEVICE void store(const Strip& own, const Sums<Stencil>& sums) const {
        const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
        PRAGMA_UNROLL for (int i = 0; i < 2 * SOURCES; ++i) {
            const Index input = groups.input(own.channel, own.source_channel + (2 * t - g) * SOURCES + i);
            if (input >= groups.in_channels) continue;
            PRAGMA_UNROLL for (int tap = 0; tap < Stencil::TAPS; ++tap) {
                const Vec<f32, 4>& d = sums[tap * SOURCES + i % SOURCES];
                store_vec(&partials.at(own.range, own.part / 4, own.channel, tap * groups.in_channels + input),
                          Vec<f32, 2>{d[i / SOURCES], d[2 + i / SOURCES]});
            }
        }
    }
};
