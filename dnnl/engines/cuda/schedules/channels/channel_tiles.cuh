// Batch and group normalization: reduce a slab of channels, and then map it.
//
// One kernel can do both, while shared memory holds the slab.
#pragma once
#include "include/arch/cache_policy.cuh"
#include "include/arch/flag.cuh"
#include "schedules/channels/tiling.cuh"
#include "schedules/reduce/epilogue.cuh"

// A second reduction, over `terms` neighbouring results of the first.
template <class Inputs, class Term, class Finish> struct alignas(8) GroupReduce {
    Inputs inputs;
    Term term;
    Finish epilogue;

    DEVICE void run(Index slab) const {
        const BlockTile own = epilogue.block_tile(slab, 0);
        __syncthreads();
        epilogue.template run<1>(own, [&](u32 k, u32 j) {
            const Coord<1, false> at{(own.first + k) * epilogue.terms + j};
            return evaluate<1>(term, load_all(inputs, at))[0];
        });
    }
};

// A thread sums the loop's results for each of its rows, and `lift` makes an accumulator of the
// sums, the coefficients and the count. These partials meet in shared memory.
template <class Sums, class Loop, class Lift, class FirstPartial, class NextPartial, class Finish,
          class Groups>
struct alignas(8) TileReduce {
    using Op = typename Finish::Op;
    using Acc = typename Op::Acc;
    Index prefetch_distance;  // in tiles, or 0
    Loop loop;
    Lift lift;
    FirstPartial first_partial;
    NextPartial next_partial;
    Finish epilogue;
    Groups groups;

    // Every thread must call this. It says whether this block has stored the slab's results.
    template <class Tiles> DEVICE bool run(const Tiles& tiling, Tile tile) const {
        constexpr int VEC = Tiles::VEC, ROWS = Tiles::ROWS;
        const Strip strip = tiling.strip(tile);
        auto partials = splat<ROWS>(Op::identity());
        loop.start_load(tiling, strip);
        // That keeps DRAM busy while the blocks that fill a multiprocessor wait or compute.
        const Tile later = tiling.tile(blockIdx.x + prefetch_distance);
        if (prefetch_distance) loop.prefetch_into_l2(tiling, tiling.strip(later));
        if (tiling.count(strip)) {
            auto sums = splat<ROWS>(Sums::identity());
            int count = 0;
            const auto values = loop.run(tiling, strip, [&](auto at, auto terms) {
                if (at.valid != ALL<VEC>) terms = or_else(terms, at.valid);
                PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                    sums[e % ROWS] = Sums::combine(sums[e % ROWS], terms[e]);
                count += __popc(at.valid) / ROWS;
            });
            if (count) partials = elementwise<ROWS>(lift, sums, values, splat<ROWS>(count));
        }
        Acc* const slots = shared_at<Acc>(16);  // after the words of `by_one_thread`
        __syncthreads();
        PRAGMA_UNROLL for (int r = 0; r < ROWS; ++r) slots[threadIdx.x * ROWS + r] = partials[r];
        __syncthreads();
        const bool is_last = epilogue.template run<1>(
            epilogue.block_tile(tile.slab, tile.split),
            [&](u32 k, u32 j) { return slots[u32(first_partial(k) + next_partial(j))]; });
        if constexpr (!IS_SAME<Groups, Nothing>)
            if (is_last) groups.run(tile.slab);
        return is_last;
    }
};

template <class Loop, class Outputs> struct alignas(8) TileMap {
    u32 evict_first;
    Loop loop;
    Outputs outputs;

    template <class Tiles>
    DEVICE void start_load(const Tiles& tiling, const Strip& strip, u32 steps = ~0u) const {
        loop.start_load(tiling, strip, steps);
    }

    template <class Tiles> DEVICE void run(const Tiles& tiling, const Strip& strip) const {
        if (!tiling.count(strip)) return;
        const u64 policy = cache_policy(evict_first);
        loop.run(tiling, strip, [&](auto at, const auto& results) {
            for_each(outputs, [&](auto i, const auto& output) {
                store<i.VALUE>(output, at, results, policy);
            });
        });
    }

    template <int I, class T, int WIDTH, class OffsetCalc, int N, class Results>
    static DEVICE void store(const Output<T, WIDTH, OffsetCalc>& output, const RowCoord<N>& at,
                             const Results& results, u64 policy) {
        PRAGMA_UNROLL for (int first = 0; first < N; first += WIDTH) {
            Vec<T, WIDTH> run;
            PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e)
                run[e] = convert<T>(get<I>(results[first + e]));
            T* const address = output.data + Offset(output.offset(at, first));
            if (at.valid == ALL<N>) {
                store_vec(address, run, policy);
            } else {
                PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e)
                    if (at.valid >> (first + e) & 1) address[e] = run[e];
            }
        }
    }
};

