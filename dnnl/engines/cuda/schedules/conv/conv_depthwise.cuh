// Depthwise convolutions, and others with few inputs to a result, on ordinary cores.
//
// A thread takes a patch of a few rows, columns and channels, and its neighbours take the next. So
// the GPU moves through memory as a copy would, and finds the halos in its caches.
#pragma once
#include "schedules/conv/direct_sums.cuh"
#include "schedules/conv/epilogue.cuh"
#include "schedules/conv/rows.cuh"
#include "schedules/conv/stencil.cuh"

// A patch's first indices along one dim.
struct Corner { Index result, source; };

// Along one dim, a patch has COUNT results of one residue of the dilation, and SPAN sources.
template <int RESULTS, int SOURCES, class Taps> struct alignas(8) PatchAxis {
    using Filter = Taps;
    static constexpr int COUNT = RESULTS, SPAN = SOURCES, TAPS = Taps::TAPS;
    Taps taps;
    FastDivmod residues, patches;
    Index spacing, first_source, source_extent, result_extent;

    // Takes this dim's digits off a patch's number.
    DEVICE Corner next(Index& number) const {
        const Index residue = next_digit(number, residues);
        const Index steps = next_digit(number, patches) * spacing;
        return {steps * COUNT + residue,
                steps * (COUNT * Taps::DOWN / Taps::UP) + residue * Taps::DOWN + first_source};
    }
    DEVICE u64 sources(Index first) const { return inside<SPAN>(first, spacing, source_extent); }
    DEVICE u32 results(Index first) const { return inside<COUNT>(first, spacing, result_extent); }
};

// With LOOPS, a patch's sums take a turn for each plane, each of `lines` of taps, and each tile of
// inputs. With WHOLE_PLANES, a block has so many `block_patches` that its results lie together, and
// it stores them from shared memory.
template <class Acc, bool LOOPS, bool WHOLE_PLANES, class Tile, class Down, class Across,
          class Loader, class Data, class Weights, class Epilogue>
struct alignas(8) ConvDepthwise {
    static constexpr int VEC = Tile::RESULTS, ROWS = Down::COUNT, COLUMNS = Across::COUNT;
    using Sums = Vec<Vec<Acc, COLUMNS * VEC>, ROWS>;
    Tile tile;
    Down down;
    Across across;
    Loader loader;
    Data data;
    Weights weights;
    Epilogue epilogue;
    WindowAxis planes;
    FastDivmod vectors, depth, out_channels;
    Index in_channels, lines, line_spacing, patches, block_patches, positions, block_positions;
    struct alignas(8) { Index image, channel, plane, row, column; } steps;  // of positions

    DEVICE void run() const {
        const Index taken = WHOLE_PLANES ? block_patches : THREADS;
        const Index patch = blockIdx.x * taken + threadIdx.x;
        if (threadIdx.x < taken && patch < patches) run(patch);
        if constexpr (WHOLE_PLANES) {
            constexpr int RUN = Epilogue::RUN;
            __syncthreads();
            const Index first = blockIdx.x * block_positions;
            const u32 count = smaller(block_positions, positions - first);
            PRAGMA_NO_UNROLL for (u32 i = threadIdx.x * RUN; i < count; i += THREADS * RUN) {
                const auto address_of = [&](int e) { return shared_at<Acc>(0) + i + e; };
                const auto sums = load_fragment<Acc, WIDEST<Acc>>(Coord<RUN, false>{}, address_of);
                epilogue.finish(first + i, sums.unpack());
            }
        }
    }

