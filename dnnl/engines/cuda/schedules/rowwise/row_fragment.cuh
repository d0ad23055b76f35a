// What one thread holds of its rows.
#pragma once
#include "include/tensors.cuh"

// A vector of a row, from column `index` on, or a column of rows that lie side by side. It is
// valid as a whole, or not at all.
template <int N> struct RowCoord : Coord<N, true> { Index row; };

template <bool SIDE_BY_SIDE, class Row, class Column> struct alignas(8) RowIndexer {
    Row row;
    Column column;

    template <class At> DEVICE Index operator()(const At& at, int e) const {
        if constexpr (SIDE_BY_SIDE) return row(Coord<1, false>{at.row}, e) + column(at.index);
        else return row(at.row) + column(at, e);
    }
};

// Reduces `term` along the rows. From their values so far and that total, `update` finds the next.
template <class ReductionOp, bool REMAT, class Term, class Update> struct alignas(8) RowStage {
    using Op = ReductionOp;
    static constexpr bool REMATERIALIZES = REMAT;
    Term term;
    Update update;
};

// The values of ROWS rows, as a vector of any size.
template <class Values, int ROWS> struct Broadcast {
    const Vec<Values, ROWS>& rows;
    DEVICE const Values& operator[](int e) const { return rows[e % ROWS]; }
};

// VECS_PER_THREAD vectors of VEC elements, and with PEELED one more element of the head or the
// tail. The register-cached inputs stay as they were loaded. `values` is what the stages have found
// for each of the ROWS rows. If it SKIPS, idle vectors in the later half cost no arithmetic.
template <class Values, int VEC, int ROWS, int VECS_PER_THREAD, bool SKIPS, bool PEELED,
          class Cached>
struct RowFragment {
    template <int N> using Loaded = decltype(load_all(Cached{}, RowCoord<N>{}));
    RowCoord<ROWS> start;
    RowCoord<VEC> coords[VECS_PER_THREAD];
    RowCoord<1> peeled;
    Loaded<VEC> cached[VECS_PER_THREAD];
    Loaded<1> cached_peeled;
    Vec<Values, ROWS> values;

    DEVICE void load(const Cached& inputs) {
        PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k)
            cached[k] = load_all(inputs, coords[k]);
        if constexpr (PEELED) cached_peeled = load_all(inputs, peeled);
    }

    // A functor takes the cached inputs, then any others, then the rows' values.
    template <int N, class Functor, class Others>
    DEVICE auto apply(const Functor& functor, const Loaded<N>& loaded, const Others& others) const {
        return evaluate<N>(functor, loaded, others, Broadcast<Values, ROWS>{values});
    }

    // Makes the compiler recompute what it has computed from the cached inputs, which would take
    // more registers than they do.
    DEVICE void rematerialize() {
        PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k) {
            if constexpr (sizeof(cached[k]) % 4 == 0) {
                auto words = bit_cast<Vec<u32, sizeof(cached[k]) / 4>>(cached[k]);
                PRAGMA_UNROLL for (u32& word : words.data) word = copied(word);
                cached[k] = bit_cast<Loaded<VEC>>(words);
            }
        }
    }

    template <class Op, class Term> DEVICE auto thread_reduce(const Term& term) const {
        auto totals = splat<ROWS>(Op::identity());
        PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k) {
            if (SKIPS && 2 * k > VECS_PER_THREAD && !coords[k].valid) break;
            accumulate<Op>(totals, apply<VEC>(term, cached[k], Nothing{}), coords[k].valid);
        }
        if constexpr (PEELED)
            accumulate<Op>(totals, apply<1>(term, cached_peeled, Nothing{}), peeled.valid);
        return totals;
    }

    template <class Op, class Acc, int N>
    static DEVICE void accumulate(Vec<Acc, ROWS>& totals, Vec<Acc, N> terms, bool is_valid) {
        // A tree, by halves. Nested loops would take 10 ms longer to compile.
        PRAGMA_UNROLL for (int e = N - 1, half = N / 2; e >= ROWS; half >>= e == half, --e)
            terms[e - half] = Op::combine(terms[e - half], terms[e]);
        PRAGMA_UNROLL for (int r = 0; r < ROWS; ++r)
            totals[r] = is_valid ? Op::combine(totals[r], terms[r]) : totals[r];
    }
};
