// A matrix product on Hopper. A block takes tile after tile: threads of its first warpgroup
// load their factors by TMA, and the other two warpgroups run a Product on them and store.
#pragma once
#include "include/arch/grid_dependency.cuh"
#include "schedules/gemm/fragment_epilogue.cuh"
#include "schedules/gemm/tiles.cuh"

// Each consumer warp has a Product, whose sums start at its `top` and `left` in a tile. It calls
// `begin` and `end` once; and for each tile `begin_tile`, `multiply` for each step, and `read`.
// `multiply` returns when the step before is done with its stage. A Product that PROMOTES waits for
// the stage's own products instead, and releases it.
//
// An item is a tile for each block of a `multicast` group.
// If COOPERATIVE, a block's two consumers have half of its tile each. Else they play ping-pong:
// each has tiles of its own, and multiplies while the other runs its epilogue.
template <template <class> class Product, bool COOPERATIVE, int STAGES, SplitK SPLIT_K, class A,
          class B, class Tiles, class Multicast, class Epilogue>
struct WgmmaMainloop {
    using Ring = Pipeline<STAGES, Multicast::SHARES>;
    static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS;
    static constexpr int TEAM = COOPERATIVE ? 2 : 1, WARPS = WARPGROUP / WARP;
    // A step has one or more tiles of a, each with 128 bytes of K.
    static constexpr int A_DEPTH = SWIZZLE_ROW / sizeof(typename A::Type);
    static constexpr u32 A_TILES = Tiles::DEPTH / A_DEPTH, A_BYTES = A_TILES * ROWS * SWIZZLE_ROW;
    static constexpr u32 STAGE_BYTES = A_BYTES + B::template STAGED_BYTES<COLUMNS>;
    struct Shape {
        using Values = A;
        using Weights = B;
        using Acc = typename Epilogue::Acc;
        static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS;
        static constexpr int TEAM = WgmmaMainloop::TEAM;
        static constexpr u32 A_BYTES = WgmmaMainloop::A_BYTES;
        static constexpr u32 STAGE_BYTES = WgmmaMainloop::STAGE_BYTES;
        static constexpr bool CATCHES_UP_SLOWLY = Epilogue::CATCHES_UP_SLOWLY;
    };
    using Own = Product<Shape>;
    using Running = typename Own::Running;
    // If b has coefficients, the producers are whole warps, which write those to the stage.
    static constexpr bool PROMOTES = Own::PROMOTES, HAS_COEFFICIENTS = B::HAS_COEFFICIENTS;

    // Shared memory holds the stages, a Product's own bytes, and then for each consumer warp a
    // buffer, and an mbarrier. The consumers' turns and the ring's mbarriers follow.
    static DEVICE u8* product_bytes() { return first_tile() + STAGES * STAGE_BYTES; }
    static DEVICE u8* buffer_of(u32 warp) {
        return product_bytes() + Own::BYTES + warp * Epilogue::BYTES;
    }
    static DEVICE Mbarrier* copies() { return reinterpret_cast<Mbarrier*>(buffer_of(2 * WARPS)); }
    static DEVICE Mbarrier* turns() { return copies() + 2 * WARPS; }

    A a;
    B b;
    Tiles tiles;
    Multicast multicast;
    Epilogue epilogue;
    Index items;  // tiles, or splits of them
    Index top, left;  // where the tiles start, if another launch has the results before those
    u32 stride;

    DEVICE void run() const {
        Running running;
        // The shuffle tells the compiler that all lanes agree.
        const u32 warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        const Ring ring{turns() + 2, 0, 0, multicast.peers()};
        const u32 releases = TEAM * WARPS * RELEASERS * multicast.peer_count();
        if (threadIdx.x % WARP == 0) {
            if (warp == 0) a.prefetch(), b.prefetch(), epilogue.prefetch();
            else if (warp == 1) ring.init(releases, 1 + HAS_COEFFICIENTS * WARP);
            else if (warp < WARPS) turns()[warp - 2].init(TEAM * WARPS);
            else copies()[warp - WARPS].init();
            fence_proxy_async();
        }
        __syncthreads();
        if ((Multicast::SHARES || SPLIT_K == IN_CLUSTER) && multicast.cluster > 1) {
            Mbarrier::cluster_arrive();
            Mbarrier::cluster_wait();
        }
        // Each thread starts with 168 registers.
        if (warp < WARPS) {
            setmaxnreg_dec<HAS_COEFFICIENTS ? 56 : 40>();
            if (warp < PRODUCERS && (HAS_COEFFICIENTS || elect_one())) produce(ring, warp);
        } else {
            setmaxnreg_inc<HAS_COEFFICIENTS ? 224 : 232>();
            consume(running, ring, warp - WARPS);
        }
        wait_for_prior_grid();  // a block without work must not end before it either
    }

