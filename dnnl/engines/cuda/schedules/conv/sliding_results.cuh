// The mainloop that slides down a strip, and stores each row of results as it is finished.
#pragma once
#include "schedules/conv/epilogue.cuh"
#include "schedules/conv/stencil.cuh"
#include "schedules/conv/strips.cuh"

// A Product holds the weights in registers, and adds a step's rows to the sums of the open slots.
// One that multiplies by zeros MAY_LEAK: a sum of NaN may then be due to an infinity that is not in
// its window. From such a sum on, a thread finds its results one by one.
template <class Stencil, class Data, class Product, class Epilogue>
struct alignas(8) SlidingResults {
    static constexpr int VEC = Product::VEC, COLUMNS = Stencil::COLUMNS, COUNT = COLUMNS * VEC;
    static constexpr int UP = Stencil::UP, LAG = Stencil::LAG;
    using Sums = Vec<typename Product::Acc, COUNT>;
    Stencil stencil;
    Data data;
    Product product;
    Epilogue epilogue;
    Strips strips;
    TallImage results;  // its offsets are the epilogue's positions

    DEVICE void run() const {
        const StepRange range = strips.range();
        if (range.steps <= 0) return;
        const Strip own = strips.of(range, threadIdx.x);
        // The first LAG steps finish no results of this range.
        const Offset steps = LAG + range.steps;
        typename Data::template Reader<Stencil::PLANES, Stencil::DOWN> source(
            data, own, own.source_channel, own.source_column, {range.first, 0, steps});
        PRAGMA_NO_UNROLL for (int i = 0; i < Data::AHEAD; ++i) source.request(i), Data::commit();
        const auto weights = product.template load<Stencil>(strips.of(range, Product::thread()));
        const auto fixed =
            epilogue.template load_fixed<VEC>(results.offset(0, own.channel, 0), own.is_valid);
        const Index position = results.offset(own.image, own.channel, own.column);
        const u32 columns = results.columns_inside<Stencil::COLUMNS>(own.column, own.is_valid);
        u32 stored = columns;
        Offset doubted = steps;
        RowWalk<1, UP> walk = {range.first, LAG, steps};

        Sums sums[Stencil::SLOTS] = {};
        PRAGMA_NO_UNROLL for (Offset step = 0; step < steps; ++step) {
            Data::wait();
            const auto rows = product.prepared(source.rows(step));
            const bool is_skipped = LAG >= 3 && !source.may_have_rows();
            source.request(step + Data::AHEAD);
            Data::commit();
            const StepRows finished = walk.at(results, step);
            const auto place = [&](int row) {
                const Index first = position + finished.offset + results.row_offset<UP>(row);
                const u32 mask = finished.inside >> row & 1 ? stored : 0;
                return ResultRow{first, results.column_step(), mask};
            };
            const auto loaded = generated<UP>(
                [&](int row) { return epilogue.template load_row<COLUMNS, VEC>(place(row)); });
            if (is_skipped) {
                // With an addition, the sums move up through the registers in this branch alone.
                PRAGMA_UNROLL for (Sums& slot : sums)
                    PRAGMA_UNROLL for (auto& sum : slot.data) sum += 0;
            } else {
                product.template add<Stencil>(sums, rows, weights);
            }
            const Vec<Sums, UP> done = product.template finished<Stencil>(sums);
            if constexpr (Product::MAY_LEAK) {
                const bool is_first = has_nan(done) && finished.inside && stored;
                doubted = is_first ? step : doubted;
                stored = is_first ? 0 : stored;
            }
            PRAGMA_UNROLL for (int r = 0; r < UP; ++r) {
                if (finished.inside >> r & 1)
                    epilogue.template store_row<COLUMNS, VEC>(place(r), fixed, loaded[r], done[r]);
            }
            PRAGMA_UNROLL for (int slot = 0; slot < Stencil::SLOTS; ++slot) {
                if (slot + UP < Stencil::SLOTS) sums[slot] = sums[slot + UP];
                else sums[slot] = {};
            }
        }
        if constexpr (Product::MAY_LEAK)
            PRAGMA_NO_UNROLL for (Offset step = doubted; step < steps; ++step)
                redo(results.at<1, UP>(range.first + step), position, columns);
    }

    static DEVICE bool has_nan(const Vec<Sums, UP>& rows) {
        f32 totals[4] = {};
        PRAGMA_UNROLL for (int i = 0; i < UP * COUNT; ++i)
            totals[i % 4] += rows[i / COUNT][i % COUNT];
        const f32 total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
        return total != total;
    }

    DEVICE void redo(StepRows rows, Index first, u32 columns) const {
        PRAGMA_NO_UNROLL for (int i = 0; i < UP * Stencil::COLUMNS; ++i) {
            const int row = i / Stencil::COLUMNS, column = i % Stencil::COLUMNS;
            if (!(rows.inside >> row & columns >> column & 1)) continue;
            const Index line = first + rows.offset + results.row_offset<UP>(row);
            const Index position = line + column * results.column_step();
            epilogue.finish(position, product.exact(position));
        }
    }
};