// A reduction's loop that is also a map. `terms` picks the results that are not for its outputs.
template <class Map, class Terms> struct alignas(8) StoringLoop {
    Map map;
    Terms terms;

    template <class Tiles> DEVICE void start_load(const Tiles& tiling, const Strip& strip) const {
        map.start_load(tiling, strip);
    }

    template <class Tiles> DEVICE void prefetch_into_l2(const Tiles& tiling, Strip strip) const {
        map.loop.prefetch_into_l2(tiling, strip);
    }

    template <class Tiles, class Take>
    DEVICE auto run(const Tiles& tiling, const Strip& strip, Take take) const {
        const u64 policy = cache_policy(map.evict_first);
        return map.loop.run(tiling, strip, [&](auto at, const auto& results) {
            for_each(map.outputs, [&](auto i, const auto& output) {
                Map::template store<i.VALUE>(output, at, results, policy);
            });
            take(at, elementwise<Tiles::VEC>(terms, results));
        });
    }
};

template <class Tiles, class Reduce> struct alignas(8) ReduceTiles {
    Tiles tiling;
    Reduce reduce;

    DEVICE void run() const { reduce.run(tiling, tiling.tile(blockIdx.x)); }
};

// It goes backwards, since it may follow a kernel that has left the end of the tensor in L2.
template <class Tiles, class Map> struct alignas(8) MapTiles {
    Tiles tiling;
    Index last;
    Map map;

    DEVICE void run() const {
        const Strip strip = tiling.strip(tiling.tile(last - blockIdx.x));
        map.start_load(tiling, strip);
        map.run(tiling, strip);
    }
};

// Each block takes a whole slab. The map finds its inputs where they were staged, but for the first
// `lost_steps`, over which the partials were written.
template <class Tiles, class Reduce, class Map> struct alignas(8) WholeSlabs {
    Tiles tiling;
    u32 lost_steps;
    Reduce reduce;
    Map map;

    DEVICE void run() const {
        const Tile tile{blockIdx.x, 0};
        const Strip strip = tiling.strip(tile);
        reduce.run(tiling, tile);
        __syncthreads();
        map.start_load(tiling, strip, lost_steps);
        map.run(tiling, strip);
    }
};

// The same, where the blocks of a slab each hold a tile, and wait for the slab's results.
//
// That needs them all to run at once, which nothing promises. So a block that has waited long
// adopts the tiles whose blocks have not started, and reads them twice. Those blocks do nothing.
template <class Tiles, class Reduce, class Map> struct alignas(8) SplitSlabs {
    static constexpr u32 ADOPTED = 1u << 31, PATIENCE = 128;  // polls, several times a usual wait
    struct Counters {
        u32 started;   // blocks, and perhaps ADOPTED; the last to start puts back 0
        u32 unmapped;  // 0 until the results are stored, and then tiles, counting down
    };
    Tiles tiling;
    u32 lost_steps;
    Reduce reduce;
    Map map;
    Counters* slabs;

    // Every thread must call this. Each gets what the first one found.
    template <class Find> static DEVICE u32 by_one_thread(u32 word, Find find) {
        if (threadIdx.x == 0) shared_at<u32>(0)[word] = find();
        __syncthreads();
        return shared_at<u32>(0)[word];
    }

    // Returns the first split that this block has adopted, or else waits for the results.
    static DEVICE u32 wait_or_adopt(Counters& slab, u32 splits) {
        while (!poll(&slab.unmapped, PATIENCE)) {
            const u32 started = load_volatile(slab.started);
            const bool are_missing = started != 0 && started < splits;
            if (are_missing && atomicCAS(&slab.started, started, started | ADOPTED) == started)
                return started;
        }
        return splits;
    }

    DEVICE void run() const {
        const Index slab = tiling.tile(blockIdx.x).slab;
        const u32 splits = u32(tiling.splits);
        Counters& counters = slabs[slab];
        const u32 own = by_one_thread(1, [&] {
            const u32 before = atomicAdd(&counters.started, 1u);
            if ((before & ~ADOPTED) == splits - 1) atomicExch(&counters.started, 0u);
            return before;
        });
        if (own & ADOPTED) return;

        u32 adopted = splits;
        const auto after = [&](u32 split) { return split == own ? adopted : split + 1; };
        PRAGMA_NO_UNROLL for (u32 split = own; split < splits; split = after(split)) {
            const bool is_last = reduce.run(tiling, {slab, split});
            __syncthreads();
            if (is_last && threadIdx.x == 0) {
                fence_acq_rel();
                atomicExch(&counters.unmapped, splits);
            }
            if (split != own) continue;
            map.start_load(tiling, tiling.strip({slab, own}), lost_steps);
            adopted = by_one_thread(2, [&] { return wait_or_adopt(counters, splits); });
            cp_async_wait();
        }
        if (adopted < splits) {
            if (threadIdx.x == 0)
                while (!poll(&counters.unmapped, PATIENCE)) {}
            __syncthreads();
        }
        if (threadIdx.x == 0) atomicAdd(&counters.unmapped, 0 - (1 + splits - adopted));
        PRAGMA_NO_UNROLL for (u32 split = own; split < splits; split = after(split)) {
            const Strip strip = tiling.strip({slab, split});
            if (adopted < splits) map.start_load(tiling, strip);
            map.run(tiling, strip);
        }
    }
};