    DEVICE Tile tile_of(Index item) const { return tiles.template of_block<SPLIT_K>(item); }
    DEVICE Index row_of(const Tile& tile) const {
        return top + tile.row * multicast.down() + multicast.of_b().number * ROWS;
    }
    DEVICE Index column_of(const Tile& tile) const {
        return left + tile.column * multicast.across() + multicast.of_a().number * COLUMNS;
    }
    static DEVICE u32 steps_of(const Tile& tile) {
        return (tile.k_stop - tile.k + Tiles::DEPTH - 1) / Tiles::DEPTH;
    }

    // One thread takes hundreds of cycles to work out a step's copies, so several take turns. With
    // as many as there are stages, one could look at a stage a lap early.
    static constexpr u32 PRODUCERS = STAGES > WARPS ? WARPS : STAGES - 1;
    DEVICE void produce(Ring ring, u32 steps_to_skip) const {
        bool is_first = true;
        PRAGMA_NO_UNROLL for (Index n = multicast.group(); n < items; n += stride) {
            const Tile tile = tile_of(n);
            const auto a_place = a.whole.batch_place(tile.batch);
            const auto b_place = b.whole.batch_place(tile.batch);
            const s32 row = row_of(tile), column = column_of(tile), k_stop = tile.k_stop;
            const u32 bytes = A_TILES * a.bytes(row, ROWS) + b.bytes(column, COLUMNS);
            PRAGMA_NO_UNROLL for (s32 k = tile.k; k < k_stop; k += Tiles::DEPTH, ring.advance()) {
                if (steps_to_skip--) continue;
                steps_to_skip = PRODUCERS - 1;
                u8* const stage = first_tile() + ring.stage * STAGE_BYTES;
                u8* const lines = stage + A_BYTES;
                const auto start_copies = [&] {
                    Mbarrier& full = ring.fill(bytes);
                    // So late that the first tile is worked out meanwhile.
                    if (!HAS_COEFFICIENTS && is_first) wait_for_prior_grid(), is_first = false;
                    b.template load<COLUMNS>(lines, b_place, column, k, full, multicast.of_b());
                    PRAGMA_UNROLL for (s32 i = 0; i < A_TILES; ++i)
                        a.template load<ROWS>(stage + i * ROWS * SWIZZLE_ROW, a_place, row,
                                              k + i * A_DEPTH, full, multicast.of_a());
                };
                if constexpr (HAS_COEFFICIENTS) {
                    if (is_first) wait_for_prior_grid(), is_first = false;
                    b.template fill<COLUMNS>(lines, tile.batch, column, k, [&] {
                        ring.wait_until_empty();
                        if (elect_one()) start_copies();
                    });
                    ring.full().arrive();
                } else {
                    start_copies();
                }
            }
        }
        ring.drain();
    }

    // Lanes that read what producers wrote each release it, or racecheck could not follow.
    static constexpr int RELEASERS = HAS_COEFFICIENTS ? WARP : 1;
    static DEVICE void release(Ring ring) {
        if constexpr (HAS_COEFFICIENTS) ring.release_and_advance();
        else ring.release();
    }

