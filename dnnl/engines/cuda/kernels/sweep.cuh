// The main loop of a long reduction: a thread accumulates packs of terms in registers.
#pragma once
#include "expression.cuh"

// An aligned pack of positions, and which of them this thread is to accumulate.
struct Chunk {
    Index index;
    u32 mask;
};

// Marks a term's last operand as one that no reduced axis changes, such as PReLU's weights. A
// thread loads it once, before its loop.
template <class Operand> struct alignas(8) Kept {
    Operand operand;
    template <class At> DEVICE auto fetch(const At& at) const { return operand.fetch(at); }
};

template <class Values> struct Held {
    Values values;
    template <class At> DEVICE Values fetch(const At&) const { return values; }
};

template <class Term, class Load> DEVICE const Term& with_kept_held(const Term& term, Load) {
    return term;
}

template <class F, class A, class B, class C, class Load>
DEVICE auto with_kept_held(const Apply3<F, A, B, Kept<C>>& term, Load load) {
    return Apply3<F, A, B, Held<decltype(load(term.c))>>{term.a, term.b, {load(term.c)}};
}

// Stores another function of each term's operands, as PReLU backward does for diff_src.
template <class F, class Out> struct alignas(8) SideOutput {
    Out output;
    template <class At, class Term>
    DEVICE void store(const At& at, const Term& term, u32 mask) const {
        output.store(at, term.template with<F>(), mask);
    }
};

struct alignas(8) NoSideOutput {
    template <class At, class Term> DEVICE void store(const At&, const Term&, u32) const {}
};

// A thread takes U chunks of V at a time. Aligned chunks start `head` positions past a multiple
// of V. With RAGGED a mask may be partial. With OVERHANG a chunk may reach past an end of the
// tensors.
template <int V, int U, bool RAGGED, bool OVERHANG, class Term, class Side, class Real>
struct alignas(8) Sweep {
    static constexpr int SIZE = V;
    static constexpr bool IS_RAGGED = RAGGED, GUARDED = IS_BOUNDED<Real>;
    Index head, last_whole;  // the highest position at which a chunk fits
    Index items, splits;
    Term term;
    Side side;
    Real real;

    // How far into its aligned chunk a position lies.
    DEVICE Index lead(Index position) const { return RAGGED ? (position - head) % V : 0; }

    // Accumulates chunk_of(item) for every `stride`-th item of the split, from its `skip`-th. The
    // splits take batches in turn, so that together they move through memory in order.
    // Element e of a chunk goes to partial e % SLOTS. Those in `unused` need not be masked, as the
    // caller will ignore their partials. anchor(e) is any position that element e's output has.
    template <class R, int SLOTS, class ChunkOf, class Anchor>
    DEVICE auto run(bool active, Index split, u32 skip, u32 stride, u32 unused, ChunkOf chunk_of,
                    Anchor anchor) const {
        const auto& held = with_kept_held(term, [&](const auto& kept) {
            using M = decltype(kept.fetch(Site<1, false>{})()[0] + 0);
            Fetched<M, M, V> values;
            if constexpr (RAGGED) {
                UNROLL for (int e = 0; e < V; ++e)
                    values.raw[e] = kept.fetch(Site<1, false>{anchor(e)})()[0];
            } else {
                values.raw = kept.fetch(Site<V, false>{anchor(0)})();
            }
            return values;
        });
        auto partials = splat<SLOTS>(R::template identity<typename R::Partial>());
        const Index batch = U * stride, stop = active ? items : 0;
        _Pragma("unroll 1")
        for (Index item = split * batch + skip; item < stop; item += splits * batch) {
            // An idle slot rereads a chunk that surely exists, so that the loads need no branch.
            const auto chunk_in_slot = [&](int u) {
                const Chunk chunk = chunk_of(item + u * stride);
                return item + u * stride < stop && chunk.mask ? chunk : Chunk{head, 0};
            };
            Chunk chunks[U];
            bool all_fit = true;
            UNROLL for (int u = 0; u < U; ++u) {
                chunks[u] = chunk_in_slot(u);
                all_fit &= !OVERHANG || chunks[u].index <= last_whole;
            }
            if (all_fit) {
                accumulate<R, V>(partials, held, chunks, unused);
            } else if constexpr (OVERHANG) {
                _Pragma("unroll 1") for (int u = 0; u < U; ++u)
                    accumulate_singly<R>(partials, chunk_in_slot(u));
            }
        }
        return partials;
    }

    template <class R, int N, class Partial, int SLOTS, class Source, int COUNT>
    DEVICE void accumulate(Pack<Partial, SLOTS>& partials, const Source& source,
                           const Chunk (&chunks)[COUNT], u32 unused) const {
        const auto add = [&](const Pack<Partial, N>& values) {
            UNROLL for (int e = 0; e < N; ++e)
                partials[e % SLOTS] = R::Function::of(partials[e % SLOTS], values[e]);
        };
        // Every load comes before any branch, and before any store, as the output may be an input.
        Site<N, GUARDED> sites[COUNT];
        decltype(source.fetch(sites[0])) terms[COUNT];
        UNROLL for (int u = 0; u < COUNT; ++u) {
            sites[u].index = chunks[u].index;
            sites[u].real = chunks[u].mask & within_bounds(real, sites[u]);
            terms[u] = source.fetch(sites[u]);
        }
        UNROLL for (int u = 0; u < COUNT; ++u) {
            // Were one branch known to be empty, the compiler would delay the loads into the other.
            const u32 mask = sites[u].real, counted = opaque(mask | unused) & ALL<N>;
            if (N > 1 && IS_SAME<Side, NoSideOutput> && counted == ALL<N>) add(terms[u]());
            else add(or_else(terms[u](), counted, R::template identity<Partial>()));
            if (mask) side.store(sites[u], terms[u], RAGGED || GUARDED ? mask : ALL<N>);
        }
    }

    // For the rare batch that holds an end of the tensors, so it is small rather than fast.
    template <class R, class Partial, int SLOTS>
    DEVICE void accumulate_singly(Pack<Partial, SLOTS>& partials, Chunk chunk) const {
        const Partial identity = R::template identity<Partial>();
        _Pragma("unroll 1") for (int e = 0; e < V; ++e) {
            if (!(chunk.mask >> e & 1)) continue;
            auto one = splat<1>(identity);
            const Chunk element[1] = {{chunk.index + e, 1}};
            accumulate<R, 1>(one, term, element, 0);
            // By a mask, since a run-time index would move the partials out of the registers.
            const auto spread = or_else(splat<SLOTS>(one[0]), 1u << e % SLOTS, identity);
            partials = elementwise<typename R::Function>(partials, spread);
        }
    }
};
