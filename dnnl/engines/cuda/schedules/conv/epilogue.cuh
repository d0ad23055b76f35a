// Stores a functor of a convolution's sums, and of other inputs at the same positions.
#pragma once
#include "include/arch/conditional_loads.cuh"
#include "include/tensors.cuh"

// Where a thread's sums of one row belong.
struct ResultRow {
    Index first, column_step;  // positions
    u32 columns;  // those that the results have
};

// A row of sums is [column][channel]. A run of RUN sums has neighbouring positions: it lies along
// the channels, or if a thread has one, along the columns. The Fixed inputs, such as a bias, depend
// on the channel alone, so a thread loads them once.
template <int RUN_LENGTH, class Fixed, class Inputs, class Functor, class Outputs>
struct alignas(8) ConvEpilogue {
    static constexpr int RUN = RUN_LENGTH;
    Fixed fixed;
    Inputs inputs;
    Functor functor;
    Outputs outputs;

    // An invalid place stands for the first, for inputs that load whatever the mask.
    static DEVICE Coord<RUN, true> at(Index position, bool is_valid = true) {
        return {is_valid ? position : 0, is_valid ? ALL<RUN> : 0};
    }

    template <int CHANNELS> static DEVICE Index position(const ResultRow& row, int e) {
        return row.first + (RUN > CHANNELS ? e : e / CHANNELS * row.column_step + e % CHANNELS);
    }

    template <int CHANNELS> DEVICE auto load_fixed(Index first, bool is_valid) const {
        return generated<(CHANNELS + RUN - 1) / RUN>(
            [&](int i) { return load_all(fixed, at(first + i * RUN, is_valid)); });
    }

    template <int COLUMNS, int CHANNELS> DEVICE auto load_row(const ResultRow& row) const {
        return generated<COLUMNS * CHANNELS / RUN>([&](int i) {
            const bool is_valid = row.columns >> i * RUN / CHANNELS & 1;
            return load_all(inputs, at(position<CHANNELS>(row, i * RUN), is_valid));
        });
    }

    // All the functors come first, so that their work interleaves.
    template <int COLUMNS, int CHANNELS, class Own, int FIXED, class Loaded, class Sums>
    DEVICE void store_row(const ResultRow& row, const Vec<Own, FIXED>& own, const Loaded& loaded,
                          const Sums& sums) const {
        constexpr int RUNS = COLUMNS * CHANNELS / RUN;
        const auto values = generated<RUNS>([&](int i) {
            const auto run = generated<RUN>([&](int e) { return sums[i * RUN + e]; });
            auto results = evaluate<RUN>(functor, own[i % FIXED], loaded[i], run);
            PRAGMA_UNROLL for (auto& value : results.data) pin(value);
            return results;
        });
        const auto store = [&](int i) {
            store_all(outputs, at(position<CHANNELS>(row, i * RUN)), values[i], ALL<RUN>);
        };
        if (row.columns == ALL<COLUMNS>) {
            PRAGMA_UNROLL for (int i = 0; i < RUNS; ++i) store(i);
        } else {
            PRAGMA_UNROLL for (int i = 0; i < RUNS - FIXED; ++i)
                if (row.columns >> i * RUN / CHANNELS & 1) store(i);
        }
    }

    // For neighbouring positions, with all the loads.
    template <class Acc, int CHANNELS>
    DEVICE void finish(Index first, const Vec<Acc, CHANNELS>& sums) const {
        const ResultRow row = {first, 0, 1};
        const auto own = load_fixed<CHANNELS>(first, true);
        store_row<1, CHANNELS>(row, own, load_row<1, CHANNELS>(row), sums);
    }
};
