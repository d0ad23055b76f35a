// What the row kernels share. A crew of threads holds a row in its registers, runs the steps that
// find its statistics, and stores an expression of both.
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
    HeldBy<RowHolds, RowPlace<S>> held_first;
    HeldBy<Holds, RowPlace<V>> held[K];
    HeldBy<Holds, RowPlace<1>> held_edge;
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
        UNROLL for (int k = 0; k < K; ++k) {
            if constexpr (sizeof(held[k]) % 4 == 0) {
                auto words = bit_cast<Pack<u32, sizeof(held[k]) / 4>>(held[k]);
                UNROLL for (u32& word : words.values) word = opaque(word);
                held[k] = bit_cast<HeldBy<Holds, RowPlace<V>>>(words);
            }
        }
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

// A pack is WIDTH columns of a row, or with SIDE_BY_SIDE one column of WIDTH rows. The members of a
// crew take packs in turn. With EDGED, a row's packs start where the output is aligned, and a
// member also takes one of the few elements before and after them; `phase` is how far past
// alignment the output's pointer is.
template <class M, int WIDTH, int PACKS, bool SIDE_BY_SIDE, bool EDGED, int LANES, int BLOCKS,
          bool FOLDS, int VALUES, class Holds, class RowHolds, class Steps, class Expression,
          class Out>
struct alignas(8) RowProgram {
    static constexpr int V = WIDTH, K = PACKS, S = SIDE_BY_SIDE ? V : 1, CLUSTER = BLOCKS;
    using Arithmetic = M;
    using Team = Crew<M, S, LANES, CLUSTER>;
    using Share = RowShare<M, V, S, K, EDGED, VALUES, Holds, RowHolds>;
    Index rows, length;
    u32 span_log2, phase;
    Holds holds;
    RowHolds row_holds;  // the inputs that are the same all along a row
    Steps steps;
    Expression expression;
    Out output;

    // Every thread must call this, once.
    DEVICE Team assemble() const {
        const Team crew{span_log2};
        if (FOLDS) crew.assemble();
        return crew;
    }

    DEVICE Index first_row(const Team& crew) const {
        return Index(blockIdx.x / CLUSTER) * crew.count() * S;
    }

    DEVICE void place(Share& share, Index row, const Team& crew) const {
        constexpr int COLUMNS = V / S;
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

    DEVICE void load(Share& share) const {
        UNROLL for (int k = 0; k < K; ++k) load_held(holds, share.held[k], share.places[k]);
        if constexpr (EDGED) load_held(holds, share.held_edge, share.edge);
        load_held(row_holds, share.held_first, share.first);
    }

    template <int HOLDS> DEVICE void prefetch_first(const Share& share) const {
        UNROLL for (int k = 0; k < K; ++k) {
            for_each_hold<0, HOLDS>(holds, share.held[k], [&](auto& input, auto&) {
                if (share.places[k].real) prefetch(input.address(share.places[k]));
            });
        }
    }

    template <class At> DEVICE void store(const Out& target, const At& at) const {
        if (at.real) target.store(at, expression.fetch(at)(), ALL<At::SIZE>);
    }
};
