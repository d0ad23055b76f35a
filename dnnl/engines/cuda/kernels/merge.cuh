// Joins the blocks that share a tile of outputs. No block ever waits for another: each takes a
// ticket when it is done, and the last to arrive carries on.
//
// `run` takes fold_own(emit), which gives this block's totals, and emit(k, total) for the results.
#pragma once
#include "fold.cuh"
#include "indexing.cuh"

// A block's share: split `split` of the `count` outputs of tile `tile`, which start at `first`.
struct Share {
    Index tile, split, first;
    u32 count;
};

// Every thread must call this, and may then read what the other blocks wrote before their call.
// It overwrites the first word of shared memory. The last arrival leaves the ticket at zero.
DEVICE bool is_last_to_arrive(u32* ticket, u32 blocks) {
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        *shared_at<u32>(0) = atomicInc(ticket, blocks - 1);
        __threadfence();
    }
    __syncthreads();
    return *shared_at<u32>(0) == blocks - 1;
}

struct alignas(8) Unsplit {
    template <class R, class FoldOwn, class Emit>
    DEVICE void run(const Share&, FoldOwn fold_own, Emit emit) const {
        fold_own(emit);
    }
};

// Blocks leave their totals in the scratchpad, where groups of 2^fan_in_log2 are combined, level by
// level, in an order that does not depend on who arrives when.
struct alignas(8) OrderedMerge {
    void* scratch;
    u32* tickets;
    u32 splits, fan_in_log2, tickets_per_tile, slots_per_split, lanes_log2;

    template <class R, class FoldOwn, class Emit>
    DEVICE void run(const Share& share, FoldOwn fold_own, Emit emit) const {
        using Total = typename R::Total;
        // Volatile, since this multiprocessor's cache does not see the other blocks' writes.
        volatile Total* slots = static_cast<Total*>(scratch);
        slots += (share.tile * splits + share.split) * slots_per_split;
        fold_own([&](u32 k, Total total) { slots[k] = total; });

        u32* level_tickets = tickets + share.tile * tickets_per_tile;
        const u32 fan_in = 1u << fan_in_log2;
        Index distance = slots_per_split;
        for (u32 member = u32(share.split), left = splits; left > 1;) {
            const u32 group = member >> fan_in_log2;
            const u32 groups = (left + fan_in - 1) >> fan_in_log2;
            const u32 members = smaller(fan_in, left - group * fan_in);
            if (!is_last_to_arrive(level_tickets + group, members)) return;
            slots -= (member & (fan_in - 1)) * distance;  // to the group's first, which takes its total
            fold<R, 8, false>(
                share.count, members, lanes_log2,
                [&](u32 k, u32 j) -> Total { return slots[j * distance + k]; },
                [&](u32 k, Total total) {
                    if (groups == 1) emit(k, total);
                    else slots[k] = total;
                });
            level_tickets += groups;
            distance *= fan_in;
            member = group;
            left = groups;
        }
    }
};

// A 64-bit cell that accumulates atomically, encoded so that zero bits are the identity.
template <class F, class M> struct Cell {
    static constexpr u64 TOP = 1ull << 63, FLIP = IS_SAME<F, Min> ? ~0ull : 0;

    // Maps values to unsigned keys in the order of Max, or for Min the reverse. NaN is highest.
    static DEVICE u64 key(M value) {
        if constexpr (IS_INTEGER<M>) return u64(s64(value)) ^ TOP ^ FLIP;
        const u64 bits = bit_cast<u64>(f64(value));
        return value != value ? ~0ull : (bits & TOP ? ~bits : bits | TOP) ^ FLIP;
    }

    static DEVICE void add(u64* cell, M value) {
        if constexpr (!IS_SAME<F, Add>) atomicMax(cell, key(value));
        else if constexpr (IS_INTEGER<M>) atomicAdd(cell, u64(s64(value)));
        else atomicAdd(reinterpret_cast<f64*>(cell), f64(value));  // f32's flushes subnormals
    }

    static DEVICE M take(u64* cell) {
        u64 bits = atomicExch(cell, 0ull);
        if constexpr (!IS_SAME<F, Add>) {
            bits ^= FLIP;
            bits = IS_INTEGER<M> || bits & TOP ? bits ^ TOP : ~bits;
        }
        if constexpr (IS_INTEGER<M>) return M(s64(bits));
        else return M(bit_cast<f64>(bits));
    }
};

// Blocks add their totals into a cell for each output, in whatever order they finish.
struct alignas(8) AtomicMerge {
    u64* cells;
    u32* tickets;
    u32 splits;

    template <class R, class FoldOwn, class Emit>
    DEVICE void run(const Share& share, FoldOwn fold_own, Emit emit) const {
        using Total = typename R::Total;
        using Accumulator = Cell<typename R::Function, Total>;
        u64* const own = cells + share.first;
        fold_own([&](u32 k, Total total) { Accumulator::add(own + k, total); });
        if (!is_last_to_arrive(tickets + share.tile, splits)) return;
        for (u32 k = threadIdx.x; k < share.count; k += THREADS)
            emit(k, Accumulator::take(own + k));
    }
};
