// Softmax and normalization with one read of each row. A crew of threads holds the row in its
// registers, runs the steps that find its statistics, and stores an expression of both.
#pragma once
#include "crew.cuh"
#include "row_nodes.cuh"

// What one thread has of S rows: K packs of V, and with EDGED one more element.
template <class M, int V, int S, int K, bool EDGED, int VALUES, class Holds, class RowHolds>
struct RowShare {
    using Values = Pack<M, S>;
    RowPlace<S> first;
    RowPlace<V> places[K];
    RowPlace<1> edge;
    decltype(load_held(Holds{}, places[0])) held[K];
    decltype(load_held(Holds{}, edge)) held_edge;
    decltype(load_held(RowHolds{}, first)) held_first;
    Values values[VALUES];

    template <int N, class Inputs> DEVICE auto site(RowPlace<N> place, const Inputs& inputs) const {
        return RowSite<N, Inputs, Values>{place, inputs, values};
    }
    DEVICE auto start() const { return site(first, held_first); }
    DEVICE auto pack(int k) const { return site(places[k], held[k]); }

    template <class Visit> DEVICE void for_each(Visit visit) const {
        UNROLL for (int k = 0; k < K; ++k) visit(pack(k));
        if constexpr (EDGED) visit(site(edge, held_edge));
    }

    // Makes the compiler forget what it has computed from the packs, which would take more
    // registers than they do.
    DEVICE void forget() {
        UNROLL for (int k = 0; k < K; ++k) forget_held(held[k]);
    }

    template <class F, class Term> DEVICE Values own_total(const Term& term) const {
        auto total = splat<S>(F::template identity<M>());
        for_each([&](const auto& at) {
            auto terms = term.fetch(at)();
            UNROLL for (int half = at.SIZE / 2; half >= S; half /= 2)
                UNROLL for (int e = 0; e < half; ++e) terms[e] = F::of(terms[e], terms[e + half]);
            UNROLL for (int s = 0; s < S; ++s)
                total[s] = at.real ? F::of(total[s], terms[s]) : total[s];
        });
        return total;
    }
};

// A pack is V columns of a row, or with SIDE_BY_SIDE one column of V rows. The members of a crew
// take packs in turn. With EDGED, a row's packs start where the output is aligned, and a member
// also takes one of the few elements before and after them; `phase` is how far past alignment the
// output's pointer is. With column sums, a block goes on to further rows, `stride` apart.
template <class M, int V, int K, bool SIDE_BY_SIDE, bool EDGED, int LANES, int CLUSTER, int FOLDS,
          int VALUES, class Holds, class RowHolds, class Steps, class Expression, class Out, class Sums>
struct alignas(8) Rows {
    static constexpr int S = SIDE_BY_SIDE ? V : 1, COLUMNS = V / S, SUMS = SUMS_IN<Sums>;
    using Team = Crew<M, S, LANES, CLUSTER, FOLDS>;
    using Share = RowShare<M, V, S, K, EDGED, VALUES, Holds, RowHolds>;
    Index rows, length, stride, prefetch_distance;
    u32 span_log2, phase;
    Holds holds;
    RowHolds row_holds;  // the inputs that are the same all along a row
    Steps steps;
    Expression expression;
    Out output;
    Sums sums;

    DEVICE void place(Share& share, Index row, const Team& crew) const {
        const bool exists = row < rows;
        share.first = {{0, exists ? ALL<S> : 0}, row};
        const u32 head = EDGED ? (0 - phase - output.locate(share.first, 0)) % V : 0;
        const u32 packs = exists ? (u32(length) - head) / COLUMNS : 0;
        UNROLL for (int k = 0; k < K; ++k) {
            const u32 pack = k * crew.size() + crew.member();
            share.places[k] = {{head + pack * COLUMNS, pack < packs ? ALL<V> : 0}, row};
        }
        if constexpr (EDGED) {
            const u32 column = crew.member() < head ? crew.member() : crew.member() + packs * V;
            share.edge = {{column, exists && column < length}, row};
        }
    }

    DEVICE void solve(Share& share, Index row, Team& crew) const {
        place(share, row, crew);
        UNROLL for (int k = 0; k < K; ++k) share.held[k] = load_held(holds, share.places[k]);
        if constexpr (EDGED) share.held_edge = load_held(holds, share.edge);
        share.held_first = load_held(row_holds, share.first);

        Share later;
        place(later, row + prefetch_distance, crew);
        UNROLL for (int k = 0; k < K; ++k) prefetch_held(holds, later.places[k]);
        prefetch_held(row_holds, later.first);

        steps.run(share, crew);
    }

    template <class At> DEVICE void store(const At& at) const {
        if (at.real) output.store(at, expression.fetch(at)(), ALL<At::SIZE>);
    }

    DEVICE void run() const {
        Team crew{span_log2};
        crew.assemble();
        const Index first = Index(blockIdx.x / CLUSTER) * crew.count() * S;
        Share share;
        if constexpr (SUMS == 0) {
            solve(share, first + crew.number() * S, crew);
            share.for_each([&](const auto& at) { store(at); });
        } else {
            Pack<M, V> totals[SUMS][K] = {};
            _Pragma("unroll 1") for (Index row = first; row < rows; row += stride) {
                solve(share, row + crew.number(), crew);
                UNROLL for (int k = 0; k < K; ++k) {
                    const auto at = share.pack(k);
                    if (!at.real) continue;
                    for_each_sum(sums, [&](int i, const auto& sum) {
                        totals[i][k] = elementwise<Add>(totals[i][k], sum.term.fetch(at)());
                    });
                    store(at);
                }
            }
            for_each_sum(sums, [&](int i, const auto& sum) {
                UNROLL for (int k = 0; k < K; ++k) leave(sum.partials, totals[i][k], k, crew);
            });
        }
    }

    // Adds up the crews' sums of their k-th packs, in order.
    template <class Partials>
    DEVICE void leave(const Partials& partials, Pack<M, V> total, int k, const Team& crew) const {
        if (crew.count() > 1) {
            M* const slots = shared_at<M>(0) + threadIdx.x;
            __syncthreads();
            UNROLL for (int e = 0; e < V; ++e) slots[e * THREADS] = total[e];
            __syncthreads();
            const u32 others = crew.number() == 0 ? crew.count() : 0;
            _Pragma("unroll 1") for (u32 other = 1; other < others; ++other)
                UNROLL for (int e = 0; e < V; ++e)
                    total[e] += slots[e * THREADS + other * crew.size()];
        }
        const RowPlace<V> at{{(k * crew.size() + crew.member()) * V, ALL<V>}, blockIdx.x};
        if (crew.number() == 0 && at.index < length) partials.store(at, total, ALL<V>);
    }
};
