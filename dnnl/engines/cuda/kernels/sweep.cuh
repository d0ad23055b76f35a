// The main loop of a long reduction: a thread accumulates packs of terms in registers.
#pragma once
#include "expression.cuh"

// An aligned pack of positions, and which of them this thread is to accumulate.
struct Chunk {
    Index index;
    u32 mask;
};

// Stores another function of each term's operands, as PReLU backward does for diff_src.
template <class F, class Out> struct alignas(8) SideOutput {
    Out output;
    template <class At, class Term> DEVICE void store(const At& at, const Term& term, u32 mask) const {
        output.store(at, term.template with<F>(), mask);
    }
};

struct alignas(8) NoSideOutput {
    template <class At, class Term> DEVICE void store(const At&, const Term&, u32) const {}
};

// A thread takes U chunks of V at a time. Aligned chunks start `head` positions past a multiple
// of V. With RAGGED a mask may be partial, and a chunk may reach past an end of the tensors.
template <int V, int U, bool RAGGED, class Term, class Side, class Real> struct alignas(8) Sweep {
    static constexpr int SIZE = V;
    static constexpr bool IS_RAGGED = RAGGED, GUARDED = IS_BOUNDED<Real>;
    Index head, last_whole;  // the highest position at which a chunk fits
    Index items, items_per_split, split_stride, loop_stride;
    Term term;
    Side side;
    Real real;

    // How far into its aligned chunk a position lies.
    DEVICE Index lead(Index position) const { return RAGGED ? (position - head) % V : 0; }

    // Accumulates chunk_of(item) for every `stride`-th item of the split, from its `skip`-th.
    // Element e of a chunk goes to partial e % SLOTS. Those in `unused` need not be masked, as the
    // caller will ignore their partials.
    template <class R, int SLOTS, class ChunkOf>
    DEVICE auto run(bool active, Index split, u32 skip, u32 stride, u32 unused,
                    ChunkOf chunk_of) const {
        auto partials = splat<SLOTS>(R::template identity<typename R::Partial>());
        const Index start = split * split_stride;
        const Index stop = active ? smaller(start + items_per_split, items) : 0;
        _Pragma("unroll 1") for (Index item = start + skip; item < stop; item += loop_stride) {
            // An idle slot rereads a chunk that surely exists, so that the loads need no branch.
            const auto chunk_in_slot = [&](int u) {
                const Chunk chunk = chunk_of(item + u * stride);
                return item + u * stride < stop && chunk.mask ? chunk : Chunk{head, 0};
            };
            Chunk chunks[U];
            bool all_fit = true;
            UNROLL for (int u = 0; u < U; ++u) {
                chunks[u] = chunk_in_slot(u);
                all_fit &= !RAGGED || chunks[u].index <= last_whole;
            }
            if (all_fit) {
                accumulate<R, V>(partials, chunks, unused);
            } else if constexpr (RAGGED) {
                _Pragma("unroll 1") for (int u = 0; u < U; ++u)
                    accumulate_singly<R>(partials, chunk_in_slot(u));
            }
        }
        return partials;
    }

    template <class R, int N, class Partial, int SLOTS, int COUNT>
    DEVICE void accumulate(Pack<Partial, SLOTS>& partials, const Chunk (&chunks)[COUNT],
                           u32 unused) const {
        const auto add = [&](const Pack<Partial, N>& values) {
            UNROLL for (int e = 0; e < N; ++e)
                partials[e % SLOTS] = R::Function::of(partials[e % SLOTS], values[e]);
        };
        // Every load comes before any branch, and before any store, as the output may be an input.
        Site<N, GUARDED> sites[COUNT];
        decltype(term.fetch(sites[0])) terms[COUNT];
        UNROLL for (int u = 0; u < COUNT; ++u) {
            sites[u].index = chunks[u].index;
            sites[u].real = chunks[u].mask & within_bounds(real, sites[u]);
            terms[u] = term.fetch(sites[u]);
        }
        UNROLL for (int u = 0; u < COUNT; ++u) {
            // Were one branch known to be empty, the compiler would delay the loads into the other.
            const u32 mask = sites[u].real, counted = opaque(mask | unused) & ALL<N>;
            if (N > 1 && counted == ALL<N>) add(terms[u]());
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
            accumulate<R, 1>(one, element, 0);
            // By a mask, since a run-time index would move the partials out of the registers.
            const auto term = or_else(splat<SLOTS>(one[0]), 1u << e % SLOTS, identity);
            partials = elementwise<typename R::Function>(partials, term);
        }
    }
};
