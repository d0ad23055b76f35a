// A product for simt_mainloop.cuh, on the tensor cores for f64. They hold a product of two f32
// exactly, and have the peak rate of ordinary cores in f32, for a sixteenth of the instructions.
#pragma once
#include "include/arch/dmma.cuh"
#include "schedules/gemm/simt_mainloop.cuh"

// Lines are dealt out so that a lane reads whole vectors. Two neighbouring rows are those that
// dmma has 8 apart, and each column of a vector is in another fragment.
template <class Acc, int ROWS, int COLUMNS> struct DmmaProduct {
    static constexpr int WARPS_DOWN = ROWS < 32 ? 1 : 2, WARPS_ACROSS = THREADS / WARP / WARPS_DOWN;
    using Rows = ThreadLines<Acc, ROWS, 8 * WARPS_DOWN>;
    using Columns = ThreadLines<Acc, COLUMNS, 8 * WARPS_ACROSS>;
    static constexpr int DOWN = Rows::COUNT / 2, ACROSS = Columns::COUNT;
    // A lane ends up with the columns that two lanes read.
    static constexpr int RUN = Columns::RUN, RUNS = 2 * ACROSS / RUN;
    using Sums = Vec<Acc, RUN>[Rows::COUNT * RUNS];
    using Running = f64[DOWN][ACROSS][4];
    Rows rows;
    Columns columns;

    DEVICE DmmaProduct(u32 warp, u32 lane)
        : rows{warp / WARPS_ACROSS * 8 + lane / 4}, columns{warp % WARPS_ACROSS * 8 + lane / 4} {}

    DEVICE u32 column(int run) const {
        return Columns{columns.rank / 8 * 8 + threadIdx.x % 4 * 2 + run % 2}.line(run / 2 * RUN);
    }

    template <int DEPTH> DEVICE void multiply(Running& running, const Acc* a, const Acc* b) const {
        // The four lanes of a quad read rows of a tile that lie 32 bytes apart in the banks.
        constexpr int APART = 8 / sizeof(Acc);
        _Pragma("unroll 4") for (int part = 0; part < DEPTH / 4; ++part) {
            const u32 k = (part / APART * 4 + threadIdx.x % 4) * APART + part % APART;
            const auto x = rows.read(a, k);
            const auto y = columns.read(b, k);
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                PRAGMA_UNROLL for (int j = 0; j < ACROSS; ++j)
                    dmma(running[i][j], {x[2 * i], x[2 * i + 1]}, y[j]);
        }
    }

    template <class Finish> static DEVICE void with_sums(const Running& running, Finish finish) {
        Sums sums;
        PRAGMA_UNROLL for (int i = 0; i < Rows::COUNT * RUNS * RUN; ++i) {
            const int row = i / RUN / RUNS, run = i / RUN % RUNS;
            sums[i / RUN][i % RUN] =
                Acc(running[row / 2][run / 2 * RUN + i % RUN][row % 2 * 2 + run % 2]);
        }
        finish(sums);
    }
};
