// The parts of a row's program: what a thread holds, the leaves that read it, and the steps.
#pragma once
#include "expression.cuh"

// A pack of a row, from column `index` on, or a column of rows that lie side by side. It is real
// as a whole, or not at all.
template <int V> struct RowPlace : Site<V, true> { Index row; };

template <bool SIDE_BY_SIDE, class Row, class Column> struct alignas(8) RowIndexer {
    Row row;
    Column column;

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        if constexpr (SIDE_BY_SIDE) return row(Site<1, false>{at.row}, e) + column(at.index);
        else return row(at.row) + column(at, e);
    }
};

// A list of the inputs that a thread loads once, and keeps in registers as they were loaded.
template <class In, class Rest> struct alignas(8) Hold {
    In input;
    Rest rest;
};

// What a list of holds has loaded at one place.
template <class Holds, class At> struct HeldBy {};
template <class In, class Rest, class At> struct HeldBy<Hold<In, Rest>, At> {
    decltype(In{}.fetch(At{})) first;
    HeldBy<Rest, At> rest;

    template <int I> DEVICE const auto& get() const {
        if constexpr (I == 0) return first;
        else return rest.template get<I - 1>();
    }
};

// Calls visit(input, what is held of it) for the holds from FIRST up to STOP.
template <int FIRST, int STOP, int I = 0, class Holds, class Held, class Visit>
DEVICE void for_each_hold(const Holds& holds, Held& held, Visit visit) {
    if constexpr (I < STOP && !IS_SAME<Holds, Nothing>) {
        if constexpr (I >= FIRST) visit(holds.input, held.first);
        for_each_hold<FIRST, STOP, I + 1>(holds.rest, held.rest, visit);
    }
}

constexpr int LAST_HOLD = 64;  // more than the inputs and 32 post-ops can bring

template <int FIRST = 0, int STOP = LAST_HOLD, class Holds, class Held, class At>
DEVICE void load_held(const Holds& holds, Held& held, const At& at) {
    for_each_hold<FIRST, STOP>(holds, held, [&](auto& in, auto& words) { words = in.fetch(at); });
}

// A place, with what the thread holds of it and the values that the steps have found for its rows.
template <int V, class Inputs, class Values> struct RowSite : RowPlace<V> {
    const Inputs& held;
    const Values* values;
};

template <int I> struct alignas(8) HeldInput {
    template <class At> DEVICE auto fetch(const At& at) const { return at.held.template get<I>(); }
};

template <int I> struct alignas(8) RowValue {
    template <int V, class Inputs, class M, int S>
    DEVICE auto fetch(const RowSite<V, Inputs, Pack<M, S>>& at) const {
        Fetched<M, M, V> values;
        UNROLL for (int e = 0; e < V; ++e) values.raw[e] = at.values[I][e % S];
        return values;
    }
};

// A list of steps. This one finds the rows' value I: it folds `term` with F, unless that is
// Nothing, and then evaluates `value`. It stores the result if there is an `output`.
// With FORGETS, later steps start again from the packs as they were loaded.
template <int I, class F, bool FORGETS, class Term, class Value, class Out, class Rest>
struct alignas(8) Step {
    Term term;
    Value value;
    Out output;
    Rest rest;

    template <class Row, class Team> DEVICE void run(Row& row, Team& crew) const {
        if constexpr (!IS_SAME<F, Nothing>)
            row.values[I] = crew.template fold<F>(row.template own_total<F>(term));
        if constexpr (FORGETS) row.forget();
        const auto at = row.start();
        row.values[I] = value.fetch(at)();
        if constexpr (!IS_SAME<Out, Nothing>)
            output.store(at, row.values[I], crew.member() == 0 ? at.real : 0);
        if constexpr (!IS_SAME<Rest, Nothing>) rest.run(row, crew);
    }
};

// A list of sums down the columns.
template <class Term, class Out, class Rest> struct alignas(8) ColumnSum {
    Term term;
    Out output;
    Rest rest;
};

// Calls visit(i, sum) for each.
template <int I = 0, class List, class Visit>
DEVICE void for_each_sum(const List& list, Visit visit) {
    if constexpr (!IS_SAME<List, Nothing>) {
        visit(I, list);
        for_each_sum<I + 1>(list.rest, visit);
    }
}
