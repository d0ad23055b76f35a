// Attention on Hopper. A block takes tile after tile of queries. One thread loads by TMA, and each
// consumer warpgroup has 64 of the queries.
//
// In a step, a consumer starts the scores of some keys, and the product of the last step's weights
// with their values. It then works out the new weights while tensor cores are busy. The steps run
// on from one tile of queries into the next, so the pipeline never drains.
#pragma once
#include "schedules/attention/tma_tiles.cuh"
#include "schedules/attention/work_queue.cuh"

// A tile may have the same queries of several heads that share their keys.
template <int QUERY_STAGES, int KEY_STAGES, int VALUE_STAGES, bool HOLDS_QUERIES, class Query,
          class Key, class Value, class Mask, class Dst>
struct AttentionWgmma {
    using T = typename Query::Type;
    static constexpr int KEYS = Key::HEIGHT, CONSUMERS = Query::HEIGHT / 64, WARPS = 4 * CONSUMERS;

    // A tile of queries, which arrives with them. One without steps says that there are no more.
    struct alignas(16) Work { Place at; u32 steps; };

    // Shared memory. A stage of keys also has their mask.
    static constexpr u32 KEY_BYTES = Key::BYTES + Mask::BYTES;
    static DEVICE u8* query_tile(u32 s) { return first_tile() + s * Query::BYTES; }
    static DEVICE u8* key_tile(u32 s) { return query_tile(QUERY_STAGES) + s * KEY_BYTES; }
    static DEVICE u8* value_tile(u32 s) { return key_tile(KEY_STAGES) + s * Value::BYTES; }
    static DEVICE u8* patches(u32 w) { return value_tile(VALUE_STAGES) + w * Dst::WARP_BYTES; }
    static DEVICE Work* works() { return reinterpret_cast<Work*>(patches(WARPS)); }

    struct Rings {
        Pipeline<QUERY_STAGES> query{reinterpret_cast<Mbarrier*>(works() + QUERY_STAGES)};
        Pipeline<KEY_STAGES> key{query.barriers + 2 * QUERY_STAGES};
        Pipeline<VALUE_STAGES> value{key.barriers + 2 * KEY_STAGES};
    };

    Query query;
    Key key;
    Value value;
    Mask mask;
    Dst dst;
    WorkQueue queue;  // its heads are packs, of those in one tile
    FastDivmod group, height;  // a tile has `height` queries of each of its heads
    f32* lse;
    f32 scale;
    u32 keeps_lse, pack;
    s32 queries, keys, diagonal;  // query q sees the keys up to q + diagonal
    s32 last_row;  // where the last tile starts, which is dealt first. The first may overhang.

    DEVICE void run() const {
        // The shuffle tells the compiler that all lanes agree.
        const u32 warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        Rings rings;
        if (threadIdx.x == 0) {
            query.map.prefetch(), key.map.prefetch(), value.map.prefetch();
            rings.query.init(WARPS * WARP), rings.key.init(WARPS * WARP), rings.value.init(WARPS);
            fence_proxy_async();
        }
        __syncthreads();
        if (warp < 4) {
            if constexpr (CONSUMERS > 1) setmaxnreg_dec<CONSUMERS == 2 ? 40 : 32>();
            if (warp == 0 && elect_one()) produce(rings);
        } else {
            constexpr int REGISTERS = CONSUMERS == 2 ? 232 : CONSUMERS == 3 ? 160 : 112;
            if constexpr (CONSUMERS > 1) setmaxnreg_inc<REGISTERS>();
            consume(rings, warp - 4);
        }
    }

    // Loads in the order of use, which has the values one step behind their keys.
    DEVICE void produce(Rings& rings) const {
        Place behind{-1, 0, 0};
        const auto load_values = [&] {
            value.load(value_tile(rings.value.stage), behind, rings.value.fill(Value::BYTES));
            rings.value.advance();
        };
        PRAGMA_NO_UNROLL for (u32 number = queue.first(); number < queue.count;) {
            const auto item = queue[number];
            const s32 rows = height.value;
            const s32 row = last_row - item.tile * rows;
            const Place at{row, s32(item.head * pack), s32(item.batch)};
            // Queries that see nothing take one step all the same, which gives them zeros.
            const s32 seen = larger(smaller(smaller(row + rows, queries) + diagonal, keys), 1);
            const Work work{at, u32(seen + KEYS - 1) / KEYS};
            query.load(query_tile(rings.query.stage), at,
                       announce(rings.query, works(), work, Query::BYTES));
            rings.query.advance();
            Place from{0, s32(group.quotient(at.head)), at.batch};
            PRAGMA_NO_UNROLL for (; from.row < seen; from.row += KEYS, rings.key.advance()) {
                if (from.row + KEYS >= seen) number = queue.next();
                Mbarrier& full = rings.key.fill(Key::BYTES + Mask::LOADED_BYTES);
                key.load(key_tile(rings.key.stage), from, full);
                mask.load(key_tile(rings.key.stage) + Key::BYTES, at, from.row, full);
                if (behind.row >= 0) load_values();
                behind = from;
            }
        }
        load_values();
        announce(rings.query, works(), Work{}, 0);
    }

