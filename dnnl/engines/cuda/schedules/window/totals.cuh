// The running totals of a vector of N results. Those of 16-bit floats lie two to a register, and
// take half the instructions.
//
// An argmax's terms are a value and its tap's number, to which `renumbered` adds.
#pragma once
#include "include/arch/pairs.cuh"
#include "include/tensors.cuh"

// For an `Op` of warp_reduce.cuh.
template <int N, class Op> struct Totals {
    using Acc = typename Op::Acc;
    Vec<Acc, N> values;

    static DEVICE Totals identity() { return {splat<N>(Op::identity())}; }
    template <class Term, class Loaded>
    static DEVICE Totals of(const Term& term, const Loaded& loaded, int number) {
        return {evaluate<N>(term, loaded, Nothing{}, splat<N>(number))};
    }
    DEVICE Vec<Acc, N> results() const { return values; }

    DEVICE void add(const Totals& other) {
        PRAGMA_UNROLL for (int e = 0; e < N; ++e)
            values[e] = Op::combine(values[e], other.values[e]);
    }
    DEVICE void add(const Totals& other, Acc weight) {
        PRAGMA_UNROLL for (int e = 0; e < N; ++e) values[e] += weight * other.values[e];
    }
    DEVICE Totals renumbered(int added) const {
        Totals totals = *this;
        PRAGMA_UNROLL for (int e = 0; e < N; ++e) member<1>(totals.values[e]) += added;
        return totals;
    }
};

// The taps' numbers must fit 16 bits.
template <int N, class T, bool HAS_NUMBERS> struct PairedMax {
    using Acc = T;
    static constexpr int PAIRS = (N + 1) / 2;
    static constexpr u32 BOTH = 0x10001;
    Vec<u32, PAIRS> values, numbers;

    static DEVICE PairedMax identity() { return {splat<PAIRS>(NEGATIVE_INFINITY<T> * BOTH), {}}; }

    // The terms are the loaded elements themselves, so they need no unpacking.
    template <class Term, class Loaded>
    static DEVICE PairedMax of(const Term&, const Loaded& loaded, int number) {
        PairedMax totals = {{}, splat<PAIRS>(number * BOTH)};
        memcpy(&totals.values, &loaded, N * sizeof(T));
        return totals;
    }

    DEVICE auto results() const {
        const auto halves = bit_cast<Vec<T, 2 * PAIRS>>(values);
        return generated<N>([&](int e) {
            if constexpr (!HAS_NUMBERS) return halves[e];
            else return Tuple<T, s32>{{halves[e]}, {u16(numbers[e / 2] >> e % 2 * 16)}};
        });
    }

    DEVICE void add(const PairedMax& other) {
        PRAGMA_UNROLL for (int i = 0; i < PAIRS; ++i) {
            if constexpr (HAS_NUMBERS) {
                const u32 wins = pair_beats<T>(other.values[i], values[i]);
                numbers[i] = select_bits(wins, other.numbers[i], numbers[i]);
            }
            values[i] = pair_max<T>(values[i], other.values[i]);
        }
    }
    DEVICE PairedMax renumbered(int added) const {
        return {values, generated<PAIRS>([&](int i) { return numbers[i] + added * BOTH; })};
    }
};
