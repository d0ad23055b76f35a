// The windows of a sliding kernel, whose sizes are compiled in.
#pragma once
#include "include/base.cuh"

// As a window of the IR. Indices count from a strip's first.
template <int TAP_COUNT, int UPSAMPLING, int DOWNSAMPLING, int PADDING> struct alignas(8) Filter {
    static constexpr int TAPS = TAP_COUNT, UP = UPSAMPLING, DOWN = DOWNSAMPLING;

    // Each is negative where there is none.
    static constexpr DEVICE int tap(int source, int result) {
        const int phase = source * UP - result * DOWN + PADDING;
        return phase < TAPS ? phase : -1;
    }
    static constexpr DEVICE int source(int tap, int result) {
        const int scaled = tap + result * DOWN - PADDING;
        return scaled % UP == 0 ? scaled / UP : -1;
    }
};

// A step takes DOWN rows of data in each plane, and finishes UP rows of results. Those data have a
// part in the results of LAG more steps, so SLOTS rows of results are open at once.
template <int PLANE_COUNT, int COLUMN_COUNT, class Vertical, class Horizontal>
struct alignas(8) Stencil {
    using Across = Horizontal;
    static constexpr int PLANES = PLANE_COUNT, COLUMNS = COLUMN_COUNT;
    static constexpr int UP = Vertical::UP, DOWN = Vertical::DOWN, ROWS = PLANES * DOWN;
    static constexpr int HEIGHT = Vertical::TAPS, WIDTH = Across::TAPS;
    static constexpr int LINES = PLANES * HEIGHT, TAPS = LINES * WIDTH;
    static constexpr int LAG = (HEIGHT - 1) / (UP * DOWN), SLOTS = (LAG + 1) * UP;
    Vertical vertical;
    Horizontal horizontal;

    // Calls visit(slot, row of data, line of taps) for all that a step joins.
    template <class Visit> static DEVICE void for_each_line(Visit visit) {
        PRAGMA_UNROLL for (int slot = 0; slot < SLOTS; ++slot) {
            PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
                const int y = Vertical::tap(row % DOWN, slot);
                if (y >= 0) visit(slot, row, row / DOWN * HEIGHT + y);
            }
        }
    }

    // Calls visit(slot, row of data, tap).
    template <class Visit> static DEVICE void for_each_tap(Visit visit) {
        for_each_line([&](int slot, int row, int line) {
            PRAGMA_UNROLL for (int x = 0; x < WIDTH; ++x) visit(slot, row, line * WIDTH + x);
        });
    }

    // The column of data at a tap of a column of results.
    static constexpr DEVICE int source(int tap, int column) {
        return Across::source(tap % WIDTH, column);
    }

    template <class Weights> static DEVICE Index offset(const Weights& weights, int tap) {
        const int line = tap / WIDTH;
        return line / HEIGHT * weights.strides[0] + line % HEIGHT * weights.strides[1] +
               tap % WIDTH * weights.strides[2];
    }
};
