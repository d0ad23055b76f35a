// Reduces the windows of a strip of results along h, for a vector of the batch.
#pragma once
#include "schedules/window/access.cuh"
#include "schedules/window/taps.cuh"
#include "schedules/window/totals.cuh"

// Each row of taps is reduced along w once, and the strip's results share that. An ARGMAX numbers
// its taps on the way. Only a CONDITIONAL sum shares just the loads: its term comes with a
// condition, which differs with the tap's number.
enum Method { SEPARABLE, ARGMAX, CONDITIONAL };

template <int VEC, Method METHOD, class Total, class Term, class D, class H, class W>
struct alignas(8) WindowReduce {
    using Row = typename W::Strip;
    using Acc = typename Total::Acc;
    static constexpr int ROWS = H::ROWS;
    static constexpr int ROWS_IN_FLIGHT = W::TAPS == DYNAMIC || W::TAPS * VEC > 16 ? 1 : 2;
    Term term;
    D depth;
    H height;
    W width;

    template <class Loaded> DEVICE auto terms(const Loaded& loaded, int number) const {
        return evaluate<VEC>(term, loaded, Nothing{}, splat<VEC>(number));
    }

    DEVICE int row_number(int z, int y) const { return (z * height.size() + y) * width.size(); }

    static DEVICE Total numbered(const Total& total, int added) {
        if constexpr (METHOD == ARGMAX) return total.renumbered(added);
        else return total;
    }

    // Calls visit(x, what the cursors load there) along a row.
    template <class Cursors, class Visit>
    DEVICE void along_row(const Cursors& cursors, Tap tap, const Row& w, const Visit& visit) const {
        const bool has_row = tap.is_loaded;
        for_each_tap<W, 4>(w, [&](Offset x) {
            tap.w = W::IS_CLAMPED ? width.index(w, x) : w.first;
            tap.along_w = W::IS_CLAMPED ? 0 : x * width.step();
            tap.is_loaded = has_row & width.is_loaded(w, x);
            visit(x, load_all(cursors, tap));
        });
    }

    template <class Cursors>
    DEVICE Total row_total(const Cursors& cursors, const Tap& tap, const Row& w) const {
        Total total = numbered(Total::identity(), width.first_digit(w, 0));
        along_row(cursors, tap, w, [&](Offset x, const auto& loaded) {
            const Total own = Total::of(terms(loaded, width.digit(w, x, 0)));
            if constexpr (W::IS_WEIGHTED) total.add(own, width.template weight<Acc>(w, x, 0));
            else if (width.opens(w, x, 0)) total = own;
            else total.add(own);
        });
        return total;
    }

    template <class Sources, class At>
    DEVICE Vec<Total, ROWS> operator()(const Sources& sources, const At& at) const {
        const auto cursors = transformed(sources, [&](const auto& each) { return each.at(at); });
        const auto d = depth.strip_at(at.d);
        const auto h = height.strip_at(at.h);
        const auto w = width.strip_at(at.w);
        Vec<Total, ROWS> totals;
        PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
            const int first = row_number(depth.first_digit(d, 0), height.first_digit(h, row));
            totals[row] = numbered(Total::identity(), first + width.first_digit(w, 0));
        }

        for_each_tap<D, 1>(d, [&](Offset z) {
            for_each_tap<H, ROWS_IN_FLIGHT>(h, [&](Offset y) {
                const bool is_loaded = depth.is_loaded(d, z) & height.is_loaded(h, y);
                const Tap tap = {depth.index(d, z), height.index(h, y), 0, 0, is_loaded};
                const auto number_for = [&](int row) {
                    return row_number(depth.digit(d, z, 0), height.digit(h, y, row));
                };
                if constexpr (METHOD == CONDITIONAL) {
                    along_row(cursors, tap, w, [&](Offset x, const auto& loaded) {
                        PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
                            if (!height.feeds(h, y, row)) continue;
                            const auto own = terms(loaded, number_for(row) + width.digit(w, x, 0));
                            PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                                add_if(totals[row].values[e], get<0>(own[e]), get<1>(own[e]));
                        }
                    });
                } else {
                    const Total own = row_total(cursors, tap, w);
                    PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
                        if (!height.feeds(h, y, row)) continue;
                        if constexpr (D::IS_WEIGHTED || H::IS_WEIGHTED) {
                            totals[row].add(own, depth.template weight<Acc>(d, z, 0) *
                                                     height.template weight<Acc>(h, y, row));
                        } else if (depth.opens(d, z, 0) && height.opens(h, y, row)) {
                            totals[row] = numbered(own, number_for(row));
                        } else {
                            totals[row].add(numbered(own, number_for(row)));
                        }
                    }
                }
            });
        });
        return totals;
    }
};
