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
    using Ring = Pipeline<STAGES>;
    static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS;
    static constexpr int TEAM = COOPERATIVE ? 2 : 1, WARPS = WARPGROUP / WARP;
    // A step has one or more tiles of a, each with 128 bytes of K.
    static constexpr int A_DEPTH = SWIZZLE_ROW / sizeof(typename A::Type);
    static constexpr u32 A_TILES = Tiles::DEPTH / A_DEPTH, A_BYTES = A_TILES * ROWS * SWIZZLE_ROW;
    static constexpr u32 STAGE_BYTES = A_BYTES + B::BYTES;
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
        const Ring ring{turns() + 2};
        if (elect_one()) {
            if (warp == 0) a.prefetch(), b.prefetch(), epilogue.prefetch();
            else init_mbarriers(warp - 1);
        }
        __syncthreads();
        if ((Multicast::SHARES || SPLIT_K == IN_CLUSTER) && multicast.cluster > 1) {
            Mbarrier::cluster_arrive();
            Mbarrier::cluster_wait();
        }
        // Each thread starts with 168 registers.
        if (warp < WARPS) {
            setmaxnreg_dec<HAS_COEFFICIENTS ? 56 : 40>();
            if (warp < PRODUCERS) produce(ring, warp);
        } else {
            setmaxnreg_inc<HAS_COEFFICIENTS ? 224 : 232>();
            consume(running, ring, warp - WARPS);
        }
        wait_for_prior_grid();  // a block without work must not end before it either
    }

    // A warp can only set up one at a time, so all but the first share them out.
    DEVICE void init_mbarriers(u32 first) const {
        constexpr u32 TURNS = 2 * WARPS, FULL = TURNS + 2, EMPTY = FULL + STAGES;
        // A stage is empty when the whole group has released it. Its row and column would not do: a
        // block outside the matrix awaits no data, and could then release a lap early.
        const u32 releases = TEAM * WARPS * RELEASERS * multicast.size();
        PRAGMA_NO_UNROLL for (u32 i = first; i < EMPTY + STAGES; i = opaque(i + 3 * WARPS - 1)) {
            const u32 of_stage = i < EMPTY ? 1 + HAS_COEFFICIENTS * WARP : releases;
            copies()[i].init(i < TURNS ? 1 : i < FULL ? TEAM * WARPS : of_stage);
        }
        fence_proxy_async();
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

    // A warp takes hundreds of cycles to start a step's copies, so several share out the stages.
    // Each keeps its own, or it could look at one a lap early, which parity hides. More than are
    // needed would mix the first steps' copies, and so delay the very first.
    static constexpr u32 WANTED = A::PRODUCERS > B::PRODUCERS ? A::PRODUCERS : B::PRODUCERS;
    static constexpr u32 PRODUCERS = STAGES < WANTED ? STAGES : WANTED;
    DEVICE void produce(Ring ring, u32 warp) const {
        u32 first_step = ring.stage = warp;  // of its own, in the next tile
        PRAGMA_NO_UNROLL for (Index n = multicast.group(); n < items; n += stride) {
            const Tile tile = tile_of(n);
            const s32 column = column_of(tile), k_stop = tile.k_stop;
            const auto of_a = a.lines(tile.batch, row_of(tile), multicast.of_a());
            const auto of_b = b.lines(tile.batch, column, multicast.of_b());
            const u32 bytes = A_TILES * of_a.bytes + of_b.bytes;
            s32 k = tile.k + first_step * Tiles::DEPTH;
            wait_for_prior_grid();  // so late that the first tile is worked out meanwhile
            PRAGMA_NO_UNROLL while (k < k_stop) {
                u8* const stage = first_tile() + ring.stage * STAGE_BYTES;
                const auto b_boxes = b.boxes(of_b, k);
                const auto a_boxes =
                    generated<A_TILES>([&](s32 i) { return a.boxes(of_a, k + i * A_DEPTH); });
                const auto start_copies = [&] {
                    ring.wait_until_empty();
                    if (!elect_one()) return;
                    ring.full().arrive_and_expect_tx(bytes);
                    b.load(of_b, b_boxes, stage + A_BYTES, ring.full());
                    PRAGMA_UNROLL for (s32 i = 0; i < A_TILES; ++i)
                        a.load(of_a, a_boxes[i], stage + i * A::BYTES, ring.full());
                };
                if constexpr (HAS_COEFFICIENTS) {
                    b.fill(stage + A_BYTES, tile.batch, column, k, start_copies);
                    ring.full().arrive();
                } else {
                    start_copies();
                }
                k += ring.template advance_among<PRODUCERS>(warp) * Tiles::DEPTH;
            }
            first_step = u32(k - k_stop) / Tiles::DEPTH;
        }
        // A block must outlive its group's arrivals in it, so a lane waits for each of the warp's
        // stages. This is also the time-out of the consumers, which have none.
        const u32 stage = warp + threadIdx.x % WARP * PRODUCERS;
        ring.phase ^= stage < ring.stage, ring.stage = stage;
        if (stage < STAGES) ring.wait_until_empty();
    }

    // Lanes that read what producers wrote each release it, or racecheck could not follow.
    static constexpr int RELEASERS = HAS_COEFFICIENTS ? WARP : 1;
    DEVICE u32 is_releaser() const {
        return HAS_COEFFICIENTS ? 1 : kept(multicast.ranks() >> threadIdx.x % WARP & 1);
    }
    DEVICE void release(Ring ring, u32 condition) const {
        ring.empty().arrive_in(HAS_COEFFICIENTS ? multicast.rank() : threadIdx.x % WARP, condition);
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
        const u32 releases = is_releaser();
        ring.skip(consumer * skipped);
        product.begin();
        wait_for_prior_grid();
        PRAGMA_NO_UNROLL for (u32 turn = 0;; ++turn) {
            const Index n = first + Index(turn) * (2 / TEAM * stride);
            // A turn without a tile stores what is held, so that `catch_up` is compiled once.
            const bool has_tile = n < items;
            if (!has_tile && !(COOPERATIVE && buffer.held)) break;
            const u32 steps = has_tile ? steps_of(tile_of(n)) : 0;
            Corner at;
            typename Epilogue::Loaded loaded;
            typename Own::Sums sums;
            if constexpr (PROMOTES) PRAGMA_UNROLL for (auto& each : sums) each = {};
            product.begin_tile(running);
            // Turns also keep a consumer from looking at a stage a lap early, which parity hides.
            if constexpr (!COOPERATIVE) turns()[consumer].wait_or_trap(turn + 1 - consumer);
            // By then, the last tile's stores have had time to leave.
            const u32 copy_step = Epilogue::COPIES ? smaller(steps / 2, 4u) : 0;
            Ring last = ring;
            u32 step = 0, is_due = 0;
            PRAGMA_NO_UNROLL do {
                // Each instruction in this loop adds to a small tile's step, so it pauses for the
                // epilogue's work. That takes hundreds of cycles, which overlap the last step.
                const bool has_work = step <= copy_step || (COOPERATIVE && buffer.held);
                const u32 pause = has_work ? step + has_tile : steps;
                PRAGMA_NO_UNROLL for (; step < pause; ++step, ring.advance()) {
                    ring.full().spin(ring.phase);
                    if constexpr (PROMOTES) {
                        product.multiply_and_promote(sums, running, ring.stage,
                                                     [&] { release(ring, releases); });
                    } else {
                        product.multiply(running, ring.stage, step > 0);
                        release(last, is_due);
                        last = ring, is_due = releases;
                    }
                }
                if (step == 1) {
                    const Tile tile = tile_of(n + opaque(step) - 1);  // which keeps it in here
                    const Index row = row_of(tile) + product.top + warp % WARPS * 16;
                    at = {tile.batch, row, column_of(tile) + product.left};
                    loaded = epilogue.load(at);
                }
                if (step == copy_step + 1) epilogue.start_copy(buffer, at);
                if constexpr (COOPERATIVE) epilogue.catch_up(buffer, steps - step + 1);
            } while (step < steps);
            if (!COOPERATIVE && threadIdx.x % WARP == 0) turns()[1 - consumer].arrive();
            if constexpr (!PROMOTES) wgmma_wait<0>();
            if (!has_tile) break;
            if constexpr (!PROMOTES) release(last, releases);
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
