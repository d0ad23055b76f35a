// From a position in the space that a kernel walks to an offset in a tensor.
//
// A site is the V consecutive positions that a thread works on. A locator gives the offset of a
// site's element e: `locate(at, e)`. Offsets wrap around, and are read as signed.
#pragma once
#include "base.cuh"

// Divides by a run-time constant with a multiplication. The dividend's top bit must be clear.
struct alignas(8) Divisor {
    Index value, magic;
    u32 shift;

    DEVICE Index quotient(Index n) const {
        if constexpr (sizeof(Index) == 4) return __umulhi(2 * n, magic) >> shift;
        else return __umul64hi(2 * n, magic) >> shift;
    }
    DEVICE Index remainder(Index n) const { return n - quotient(n) * value; }
};

// With GUARDED, only the elements in `real` may be read; the rest are padding or past an edge.
template <int V, bool GUARDED> struct Site {
    static constexpr int SIZE = V;
    Index index;
    u32 real;

    DEVICE bool reads_any(u32 elements) const { return !GUARDED || (real & elements); }
};

constexpr int ANY_STEP = -1;

// offset(i) = origin + i * step + the sum over terms of (i / period) * jump.
//
// Each axis that does not continue the one inside it brings a term, so a dense tensor has none.
// No term changes within an aligned run of RUN elements. STEP is 0, 1 or ANY_STEP.
template <int TERMS, int RUN, int STEP> struct alignas(8) Indexer {
    static constexpr bool COUNTS_UP = TERMS == 0 && STEP == 1;
    Index origin, any_step;
    struct alignas(8) { Divisor period; Index jump; } terms[TERMS ? TERMS : 1];

    DEVICE Index step() const { return STEP == ANY_STEP ? any_step : Index(STEP); }

    DEVICE Index operator()(Index i) const {
        Index offset = origin + i * step();
        UNROLL for (int t = 0; t < TERMS; ++t)
            offset += terms[t].period.quotient(i) * terms[t].jump;
        return offset;
    }

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        return (*this)(at.index + e / RUN * RUN) + e % RUN * step();
    }
};

// Locates through the logical coordinates, so it serves any layout beside any other.
template <int LEVELS> struct alignas(8) DigitIndexer {
    static constexpr bool COUNTS_UP = false;
    Index origin;
    struct alignas(8) {
        Divisor dims_inside, dim;  // pick the coordinate out of the position
        Divisor weight, extent;    // pick the level's digit out of the coordinate
        Index first, stride;
    } levels[LEVELS ? LEVELS : 1];

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        Index offset = origin;
        UNROLL for (int l = 0; l < LEVELS; ++l) {
            const auto& level = levels[l];
            const Index coordinate = level.dim.remainder(level.dims_inside.quotient(at.index + e));
            const Index digits = level.weight.quotient(level.first + coordinate);
            offset += level.extent.remainder(digits) * level.stride;
        }
        return offset;
    }
};

// A list of limits on coordinates. A coordinate is located as if it were a tensor's offset.
template <class Locator, class Rest> struct alignas(8) Bound {
    Index limit;
    Locator coordinate;
    Rest rest;
};

// The mask of a site's elements that are within every bound.
template <class At> DEVICE u32 within_bounds(const Nothing&, const At&) { return ALL<At::SIZE>; }

template <class Locator, class Rest, class At>
DEVICE u32 within_bounds(const Bound<Locator, Rest>& bound, const At& at) {
    u32 mask = 0;
    if constexpr (Locator::COUNTS_UP) {
        mask = within<At::SIZE>(bound.coordinate(at, 0), bound.limit);
    } else {
        UNROLL for (int e = 0; e < At::SIZE; ++e)
            mask |= u32(bound.coordinate(at, e) < bound.limit) << e;
    }
    return mask & within_bounds(bound.rest, at);
}

template <class Bounds> constexpr bool IS_BOUNDED = !IS_SAME<Bounds, Nothing>;
