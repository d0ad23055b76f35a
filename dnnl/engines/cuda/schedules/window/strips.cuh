// A thread's work in a window kernel: a strip of results along h, for a vector of the batch.
#pragma once
#include "schedules/window/window_reduce.cuh"

// Items count through the batch's `inner` part, then w, the strips of h, d, and the `outer` part.
//
// A vector lies along the inner part, or else ACROSS the outer one. There the last vector moves
// back to `last_outer`, and stores only what is new. `valid` tells the batch from its padding.
template <int VEC, bool HAS_INNER, bool ACROSS, class Reduce, class Epilogue, class Valid>
struct alignas(8) Strips {
    static constexpr int ROWS = Reduce::ROWS;
    static constexpr bool IS_PADDED = !IS_SAME<Valid, Nothing>;
    FastDivmod inner;
    Index items, inner_step, outer_step, last_outer;
    Reduce reduce;
    Epilogue epilogue;
    Valid valid;

    static DEVICE Index next_digit(Index& rest, const FastDivmod& base) {
        const Index whole = rest;
        rest = base.quotient(whole);
        return whole - rest * base.value;
    }

    template <class Axis> static DEVICE Offset next_strip(Index& rest, const Axis& axis) {
        if constexpr (Axis::EXISTS) return next_digit(rest, axis.strips) * Axis::ROWS;
        else return 0;
    }

    DEVICE Offset rows_from(Offset h) const {
        if constexpr (ROWS > 1) return reduce.height.result - h;
        else return 1;
    }

    template <class Sources, class Inputs, class Outputs>
    DEVICE void run(Index item, const Sources& sources, const Inputs& inputs,
                    const Outputs& outputs) const {
        Point<VEC, IS_PADDED> at = {};
        if constexpr (HAS_INNER) at.index = next_digit(item, inner) * inner_step;
        at.w = next_strip(item, reduce.width);
        at.h = next_strip(item, reduce.height);
        at.d = next_strip(item, reduce.depth);
        const Index outer = item * outer_step, first = ACROSS ? smaller(outer, last_outer) : outer;
        at.index += first;
        at.valid = within_bounds(valid, at);
        const u32 stored = ALL<VEC> << (outer - first) & ALL<VEC>;
        const Offset start = at.h, rows = rows_from(start);

        // A row past the end rereads the last, so that the loads need no branch.
        decltype(load_all(inputs, at)) loaded[ROWS];
        PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
            auto own = at;
            own.h += smaller(Offset(row), rows - 1);
            loaded[row] = load_all(inputs, own);
        }
        const auto totals = reduce(sources, at);
        PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
            at.h = start + row;
            auto results = evaluate<VEC>(epilogue, loaded[row], Nothing{}, totals[row].results());
            if constexpr (IS_PADDED) results = or_else(results, at.valid);
            store_all(outputs, at, results, row == 0 || row < rows ? stored : 0);
        }
    }
};
