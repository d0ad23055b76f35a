// The mainloops that slide down a strip. No thread waits for another, and what neighbours share
// they find in L1.
#pragma once
#include "schedules/conv/epilogue.cuh"
#include "schedules/conv/strip_rows.cuh"

// A Product holds the weights in registers, and adds a step's rows to the sums of the open slots.
// If it may leak, a sum of NaN may be another group's doing. From there on, `redo` finds the sums.
template <int AHEAD, int FIRST, int OWN, class Stencil, class Data, class Product, class Epilogue>
struct alignas(8) SlidingResults {
    static constexpr int VEC = Product::VEC, COUNT = Stencil::COLUMNS * VEC, RUN = Epilogue::VEC;
    static constexpr int UP = Stencil::UP, FIXED = (VEC + RUN - 1) / RUN, RUNS = COUNT / RUN;
    static constexpr bool SKIPS = Stencil::LAG >= 3;  // the rows of padding
    Stencil stencil;
    Data data;
    Product product;
    Epilogue epilogue;
    Strips strips;
    TallImage results;  // its offsets are the epilogue's positions

    DEVICE void run() const {
        const Strip own = strips.of_thread();
        if (own.steps <= 0) return;
        auto source = data.template reader<Stencil::PLANES, Stencil::DOWN>(
            own.source_channel, own.source_column, own.is_valid, own.first);
        source.load(true);
        typename Data::template Prefetcher<Stencil::PLANES, Stencil::DOWN, FIRST, OWN> ahead(
            data, source.own, source.inside, own.first + 1);
        PRAGMA_NO_UNROLL for (int i = 0; i < AHEAD; ++i) ahead.next();
        const auto weights = product.template load<Stencil>(own);
        const auto fixed = generated<FIXED>([&](int i) {
            return epilogue.load_fixed(epilogue.at(results.offset(own.channel + i * RUN, 0), own.is_valid));
        });
        const Index position = results.offset(own.channel, own.column);
        const u32 columns = results.inside<Stencil::COLUMNS>(own.column, own.is_valid);
        u32 stored = columns;
        Offset tainted = own.steps;
        TallImage::Cursor cursor = results.at(own.first);

        Vec<typename Product::Acc, COUNT> sums[Stencil::SLOTS] = {};
        PRAGMA_NO_UNROLL for (Offset step = -Stencil::LAG; step < own.steps; ++step) {
            const auto rows = product.template prepared<Stencil>(source.rows);
            const bool has_any = source.has_any;
            source.load(step + 1 < own.steps);
            if (AHEAD && step + 1 + AHEAD < own.steps) ahead.next();
            const TallImage::Cursor now = cursor;
            if (step >= 0) results.advance(cursor);
            const auto has_row = [&](int row) { return step >= 0 && results.has(now, 0, row); };
            const auto loaded = generated<UP>([&](int row) {
                return generated<RUNS>([&](int i) {
                    const bool is_read = has_row(row) && stored >> i * RUN / VEC & 1;
                    return epilogue.load(epilogue.at(at(position, now, row, i * RUN), is_read));
                });
            });
            if (SKIPS && !has_any) {
                // Adding 0 moves the sums up in this branch, and not in both.
                PRAGMA_UNROLL for (auto& slot : sums)
                    PRAGMA_UNROLL for (auto& sum : slot.data) sum += 0;
            } else {
                product.template add<Stencil>(sums, rows, weights);
            }
            if constexpr (Product::MAY_LEAK) {
                const bool is_first = product.template has_nan<Stencil>(sums) && step >= 0 && stored;
                tainted = is_first ? step : tainted;
                stored = is_first ? 0 : stored;
            }
            PRAGMA_UNROLL for (int row = 0; row < UP; ++row) {
                if (!has_row(row)) continue;
                store_row(at(position, now, row, 0), stored, fixed, loaded[row], sums[row]);
            }
            PRAGMA_UNROLL for (int slot = 0; slot < Stencil::SLOTS; ++slot) {
                if (slot + UP < Stencil::SLOTS) sums[slot] = sums[slot + UP];
                else sums[slot] = {};
            }
        }
        if constexpr (Product::MAY_LEAK) redo(own, tainted, columns);
    }

    // The position of element e of a row's sums.
    DEVICE Index at(Index first, const TallImage::Cursor& cursor, int row, int e) const {
        return first + results.offset(cursor, 0, row) + apart(e);
    }
    DEVICE Index apart(int e) const { return RUN > VEC ? e : e / VEC * results.column_step() + e % VEC; }

