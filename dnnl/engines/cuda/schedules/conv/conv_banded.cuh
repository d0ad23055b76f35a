// Depthwise convolutions with wide windows, on tensor cores.
//
// The weights of a product join each lane only to itself. So it takes four columns of data to two
// of results, by a band of one line of taps, for each lane and each of its two rows. With seven
// taps, one instruction does the work of fourteen on ordinary cores.
#pragma once
#include "schedules/conv/warp_product.cuh"

// Lane 4g + t has strip g, and two channels from 2t on. A pair of results takes SLICES products.
template <class T, int SLICES, class Weights, class Exact>
struct alignas(8) BandedResults : WarpProduct<8> {
    static constexpr int VEC = 2;
    static constexpr bool MAY_LEAK = true;
    Weights weights;
    Exact exact;

    // Column g of the weights is for the lanes with t = g / 2.
    template <class Stencil> DEVICE auto load(const Strip& own) const {
        const int g = Order::strip(), t = Order::lane();
        return generated<Stencil::LINES * SLICES * VEC>([&](int i) {
            const int slice = i / VEC % SLICES, line = i / VEC / SLICES;
            const Index first = (own.channel + i % VEC) * weights.group_stride +
                                Stencil::offset(weights, line * Stencil::WIDTH);
            return bit_cast<Vec<u32, 2>>(generated<4>([&](int k) {
                const int tap = Stencil::Across::tap(4 * slice + k, g % 2);
                const bool is_joined = own.is_valid && g / 2 == t && tap >= 0;
                const Index offset = first + tap * weights.strides[2];
                return weights.template load<1>(offset, is_joined).words[0];
            }));
        });
    }

    template <class Stencil, class Sums, class Rows, class Loaded>
    static DEVICE void add(Sums& sums, const Rows& rows, const Loaded& weights) {
        using Across = typename Stencil::Across;
        constexpr int APART = Stencil::COLUMNS / 4, STEP = 2 * Across::DOWN / Across::UP;
        PRAGMA_UNROLL for (int i = 0; i < SLICES * APART * VEC; ++i) {
            const int channel = i % VEC, pair = i / VEC % APART, slice = i / VEC / APART;
            Stencil::for_each_line([&](int slot, int row, int line) {
                const auto a = generated<4>([&](int e) {
                    const int column = (pair + e % 2 * APART) * STEP + 4 * slice + e / 2 * 2;
                    return paired(rows[row], column, column + 1, channel, i);
                });
                const auto& b = weights[(line * SLICES + slice) * VEC + channel];
                multiply<T>(sums[slot], pair * VEC + channel, a, b);
            });
        }
    }

    template <class Stencil, class Sums> static DEVICE auto finished(const Sums& sums) {
        return handed_over<Stencil::UP>(sums, [](int i) {
            const int pair = i / 8 + i % 4 / 2 * (Stencil::COLUMNS / 4);
            return (2 * pair + i % 2) * VEC + i / 4 % VEC;
        });
    }
};