    DEVICE void run(Index image) const {
        Index channel = Loader::CHANNELS_LAST ? next_digit(image, vectors) * VEC : 0;
        const Corner column = across.next(image), row = down.next(image);
        const Index plane = LOOPS ? next_digit(image, depth) : 0;
        if (!Loader::CHANNELS_LAST) channel = next_digit(image, vectors) * VEC;
        const Index first = image * steps.image + channel * steps.channel + plane * steps.plane +
                            row.result * steps.row + column.result * steps.column;
        const u32 rows = down.results(row.result), columns = across.results(column.result);
        const auto place = [&](int r) {
            return ResultRow{first + r * down.spacing * steps.row, across.spacing * steps.column,
                             rows >> r & 1 ? columns : 0};
        };
        if constexpr (WHOLE_PLANES) {
            const Sums sums = sums_at(image, channel, plane, row.source, column.source);
            PRAGMA_UNROLL for (int i = 0; i < ROWS * COLUMNS; ++i) {
                const ResultRow own = place(i / COLUMNS);
                const Index position = own.first + i % COLUMNS * own.column_step;
                const u32 slot = position - blockIdx.x * block_positions;
                // Sums past the plane's edge go to the thread's spare place, which needs no branch.
                const u32 spare = block_positions + threadIdx.x;
                shared_at<Acc>(0)[own.columns >> i % COLUMNS & 1 ? slot : spare] =
                    sums[i / COLUMNS][i % COLUMNS];
            }
        } else {
            const auto fixed = epilogue.template load_fixed<VEC>(channel * steps.channel, true);
            const Sums sums = sums_at(image, channel, plane, row.source, column.source);
            const auto loaded = generated<ROWS>(
                [&](int r) { return epilogue.template load_row<COLUMNS, VEC>(place(r)); });
            PRAGMA_UNROLL for (int r = 0; r < ROWS; ++r)
                epilogue.template store_row<COLUMNS, VEC>(place(r), fixed, loaded[r], sums[r]);
        }
    }

    // From the results' channel and plane, and the data's row and column.
    DEVICE Sums sums_at(Index image, Index channel, Index plane, Index row, Index column) const {
        const Index source = out_channels.quotient(channel) * in_channels;
        const Index x = image * data.major_stride + source * data.minor_stride +
                        column * data.strides[2];
        const Index w = weights.offset_of(channel, out_channels);
        const u64 columns = across.sources(column);
        Sums sums = {};
        if constexpr (LOOPS) {
            planes.for_each(planes.first(plane), [&](Index tap, Index own) {
                const Index x_plane = x + own * data.strides[0];
                const Index w_plane = w + tap * weights.strides[0];
                PRAGMA_NO_UNROLL for (Index line = 0; line < lines; ++line) {
                    const Index top = row + line * line_spacing;
                    const Index w_line = w_plane + line * weights.strides[1];
                    PRAGMA_NO_UNROLL for (Index i = 0; i < in_channels; i += Tile::INPUTS)
                        add(sums, x_plane + i * data.minor_stride, top, columns,
                            w_line + i * weights.minor_stride);
                }
            });
        } else {
            add(sums, x, row, columns, w);
        }
        return sums;
    }

    DEVICE void add(Sums& sums, Index x, Index top, u64 columns, Index w) const {
        constexpr int INPUTS = Tile::INPUTS, LINE = Across::TAPS * INPUTS;
        const u64 rows = down.sources(top);
        const Index column_step = across.spacing * data.strides[2];
        const auto loaded = generated<Down::SPAN>([&](int r) {
            const Index first = x + (top + r * down.spacing) * data.strides[1];
            return Loader::load(data.data, first, data.minor_stride, column_step,
                                rows >> r & 1 ? columns : 0);
        });
        const auto taps = generated<Down::TAPS * LINE>([&](int i) {
            const Index line = w + i / LINE * weights.strides[1];
            const Index tap = line + i % LINE / INPUTS * weights.strides[2];
            return weights.template widened<Acc, VEC>(tap + i % INPUTS * weights.minor_stride);
        });
        PRAGMA_UNROLL for (int r = 0; r < Down::SPAN; ++r) {
            const auto row = loaded[r].template widened<Acc>();
            PRAGMA_UNROLL for (int y = 0; y < ROWS; ++y) {
                const int line = Down::Filter::tap(r, y);
                if (line < 0) continue;
                Tile::template for_each_product<typename Across::Filter, COLUMNS>(
                    [&](int result, int source, int weight) {
                        const Acc tap = taps[line * LINE + weight / VEC][weight % VEC];
                        multiply_add(sums[y][result], row[source], tap);
                    });
            }
        }
    }
};
