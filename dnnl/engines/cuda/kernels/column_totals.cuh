// Adds up, in a fixed order, the rows of partial sums that summing_rows.cuh leaves.
#pragma once
#include "crew.cuh"
#include "row_nodes.cuh"

// A block takes LANES columns. Each sum's term is its partial sums.
template <class M, int LANES, int SUMS, class Sums> struct alignas(8) ColumnTotals {
    Index rows, length;
    u32 span_log2;
    Sums sums;

    DEVICE void run() const {
        Crew<M, SUMS, LANES, 1> crew{span_log2};
        const Index column = Index(blockIdx.x) * LANES + crew.number();
        RowPlace<1> at{{column, column < length}, crew.member()};
        Pack<M, SUMS> totals = {};
        _Pragma("unroll 4") for (; at.row < rows; at.row += crew.size())
            for_each_sum(sums, [&](int i, auto& sum) { totals[i] += sum.term.fetch(at)()[0]; });
        totals = crew.template fold<Add>(totals);
        for_each_sum(sums, [&](int i, auto& sum) {
            sum.output.store(at, splat<1>(totals[i]), at.real && crew.member() == 0);
        });
    }
};
