// A thread's strip: a few columns and channels, down which it walks a row at a time.
//
// The images lie end to end, as one tall image in which neighbours share their rows of padding. So
// do the planes of a volume, and the rows of each residue of a dilation. A warp takes any range of
// steps down it.
#pragma once
#include "schedules/conv/factors.cuh"

// A window whose sizes are compiled in, as in the IR. Indices count from the strip's first.
template <int TAP_COUNT, int UPSAMPLING, int DOWNSAMPLING, int PADDING> struct alignas(8) Filter {
    static constexpr int TAPS = TAP_COUNT, UP = UPSAMPLING, DOWN = DOWNSAMPLING;

    // Negative if the two do not meet.
    static constexpr DEVICE int tap(int source, int result) {
        const int phase = source * UP - result * DOWN + PADDING;
        return phase < TAPS ? phase : -1;
    }
    static constexpr DEVICE int source(int tap, int result) {
        const int scaled = tap + result * DOWN - PADDING;
        return scaled % UP == 0 ? scaled / UP : -1;
    }
};

// A step takes DOWN rows of data in each plane, and finishes UP rows of results. Those rows have a
// part in the results of LAG more steps, so SLOTS rows of results are open at once.
template <int PLANE_COUNT, int COLUMN_COUNT, class Down, class Across> struct alignas(8) Stencil {
    static constexpr int PLANES = PLANE_COUNT, COLUMNS = COLUMN_COUNT;
    static constexpr int UP = Down::UP, DOWN = Down::DOWN;
    static constexpr int LAG = (Down::TAPS - 1) / (UP * DOWN), SLOTS = (LAG + 1) * UP;
    static constexpr int ROWS = PLANES * DOWN, HEIGHT = Down::TAPS, WIDTH = Across::TAPS;
    static constexpr int TAPS = PLANES * HEIGHT * WIDTH;
    Down down;
    Across across;

    // The column of data at a tap of a column of results, or a negative number.
    static constexpr DEVICE int source(int tap, int column) {
        return Across::source(tap % WIDTH, column);
    }

    // Calls visit(slot, row of data, tap) for all that a step joins.
    template <class Visit> static DEVICE void for_each(Visit visit) {
        PRAGMA_UNROLL for (int slot = 0; slot < SLOTS; ++slot) {
            PRAGMA_UNROLL for (int row = 0; row < ROWS; ++row) {
                const int y = Down::tap(row % DOWN, slot);
                PRAGMA_UNROLL for (int x = 0; x < WIDTH; ++x)
                    if (y >= 0) visit(slot, row, (row / DOWN * HEIGHT + y) * WIDTH + x);
            }
        }
    }
};

struct Strip {
    Index range, first;  // the number of its range of steps, and the first of them
    Offset steps;
    Index channel, source_channel, column, source_column;
    Index part;  // its number among the strips of its channels and range
    bool is_valid;
};

// A lane's number within its range has a digit for each axis, which moves its strip.
struct alignas(8) Strips {
    struct alignas(8) {
        FastDivmod extent;
        Index channel, source_channel, column, source_column, part;
    } axes[6];
    FastDivmod warps;  // of a range
    Index channels, first_source_column, range_steps, steps;

    DEVICE Strip of_thread() const {
        // The shuffle tells the compiler that a warp's lanes agree, on this and on all the rows.
        const u32 own_warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        const Index warp = Index(blockIdx.x) * (THREADS / WARP) + own_warp;
        const Index range = warps.quotient(warp), first = range * range_steps;
        const Offset count = smaller<Offset>(range_steps, steps - first);
        Strip own = {range, first, count, 0, 0, 0, first_source_column, 0, false};
        Index rest = warps.remainder(warp) * WARP + threadIdx.x % WARP;
        PRAGMA_UNROLL for (const auto& axis : axes) {
            const Index digit = next_digit(rest, axis.extent);
            own.channel += digit * axis.channel;
            own.source_channel += digit * axis.source_channel;
            own.column += digit * axis.column;
            own.source_column += digit * axis.source_column;
            own.part += digit * axis.part;
        }
        own.is_valid = rest == 0 && own.channel < channels;
        return own;
    }
};

// Where a tensor's rows lie in the tall image. Each image takes `period` steps, and `lead` empty
// ones come first, so that no step has a negative number.
struct alignas(8) TallImage {
    struct alignas(8) Axis { Index extent, first, step, spacing, stride; };
    FastDivmod period, residues, planes_per_image;
    Axis planes, rows, columns;
    Index start, lead, images, residue_rows, image_stride, channel_stride;

    struct Cursor { Index image, steps_left, plane, row, offset; };

    DEVICE Cursor at(Index step) const {
        const Index within = period.remainder(start + step);
        return advanced(top_of(period.quotient(start + step) - lead), within);
    }

    DEVICE void advance(Cursor& cursor) const {
        cursor = cursor.steps_left == 1 ? top_of(cursor.image + 1) : advanced(cursor, 1);
    }

    DEVICE bool has(const Cursor& cursor, int plane, int row) const {
        return cursor.plane + plane * planes.spacing < planes.extent &&
               cursor.row + row * rows.spacing < rows.extent;
    }

    DEVICE Index offset(const Cursor& cursor, int plane, int row) const {
        return cursor.offset + plane * (planes.spacing * planes.stride) +
               row * (rows.spacing * rows.stride);
    }

    DEVICE Index offset(Index channel, Index column) const {
        return channel * channel_stride + column * columns.stride;
    }

    DEVICE Index column_step() const { return columns.spacing * columns.stride; }

    // Which of a strip's columns lie inside the image.
    template <int COUNT> DEVICE u64 inside(Index column, bool is_valid) const {
        u64 mask = 0;
        PRAGMA_UNROLL for (int j = 0; j < COUNT; ++j)
            mask |= u64(column + j * columns.spacing < columns.extent) << j;
        return is_valid ? mask : 0;
    }

    DEVICE Cursor top_of(Index image) const {
        Index rest = image;
        const Index row = rows.first + next_digit(rest, residues) * residue_rows;
        const Index plane = planes.first + next_digit(rest, planes_per_image) * planes.step;
        const Index offset = rest * image_stride + plane * planes.stride + row * rows.stride;
        constexpr Index OUTSIDE = ~(~Index(0) >> 1);
        return {image, period.value, image < images ? plane : OUTSIDE, row, offset};
    }

    DEVICE Cursor advanced(const Cursor& from, Index steps) const {
        return {from.image, from.steps_left - steps, from.plane, from.row + steps * rows.step,
                from.offset + steps * (rows.step * rows.stride)};
    }
};

template <class Stencil, class Weights> DEVICE Index tap_offset(const Weights& weights, int tap) {
    const int row = tap / Stencil::WIDTH;
    return row / Stencil::HEIGHT * weights.strides[0] + row % Stencil::HEIGHT * weights.strides[1] +
           tap % Stencil::WIDTH * weights.strides[2];
}
