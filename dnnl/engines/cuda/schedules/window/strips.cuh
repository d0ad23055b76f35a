// A thread's work in a window kernel: a strip of results along h, for a vector of the batch.
#pragma once
#include "schedules/window/window_reduce.cuh"

// A second sum along h, of terms made from the first totals. A strip finds those for BEFORE and
// AFTER more rows than it stores. `term` also gives what the epilogue shares with it.
template <int BEFORE_, int AFTER_, class Term> struct alignas(8) SecondSum {
    static constexpr int BEFORE = BEFORE_, HALO = BEFORE_ + AFTER_;
    Term term;
};
struct alignas(8) NoSecondSum { static constexpr int BEFORE = 0, HALO = 0; };

// Items count through the batch's `inner` part, then w, the strips of h, d, and the `outer` part.
//
// A vector lies along the inner part, or else ACROSS the outer one. There the last vector moves
// back to `last_outer`, and stores only what is new. `valid` tells the batch from its padding.
template <int VEC, bool HAS_INNER, bool ACROSS, class Reduce, class Second, class Epilogue,
          class Valid>
struct alignas(8) Strips {
    static constexpr int REDUCED = Reduce::ROWS, ROWS = REDUCED - Second::HALO;
    static constexpr bool IS_PADDED = !IS_SAME<Valid, Nothing>;
    FastDivmod inner;
    Index items, inner_step, outer_step, last_outer;
    Reduce reduce;
    Second second;
    Epilogue epilogue;
    Valid valid;

    static DEVICE Index next_digit(Index& rest, const FastDivmod& base) {
        const Index whole = rest;
        rest = base.quotient(whole);
        return whole - rest * base.value;
    }

    template <class Axis> static DEVICE Offset next_strip(Index& rest, const Axis& axis) {
        if constexpr (Axis::EXISTS) return next_digit(rest, axis.strips);
        else return 0;
    }

    DEVICE bool is_inside(Offset h) const {
        if constexpr (REDUCED > 1) return Index(h) < Index(reduce.height.result);
        else return true;
    }

    // The nearest row that exists. One outside rereads it, so that the loads need no branch.
    DEVICE Offset nearest(Offset h) const {
        if constexpr (Second::BEFORE > 0) h = larger(h, Offset(0));
        if constexpr (REDUCED > 1) h = smaller(h, reduce.height.result - 1);
        return h;
    }

    // What the epilogue makes of each row. The reduced rows start at h.
    template <class Loaded, class Totals>
    DEVICE auto results(const Loaded& loaded, const Totals& totals, Offset h) const {
        const auto of_row = [&](const auto& functor, int row, const auto&... more) {
            return evaluate<VEC>(functor, loaded[row], Nothing{}, totals[row].results(), more...);
        };
        if constexpr (IS_SAME<Second, NoSecondSum>) {
            return generated<ROWS>([&](int row) { return of_row(epilogue, row); });
        } else {
            const auto found = generated<REDUCED>([&](int at) { return of_row(second.term, at); });
            const auto terms = generated<REDUCED>([&](int row) {
                const auto all = generated<VEC>([&](int e) { return get<0>(found[row][e]); });
                return or_else(all, is_inside(h + row) ? ALL<VEC> : 0);
            });
            return generated<ROWS>([&](int row) {
                auto sum = terms[row];
                PRAGMA_UNROLL for (int t = 1; t <= Second::HALO; ++t)
                    sum = generated<VEC>([&](int e) { return sum[e] + terms[row + t][e]; });
                return of_row(epilogue, row + Second::BEFORE, found[row + Second::BEFORE], sum);
            });
        }
    }

    template <class Sources, class Inputs, class Outputs>
    DEVICE void run(Index item, const Sources& sources, const Inputs& inputs,
                    const Outputs& outputs) const {
        Point<VEC, IS_PADDED> at = {};
        if constexpr (HAS_INNER) at.index = next_digit(item, inner) * inner_step;
        at.w = next_strip(item, reduce.width);
        const Offset start = next_strip(item, reduce.height) * ROWS, h = start - Second::BEFORE;
        at.d = next_strip(item, reduce.depth);
        const Index outer = item * outer_step, first = ACROSS ? smaller(outer, last_outer) : outer;
        at.index += first;
        at.valid = within_bounds(valid, at);
        const u32 stored = ALL<VEC> << (outer - first) & ALL<VEC>;

        decltype(load_all(inputs, at)) loaded[REDUCED];
        PRAGMA_UNROLL for (int row = 0; row < REDUCED; ++row) {
            at.h = nearest(h + row);
            loaded[row] = load_all(inputs, at);
        }
        at.h = h;
        auto found = results(loaded, reduce(sources, at), h);
        PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
            at.h = start + row;
            if constexpr (IS_PADDED) found[row] = or_else(found[row], at.valid);
            if (row == 0 || is_inside(at.h)) store_all(outputs, at, found[row], stored);
        }
    }
};
