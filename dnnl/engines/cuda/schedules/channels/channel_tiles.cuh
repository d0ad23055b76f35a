// Batch and group normalization: reduce a slab of channels, and then map it.
//
// One kernel can do both, so that the second read of a slab finds it in L2 or in shared memory.
#pragma once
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
    u32 eviction;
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
        if (tiling.count(strip)) {
            const u64 policy = cache_policy(eviction);
            auto sums = splat<ROWS>(Sums::identity());
            int count = 0;
            loop.start_load(tiling, strip, policy);
            const auto values = loop.run(tiling, strip, policy, [&](auto at, auto terms) {
                if (at.valid != ALL<VEC>) terms = or_else(terms, at.valid);
                PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                    sums[e % ROWS] = Sums::combine(sums[e % ROWS], terms[e]);
                count += __popc(at.valid) / ROWS;
            });
            if (count) partials = elementwise<ROWS>(lift, sums, values, splat<ROWS>(count));
        }
        // A spare slot after each thread's spreads them over the banks.
        const auto slot = [](u32 n) { return shared_at<Acc>(16) + (ROWS > 1 ? n + n / ROWS : n); };
        __syncthreads();
        PRAGMA_UNROLL for (int r = 0; r < ROWS; ++r) slot(threadIdx.x * ROWS)[r] = partials[r];
        __syncthreads();
        const bool is_last = epilogue.template run<1>(
            epilogue.block_tile(tile.slab, tile.split),
            [&](u32 k, u32 j) { return *slot(u32(first_partial(k) + next_partial(j))); });
        if constexpr (!IS_SAME<Groups, Nothing>)
            if (is_last) groups.run(tile.slab);
        return is_last;
    }
};

template <class Loop, class Outputs> struct alignas(8) TileMap {
    u32 load_eviction, store_eviction;
    Loop loop;
    Outputs outputs;

    template <class Tiles> DEVICE void start_load(const Tiles& tiling, const Strip& strip) const {
        loop.start_load(tiling, strip, cache_policy(load_eviction));
    }

    template <class Tiles> DEVICE void run(const Tiles& tiling, const Strip& strip) const {
        if (!tiling.count(strip)) return;
        const u64 policy = cache_policy(store_eviction);
        loop.run(tiling, strip, cache_policy(load_eviction), [&](auto at, const auto& results) {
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

// Each block takes one tile, and only reduces or only maps it. A map goes backwards, since it
// follows a kernel that has left the end of the tensor in L2.
template <class Tiles, class Phase> struct alignas(8) OnePhase;

template <class Tiles, class... T> struct alignas(8) OnePhase<Tiles, TileReduce<T...>> {
    Tiles tiling;
    TileReduce<T...> reduce;

    DEVICE void run() const { reduce.run(tiling, tiling.tile(blockIdx.x)); }
};

template <class Tiles, class... T> struct alignas(8) OnePhase<Tiles, TileMap<T...>> {
    Index last;
    Tiles tiling;
    TileMap<T...> map;

    DEVICE void run() const {
        const Strip strip = tiling.strip(tiling.tile(last - blockIdx.x));
        map.start_load(tiling, strip);
        map.run(tiling, strip);
    }
};

// Each block takes a whole slab. If `is_held`, the map finds its inputs where they were staged.
template <class Tiles, class Reduce, class Map> struct alignas(8) WholeSlabs {
    u32 is_held;
    Tiles tiling;
    Reduce reduce;
    Map map;

    DEVICE void run() const {
        const Tile tile{blockIdx.x, 0};
        const Strip strip = tiling.strip(tile);
        reduce.run(tiling, tile);
        __syncthreads();
        if (!is_held) map.start_load(tiling, strip);
        map.run(tiling, strip);
    }
};

// Blocks take tickets. The one with ticket t reduces tile t, and then maps tile t - lag, once that
// tile's slab has been reduced. As `lag` is at least a slab's tiles less one, a block waits only
// for those that started before it, which do not wait until they have reduced their own. So this
// cannot deadlock, however few blocks run at once.
//
// `unmapped` holds 0 for a slab until it is reduced, and then counts its tiles down to 0.
template <class Tiles, class Reduce, class Map> struct alignas(8) PipelinedSlabs {
    u32 *tickets, *unmapped;
    u32 tiles, lag;
    Tiles tiling;
    Reduce reduce;
    Map map;

    DEVICE void run() const {
        u32& shared_ticket = shared_at<u32>(0)[1];
        if (threadIdx.x == 0) shared_ticket = atomicInc(tickets, tiles + lag - 1);
        __syncthreads();
        const u32 ticket = shared_ticket;
        if (ticket < tiles) {
            const Tile tile = tiling.tile(ticket);
            const bool is_last = reduce.run(tiling, tile);
            __syncthreads();
            if (is_last && threadIdx.x == 0) {
                __threadfence();
                atomicExch(unmapped + tile.slab, u32(tiling.splits));
            }
        }
        if (ticket < lag) return;
        const Tile tile = tiling.tile(ticket - lag);
        const Strip strip = tiling.strip(tile);
        map.start_load(tiling, strip);
        if (threadIdx.x == 0) {
            wait_for(unmapped + tile.slab);
            atomicAdd(unmapped + tile.slab, ~0u);
        }
        __syncthreads();
        map.run(tiling, strip);
    }
};
