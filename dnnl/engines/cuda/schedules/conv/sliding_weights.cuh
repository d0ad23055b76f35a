// The mainloop that slides down a strip, and sums its part of the weights' gradient.
#pragma once
#include "schedules/conv/stencil.cuh"
#include "schedules/conv/strips.cuh"

// Where a strip's sums go, for a later kernel to add up.
template <class Acc> struct alignas(8) PartialSums {
    Acc* data;
    Index range_stride, part_stride, channel_stride, tap_stride;

    // A tap is one for each input channel.
    DEVICE Acc* at(Index range, Index part, Index channel, Index tap) const {
        const Index strip = range * range_stride + part * part_stride;
        return data + (strip + channel * channel_stride + tap * tap_stride);
    }
};

// The slots hold rows of the results' gradient. Bias is Nothing, or where those rows' sums go.
template <class Stencil, class Data, class Gradient, class Product, class Bias>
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
        const StepRange range = strips.range();
        if (range.steps <= 0) return;
        const Strip loaded = strips.of(range, threadIdx.x);
        // The first LAG steps only fill the slots.
        const Offset steps = LAG + range.steps;
        typename Data::template Reader<Stencil::PLANES, Stencil::DOWN> source(
            data, loaded, loaded.source_channel, loaded.source_column, {range.first, LAG, steps});
        typename Gradient::template Reader<1, 1> results(
            gradient, loaded, loaded.channel, loaded.column, {range.first, 0, steps});
        const auto request = [&](Offset step) {
            source.request(step);
            results.request(step);
            Data::commit();
        };
        PRAGMA_NO_UNROLL for (int i = 0; i < Data::AHEAD; ++i) request(i);

        typename Product::template Sums<Stencil> sums = {};
        Vec<Acc, VEC> totals = {};
        decltype(product.slot(results.rows(0)[0])) slots[LAG + 1] = {};
        PRAGMA_NO_UNROLL for (Offset step = 0; step < steps; ++step) {
            Data::wait();
            const auto rows = product.prepared(source.rows(step));
            const auto newest = results.rows(step)[0];
            const bool has_rows = step >= LAG && source.may_have_rows();
            PRAGMA_UNROLL for (int slot = 0; slot < LAG; ++slot) slots[slot] = slots[slot + 1];
            slots[LAG] = product.slot(newest);
            if (!IS_SAME<Bias, Nothing> && step >= LAG) {
                PRAGMA_UNROLL for (int e = 0; e < Stencil::COLUMNS * VEC; ++e)
                    totals[e % VEC] += newest.template as<Acc>(e / VEC, e % VEC);
            }
            request(step + Data::AHEAD);
            if (has_rows) product.template add<Stencil>(sums, rows, slots);
        }
        const Strip own = strips.of(range, Product::thread());
        if (!own.is_valid) return;
        product.template store<Stencil>(range.number, own, sums);
        if constexpr (!IS_SAME<Bias, Nothing>) {
            PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                *bias.at(range.number, own.part, own.channel + e, 0) = totals[e];
        }
    }
};
