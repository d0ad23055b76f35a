// A factor of a convolution, as a strided tensor.
#pragma once
#include "include/tensors.cuh"

// Weights have all six dims. For data and results, `major` counts images and `minor` channels.
// A vector's elements lie `step` apart, and take one access for each WIDTH of them.
template <class T, int WIDTH> struct alignas(8) ConvFactor {
    template <int N> using Loaded = Fragment<T, N, WIDTH < N ? WIDTH : N>;
    const T* data;
    Index step, group_stride, major_stride, minor_stride, strides[3];

    // Of the weights for a channel of the results.
    DEVICE Index offset_of(Index channel, const FastDivmod& out_channels) const {
        return out_channels.quotient(channel) * group_stride +
               out_channels.remainder(channel) * major_stride;
    }

    // Zeros, unless it is valid.
    template <int N> DEVICE Loaded<N> load(Index offset, bool is_valid = true) const {
        const auto address_of = [&](int e) {
            return WIDTH > 1 ? data + Offset(offset) + e : data + Offset(offset + e * step);
        };
        return load_fragment<T, WIDTH>(Coord<N, true>{0, is_valid ? ALL<N> : 0}, address_of);
    }

    template <class Acc, int N>
    DEVICE Vec<Acc, N> widened(Index offset, bool is_valid = true) const {
        const Vec<T, N> vec = load<N>(offset, is_valid).unpack();
        return generated<N>([&](int e) { return convert<Acc>(vec[e]); });
    }
};

template <class T> constexpr int WIDEST = 16 / sizeof(T);  // elements in an access

// Integers wrap around.
template <class Acc> DEVICE void multiply_add(Acc& sum, Acc a, Acc b) {
    if constexpr (IS_INTEGER<Acc>) sum = u32(sum) + u32(a) * u32(b);
    else sum += a * b;
}

// A thread's channels: OUTPUTS of the results and INPUTS of the data, in each of GROUPS groups.
// With several groups, those are all that a group has.
template <int GROUP_COUNT, int GROUP_OUTPUTS, int GROUP_INPUTS> struct alignas(8) ChannelTile {
    static constexpr int GROUPS = GROUP_COUNT, OUTPUTS = GROUP_OUTPUTS, INPUTS = GROUP_INPUTS;
    static constexpr int RESULTS = GROUPS * OUTPUTS, SOURCES = GROUPS * INPUTS;

    static constexpr DEVICE int source(int result, int input) {
        return result / OUTPUTS * INPUTS + input;
    }

    // Calls visit(result, source, weight) for the products of one line of taps. These are places in
    // [column][channel] of the results and of the data, and in [tap][input][channel] of the line.
    template <class Filter, int COLUMNS, class Visit>
    static DEVICE void for_each_product(Visit visit) {
        PRAGMA_UNROLL for (int weight = 0; weight < Filter::TAPS * INPUTS * RESULTS; ++weight) {
            const int channel = weight % RESULTS, own = source(channel, weight / RESULTS % INPUTS);
            PRAGMA_UNROLL for (int column = 0; column < COLUMNS; ++column) {
                const int other = Filter::source(weight / RESULTS / INPUTS, column);
                if (other >= 0) visit(column * RESULTS + channel, other * SOURCES + own, weight);
            }
        }
    }
};

// Takes the lowest digit off a number in a mixed radix.
DEVICE Index next_digit(Index& number, const FastDivmod& radix) {
    const Index digit = radix.remainder(number);
    number = radix.quotient(number);
    return digit;
}
