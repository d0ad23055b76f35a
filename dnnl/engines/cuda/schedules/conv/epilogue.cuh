// Stores a functor of a convolution's sums, and of other inputs at the same positions.
#pragma once
#include "include/tensors.cuh"

// The Fixed inputs, such as a bias, depend on the channel alone. So a thread loads them once.
template <int VECTOR, class Fixed, class Inputs, class Functor, class Outputs>
struct alignas(8) ConvEpilogue {
    static constexpr int VEC = VECTOR;
    using At = Coord<VEC, true>;
    using LoadedFixed = decltype(load_all(Fixed{}, At{}));
    using Loaded = decltype(load_all(Inputs{}, At{}));
    Fixed fixed;
    Inputs inputs;
    Functor functor;
    Outputs outputs;

    static DEVICE At at(Index position, bool is_valid) {
        return {position, is_valid ? ALL<VEC> : 0};
    }
    DEVICE LoadedFixed load_fixed(At at) const { return load_all(fixed, safe(at)); }
    DEVICE Loaded load(At at) const { return load_all(inputs, safe(at)); }

    // Takes the sums from `first` on.
    template <class Sums>
    DEVICE auto results(const LoadedFixed& own, const Loaded& loaded, const Sums& sums, int first) const {
        const auto run = generated<VEC>([&](int e) { return sums[first + e]; });
        return evaluate<VEC>(functor, own, loaded, run);
    }

    template <class Results> DEVICE void store(Index position, const Results& results) const {
        store_all(outputs, at(position, true), results, ALL<VEC>);
    }

    // For N sums at neighbouring positions, with all the loads.
    template <class Acc, int N> DEVICE void finish(Index position, const Vec<Acc, N>& sums) const {
        PRAGMA_UNROLL for (int e = 0; e < N; e += VEC) {
            const At own = at(position + e, true);
            store(own.index, results(load_fixed(own), load(own), sums, e));
        }
    }

    // An invalid place stands for the first, for inputs that load whatever the mask.
    static DEVICE At safe(At at) { return {at.valid ? at.index : 0, at.valid}; }
};