    // All of a row's functors come first, so that their work interleaves.
    template <class Fixed, class Loaded, class Sums>
    DEVICE void store_row(Index first, u32 columns, const Fixed& fixed, const Loaded& loaded,
                          const Sums& sums) const {
        const auto values = generated<RUNS>([&](int i) {
            auto run = epilogue.results(fixed[i % FIXED], loaded[i], sums, i * RUN);
            PRAGMA_UNROLL for (auto& value : run.data) pin(value);
            return run;
        });
        if (columns == ALL<Stencil::COLUMNS>) {
            PRAGMA_UNROLL for (int i = 0; i < RUNS; ++i) epilogue.store(first + apart(i * RUN), values[i]);
        } else {
            PRAGMA_UNROLL for (int i = 0; i * RUN / VEC + (RUN + VEC - 1) / VEC < Stencil::COLUMNS; ++i)
                if (columns >> i * RUN / VEC & 1) epilogue.store(first + apart(i * RUN), values[i]);
        }
    }

    DEVICE void redo(const Strip& own, Offset from, u32 columns) const {
        PRAGMA_NO_UNROLL for (Offset step = from; step < own.steps; ++step) {
            const TallImage::Cursor cursor = results.at(own.first + step);
            PRAGMA_NO_UNROLL for (int i = 0; i < UP * Stencil::COLUMNS; ++i) {
                const int row = i / Stencil::COLUMNS, column = i % Stencil::COLUMNS;
                if (!(results.has(cursor, 0, row) && columns >> column & 1)) continue;
                const Index position = at(results.offset(own.channel, own.column), cursor, row, column * VEC);
                epilogue.finish(position, product.exact(position));
            }
        }
    }
};

// Where a strip's sums go, for a later kernel to add up.
template <class Acc> struct alignas(8) PartialSums {
    Acc* data;
    Index range_stride, part_stride, channel_stride, tap_stride;

    DEVICE Acc& at(Index range, Index part, Index channel, Index tap) const {
        return data[range * range_stride + part * part_stride + channel * channel_stride + tap * tap_stride];
    }
};

// The weights' gradient: the slots hold rows of the results' gradient, and a Product the sums.
template <int AHEAD, int FIRST, int OWN, class Stencil, class Data, class Gradient, class Product, class Bias>
struct alignas(8) SlidingWeights {
    using Acc = typename Product::Acc;
    static constexpr int VEC = Product::VEC, LAG = Stencil::LAG;
    Stencil stencil;
    Data data;
    Gradient gradient;
    Product product;
    Bias bias;
    Strips strips;

    DEVICE void run() const {
        const Strip own = strips.of_thread();
        if (own.steps <= 0) return;
        auto source = data.template reader<Stencil::PLANES, Stencil::DOWN>(
            own.source_channel, own.source_column, own.is_valid, own.first);
        auto results = gradient.template reader<1, 1>(own.channel, own.column, own.is_valid, own.first);
        source.load(LAG == 0);
        results.load(true);
        typename Data::template Prefetcher<Stencil::PLANES, Stencil::DOWN, FIRST, OWN> ahead(
            data, source.own, source.inside, own.first + 1);
        typename Gradient::template Prefetcher<1, 1, 0, Stencil::COLUMNS> results_ahead(
            gradient, results.own, results.inside, own.first + 1);
        PRAGMA_NO_UNROLL for (int i = 0; i < AHEAD; ++i) ahead.next(), results_ahead.next();

        typename Product::template Sums<Stencil> sums = {};
        Vec<Acc, VEC> totals = {};
        decltype(product.template slot<Stencil>(results.rows[0])) slots[LAG + 1] = {};
        // The first LAG steps only fill the slots.
        PRAGMA_NO_UNROLL for (Offset step = -LAG; step < own.steps; ++step) {
            const auto rows = product.template prepared<Stencil>(source.rows);
            const bool has_any = source.has_any;
            PRAGMA_UNROLL for (int slot = 0; slot < LAG; ++slot) slots[slot] = slots[slot + 1];
            slots[LAG] = product.template slot<Stencil>(results.rows[0]);
            if (!IS_SAME<Bias, Nothing> && step >= 0) {
                PRAGMA_UNROLL for (int e = 0; e < Stencil::COLUMNS * VEC; ++e)
                    totals[e % VEC] += results.rows[0].template as<Acc>(e / VEC, e % VEC);
            }
            source.load(step >= -1 && step + 1 < own.steps);
            results.load(step + 1 < own.steps);
            if (AHEAD && step + 1 + AHEAD < own.steps) ahead.next(), results_ahead.next();
            if (has_any) product.template add<Stencil>(sums, rows, slots);
        }
        if (!own.is_valid) return;
        product.template store<Stencil>(own, sums);
        if constexpr (!IS_SAME<Bias, Nothing>) {
            PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                bias.at(own.range, own.part, own.channel + e, 0) = totals[e];
        }
    }
};
