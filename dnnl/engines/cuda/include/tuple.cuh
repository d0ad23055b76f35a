// A tuple with its members in order, and no nesting, which is slow to compile.
//
// Where a tuple of values would have one member, that member stands by itself.
#pragma once
#include "include/base.cuh"

template <int I> struct Int { static constexpr int VALUE = I; };
template <int... I> struct Ints {};
template <int N, int... I> struct IntsBelow : IntsBelow<N - 1, N - 1, I...> {};
template <int... I> struct IntsBelow<0, I...> { using Type = Ints<I...>; };

template <int I, class T> struct Member { T value; };
template <class Numbers, class... T> struct TupleOf;
template <int... I, class... T> struct TupleOf<Ints<I...>, T...> : Member<I, T>... {};
template <> struct alignas(8) TupleOf<Ints<>> {};
template <class... T> using Tuple = TupleOf<typename IntsBelow<sizeof...(T)>::Type, T...>;
using Nothing = Tuple<>;

template <class T> constexpr int ARITY = 1;
template <class Numbers, class... T> constexpr int ARITY<TupleOf<Numbers, T...>> = sizeof...(T);

template <int I, class T> DEVICE T& member(Member<I, T>& tuple) { return tuple.value; }
template <int I, class T> DEVICE const T& member(const Member<I, T>& tuple) { return tuple.value; }

// Member I of a functor's result.
template <int I, class T> DEVICE auto get(const T& result) {
    if constexpr (ARITY<T> == 1) return result;
    else return member<I>(result);
}

// Calls visit(Int<I>, member I) for each.
template <int... I, class... T, class Visit>
DEVICE void for_each(const TupleOf<Ints<I...>, T...>& tuple, Visit visit) {
    (visit(Int<I>{}, tuple.Member<I, T>::value), ...);
}

// The tuple of f(member).
template <int... I, class... T, class F>
DEVICE auto transformed(const TupleOf<Ints<I...>, T...>& tuple, F f) {
    return Tuple<decltype(f(T{}))...>{{f(tuple.Member<I, T>::value)}...};
}
