// Attention's gradients on Hopper. A block takes tile after tile of keys, and steps through the
// queries of every head that sees them. Its four warpgroups are:
//
//   - The producer, in which one thread loads by TMA.
//   - The adder. It multiplies the scores' gradients by the keys, for the queries' gradient.
//   - Two consumers. Each works out transposed scores and their gradients for 64 keys, and keeps
//     the keys' and the values' gradients in registers. Neither waits for the other.
#pragma once
#include "schedules/attention/gradient_adders.cuh"
#include "schedules/attention/gradient_tiles.cuh"
#include "schedules/attention/work_queue.cuh"

// Large heads have tiles of only 64 keys, and the consumers then take half of the columns each.
template <int KEY_STAGES, int QUERY_STAGES, class Query, class Key, class Value, class DiffDst,
          class Mask, class DiffKey, class DiffValue, class Adder, class Tiles>
struct AttentionBackwardWgmma {
    using T = typename Query::Type;
    using Terms = typename Tiles::Terms;
    static constexpr int QUERIES = Query::HEIGHT, KEYS = Key::HEIGHT, HALVES = 128 / KEYS;
    static constexpr int WARPS = 8, SCORE_STAGES = 2;
    using DiffScores = TmaInput<T, KEYS, QUERIES>;
    // Small heads leave registers for a consumer's keys and values, and for two products at once.
    static constexpr bool IS_SMALL = Key::WIDTH + Value::WIDTH <= 128;

    // A tile of keys, which arrives with them. It meets every splits-th tile of queries, from
    // `last` back to `first`. Later keys meet none before `next`. A negative `last` ends the work.
    struct alignas(16) Work { Place at; s32 first, last, next, result_batch; };

    // Shared memory. A stage of keys has their values, and one of queries their diff_dst and mask.
    static constexpr u32 KEY_BYTES = Key::BYTES + Value::BYTES;
    static constexpr u32 MASK_START = Query::BYTES + DiffDst::BYTES;
    static constexpr u32 QUERY_BYTES = MASK_START + Mask::BYTES;
    static DEVICE u8* key_tile(u32 s) { return first_tile() + s * KEY_BYTES; }
    static DEVICE u8* query_tile(u32 s) { return key_tile(KEY_STAGES) + s * QUERY_BYTES; }
    static DEVICE u8* score_tile(u32 s) { return query_tile(QUERY_STAGES) + s * DiffScores::BYTES; }
    static DEVICE u8* patch(u32 warp) { return score_tile(SCORE_STAGES) + warp * PATCH_BYTES; }
    static DEVICE u8* staging(u32 warp) { return patch(WARPS) + warp * Adder::STAGING_BYTES; }
    static DEVICE Terms* terms() { return reinterpret_cast<Terms*>(staging(4)); }
    static DEVICE Work* works() { return reinterpret_cast<Work*>(terms() + QUERY_STAGES); }

    struct Rings {
        Pipeline<KEY_STAGES> key{reinterpret_cast<Mbarrier*>(works() + KEY_STAGES)};
        Pipeline<QUERY_STAGES> query{key.barriers + 2 * KEY_STAGES};
        Pipeline<SCORE_STAGES> score{query.barriers + 2 * QUERY_STAGES};
    };

    Query query;
    Key key;
    Value value;
    DiffDst diff_dst;
    Mask mask;
    DiffKey diff_key;
    DiffValue diff_value;
    Adder adder;
    Tiles tiles;
    WorkQueue queue;  // of tiles of keys, or if the adder OWNS_HEADS of heads
    FastDivmod splits;  // of the queries. The queue and the results have a batch for each.
    f32 scale;
    s32 group, keys, diagonal;  // query q sees the keys up to q + diagonal

    DEVICE void run() const {
        // The shuffle tells the compiler that all lanes agree.
        const u32 warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        Rings rings;
        if (threadIdx.x == 0) {
            query.map.prefetch(), key.map.prefetch(), value.map.prefetch(), diff_dst.map.prefetch();
            rings.key.init((WARPS + 4) * WARP), rings.query.init(WARPS * WARP);
            rings.score.init(4, WARPS / HALVES);
            fence_proxy_async();
        }
        __syncthreads();
        // Each thread starts with 128 registers.
        if (warp < 4) {
            setmaxnreg_dec<32>();
            if (warp == 0 && elect_one()) produce(rings);
        } else if (warp < 8) {
            setmaxnreg_dec<64>();
            add(rings, warp - 4);
        } else {
            setmaxnreg_inc<208>();
            consume(rings, warp - 8);
        }
    }

