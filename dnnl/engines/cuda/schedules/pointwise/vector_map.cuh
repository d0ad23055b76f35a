// Stores a functor's results at every position, in the first output's own order.
#pragma once
#include "include/tensors.cuh"

// A thread takes UNROLL vectors of VEC elements. They start after `peel` elements, where the first
// output is aligned. If PEELED, the first block takes a head and a tail one element at a time,
// which is a fifth of the time to compile. `valid` bounds the tensors' dims, and `stored` the
// outputs' padded dims. `order` gives each block its place.
template <int VEC, int UNROLL, bool PEELED, class Order, class Inputs, class Functor, class Outputs,
          class Valid, class Stored>
struct alignas(8) VectorMap {
    Index peel, vecs, head_and_tail;
    Order order;
    Inputs inputs;
    Functor functor;
    Outputs outputs;
    Valid valid;
    Stored stored;

    template <int N> using At = Coord<N, !IS_SAME<Valid, Nothing>>;

    template <int N> DEVICE At<N> coord(Index index) const {
        return {index, within_bounds(valid, At<N>{index})};
    }

    // Padding is stored as zero, whatever the functor makes of it.
    template <int N, class Fragments> DEVICE void store(At<N> at, const Fragments& loaded) const {
        auto results = evaluate<N>(functor, loaded);
        if constexpr (!IS_SAME<Valid, Nothing>) results = or_else(results, at.valid);
        store_all(outputs, at, results, within_bounds(stored, at));
    }

    DEVICE void run() const {
        const Index first = order(Index(blockIdx.x)) * (THREADS * UNROLL) + threadIdx.x;
        if (first < vecs) {
            // A slot past the end rereads the first, so that the loads need no branch.
            At<VEC> coords[UNROLL];
            decltype(load_all(inputs, coords[0])) loaded[UNROLL];
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) {
                const Index vec = first + u * THREADS;
                coords[u] = coord<VEC>(peel + (vec < vecs ? vec : first) * VEC);
                loaded[u] = load_all(inputs, coords[u]);
            }
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u)
                if (first + u * THREADS < vecs) store(coords[u], loaded[u]);
        }
        if constexpr (PEELED) {
            if (first < head_and_tail) {
                const auto at = coord<1>(first < peel ? first : first + vecs * VEC);
                store(at, load_all(inputs, at));
            }
        }
    }
};
