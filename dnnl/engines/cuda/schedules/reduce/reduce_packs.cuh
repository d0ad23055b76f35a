// A short reduction in which each thread reduces a vector of results by itself, in registers. It
// is a vector map over the results, with this for one of its inputs.
#pragma once
#include "schedules/pointwise/vector_map.cuh"
#include "schedules/reduce/byte_partials.cuh"

// A result's terms lie in `steps` runs of RUN positions, and the runs of neighbouring results
// adjoin, within a `line` of results. With RAGGED, a vector of results may run on into the next
// line. UNROLL steps are loaded at a time. BYTES is as in mainloop.cuh.
template <class Op, int RUN, int UNROLL, bool RAGGED, ByteReduction BYTES, class Byte,
          class ResultStart, class StepStart, class Inputs, class Term>
struct alignas(8) ThreadReduce {
    u32 steps;
    FastDivmod line;
    ResultStart result_start;
    StepStart step_start;
    Inputs inputs;
    Term term;

    template <class At> DEVICE auto load(const At& at) const {
        if constexpr (!RAGGED || At::SIZE == 1) {
            return reduced<At>(result_start(at.index));
        } else {
            constexpr int LAST = At::SIZE - 1;
            const u32 own = first_of<At::SIZE>(line.value - line.remainder(at.index));
            Vec<typename Op::Acc, At::SIZE> totals;
            Index start = result_start(at.index);
            // A second turn takes the results in the next line, as if that had the whole vector.
            PRAGMA_NO_UNROLL for (u32 kept = 0;; kept = own) {
                const auto found = reduced<At>(start);
                PRAGMA_UNROLL for (int e = 0; e <= LAST; ++e)
                    if (!(kept >> e & 1)) totals[e] = found[e];
                if (kept || own >> LAST) return totals;
                start = result_start(at.index + LAST) - LAST * RUN;
            }
        }
    }

    template <class At> DEVICE auto reduced(Index start) const {
        using Acc = typename Op::Acc;
        constexpr int N = At::SIZE * RUN, SLOTS = RUN < N ? N : 4;
        constexpr bool IN_WORDS = BYTES != NOT_BYTES && N >= 4;
        auto totals = splat<At::SIZE>(Op::identity());
        [[maybe_unused]] BytePartials<BYTES, Byte, SLOTS> bytes;
        PRAGMA_NO_UNROLL for (u32 first = 0; first < steps; first += UNROLL) {
            // A step past the end rereads the last, so that the loads need no branch.
            decltype(load_all(inputs, Coord<N, false>{})) loaded[UNROLL];
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) {
                const u32 step = smaller(first + u, steps - 1);
                loaded[u] = load_all(inputs, Coord<N, false>{start + step_start(step)});
            }
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) {
                const bool counts = u == 0 || first + u < steps;
                if constexpr (IN_WORDS) {
                    bytes.template add<false>(member<0>(loaded[u]).packed(), counts);
                } else {
                    const auto terms = evaluate<N>(term, loaded[u]);
                    PRAGMA_UNROLL for (int e = 0; e < N; ++e) {
                        const Acc value = counts ? Acc(terms[e]) : Op::identity();
                        totals[e / RUN] = Op::combine(totals[e / RUN], value);
                    }
                }
            }
        }
        if constexpr (IN_WORDS) {
            const auto partials = bytes.unpack();
            PRAGMA_UNROLL for (int e = 0; e < SLOTS; ++e)
                totals[e / RUN] = Op::combine(totals[e / RUN], partials[e]);
        }
        return totals;
    }
};
