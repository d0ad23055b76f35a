// Partial sums of the weights' gradient of any convolution. A thread takes a tile of channels at
// one tap, over a part of the results' pixels.
#pragma once
#include "schedules/conv/factors.cuh"

struct alignas(8) GradientAxis {
    FastDivmod result, taps;
    Index source, padding, dilation, stride;
};

// The sums are [part][tap][input channel of a group][output channel].
template <class Acc, class Tile, class Data, class Gradient> struct alignas(8) ConvGenericWeights {
    Tile tile;
    Data data;
    Gradient gradient;
    Acc* partials;
    GradientAxis planes, rows, columns;
    FastDivmod lanes, input_tiles, output_tiles, out_channels;
    Index threads, in_channels, channels, pixels, part_pixels;

    DEVICE void run() const {
        Index rest = Index(blockIdx.x) * THREADS + threadIdx.x;
        if (rest >= threads) return;
        const Index lane = next_digit(rest, lanes);
        const Index input = next_digit(rest, input_tiles) * Tile::INPUTS;
        const Index channel = (next_digit(rest, output_tiles) * lanes.value + lane) * Tile::RESULTS;
        Acc* const own = partials + ((rest * in_channels + input) * channels + channel);
        const Index left = next_digit(rest, columns.taps) * columns.dilation - columns.padding;
        const Index top = next_digit(rest, rows.taps) * rows.dilation - rows.padding;
        const Index front = next_digit(rest, planes.taps) * planes.dilation - planes.padding;
        const Index source = out_channels.quotient(channel) * in_channels + input;

        // The columns of results at which this tap lies inside the data.
        const auto reaching = [&](Offset index) {
            return (Index(larger(index, Offset(0))) + columns.stride - 1) / columns.stride;
        };
        const Index lowest = reaching(0 - left), highest = reaching(columns.source - left);

        Vec<Acc, Tile::RESULTS> sums[Tile::INPUTS] = {};
        const Index stop = smaller((rest + 1) * part_pixels, pixels);
        PRAGMA_NO_UNROLL for (Index pixel = rest * part_pixels; pixel < stop;) {
            Index image = pixel;
            const Index column = next_digit(image, columns.result);
            const Index row = next_digit(image, rows.result);
            const Index plane = next_digit(image, planes.result);
            const Index end = smaller(columns.result.value, column + (stop - pixel));
            pixel += end - column;
            const Index d = plane * planes.stride + front, h = row * rows.stride + top;
            if (d >= planes.source || h >= rows.source) continue;
            const Index x = image * data.major_stride + source * data.minor_stride +
                            d * data.strides[0] + h * data.strides[1] + left * data.strides[2];
            const Index y = image * gradient.major_stride + channel * gradient.minor_stride +
                            plane * gradient.strides[0] + row * gradient.strides[1];
            add_row(sums, x, y, larger(column, lowest), smaller(end, highest));
        }
        PRAGMA_UNROLL for (int i = 0; i < Tile::INPUTS; ++i)
            PRAGMA_UNROLL for (int e = 0; e < Tile::RESULTS; ++e)
                own[i * channels + e] = sums[i][e];
    }

    template <class Sums>
    DEVICE void add_row(Sums& sums, Index x, Index y, Index start, Index stop) const {
        constexpr int UNROLL = Tile::INPUTS * Tile::RESULTS > 16 ? 2 : 4;
        _Pragma("unroll UNROLL") for (Index column = start; column < stop; ++column) {
            const Index x_own = x + column * columns.stride * data.strides[2];
            const Index y_own = y + column * gradient.strides[2];
            const auto a = data.template widened<Acc, Tile::SOURCES>(x_own);
            const auto b = gradient.template widened<Acc, Tile::RESULTS>(y_own);
            PRAGMA_UNROLL for (int i = 0; i < Tile::INPUTS; ++i)
                PRAGMA_UNROLL for (int e = 0; e < Tile::RESULTS; ++e)
                    multiply_add(sums[i][e], a[Tile::source(e, i)], b[e]);
        }
    }
};
