// A matrix product whose threads stage the factors. Each is a functor of any inputs, in any layout.
#pragma once
#include "include/arch/math.cuh"
#include "schedules/gemm/epilogue.cuh"
#include "schedules/gemm/tiles.cuh"

// A position, and what it was worked out from.
template <int VEC> struct FactorCoord : Coord<VEC, false> { Index batch, line, k; };

// A tile's row for one K of a step. A sum does not care for their order, and in this one the
// vectors of a line are stored in different banks. It only moves the bits of `k`.
template <class Acc, u32 DEPTH> DEVICE u32 row_of(u32 k) {
    constexpr u32 WIDTH = 16 / sizeof(Acc), VECS = DEPTH / WIDTH;
    constexpr u32 TOGETHER = VECS < 2 * WIDTH ? 2 * WIDTH / VECS : 1;
    return (k % WIDTH / TOGETHER * VECS + k / WIDTH) * TOGETHER + k % TOGETHER;
}

// `extent` lines of `depth` values. Positions count along K if K_MAJOR, and else across the lines.
template <int VEC, bool K_MAJOR, class Inputs, class Functor> struct alignas(8) SimtFactor {
    Index extent, depth;
    Inputs inputs;
    Functor functor;

    // A thread's share of one step's tile, on its way from global to shared memory.
    template <int LINES, int DEPTH> struct InFlight {
        static constexpr u32 VECS = LINES * DEPTH / VEC, COUNT = (VECS + THREADS - 1) / THREADS;
        // A run is a line if K_MAJOR, and else one K. A thread's vectors lie so many runs APART.
        static constexpr u32 PER_RUN = (K_MAJOR ? DEPTH : LINES) / VEC, APART = THREADS / PER_RUN;
        static_assert(THREADS % PER_RUN == 0 && (COUNT == 1 || VECS % THREADS == 0));
        decltype(load_all(Inputs{}, FactorCoord<VEC>{})) loaded[COUNT];
        bool is_inside[COUNT];

        static DEVICE bool is_idle() { return VECS < THREADS && threadIdx.x >= VECS; }
        static DEVICE u32 run(u32 i) { return threadIdx.x / PER_RUN + i * APART; }
        static DEVICE u32 element() { return threadIdx.x % PER_RUN * VEC; }
    };

    template <int LINES, int DEPTH>
    DEVICE auto load(Index batch, Index first_line, Index first_k, Index k_stop) const {
        using Share = InFlight<LINES, DEPTH>;
        Share share;
        PRAGMA_UNROLL for (u32 i = 0; i < Share::COUNT; ++i) {
            const Index line = first_line + (K_MAJOR ? Share::run(i) : Share::element());
            const Index k = first_k + (K_MAJOR ? Share::element() : Share::run(i));
            const Index position = K_MAJOR ? (batch * extent + line) * depth + k
                                           : (batch * depth + k) * extent + line;
            share.is_inside[i] = !Share::is_idle() && line < extent && k < k_stop;
            const FactorCoord<VEC> at{{share.is_inside[i] ? position : 0}, batch, line, k};
            share.loaded[i] = load_all(inputs, at);
        }
        return share;
    }

    // The tile is [row_of(k)][line], with zeros outside the matrix.
    template <int PITCH, int DEPTH, class Share, class Acc>
    DEVICE void stage(const Share& share, Acc* tile) const {
        if (Share::is_idle()) return;
        const auto row = [](u32 k) { return row_of<Acc, DEPTH>(k) * PITCH; };
        Acc* const first = tile + (K_MAJOR ? row(Share::element()) + Share::run(0)
                                           : row(Share::run(0)) + Share::element());
        PRAGMA_UNROLL for (u32 i = 0; i < Share::COUNT; ++i) {
            auto values = evaluate<VEC>(functor, share.loaded[i]);
            PRAGMA_UNROLL for (int e = 0; e < VEC; ++e) {
                if (!share.is_inside[i]) values[e] = 0;
                if constexpr (K_MAJOR) first[i * Share::APART + row(e)] = values[e];
            }
            if constexpr (!K_MAJOR) store_vec(first + row(i * Share::APART), values);
        }
    }
};