    DEVICE void consume(Running& running, Ring ring, u32 warp) const {
        const u32 consumer = warp / WARPS;
        Own product(warp, product_bytes());
        typename Epilogue::Buffer buffer;
        buffer.bytes = buffer_of(warp), buffer.full = copies() + warp;
        // In ping-pong, the other consumer has had a tile before all but the very first. Only a
        // block's last can be split.
        const u32 skipped = COOPERATIVE ? 0 : (tiles.depth + Tiles::DEPTH - 1) / Tiles::DEPTH;
        const Index first = multicast.group() + (COOPERATIVE ? 0 : consumer * stride);
        ring.skip(consumer * skipped);
        product.begin();
        wait_for_prior_grid();
        PRAGMA_NO_UNROLL for (u32 turn = 0;; ++turn) {
            const Index n = first + Index(turn) * (2 / TEAM * stride);
            // A turn without a tile stores what is held, so that `catch_up` is compiled once.
            const bool has_tile = n < items;
            if (!has_tile && !(COOPERATIVE && buffer.held)) break;
            const u32 steps = has_tile ? steps_of(tile_of(n)) : 1;
            Corner at;
            typename Epilogue::Loaded loaded;
            typename Own::Sums sums;
            if constexpr (PROMOTES) PRAGMA_UNROLL for (auto& each : sums) each = {};
            product.begin_tile(running);
            // Turns also keep a consumer from looking at a stage a lap early, which parity hides.
            if constexpr (!COOPERATIVE) turns()[consumer].wait_or_trap(turn + 1 - consumer);
            const auto prepare_epilogue = [&](u32 step) {
                // Hundreds of cycles, so they overlap a step. `opaque` keeps them in the loop.
                if (step == 0) {
                    const Tile tile = tile_of(n + opaque(step));
                    const Index row = row_of(tile) + product.top + warp % WARPS * 16;
                    at = {tile.batch, row, column_of(tile) + product.left};
                    loaded = epilogue.load(at);
                }
                // By then, the last tile's stores have had time to leave.
                if (step == smaller(steps / 2, 4u)) epilogue.start_copy(buffer, at);
            };
            Ring last = ring;
            u32 step = 0;
            PRAGMA_NO_UNROLL do {
                if (has_tile) {
                    if constexpr (PROMOTES) prepare_epilogue(step);
                    ring.wait_until_full();
                    if constexpr (PROMOTES) {
                        product.multiply_and_promote(sums, running, ring);
                    } else {
                        product.multiply(running, ring.stage, step > 0);
                        if (step) release(last);
                        prepare_epilogue(step);
                    }
                    last = ring;
                    ring.advance();
                }
                if constexpr (COOPERATIVE) epilogue.catch_up(buffer, steps - step);
            } while (++step < steps);
            if (!COOPERATIVE && threadIdx.x % WARP == 0) turns()[1 - consumer].arrive();
            if constexpr (!PROMOTES) wgmma_wait<0>();
            if (!has_tile) break;
            if constexpr (!PROMOTES) release(last);
            if constexpr (!COOPERATIVE) ring.skip(skipped);
            epilogue.finish_copy(buffer);
            if constexpr (SPLIT_K == IN_CLUSTER)
                if (tiles.is_split(n) && !join_in_cluster(running, warp, buffer)) continue;
            if constexpr (!PROMOTES) product.read(running, sums);
            if (at.row >= epilogue.rows || at.column >= epilogue.columns) continue;
            if constexpr (SPLIT_K == IN_MEMORY) {
                constexpr u32 EACH = TEAM * WARPS;
                const u32 team = multicast.in_group() * EACH + warp % EACH;
                if (!tiles.template join<WARP>(tile_of(n), sums, team, multicast.size() * EACH))
                    continue;
            }
            epilogue.template store<COOPERATIVE>(sums, loaded, buffer, at);
        }
        product.end();
        epilogue.drain();
    }

    // Each block ends up with one consumer's sums over all of K. Says whether this warp has them.
    // They arrive in the stages, which after a block's last tile are free.
    DEVICE bool join_in_cluster(Running& running, u32 warp, EpilogueBuffer buffer) const {
        constexpr u32 BYTES = sizeof(typename Running::Fragments);
        static_assert(COOPERATIVE && !PROMOTES);
        static_assert(WARPGROUP * BYTES <= STAGES * STAGE_BYTES);
        const u32 other = multicast.rank() ^ multicast.size();
        if (elect_one()) turns()->arrive_in(other);  // cooperative consumers take no turns
        turns()->wait_or_trap(0);
        u8* const slots = first_tile() + threadIdx.x % WARPGROUP * 16;
        if (warp / WARPS != multicast.group() % 2)
            return running.send(other, slots, *buffer.full), false;
        if (elect_one()) buffer.full->arrive_and_expect_tx(WARP * BYTES);
        buffer.full->wait(buffer.phase);
        running.add(slots);
        return true;
    }
};
