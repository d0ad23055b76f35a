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

template <class First, class Rest> struct Held {
    First first;
    Rest rest;

    template <int I> DEVICE const auto& get() const {
        if constexpr (I == 0) return first;
        else return rest.template get<I - 1>();
    }
};

// A list of the inputs that a thread loads once, and keeps in registers as they were loaded.
template <bool PREFETCHED, class In, class Rest> struct alignas(8) Hold {
    In input;
    Rest rest;
};

template <class At> DEVICE Nothing load_held(const Nothing&, const At&) { return {}; }

template <bool PREFETCHED, class In, class Rest, class At>
DEVICE auto load_held(const Hold<PREFETCHED, In, Rest>& hold, const At& at) {
    using Others = decltype(load_held(hold.rest, at));
    return Held<decltype(hold.input.fetch(at)), Others>{hold.input.fetch(at),
                                                        load_held(hold.rest, at)};
}

DEVICE void forget_held(Nothing&) {}

template <class First, class Rest> DEVICE void forget_held(Held<First, Rest>& held) {
    if constexpr (sizeof(First) % 4 == 0) {
        auto words = bit_cast<Pack<u32, sizeof(First) / 4>>(held.first);
        UNROLL for (u32 w = 0; w < sizeof(First) / 4; ++w) words[w] = opaque(words[w]);
        held.first = bit_cast<First>(words);
    }
    forget_held(held.rest);
}

template <class At> DEVICE void prefetch_held(const Nothing&, const At&) {}

template <bool PREFETCHED, class In, class Rest, class At>
DEVICE void prefetch_held(const Hold<PREFETCHED, In, Rest>& hold, const At& at) {
    if (PREFETCHED && at.real) prefetch(hold.input.data + Offset(hold.input.locate(at, 0)));
    prefetch_held(hold.rest, at);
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
            if (at.real && crew.member() == 0) output.store(at, row.values[I], ALL<decltype(at)::SIZE>);
        if constexpr (!IS_SAME<Rest, Nothing>) rest.run(row, crew);
    }
};

// A list of sums down the columns. A block leaves its own in a row of `partials`.
template <class Term, class Out, class Rest> struct alignas(8) ColumnSum {
    Term term;
    Out partials;
    Rest rest;
};

template <class List> constexpr int SUMS_IN = 0;
template <class Term, class Out, class Rest>
constexpr int SUMS_IN<ColumnSum<Term, Out, Rest>> = 1 + SUMS_IN<Rest>;

// Calls visit(i, sum) for each.
template <int I = 0, class List, class Visit> DEVICE void for_each_sum(const List& list, Visit visit) {
    if constexpr (SUMS_IN<List> > 0) {
        visit(I, list);
        for_each_sum<I + 1>(list.rest, visit);
    }
}
