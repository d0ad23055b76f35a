// A short reduction in which each thread reduces a pack of outputs by itself, in registers. It is
// a map over the outputs, with this node in place of the reduced value.
#pragma once
#include "fold.cuh"
#include "vector_map.cuh"

// An output's terms lie in `steps` runs of RUN positions, and the runs of neighbouring outputs
// adjoin. U steps are loaded at a time.
template <class M, class R, int RUN, int U, class OutputStart, class StepStart, class Term>
struct alignas(8) ReducedPack {
    u32 steps;
    OutputStart output_start;
    StepStart step_start;
    Term term;

    template <class At> DEVICE auto fetch(const At& at) const {
        using Total = typename R::Total;
        constexpr int V = At::SIZE * RUN;
        const Index start = output_start(at.index);
        const Total identity = R::template identity<Total>();
        auto totals = splat<At::SIZE>(identity);
        _Pragma("unroll 1") for (u32 first = 0; first < steps; first += U) {
            // A step past the end rereads the last, so that the loads need no branch.
            decltype(term.fetch(Site<V, false>{})) terms[U];
            UNROLL for (int u = 0; u < U; ++u) {
                const u32 step = smaller(first + u, steps - 1);
                terms[u] = term.fetch(Site<V, false>{start + step_start(step)});
            }
            UNROLL for (int u = 0; u < U; ++u) {
                const auto values = terms[u]();
                UNROLL for (int e = 0; e < V; ++e) {
                    const Total value = u == 0 || first + u < steps ? Total(values[e]) : identity;
                    totals[e / RUN] = R::Function::of(totals[e / RUN], value);
                }
            }
        }
        return Fetched<M, Total, At::SIZE>{totals};
    }
};