// The lines that one of SIDE threads takes: runs of up to 16 bytes, which neighbours continue.
template <class Acc, int LINES, int THREADS_ALONG> struct ThreadLines {
    static constexpr int SIDE = THREADS_ALONG, COUNT = LINES / SIDE, PITCH = LINES + 4;
    static constexpr int RUN = COUNT * sizeof(Acc) > 16 ? 16 / sizeof(Acc) : COUNT;
    u32 rank;

    DEVICE u32 line(int i) const { return (i / RUN * SIDE + rank) * RUN + i % RUN; }

    DEVICE Vec<Acc, COUNT> read(const Acc* tile, int k) const {
        const auto address_of = [&](int i) { return tile + k * PITCH + line(i); };
        return load_fragment<Acc, RUN>(Coord<COUNT, false>{}, address_of).unpack();
    }
};

// Two buffers take turns: one step is multiplied while the next is in flight. Each thread has a
// Product, whose Sums are RUNS vectors in each of its `rows`, starting at `column(run)`.
template <template <class, int, int> class Product, class Tiles, class A, class B, class Epilogue>
struct alignas(8) SimtMainloop {
    using Acc = typename Epilogue::Acc;
    static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS, DEPTH = Tiles::DEPTH;
    using Own = Product<Acc, ROWS, COLUMNS>;
    using Rows = typename Own::Rows;
    using Columns = typename Own::Columns;
    using Sums = typename Own::Sums;
    Tiles tiles;
    A a;
    B b;
    Epilogue epilogue;

    DEVICE void run() const {
        const Tile tile = tiles.of_block(blockIdx.x);
        const Own product(threadIdx.x / WARP, threadIdx.x % WARP);
        Acc* const shared = shared_at<Acc>(0);
        constexpr int B_START = DEPTH * Rows::PITCH, BUFFER = B_START + DEPTH * Columns::PITCH;
        typename Own::Running running = {};

        // The first turn only loads, so that each functor is compiled once.
        u32 ready = 0;
        PRAGMA_NO_UNROLL for (Index k = tile.k; tile.k < tile.k_stop; k += DEPTH, ready ^= BUFFER) {
            const auto next_a = a.template load<ROWS, DEPTH>(tile.batch, tile.row, k, tile.k_stop);
            const auto next_b =
                b.template load<COLUMNS, DEPTH>(tile.batch, tile.column, k, tile.k_stop);
            if (k != tile.k)
                product.template multiply<DEPTH>(running, shared + ready, shared + ready + B_START);
            if (k >= tile.k_stop) break;
            a.template stage<Rows::PITCH, DEPTH>(next_a, shared + (ready ^ BUFFER));
            b.template stage<Columns::PITCH, DEPTH>(next_b, shared + (ready ^ BUFFER) + B_START);
            __syncthreads();
        }
        Own::with_sums(running, [&](Sums& sums) { finish(sums, product); });
    }

    DEVICE void finish(Sums& sums, Own product) const {
        // The tile is worked out again, as the mainloop has no registers to keep it in.
        const Tile tile = tiles.of_block(opaque(blockIdx.x));
        if (!tiles.join(tile, sums)) return;
        Acc* const shared = shared_at<Acc>(0);

        // A slab of rows at a time, so that no GPU needs more than its default shared memory.
        constexpr int SLAB = Rows::SIDE * Rows::RUN, PITCH = Epilogue::template PITCH<COLUMNS>;
        PRAGMA_NO_UNROLL for (u32 top = 0; top < ROWS; top += SLAB) {
            PRAGMA_UNROLL for (int i = 0; i < Rows::COUNT; ++i) {
                if (i / Rows::RUN * SLAB != top) continue;
                Acc* const staged = shared + (product.rows.line(i) - top) * PITCH;
                PRAGMA_UNROLL for (int j = 0; j < Own::RUNS; ++j)
                    store_vec(staged + product.column(j), sums[i * Own::RUNS + j]);
            }
            __syncthreads();
            epilogue.template store_tile<SLAB, COLUMNS, THREADS>(shared, threadIdx.x, tile.batch,
                                                                 tile.row + top, tile.column);
            __syncthreads();
        }
    }
};
