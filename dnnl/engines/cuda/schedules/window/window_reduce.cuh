// Reduces the windows of a strip of results along h, for a vector of the batch.
#pragma once
#include "schedules/window/access.cuh"
#include "schedules/window/taps.cuh"
#include "schedules/window/totals.cuh"

// Each row of taps is reduced along w once, and the strip's results share that. An ARGMAX numbers
// its taps on the way. Only a CONDITIONAL sum shares just the loads: its term comes with a
// condition, which differs with the tap's number. A SLIDING strip is for upsampling by any ratio:
// it keeps one result's rows, and replaces one whenever the next result needs that.
enum Method { SEPARABLE, ARGMAX, CONDITIONAL, SLIDING };

template <int VEC, int ROWS_, Method METHOD, class Total, class Term, class D, class H, class W>
struct alignas(8) WindowReduce {
    using Row = typename W::Strip;
    using Acc = typename Total::Acc;
    using Strip = Vec<Total, ROWS_>;
    static constexpr int ROWS = ROWS_;
    static constexpr int ROWS_IN_FLIGHT = W::TAPS == DYNAMIC || W::TAPS * VEC > 16 ? 1 : 2;
    static constexpr bool HAS_WEIGHTED_ROWS = D::IS_WEIGHTED || H::IS_WEIGHTED;
    Term term;
    D depth;
    H height;
    W width;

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
            const Total own = Total::of(term, loaded, width.digit(w, x, 0));
            if constexpr (W::IS_WEIGHTED) total.add(own, width.template weight<Acc>(w, x, 0));
            else if (width.opens(w, x, 0)) total = own;
            else total.add(own);
        });
        return total;
    }

    // One tap of d, at which `tap` lies.
    struct Plane {
        Tap tap;
        int digit;
        bool opens;
        Acc weight;
    };

    template <class Cursors>
    DEVICE void add_rows(Strip& totals, const Cursors& cursors, const Plane& plane,
                         const typename H::Strip& h, const Row& w) const {
        for_each_tap<H, ROWS_IN_FLIGHT>(h, [&](Offset y) {
            Tap tap = plane.tap;
            tap.h = height.index(h, y);
            tap.is_loaded &= height.is_loaded(h, y);
            const auto number = [&](int row) {
                return row_number(plane.digit, height.digit(h, y, row));
            };
            if constexpr (METHOD == CONDITIONAL) {
                along_row(cursors, tap, w, [&](Offset x, const auto& loaded) {
                    PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
                        if (!height.feeds(h, y, row)) continue;
                        const auto numbers = splat<VEC>(number(row) + width.digit(w, x, 0));
                        const auto own = evaluate<VEC>(term, loaded, Nothing{}, numbers);
                        PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                            add_if(totals[row].values[e], get<0>(own[e]), get<1>(own[e]));
                    }
                });
            } else {
                const Total own = row_total(cursors, tap, w);
                PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
                    if (!height.feeds(h, y, row)) continue;
                    if constexpr (HAS_WEIGHTED_ROWS)
                        totals[row].add(own, plane.weight * height.template weight<Acc>(h, y, row));
                    else if (plane.opens && height.opens(h, y, row))
                        totals[row] = numbered(own, number(row));
                    else
                        totals[row].add(numbered(own, number(row)));
                }
            }
        });
    }

    template <class Cursors>
    DEVICE void slide(Strip& totals, const Cursors& cursors, const Plane& plane,
                      typename H::Strip h, const Row& w) const {
        const auto load_row = [&](int y) {
            Tap tap = plane.tap;
            tap.h = height.index(h, y);
            tap.is_loaded &= height.is_inside(h, y);
            return row_total(cursors, tap, w);
        };
        auto rows = generated<H::TAPS>(load_row);
        PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
            if (row > 0 && height.advance(h)) {
                PRAGMA_UNROLL for (int y = 1; y < H::TAPS; ++y) rows[y - 1] = rows[y];
                rows[H::TAPS - 1] = load_row(H::TAPS - 1);
            }
            PRAGMA_UNROLL for (int y = 0; y < H::TAPS; ++y) {
                if (!height.is_tap(h, y, 0)) continue;
                if constexpr (HAS_WEIGHTED_ROWS)
                    totals[row].add(rows[y], plane.weight * height.template weight<Acc>(h, y, 0));
                else
                    totals[row].add(rows[y]);
            }
        }
    }

    template <class Sources, class At>
    DEVICE Strip operator()(const Sources& sources, const At& at) const {
        const auto cursors = transformed(sources, [&](const auto& each) { return each.at(at); });
        const auto d = depth.strip_at(at.d);
        const auto h = height.strip_at(at.h);
        const auto w = width.strip_at(at.w);
        auto totals = generated<ROWS>([&](int row) {
            const int first = row_number(depth.first_digit(d, 0), height.first_digit(h, row));
            return numbered(Total::identity(), first + width.first_digit(w, 0));
        });
        for_each_tap<D, 1>(d, [&](Offset z) {
            const Tap tap = {depth.index(d, z), 0, 0, 0, depth.is_loaded(d, z)};
            Plane plane = {tap, depth.digit(d, z, 0), depth.opens(d, z, 0)};
            if constexpr (HAS_WEIGHTED_ROWS) plane.weight = depth.template weight<Acc>(d, z, 0);
            if constexpr (METHOD == SLIDING) slide(totals, cursors, plane, h, w);
            else add_rows(totals, cursors, plane, h, w);
        });
        return totals;
    }
};
