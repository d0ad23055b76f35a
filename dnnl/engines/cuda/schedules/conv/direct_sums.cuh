// The sums of a few results of any convolution, straight from global memory.
#pragma once
#include "schedules/conv/factors.cuh"

// Along one dim, tap t of result o lies at (o * down - padding + t * dilation) / up, if that is
// whole. Those that are lie `tap_step` taps and `source_step` indices apart.
struct alignas(8) WindowAxis {
    Index source, taps, padding, dilation, down, up, tap_step, source_step;

    struct Tap { Index number, source; };

    DEVICE Tap first(Index result) const {
        Offset scaled = result * down - padding;
        if (up == 1) return {0, Index(scaled)};
        PRAGMA_NO_UNROLL for (Index t = 0; t < smaller(taps, tap_step); ++t, scaled += dilation)
            if (scaled % Offset(up) == 0) return {t, Index(scaled / Offset(up))};
        return {taps, 0};
    }

    DEVICE Tap next(Tap tap) const { return {tap.number + tap_step, tap.source + source_step}; }

    // Calls visit(tap, source) for those from `tap` on that lie inside the data.
    template <class Visit> DEVICE void for_each(Tap tap, Visit visit) const {
        PRAGMA_NO_UNROLL for (; tap.number < taps; tap = next(tap))
            if (tap.source < source) visit(tap.number, tap.source);
    }
};

// A thread's COLUMNS results lie `up` apart, so that they have the same taps.
template <class Sum, int COLUMN_COUNT, class Tile, class Data, class Weights>
struct alignas(8) DirectSums {
    using Acc = Sum;
    static constexpr int COLUMNS = COLUMN_COUNT, VEC = Tile::RESULTS;
    using Sums = Vec<Vec<Acc, VEC>, COLUMNS>;
    Tile tile;
    Data data;
    Weights weights;
    WindowAxis planes, rows, columns;
    FastDivmod out_channels;
    Index in_channels;

    DEVICE Sums of(Index image, Index plane, Index row, Index column, Index channel) const {
        const Index group = out_channels.quotient(channel);
        const Index x = image * data.major_stride + group * in_channels * data.minor_stride;
        const Index w = weights.offset_of(channel, out_channels);
        const auto top = rows.first(row), left = columns.first(column);
        Sums sums = {};
        planes.for_each(planes.first(plane), [&](Index z, Index d) {
            rows.for_each(top, [&](Index y, Index h) {
                const Index x_row = x + d * data.strides[0] + h * data.strides[1];
                const Index w_row = w + z * weights.strides[0] + y * weights.strides[1];
                PRAGMA_NO_UNROLL for (auto t = left; t.number < columns.taps; t = columns.next(t))
                    add_tap(sums, x_row, t.source, w_row + t.number * weights.strides[2]);
            });
        });
        return sums;
    }

    DEVICE void add_tap(Sums& sums, Index x, Index column, Index w) const {
        const Index inputs = Tile::GROUPS > 1 ? Tile::INPUTS : in_channels;
        constexpr int UNROLL = COLUMNS == 1 ? 4 : 1;
        _Pragma("unroll UNROLL") for (Index first = 0; first < inputs; first += Tile::INPUTS) {
            const auto b = generated<Tile::INPUTS>([&](int i) {
                return weights.template widened<Acc, VEC>(w + (first + i) * weights.minor_stride);
            });
            PRAGMA_UNROLL for (int j = 0; j < COLUMNS; ++j) {
                const Index own = column + j * columns.down;
                const Index offset = x + own * data.strides[2] + first * data.minor_stride;
                const auto a =
                    data.template widened<Acc, Tile::SOURCES>(offset, own < columns.source);
                PRAGMA_UNROLL for (int i = 0; i < Tile::INPUTS; ++i)
                    PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                        multiply_add(sums[j][e], a[Tile::source(e, i)], b[i][e]);
            }
        }
    }
};
