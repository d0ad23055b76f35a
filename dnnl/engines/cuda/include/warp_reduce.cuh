// Reductions across the lanes of a warp, in a fixed order.
//
// An `Op` has `identity()` and `combine(a, b)`, of its type `Acc`, which may be a tuple.
#pragma once
#include "include/tuple.cuh"

template <class T> DEVICE T shuffle_xor(T value, u32 distance) {
    return __shfl_xor_sync(~0u, value, distance);
}

template <int... I, class... T>
DEVICE Tuple<T...> shuffle_xor(const TupleOf<Ints<I...>, T...>& tuple, u32 distance) {
    return {{shuffle_xor(tuple.Member<I, T>::value, distance)}...};
}

// Every lane of the warp must call this. Each aligned group of `lanes`, a power of two up to
// WARP, gets its own result in every lane.
template <class Op> DEVICE typename Op::Acc warp_reduce(typename Op::Acc value, u32 lanes) {
    for (u32 distance = lanes / 2; distance > 0; distance /= 2)
        value = Op::combine(value, shuffle_xor(value, distance));
    return value;
}
