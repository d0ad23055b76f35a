// Scales and zero points that are the same for each GROUP of K. A step of a mainloop has GROUPS.
#pragma once
#include "include/tensors.cuh"

// Each lane of a warp loads those of one line, a step ahead, and shuffles hand them round.
template <int SIZE, int COUNT, class Inputs, class Functor> struct alignas(8) GroupCoefficients {
    static constexpr int GROUP = SIZE, GROUPS = COUNT;
    using Loaded = Vec<decltype(load_all(Inputs{}, Coord<1, false>{})), GROUPS>;
    Index extent, depth;
    Inputs inputs;
    Functor functor;

    // Past the factor's end, its last are loaded again.
    DEVICE Loaded load(Index batch, Index first_line, Index k) const {
        const Index line = smaller(first_line + threadIdx.x % WARP, extent - 1);
        return generated<GROUPS>([&](int group) {
            const Index own_k = smaller(k + group * GROUP, depth - 1);
            return load_all(inputs, Coord<1, false>{(batch * depth + own_k) * extent + line});
        });
    }

    DEVICE auto own(const Loaded& loaded, int group) const {
        return evaluate<1>(functor, loaded[group])[0];
    }

    // A scale past the end must not be used, as it may be infinite.
    DEVICE bool has(int group, Index k) const { return !group || k + group * GROUP < depth; }
};

// Adds a warp's fragments of 16 x 8 to its sums. Lane i has the scale of column i.
template <int DOWN, int ACROSS, class Sums, class GroupSums>
DEVICE void add_scaled(Sums& sums, const GroupSums& group, const Vec<f32, 2 * DOWN>& row_scales,
                       f32 own_scale) {
    PRAGMA_UNROLL for (int c = 0; c < 2 * ACROSS; ++c) {
        const f32 scale = __shfl_sync(~0u, own_scale, c / 2 * 8 + threadIdx.x % 4 * 2 + c % 2);
        PRAGMA_UNROLL for (int r = 0; r < 2 * DOWN; ++r) {
            const int fragment = r / 2 * ACROSS + c / 2, e = r % 2 * 2 + c % 2;
            sums[fragment][e] += f32(group[fragment][e]) * row_scales[r] * scale;
        }
    }
}
