// Stores an expression at every position, in the output's own order.
#pragma once
#include "expression.cuh"

// A thread takes U packs of V elements. The packs start `head` elements in, where the output is
// aligned; the first block takes the few elements before and after them one at a time.
// `real` bounds the tensors' dims, and `stored` the output's padded dims.
template <int V, int U, class Expression, class Out, class Real, class Stored>
struct alignas(8) VectorMap {
    Index head, packs, edges;
    Expression expression;
    Out output;
    Real real;
    Stored stored;

    template <int N> DEVICE auto site(Index index) const {
        Site<N, IS_BOUNDED<Real>> at{index, 0};
        at.real = within_bounds(real, at);
        return at;
    }

    // Padding is stored as zero, whatever the expression makes of it.
    template <class At, class Values> DEVICE void store(const At& at, const Values& values) const {
        output.store(at, or_else(values, at.real), within_bounds(stored, at));
    }

    template <int N> DEVICE void map(Index index) const {
        const auto at = site<N>(index);
        store(at, expression.fetch(at)());
    }

    DEVICE void run() const {
        const Index first = Index(blockIdx.x) * (THREADS * U) + threadIdx.x;
        if (U > 1 && Index(blockIdx.x + 1) * (THREADS * U) <= packs) {
            Site<V, IS_BOUNDED<Real>> sites[U];
            decltype(expression.fetch(sites[0])) fetched[U];
            UNROLL for (int u = 0; u < U; ++u) {
                sites[u] = site<V>(head + (first + u * THREADS) * V);
                fetched[u] = expression.fetch(sites[u]);
            }
            UNROLL for (int u = 0; u < U; ++u) store(sites[u], fetched[u]());
        } else {
            _Pragma("unroll 1") for (int u = 0; u < U && first + u * THREADS < packs; ++u)
                map<V>(head + (first + u * THREADS) * V);
        }
        if (V > 1 && first < edges) map<1>(first < head ? first : first + packs * V);
    }
};
