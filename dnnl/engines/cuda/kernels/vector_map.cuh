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

    template <class At> DEVICE auto evaluate(const At& at) const {
        return zero_outside(expression(at), at.real);
    }

    DEVICE void run() const {
        const Index first = Index(blockIdx.x) * (THREADS * U) + threadIdx.x;
        // A thread past the end rereads the last pack. With no branch, the loads issue together.
        Site<V, IS_BOUNDED<Real>> sites[U];
        decltype(evaluate(sites[0])) values[U];
        UNROLL for (int u = 0; u < U; ++u) {
            sites[u] = site<V>(head + smaller(first + u * THREADS, packs - 1) * V);
            values[u] = evaluate(sites[u]);
        }
        UNROLL for (int u = 0; u < U; ++u) {
            const u32 mask = within_bounds(stored, sites[u]);
            if (first + u * THREADS < packs) output.store(sites[u], values[u], mask);
        }
        if constexpr (V > 1) {
            if (first < edges) {
                const auto at = site<1>(first < head ? first : first + packs * V);
                output.store(at, evaluate(at), within_bounds(stored, at));
            }
        }
    }
};
