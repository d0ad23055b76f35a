// The main loop of a long reduction: a thread accumulates packs of terms in registers.
#pragma once
#include "expression.cuh"

// An aligned pack of positions, and which of them this thread is to accumulate.
struct Chunk {
    Index index;
    u32 mask;
};

// A value that a reduction also stores for each element, such as PReLU's diff_src.
template <class Expression, class Out> struct alignas(8) SideOutput {
    Expression expression;
    Out output;
};

// A thread takes U chunks of V at a time. Aligned chunks start `head` positions past a multiple
// of V. With RAGGED a mask may be partial, and a chunk may reach past an end of the tensors.
template <int V, int U, bool RAGGED, class Term, class Side, class Real> struct alignas(8) Sweep {
    static constexpr int SIZE = V;
    static constexpr bool IS_RAGGED = RAGGED, GUARDED = IS_BOUNDED<Real>;
    Index head, last_whole;  // the highest position at which a chunk fits
    Index items, items_per_split;
    Term term;
    Side side;
    Real real;

    // How far into its aligned chunk a position lies.
    DEVICE Index lead(Index position) const { return RAGGED ? (position - head) % V : 0; }

    // Accumulates chunk_of(item) for every `stride`-th item of the split, from its `skip`-th.
    template <class R, class ChunkOf>
    DEVICE auto run(bool active, Index split, u32 skip, u32 stride, ChunkOf chunk_of) const {
        auto partials = splat<V>(R::template identity<typename R::Partial>());
        const Index start = split * items_per_split;
        const Index stop = active ? smaller(start + items_per_split, items) : 0;
        _Pragma("unroll 1") for (Index item = start + skip; item < stop; item += U * stride) {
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
                accumulate<R>(partials, chunks);
            } else if constexpr (RAGGED) {
                _Pragma("unroll 1") for (int u = 0; u < U; ++u)
                    accumulate_singly<R>(partials, chunk_in_slot(u));
            }
        }
        return partials;
    }

    template <class R, class Partial, int N, int COUNT>
    DEVICE void accumulate(Pack<Partial, N>& partials, const Chunk (&chunks)[COUNT]) const {
        Site<N, GUARDED> sites[COUNT];
        UNROLL for (int u = 0; u < COUNT; ++u) {
            auto& at = sites[u];
            at.index = chunks[u].index;
            at.real = chunks[u].mask & within_bounds(real, at);
            const auto terms = term(at);
            UNROLL for (int e = 0; e < N; ++e) {
                const bool counts = RAGGED || GUARDED ? at.real >> e & 1 : at.real != 0;
                if (counts) partials[e] = R::Function::of(partials[e], terms[e]);
            }
        }
        if constexpr (!IS_SAME<Side, Nothing>) {
            // Every load comes before any store, as the output may be an input.
            decltype(side.expression(sites[0])) values[COUNT];
            UNROLL for (int u = 0; u < COUNT; ++u) values[u] = side.expression(sites[u]);
            UNROLL for (int u = 0; u < COUNT; ++u) {
                const u32 mask = sites[u].real;
                if (mask) side.output.store(sites[u], values[u], RAGGED || GUARDED ? mask : ALL<N>);
            }
        }
    }

    // For the rare batch that holds an end of the tensors, so it is small rather than fast.
    template <class R, class Partial>
    DEVICE void accumulate_singly(Pack<Partial, V>& partials, Chunk chunk) const {
        _Pragma("unroll 1") for (int e = 0; e < V; ++e) {
            if (!(chunk.mask >> e & 1)) continue;
            auto one = splat<1>(R::template identity<Partial>());
            const Chunk element[1] = {{chunk.index + e, 1}};
            accumulate<R>(one, element);
            UNROLL for (int slot = 0; slot < V; ++slot)
                if (slot == e) partials[slot] = R::Function::of(partials[slot], one[0]);
        }
    }
};
