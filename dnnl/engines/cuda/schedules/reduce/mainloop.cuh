// The mainloop of a long reduction: a thread accumulates vectors of terms in registers.
#pragma once
#include "include/tensors.cuh"
#include "schedules/reduce/byte_partials.cuh"

// An aligned vector of positions, and which of them this thread is to accumulate.
struct MaskedChunk {
    Index index;
    u32 mask;
};

// A thread takes UNROLL chunks of VEC at a time. Aligned chunks start `peel` positions past a
// multiple of VEC. With RAGGED a mask may be partial. With OVERHANG a chunk may reach past an end
// of the tensors.
//
// `term` gives what to accumulate, and `side` what to store in `outputs` at each position, as
// PReLU backward does for diff_src. Both take the inputs, then the loop-invariant inputs, which no
// reduced axis changes. With BYTES, the one input is a Byte, and the term is not used.
template <class PartialOp, int VEC, int UNROLL, bool RAGGED, bool OVERHANG, ByteReduction BYTES,
          class Byte, class Inputs, class LoopInvariants, class Term, class Side, class Outputs,
          class Valid>
struct alignas(8) Mainloop {
    using Op = PartialOp;
    using Acc = typename Op::Acc;
    static constexpr int SIZE = VEC;
    static constexpr bool IS_RAGGED = RAGGED, PREDICATED = !IS_SAME<Valid, Nothing>;
    static constexpr bool STORES = !IS_SAME<Outputs, Nothing>;
    Index peel, last_whole;  // the highest position at which a chunk fits
    Index items, splits;
    Inputs inputs;
    LoopInvariants invariants;
    Term term;
    Side side;
    Outputs outputs;
    Valid valid;

    // How many elements into its aligned chunk a position lies.
    DEVICE Index skew(Index position) const { return RAGGED ? (position - peel) % VEC : 0; }

