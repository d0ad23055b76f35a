// What the backward kernels compute again, from the forward pass's log-sum-exp.
#pragma once
#include "schedules/attention/heads.cuh"

template <class Scores, class Query, class Key, class Value, class DiffDst, class Stat>
struct alignas(8) ScoreGradients {
    using Acc = typename Scores::Acc;
    using Input = typename Query::Type;
    using Lse = typename Stat::Type;
    Acc* dots;  // each row's sum of dst * diff_dst, laid out as `lse`
    Scores scores;
    Query query;
    Key key;
    Value value;
    DiffDst diff_dst;
    Stat lse;

    struct Row {
        typename Scores::Row scores;
        Acc offset, dot;
    };

    DEVICE Row row(const Tile& tile, Index number) const {
        const Lse* const own = lse.row(tile, smaller(number, lse.rows - 1));
        return {scores.row(tile, number), offset_of(Acc(*own)), dots[own - lse.data]};
    }

    // Turns a query's product with a key into its probability, and diff_dst's with the value into
    // the score's gradient.
    DEVICE void finish(Acc& p, Acc& ds, Row row, Index key) const {
        p = quick_exp(scores(p, row.scores, key) - row.offset);
        ds = p * (ds - row.dot);
    }

    // Keeps a score's gradient for the mask's, if that is wanted.
    template <class Tensor>
    DEVICE void keep(const Tensor& tensor, const Tile& tile, Index row, Index key, Acc ds) const {
        if constexpr (!IS_SAME<Tensor, Absent>)
            if (row < scores.rows && key < scores.keys && tile.column == 0)
                tensor.at(tensor.row(tile, row), key) = convert<typename Tensor::Type>(ds);
    }

    // Past the last key that some rows need. A hidden score still has a gradient to keep.
    template <class Kept> DEVICE Index stop(Index row_stop) const {
        if constexpr (!IS_SAME<Kept, Absent>) return scores.keys;
        else return scores.stop(smaller(row_stop, scores.rows) - 1);
    }
};
