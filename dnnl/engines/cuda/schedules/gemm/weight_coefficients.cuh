// The scales and zero points of narrow weights, on their way to a table in shared memory.
#pragma once
#include "include/arch/math.cuh"
#include "include/tensors.cuh"

// One group's coefficients of 32 columns. Those of a lane's four columns, 8 apart, lie together.
struct alignas(16) GroupEntry {
    f32 scales[WARP];
    u32 shifts[WARP];
};

// The weights' scale and zero point, for VEC columns at a time. A column has GROUPS in each step.
template <int VECTOR, int COUNT, class StoredScale, bool HAS_SHIFT, class Inputs, class Functor>
struct alignas(8) WeightCoefficients {
    using Scale = StoredScale;  // or void
    static constexpr int VEC = VECTOR, GROUPS = COUNT;
    static constexpr bool SCALED = !IS_SAME<Scale, void>, SHIFTED = HAS_SHIFT;
    using Loaded = decltype(load_all(Inputs{}, Coord<VEC, false>{}));
    Index extent, depth;
    Inputs inputs;
    Functor functor;

    // Past the factor's ends, its last are loaded again.
    DEVICE Loaded load(Index batch, Index column, Index k) const {
        const Index line = (batch * depth + smaller(k, depth - 1)) * extent;
        return load_all(inputs, Coord<VEC, false>{line + smaller(column, extent - VEC)});
    }

    // `column` is among the entry's. A scale past the end must not be used, as it may be infinite.
    template <class Weights>
    DEVICE void write(GroupEntry& entry, const Loaded& loaded, u32 column, Index k) const {
        const auto own = evaluate<VEC>(functor, loaded);
        PRAGMA_UNROLL for (int e = 0; e < VEC; ++e) {
            const u32 place = column % 8 * 4 + column / 8 + 4 * e;
            if (SCALED) entry.scales[place] = k < depth ? get<0>(own[e]) : 0;
            if (SHIFTED) entry.shifts[place] = Weights::shift_of(get<1>(own[e]));
        }
    }
};

// Reads the coefficients of N of a lane's four columns, from the `first` on, in a table's entries.
// Every lane must make one.
template <int N, class Coefficients, class Weights> struct TableReader {
    u32 address;

    DEVICE TableReader(const GroupEntry* table, u32 first = 0)
        : address(kept(shared_address(table->scales + threadIdx.x % WARP / 4 * 4 + first))) {}

    // The table may lie so many `bytes` further on.
    DEVICE Vec<f32, N> scales(u32 entry, u32 bytes = 0) const {
        if constexpr (!Coefficients::SCALED) return splat<N>(1.f);
        else return bit_cast<Vec<f32, N>>(read(entry, bytes));
    }

    DEVICE Vec<u32, N> shifts(u32 entry, u32 bytes = 0) const {
        if constexpr (!Coefficients::SHIFTED) return splat<N>(Weights::shift_of(0));
        else return bit_cast<Vec<u32, N>>(read(entry, bytes + sizeof(GroupEntry) / 2));
    }

    DEVICE auto read(u32 entry, u32 byte) const {
        return load_word<4 * N>(shared_pointer(address + entry * sizeof(GroupEntry) + byte));
    }
};
