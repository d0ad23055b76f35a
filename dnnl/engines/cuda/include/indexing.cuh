// From a position in the space that a kernel walks to an offset in a tensor.
//
// A Coord is the N consecutive positions that a thread works on. An offset calculator gives the
// offset of its element e: `offset(at, e)`. Offsets count elements, wrap, and are read as signed.
#pragma once
#include "include/tuple.cuh"

// Divides by a run-time constant with a multiplication. The dividend's top bit must be clear.
struct alignas(8) FastDivmod {
    Index value, magic;
    u32 shift;

    DEVICE Index quotient(Index n) const {
        if constexpr (sizeof(Index) == 4) return __umulhi(2 * n, magic) >> shift;
        else return __umul64hi(2 * n, magic) >> shift;
    }
    DEVICE Index remainder(Index n) const { return n - quotient(n) * value; }
};

// With PREDICATED, only the elements in `valid` may be read; the rest are padding or past an edge.
template <int N, bool PREDICATED> struct Coord {
    static constexpr int SIZE = N;
    Index index;
    u32 valid;

    DEVICE bool reads_any(u32 elements) const { return !PREDICATED || (valid & elements); }
};

constexpr int ANY_STEP = -1;

// offset(i) = origin + i * step + the sum over terms of (i / period) * jump.
//
// Each axis that does not continue the one inside it brings a term, so a dense tensor has none.
// No term changes within an aligned run of RUN elements. STEP is 0, 1 or ANY_STEP.
template <int TERMS, int RUN, int STEP> struct alignas(8) Indexer {
    static constexpr bool COUNTS_UP = TERMS == 0 && STEP == 1;
    static constexpr int EQUAL_RUN = STEP == 0 ? RUN : 1;  // of elements with one offset
    Index origin, any_step;
    struct alignas(8) { FastDivmod period; Index jump; } terms[TERMS ? TERMS : 1];

    DEVICE Index step() const { return STEP == ANY_STEP ? any_step : Index(STEP); }

    DEVICE Index operator()(Index i) const {
        Index offset = origin + i * step();
        if constexpr (TERMS > 0)
            PRAGMA_UNROLL for (int t = 0; t < TERMS; ++t)
                offset += terms[t].period.quotient(i) * terms[t].jump;
        return offset;
    }

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        return (*this)(at.index + e / RUN * RUN) + e % RUN * step();
    }
};

// Goes through the tensor's logical indices, so it serves any layout and index map. An index is
// `first` plus TERMS of the space's own indices, each times a step.
template <int LEVELS, int TERMS> struct alignas(8) GenericIndexer {
    Index origin;
    struct alignas(8) {
        struct alignas(8) { FastDivmod dims_inside, dim; Index step; } terms[TERMS];
        FastDivmod weight, extent;  // pick the level's digit out of the index
        Index first, stride;
    } levels[LEVELS ? LEVELS : 1];

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        Index offset = origin;
        PRAGMA_UNROLL for (int l = 0; l < LEVELS; ++l) {
            const auto& level = levels[l];
            Index index = level.first;
            PRAGMA_UNROLL for (const auto& term : level.terms)
                index += term.dim.remainder(term.dims_inside.quotient(at.index + e)) * term.step;
            offset += level.extent.remainder(level.weight.quotient(index)) * level.stride;
        }
        return offset;
    }
};

// A limit on a logical index, which is calculated as if it were a tensor's offset.
template <class OffsetCalc> struct alignas(8) Bound {
    Index limit;
    OffsetCalc index;

    template <class At> DEVICE u32 mask(const At& at) const {
        if constexpr (OffsetCalc::COUNTS_UP) {
            return within<At::SIZE>(index(at, 0), limit);
        } else if constexpr (OffsetCalc::EQUAL_RUN >= At::SIZE) {
            return index(at, 0) < limit ? ALL<At::SIZE> : 0;
        } else {
            u32 mask = 0;
            PRAGMA_UNROLL for (int e = 0; e < At::SIZE; ++e) mask |= u32(index(at, e) < limit) << e;
            return mask;
        }
    }
};

// The mask of the elements that are within every bound.
template <int... I, class... B, class At>
DEVICE u32 within_bounds(const TupleOf<Ints<I...>, B...>& bounds, const At& at) {
    return (ALL<At::SIZE> & ... & bounds.Member<I, B>::value.mask(at));
}