    // Accumulates chunk_of(item) for every `stride`-th item of the split, from its `skip`-th. The
    // splits take batches in turn, so that together they move through memory in order.
    // Element e of a chunk goes to partial e % SLOTS. Those in `unused` need not be masked, as the
    // caller will ignore their partials. anchor(e) is any position that element e's result has.
    template <int SLOTS, class ChunkOf, class Anchor>
    DEVICE auto run(bool active, Index split, u32 skip, u32 stride, u32 unused, ChunkOf chunk_of,
                    Anchor anchor) const {
        const auto hoisted = hoist(invariants, anchor);
        auto partials = identities<SLOTS>();
        const Index batch = UNROLL * stride, stop = active ? items : 0;
        PRAGMA_NO_UNROLL
        for (Index item = split * batch + skip; item < stop; item += splits * batch) {
            // An idle slot rereads a chunk that surely exists, so that the loads need no branch.
            const auto chunk_in_slot = [&](int u) {
                const MaskedChunk chunk = chunk_of(item + u * stride);
                return item + u * stride < stop && chunk.mask ? chunk : MaskedChunk{peel, 0};
            };
            const auto fits = [&](MaskedChunk it) { return !OVERHANG || it.index <= last_whole; };
            MaskedChunk chunks[UNROLL];
            bool all_fit = true;
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) {
                chunks[u] = chunk_in_slot(u);
                all_fit &= fits(chunks[u]);
                if (!STORES && !fits(chunks[u])) chunks[u] = {peel, 0};
            }
            if constexpr (OVERHANG) {
                if (!all_fit) {
                    // A kernel that stores would spill if it kept the other chunks meanwhile.
                    PRAGMA_NO_UNROLL for (int u = 0; u < UNROLL; ++u)
                        if (const MaskedChunk chunk = chunk_in_slot(u); STORES || !fits(chunk))
                            accumulate_singly(partials, chunk);
                    if (STORES) continue;
                }
            }
            accumulate<VEC>(partials, hoisted, chunks, unused);
        }
        return partials.unpack();
    }

    template <int SLOTS> static DEVICE auto identities() {
        if constexpr (BYTES == NOT_BYTES) return splat<SLOTS>(Op::identity());
        else return BytePartials<BYTES, Byte, SLOTS>{};
    }

    template <int... I, class... In, class Anchor>
    static DEVICE auto hoist(const TupleOf<Ints<I...>, In...>& all, Anchor anchor) {
        using Hoisted = Tuple<decltype(gather(In{}, anchor))...>;
        return Hoisted{{gather(all.Member<I, In>::value, anchor)}...};
    }

    template <class T, int WIDTH, class OffsetCalc, class Anchor>
    static DEVICE Vec<T, VEC> gather(const Input<T, WIDTH, OffsetCalc>& input, Anchor anchor) {
        if constexpr (RAGGED) {
            Vec<T, VEC> vec;
            PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                vec[e] = input.load(Coord<1, false>{anchor(e)}).unpack()[0];
            return vec;
        } else {
            return input.load(Coord<VEC, false>{anchor(0)}).unpack();
        }
    }

    template <int N, int SLOTS, class Hoisted, int COUNT>
    DEVICE void accumulate(Vec<Acc, SLOTS>& partials, const Hoisted& hoisted,
                           const MaskedChunk (&chunks)[COUNT], u32 unused) const {
        const auto add = [&](const Vec<Acc, N>& terms) {
            PRAGMA_UNROLL for (int e = 0; e < N; ++e)
                partials[e % SLOTS] = Op::combine(partials[e % SLOTS], terms[e]);
        };
        // Every load comes before any branch, and before any store, as an output may be an input.
        Coord<N, PREDICATED> coords[COUNT];
        decltype(load_all(inputs, coords[0])) loaded[COUNT];
        PRAGMA_UNROLL for (int u = 0; u < COUNT; ++u) {
            coords[u].index = chunks[u].index;
            coords[u].valid = chunks[u].mask & within_bounds(valid, coords[u]);
            loaded[u] = load_all(inputs, coords[u]);
        }
        PRAGMA_UNROLL for (int u = 0; u < COUNT; ++u) {
            const u32 mask = coords[u].valid;
            if constexpr (!RAGGED && !PREDICATED && !STORES && N <= 8) {
                // With no branch, this compiles sooner. Bytes have no time for the selections.
                const bool counts = opaque(mask);
                auto terms = evaluate<N>(term, loaded[u], hoisted);
                PRAGMA_UNROLL for (Acc& each : terms.data) each = counts ? each : Op::identity();
                add(terms);
            } else {
                // Were one branch known to be empty, the loads would be delayed into the other.
                const u32 counted = opaque(mask | unused) & ALL<N>;
                const bool is_whole = N > 1 && !STORES && counted == ALL<N>;
                if (is_whole) add(evaluate<N>(term, loaded[u], hoisted));
                else add(or_else(evaluate<N>(term, loaded[u], hoisted), counted, Op::identity()));
            }
            if constexpr (STORES) {
                if (mask)
                    store_all(outputs, coords[u], evaluate<N>(side, loaded[u], hoisted),
                              RAGGED || PREDICATED ? mask : ALL<N>);
            }
        }
    }

    template <int N, int SLOTS, class Hoisted, int COUNT>
    DEVICE void accumulate(BytePartials<BYTES, Byte, SLOTS>& partials, const Hoisted&,
                           const MaskedChunk (&chunks)[COUNT], u32 unused) const {
        const auto loaded = generated<COUNT>(
            [&](int u) { return member<0>(inputs).load(Coord<N, false>{chunks[u].index}); });
        PRAGMA_UNROLL for (int u = 0; u < COUNT; ++u) {
            const u32 mask = opaque(RAGGED ? chunks[u].mask | unused : chunks[u].mask);
            partials.template add<RAGGED>(loaded[u].packed(), mask & ALL<N>);
        }
    }

    // For the rare batch that holds an end of the tensors, so it is small rather than fast.
    template <int SLOTS>
    DEVICE void accumulate_singly(Vec<Acc, SLOTS>& partials, MaskedChunk chunk) const {
        PRAGMA_NO_UNROLL for (int e = 0; e < VEC; ++e) {
            if (!(chunk.mask >> e & 1)) continue;
            auto one = splat<1>(Op::identity());
            const MaskedChunk element[1] = {{chunk.index + e, 1}};
            accumulate<1>(one, load_all(invariants, Coord<1, false>{chunk.index + e}), element, 0);
            // By a mask, since a run-time index would move the partials out of the registers.
            const auto spread = or_else(splat<SLOTS>(one[0]), 1u << e % SLOTS, Op::identity());
            PRAGMA_UNROLL for (int s = 0; s < SLOTS; ++s)
                partials[s] = Op::combine(partials[s], spread[s]);
        }
    }

    template <int SLOTS>
    DEVICE void accumulate_singly(BytePartials<BYTES, Byte, SLOTS>& partials,
                                  MaskedChunk chunk) const {
        PRAGMA_NO_UNROLL for (u32 bit = 1, e = 0; e < VEC; bit *= 2, ++e) {
            if (!(chunk.mask & bit)) continue;
            const u8 byte = bit_cast<u8>(member<0>(inputs).load(Coord<1, false>{chunk.index + e}));
            partials.template add<true>(splat<VEC / 4>(byte * 0x01010101u), bit);
        }
    }
};
