// Adds up, in a fixed order, the rows of partial sums that summing_rows.cuh leaves.
#pragma once
#include "schedules/rowwise/row_fragment.cuh"
#include "schedules/rowwise/row_group.cuh"

// A block takes LANES columns. `term` makes one accumulator of an element of each of the partials.
template <class Op, int LANES, class Partials, class Term, class Outputs>
struct alignas(8) ColumnTotals {
    Index rows, length;
    u32 span_log2;
    Partials partials;
    Term term;
    Outputs outputs;

    DEVICE void run() const {
        RowGroup<sizeof(typename Op::Acc), 1, LANES, 1> group{span_log2};
        const Index column = Index(blockIdx.x) * LANES + group.number();
        RowCoord<1> at{{column, column < length}, group.rank()};
        auto total = splat<1>(Op::identity());
        _Pragma("unroll 4") for (; at.row < rows; at.row += group.size())
            total[0] = Op::combine(total[0], evaluate<1>(term, load_all(partials, at))[0]);
        store_all(outputs, at, group.template all_reduce<Op>(total), at.valid && group.rank() == 0);
    }
};