    // Calls `step` with the place of each tile of queries, and its number among all heads' tiles.
    template <class Step> DEVICE void for_each_step(const Work& work, Step step) const {
        const s32 head = work.at.head * group, first = work.at.batch * queue.heads.value * group;
        PRAGMA_NO_UNROLL for (s32 tile = work.last; tile >= work.first; tile -= splits.value)
            PRAGMA_NO_UNROLL for (s32 h = head; h < head + group; ++h)
                step(Place{tile * QUERIES, h, work.at.batch},
                     u32((first + h) * tiles.per_head.value + tile));
    }

    DEVICE void produce(Rings& rings) const {
        const auto first_to_see = [&](s32 key) { return larger(key - diagonal, 0) / QUERIES; };
        PRAGMA_NO_UNROLL for (u32 n = queue.first(); n < queue.count; n = queue.next()) {
            const auto item = queue[n];
            Place at{s32(item.tile * KEYS), s32(item.head), s32(splits.quotient(item.batch))};
            const s32 last = tiles.per_head.value - 1 - splits.remainder(item.batch);
            PRAGMA_NO_UNROLL do {
                // Keys that no query sees take a step all the same, which gives them zeros. So do
                // queries that see no key.
                const s32 first = at.row ? smaller(first_to_see(at.row), last) : 0;
                const s32 end = at.row + KEYS;
                const s32 next = end < keys ? smaller(first_to_see(end), last) : last + 1;
                load(rings, {at, first, last, next, s32(item.batch)});
            } while (Adder::OWNS_HEADS && (at.row += KEYS) < keys);
        }
        announce(rings.key, works(), Work{{}, 0, -1}, 0);
    }

    // The keys' stage is the last to come free, so the first queries go before it.
    DEVICE void load(Rings& rings, const Work& work) const {
        if constexpr (KEY_STAGES == 1) key.prefetch(work.at), value.prefetch(work.at);
        bool has_keys = false;
        for_each_step(work, [&](Place at, u32 tile) {
            u8* const stage = query_tile(rings.query.stage);
            Mbarrier& full = rings.query.fill(MASK_START + Mask::LOADED_BYTES + sizeof(Terms));
            query.load(stage, at, full);
            diff_dst.load(stage + Query::BYTES, at, full);
            mask.load(stage + MASK_START, at, work.at.row, full);
            bulk_load(terms() + rings.query.stage, tiles.terms + tile, sizeof(Terms), full);
            rings.query.advance();
            if (has_keys) return;
            Mbarrier& keys_full = announce(rings.key, works(), work, KEY_BYTES);
            key.load(key_tile(rings.key.stage), work.at, keys_full);
            value.load(key_tile(rings.key.stage) + Key::BYTES, work.at, keys_full);
            rings.key.advance();
            has_keys = true;
        });
    }

    static DEVICE bool take(Work& work, Rings& rings) {
        rings.key.wait_until_full();
        work = works()[rings.key.stage];
        return work.last >= 0;
    }

    DEVICE void add(Rings& rings, u32 warp) const {
        PRAGMA_NO_UNROLL for (Work work; take(work, rings); rings.key.release_and_advance()) {
            const auto b = Key::Down::at(key_tile(0)) + rings.key.stage * KEY_BYTES;
            for_each_step(work, [&](Place at, u32 tile) {
                const auto a = DiffScores::Down::at(score_tile(0))
                             + rings.score.stage * DiffScores::BYTES;
                // A block that owns its heads has the same sums for one after another.
                const u32 head = (blockIdx.x - work.at.head) * group + at.head;
                if (Adder::OWNS_HEADS) tile = head * tiles.per_head.value + at.row / QUERIES;
                const Share share{{at.row + s32(16 * warp), at.head, at.batch},
                                  tiles.sums_of(tile, 16 * warp),
                                  tiles.turns + tile * (QUERIES / 16) + warp,
                                  u32(work.at.row / KEYS),
                                  at.row < work.next * QUERIES,
                                  staging(warp)};
                PRAGMA_UNROLL for (int p = 0; p < Key::PANELS; ++p) {
                    f32 sums[32];
                    const bool adds = adder.load(sums, share, p);
                    if (p == 0) rings.score.wait_until_full();
                    wgmma_fence();
                    start_product<KEYS / 16>(sums, a, b + p * Key::PANEL_BYTES, adds);
                    wgmma_wait<0>();
                    wgmma_pin(sums);
                    if (p == Key::PANELS - 1) rings.score.release(), rings.score.advance();
                    adder.store(sums, share, p);
                }
            });
        }
        wait_for_warps_stores();
    }

