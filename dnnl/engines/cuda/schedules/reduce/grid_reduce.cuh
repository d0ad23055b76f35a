// Joins the blocks that share a tile of results. No block ever waits for another: each takes a
// ticket when it is done, and the last to arrive carries on.
//
// `run` takes reduce_own(emit), which gives this block's totals, and emit(k, total) for results.
// It says whether this block emitted them.
#pragma once
#include "include/ticket.cuh"
#include "schedules/reduce/block_reduce.cuh"

// A block's work: split `split` of the `count` results of tile `tile`, which start at `first`.
struct BlockTile {
    Index tile, split, first;
    u32 count;
};

// Volatile, since this multiprocessor's L1 does not see the other blocks' writes.
template <class T> DEVICE T load_volatile(const T& slot) {
    return const_cast<const volatile T&>(slot);
}

template <int... I, class... T>
DEVICE Tuple<T...> load_volatile(const TupleOf<Ints<I...>, T...>& slot) {
    return {{load_volatile(slot.Member<I, T>::value)}...};
}

struct alignas(8) Unsplit {
    template <class Op, class ReduceOwn, class Emit>
    DEVICE bool run(const BlockTile&, ReduceOwn reduce_own, Emit emit) const {
        reduce_own(emit);
        return true;
    }
};

// Blocks leave their totals in the scratchpad, where groups of 2^fan_in_log2 are combined, level by
// level, in an order that does not depend on who arrives when.
struct alignas(8) OrderedGridReduce {
    void* scratch;
    u32* tickets;
    u32 splits, fan_in_log2, tickets_per_tile, slots_per_split, lanes_log2;

    template <class Op, class ReduceOwn, class Emit>
    DEVICE bool run(const BlockTile& own, ReduceOwn reduce_own, Emit emit) const {
        using Acc = typename Op::Acc;
        Acc* slots = static_cast<Acc*>(scratch) + (own.tile * splits + own.split) * slots_per_split;
        reduce_own([&](u32 k, Acc total) { slots[k] = total; });

        u32* level_tickets = tickets + own.tile * tickets_per_tile;
        const u32 fan_in = 1u << fan_in_log2;
        Index distance = slots_per_split;
        for (u32 rank = u32(own.split), left = splits; left > 1;) {
            const u32 group = rank >> fan_in_log2;
            const u32 groups = (left + fan_in - 1) >> fan_in_log2;
            const u32 size = smaller(fan_in, left - group * fan_in);
            if (!is_last_to_arrive(level_tickets + group, size)) return false;
            slots -= (rank & (fan_in - 1)) * distance;  // the group's first slots take its totals
            block_reduce<Op, (sizeof(Acc) > 12 ? 4 : 8), false>(
                own.count, size, lanes_log2,
                [&](u32 k, u32 j) { return load_volatile(slots[j * distance + k]); },
                [&](u32 k, Acc total) {
                    if (groups == 1) emit(k, total);
                    else slots[k] = total;
                });
            level_tickets += groups;
            distance *= fan_in;
            rank = group;
            left = groups;
        }
        return true;
    }
};

enum Atomic { ATOMIC_ADD, ATOMIC_MAX, ATOMIC_MIN };

// A 64-bit cell that accumulates atomically, encoded so that zero bits are the identity.
template <Atomic KIND, class Acc> struct Cell {
    static constexpr u64 TOP = 1ull << 63, FLIP = KIND == ATOMIC_MIN ? ~0ull : 0;

    // Maps values to unsigned keys in ascending order, or for a minimum descending. NaN is highest.
    static DEVICE u64 key(Acc value) {
        if constexpr (IS_INTEGER<Acc>) return u64(s64(value)) ^ TOP ^ FLIP;
        const u64 bits = bit_cast<u64>(f64(value));
        return value != value ? ~0ull : (bits & TOP ? ~bits : bits | TOP) ^ FLIP;
    }

    static DEVICE void add(u64* cell, Acc value) {
        if constexpr (KIND != ATOMIC_ADD) atomicMax(cell, key(value));
        else if constexpr (IS_INTEGER<Acc>) atomicAdd(cell, u64(s64(value)));
        else atomicAdd(reinterpret_cast<f64*>(cell), f64(value));  // f32's flushes subnormals
    }

    static DEVICE Acc take(u64* cell) {
        u64 bits = atomicExch(cell, 0ull);
        if constexpr (KIND != ATOMIC_ADD) {
            bits ^= FLIP;
            bits = IS_INTEGER<Acc> || bits & TOP ? bits ^ TOP : ~bits;
        }
        if constexpr (IS_INTEGER<Acc>) return Acc(s64(bits));
        else return Acc(bit_cast<f64>(bits));
    }
};

// Blocks add their totals into a cell for each result and member, in whatever order they finish.
template <Atomic KIND> struct alignas(8) AtomicGridReduce {
    u64* cells;
    u32* tickets;
    u32 splits;

    template <class Op, class ReduceOwn, class Emit>
    DEVICE bool run(const BlockTile& own, ReduceOwn reduce_own, Emit emit) const {
        using Acc = typename Op::Acc;
        u64* const first = cells + own.first * ARITY<Acc>;
        reduce_own([&](u32 k, Acc total) { add(first + k * ARITY<Acc>, total); });
        if (!is_last_to_arrive(tickets + own.tile, splits)) return false;
        for (u32 k = threadIdx.x; k < own.count; k += blockDim.x)
            emit(k, take(first + k * ARITY<Acc>, Acc{}));
        return true;
    }

    template <class T> static DEVICE void add(u64* cell, T it) { Cell<KIND, T>::add(cell, it); }
    template <class T> static DEVICE T take(u64* cell, T) { return Cell<KIND, T>::take(cell); }

    template <int... I, class... T>
    static DEVICE void add(u64* cells, TupleOf<Ints<I...>, T...> totals) {
        (add(cells + I, member<I>(totals)), ...);
    }
    template <int... I, class... T>
    static DEVICE Tuple<T...> take(u64* cells, TupleOf<Ints<I...>, T...>) {
        return {{take(cells + I, T{})}...};
    }
};
