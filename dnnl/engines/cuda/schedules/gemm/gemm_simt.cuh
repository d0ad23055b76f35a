// A product for simt_mainloop.cuh, on ordinary cores.
#pragma once
#include "schedules/gemm/simt_mainloop.cuh"

template <class Acc, int ROWS, int COLUMNS> struct FmaProduct {
    using Rows = ThreadLines<Acc, ROWS, THREADS / 16>;
    using Columns = ThreadLines<Acc, COLUMNS, 16>;
    static constexpr int RUN = Columns::RUN, RUNS = Columns::COUNT / RUN;
    using Sums = Vec<Acc, RUN>[Rows::COUNT * RUNS];
    using Running = Sums;
    Rows rows;
    Columns columns;

    // A warp is 4 by 8. Where lanes 1 or 2 apart read the same 16 bytes, they share a cycle.
    DEVICE FmaProduct(u32 warp, u32 lane)
        : rows{warp / 2 * 4 + lane / 16 * 2 + lane % 2}, columns{warp % 2 * 8 + lane / 2 % 8} {}

    DEVICE u32 column(int run) const { return columns.line(run * RUN); }

    template <int DEPTH> DEVICE void multiply(Sums& sums, const Acc* a, const Acc* b) const {
        _Pragma("unroll 8") for (int k = 0; k < DEPTH; ++k) {
            const auto x = rows.read(a, k);
            const auto y = columns.read(b, k);
            PRAGMA_UNROLL for (int i = 0; i < Rows::COUNT * Columns::COUNT; ++i)
                sums[i / RUN][i % RUN] += x[i / Columns::COUNT] * y[i % Columns::COUNT];
        }
    }

    template <class Finish> static DEVICE void with_sums(Sums& sums, Finish finish) {
        finish(sums);
    }
};