    DEVICE void consume(Rings& rings, u32 warp) const {
        constexpr int KEY_COLUMNS = Key::WIDTH / HALVES, VALUE_COLUMNS = Value::WIDTH / HALVES;
        const u32 row = warp * 16 % KEYS, half = warp * 16 / KEYS;
        PRAGMA_NO_UNROLL for (Work work; take(work, rings);) {
            WarpgroupRows<Key, IS_SMALL> own_keys;
            WarpgroupRows<Value, IS_SMALL> own_values;
            own_keys.take(key_tile(rings.key.stage), row);
            own_values.take(key_tile(rings.key.stage) + Key::BYTES, row);
            f32 key_sums[KEY_COLUMNS / 2] = {}, value_sums[VALUE_COLUMNS / 2] = {};
            wgmma_pin(key_sums), wgmma_pin(value_sums);
            const s32 first_key = work.at.row + row;
            for_each_step(work, [&](Place at, u32) {
                const u32 stage = rings.query.stage * QUERY_BYTES, dy = stage + Query::BYTES;
                const Terms& own = terms()[rings.query.stage];
                f32 scores[QUERIES / 2], products[QUERIES / 2];
                u32 weights[QUERIES / 16][4], diffs[QUERIES / 16][4];
                const auto start_products = [&] {
                    own_values.start_times(products, DiffDst::Along::at(query_tile(0)) + dy);
                };
                const auto start_value_sums = [&] {
                    const auto b = DiffDst::Down::at(query_tile(0)) + half * DiffDst::BYTES / 2;
                    start_product(value_sums, weights, b + dy, true);
                };
                rings.query.wait_until_full();
                wgmma_fence();
                own_keys.start_times(scores, Query::Along::at(query_tile(0)) + stage);
                if constexpr (IS_SMALL) start_products();
                wgmma_wait<IS_SMALL>();
                wgmma_pin(scores);
                Mask::apply_transposed(scores, scale, query_tile(0) + stage + MASK_START, row);
                hide_keys(scores, first_key, at.row, keys, diagonal);
                weigh<Mask::SCALES>(scores, own.lse, scale);
                to_operand<T>(weights, scores);
                wgmma_pin(weights);
                if constexpr (IS_SMALL) {
                    wgmma_wait<0>();
                } else {  // the products take the scores' registers
                    wgmma_fence();
                    start_products(), start_value_sums();
                    wgmma_wait<1>();
                    from_operand<T>(scores, weights);
                }
                wgmma_pin(products);
                differentiate(products, scores, own.dots);
                to_operand<T>(diffs, products);
                wgmma_pin(diffs);

                wgmma_fence();
                if constexpr (IS_SMALL) start_value_sums();
                const auto own_query = Query::Down::at(query_tile(0)) + half * Query::BYTES / 2;
                start_product(key_sums, diffs, own_query + stage, true);
                if (half == 0) {
                    rings.score.wait_until_empty();
                    store_operand(score_tile(rings.score.stage), row, diffs);
                    if (threadIdx.x % WARP == 0) rings.score.full().arrive();
                    rings.score.advance();
                }
                wgmma_wait<0>();
                wgmma_pin(key_sums), wgmma_pin(value_sums);
                rings.query.release_and_advance();
            });
            rings.key.release_and_advance();
            if (first_key < keys) {
                const Place at{first_key, work.at.head, work.result_batch};
                diff_value.store(value_sums, patch(warp), at, half * VALUE_COLUMNS);
                scale_rows(key_sums, {scale, scale});
                diff_key.store(key_sums, patch(warp), at, half * KEY_COLUMNS);
            }
        }
        wait_for_warps_stores();
    }
};