    // Consumers start their products in turn, so that one's softmax meets another's products.
    static DEVICE void await_turn(u32 consumer) {
        PRAGMA_UNROLL for (int c = 0; c < CONSUMERS; ++c)
            if (CONSUMERS > 1 && c == consumer) named_barrier(1 + c, 2 * WARPGROUP);
    }
    static DEVICE void pass_turn(u32 consumer) {
        PRAGMA_UNROLL for (int c = 0; c < CONSUMERS; ++c)
            if (CONSUMERS > 1 && c == consumer)
                named_barrier_arrive(1 + (c + 1) % CONSUMERS, 2 * WARPGROUP);
    }

    DEVICE void consume(Rings& rings, u32 warp) const {
        const u32 consumer = warp / 4;
        WarpgroupRows<Query, HOLDS_QUERIES> own_queries;
        u32 weights[KEYS / 16][4], step;
        f32 scores[KEYS / 2], sums[Value::WIDTH / 2], factors[2];
        OnlineSoftmax softmax;
        Work work;  // at the warp's own rows

        const auto take_work = [&] {
            rings.query.wait_until_full();
            work = works()[rings.query.stage];
            work.at.row += height.remainder(16 * warp), work.at.head += height.quotient(16 * warp);
            softmax = {}, step = 0;
            own_queries.take(query_tile(rings.query.stage), 16 * warp);
            if constexpr (HOLDS_QUERIES) rings.query.release_and_advance();
        };
        const auto start_scores = [&] {
            const auto b = Key::Along::at(key_tile(0)) + rings.key.stage * KEY_BYTES;
            rings.key.wait_until_full();
            await_turn(consumer);
            wgmma_fence();
            own_queries.start_times(scores, b);
        };
        const auto start_sums = [&](bool adds) {
            const auto b = Value::Down::at(value_tile(0)) + rings.value.stage * Value::BYTES;
            rings.value.wait_until_full();
            wgmma_fence();
            start_product(sums, weights, b, adds);
        };
        const auto release_values = [&] {
            wgmma_pin(sums);
            rings.value.release();
            rings.value.advance();
        };
        const auto round_weights = [&] {
            to_operand<T>(weights, scores);
            wgmma_pin(weights);
        };
        const auto weigh = [&] {
            wgmma_pin(scores);
            Mask::apply(scores, scale, key_tile(rings.key.stage) + Key::BYTES, 16 * warp);
            rings.key.release_and_advance();
            if (!HOLDS_QUERIES && step + 1 == work.steps) rings.query.release_and_advance();
            const s32 left = keys - step * KEYS, seen = work.at.row + diagonal + 1 - step * KEYS;
            if (smaller(left, seen) < KEYS) {
                const s32 own = seen + threadIdx.x % WARP / 4;
                hide_from(scores, {smaller(left, own), smaller(left, own + 8)});
            }
            const bool rescales = softmax.add(scores, softmax_scale(), factors);
            wgmma_pin(scores);
            return rescales;
        };
        const auto store = [&](Place at, const f32 (&reciprocals)[2]) {
            scale_rows(sums, reciprocals);
            if (u32(at.row) < u32(queries)) dst.store(sums, patches(warp), at);
        };

        if (consumer == CONSUMERS - 1) pass_turn(consumer);
        take_work();
        start_scores();
        pass_turn(consumer);
        wgmma_wait<0>();
        weigh();
        round_weights();
        Place finished;
        f32 reciprocals[2];
        bool adds;
        PRAGMA_NO_UNROLL for (;;) {
            adds = step > 0;
            if (++step == work.steps) {
                finished = work.at;
                finish_rows(softmax, finished, reciprocals);
                take_work();
                if (!work.steps) break;
            }
            start_scores();
            start_sums(adds);
            pass_turn(consumer);
            wgmma_wait<1>();
            const bool rescales = weigh();
            wgmma_wait<0>();
            round_weights();
            release_values();
            if (step == 0) store(finished, reciprocals);
            else if (rescales) scale_rows(sums, factors);
            wgmma_pin(sums);
        }
        start_sums(adds);
        wgmma_wait<0>();
        release_values();
        store(finished, reciprocals);
        wait_for_warps_stores();
    }

    DEVICE f32 softmax_scale() const { return Mask::SCALES ? 1 : scale; }

    DEVICE void finish_rows(const OnlineSoftmax& softmax, Place at, f32 (&reciprocals)[2]) const {
        f32 logs[2];
        softmax.finish(softmax_scale(), reciprocals, logs);
        const u32 lane = threadIdx.x % WARP, row = at.row + lane / 4 + lane % 4 * 8;
        const u32 head = at.batch * queue.heads.value * pack + at.head;
        if (keeps_lse && lane % 4 < 2 && row < u32(queries))
            lse[head * queries + row] = lane % 4 ? logs[1] : logs[0];
    }
};
