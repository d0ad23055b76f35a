// The end of every mainloop: stores a functor of the sums, and of other inputs at the same place.
#pragma once
#include "include/tensors.cuh"

// Results are numbered (batch * rows + row) * columns + column. VEC divides `columns`.
template <class Sum, int VECTOR, int MAX_UNROLL, class Inputs, class Functor, class Outputs>
struct alignas(8) GemmEpilogue {
    using Acc = Sum;
    static constexpr int VEC = VECTOR;
    // Keeps the rows of an mma's fragment in different banks.
    template <int COLUMNS> static constexpr int PITCH = COLUMNS + 8;
    Index rows, columns;
    Inputs inputs;
    Functor functor;
    Outputs outputs;

    // A place outside the matrix stands for the first, so that loads need no branch.
    DEVICE Coord<VEC, false> coord(Index batch, Index row, Index column) const {
        const bool is_inside = row < rows && column < columns;
        return {is_inside ? (batch * rows + row) * columns + column : 0, is_inside};
    }

    template <class Loaded>
    DEVICE void store(Coord<VEC, false> at, const Loaded& loaded, const Vec<Acc, VEC>& sums) const {
        if (at.valid)
            store_all(outputs, at, evaluate<VEC>(functor, loaded, Nothing{}, sums), ALL<VEC>);
    }

    // Takes ROWS x COLUMNS sums from shared memory, as thread `rank` of TEAM.
    template <int ROWS, int COLUMNS, int TEAM>
    DEVICE void store_tile(const Acc* staged, u32 rank, Index batch, Index row,
                           Index column) const {
        const auto place = [&](u32 r, u32 c) { return staged + r * PITCH<COLUMNS> + c; };
        store_from<ROWS, COLUMNS, TEAM>(place, rank, batch, row, column);
    }

    // The same, from wherever `place` says that each 16 bytes lie. This is a loop, since a functor
    // that is unrolled over a thread's accumulators doubles the time to compile.
    template <int ROWS, int COLUMNS, int TEAM, class Place>
    DEVICE void store_from(Place place, u32 rank, Index batch, Index row, Index column) const {
        constexpr u32 PER_ROW = COLUMNS / VEC;
        constexpr int EACH = (ROWS * PER_ROW + TEAM - 1) / TEAM;
        constexpr int UNROLL = EACH < MAX_UNROLL ? EACH : MAX_UNROLL;
        constexpr int WIDTH = VEC * sizeof(Acc) > 16 ? 16 / sizeof(Acc) : VEC;
        const u32 vecs = smaller<Offset>(rows - row, ROWS) * PER_ROW;
        PRAGMA_NO_UNROLL for (s32 first = rank; first < s32(vecs); first += UNROLL * TEAM) {
            Coord<VEC, false> coords[UNROLL];
            decltype(load_all(inputs, coords[0])) loaded[UNROLL];
            Fragment<Acc, VEC, WIDTH> sums[UNROLL];
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) {
                const u32 vec = first + u * TEAM;
                const Index own_row = vec < vecs ? row + vec / PER_ROW : rows;
                coords[u] = coord(batch, own_row, column + vec % PER_ROW * VEC);
                loaded[u] = load_all(inputs, coords[u]);
                const u32 r = vec / PER_ROW % ROWS, c = vec % PER_ROW * VEC;
                const auto address_of = [&](int e) { return place(r, c + e); };
                sums[u] = load_fragment<Acc, WIDTH>(coords[u], address_of);
            }
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u)
                store(coords[u], loaded[u], sums[u].unpack());
        }
    }
};
