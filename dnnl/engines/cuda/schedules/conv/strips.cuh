// A thread's strip: a few columns and channels, down which it walks a row at a time.
//
// The images lie end to end, as one tall image in which neighbours share their rows of padding. So
// do the planes of a volume, and the rows of each residue of a dilation. A warp takes any range of
// steps down it.
#pragma once
#include "schedules/conv/rows.cuh"

// A warp's range of steps down the tall image.
struct StepRange {
    Index number, first;
    Offset steps;
    Index first_lane;  // the number, among the range's lanes, of the block's first thread
};

struct Strip {
    Index image, channel, source_channel, column, source_column;
    Index part;  // its number among the strips of its channels and range
    bool is_valid;
};

// A lane's number has a digit for each axis, which moves its strip.
struct alignas(8) Strips {
    struct alignas(8) {
        FastDivmod extent;
        Index image, channel, source_channel, column, source_column, part;
    } axes[6];
    FastDivmod warps;  // of a range
    Index channels, first_source_column, range_steps, steps;

    DEVICE StepRange range() const {
        // The shuffle tells the compiler that a warp's lanes agree.
        const u32 own = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        Index number = Index(blockIdx.x) * (THREADS / WARP) + own;
        const Index first_lane = (next_digit(number, warps) - own) * WARP;
        const Index first = number * range_steps;
        return {number, first, smaller<Offset>(range_steps, steps - first), first_lane};
    }

    DEVICE Strip of(const StepRange& range, u32 thread) const {
        Strip own = {0, 0, 0, 0, first_source_column, 0, false};
        Index rest = range.first_lane + thread;
        PRAGMA_UNROLL for (const auto& axis : axes) {
            const Index digit = next_digit(rest, axis.extent);
            own.image += digit * axis.image;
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

// A step's rows in a tensor.
struct StepRows {
    Index offset;  // of the first
    u32 inside;  // a bit for each that the tensor has
};

// Where a tensor's rows lie in the tall image. Each image takes `period` steps, and `lead` empty
// ones come first, so that no step has a negative number. Where strips lie in several images, the
// tall image has the first of each so many.
struct alignas(8) TallImage {
    struct alignas(8) Axis { Index extent, first, step, spacing, stride; };
    FastDivmod period, residues, result_planes;
    Axis images, planes, rows, columns;
    Index start, lead, residue_rows, channel_stride;

    template <int PLANES, int HEIGHT> DEVICE StepRows at(Index step) const {
        Index rest = start + step;
        Index row = rows.first + next_digit(rest, period) * rows.step;
        rest -= lead;
        if (rest >= images.extent) return {0, 0};
        row += next_digit(rest, residues) * residue_rows;
        const Index plane = planes.first + next_digit(rest, result_planes) * planes.step;
        u32 inside = 0;
        PRAGMA_UNROLL for (int r = 0; r < PLANES * HEIGHT; ++r) {
            const bool has_plane = plane + r / HEIGHT * planes.spacing < planes.extent;
            inside |= u32(has_plane && row + r % HEIGHT * rows.spacing < rows.extent) << r;
        }
        const Index image = rest * images.step;
        return {image * images.stride + plane * planes.stride + row * rows.stride, inside};
    }

    // From the first of a step's rows.
    template <int HEIGHT> DEVICE Index row_offset(int r) const {
        return r / HEIGHT * planes.spacing * planes.stride +
               r % HEIGHT * rows.spacing * rows.stride;
    }

    DEVICE Index offset(Index image, Index channel, Index column) const {
        return image * images.stride + channel * channel_stride + column * columns.stride;
    }

    DEVICE Index column_step() const { return columns.spacing * columns.stride; }

    DEVICE bool has_column(Index first, int number) const {
        return first + number * columns.spacing < columns.extent;
    }

    template <int COUNT> DEVICE u64 columns_inside(Index first, bool is_valid) const {
        return is_valid ? inside<COUNT>(first, columns.spacing, columns.extent) : 0;
    }
};

// Finds the rows of a warp's steps, in turn. Each lane works out one of the next 32, so a step
// costs two shuffles. Before `start` and from `stop` on, there are none.
template <int PLANES, int HEIGHT> struct RowWalk {
    Index first;
    Offset start, stop;
    StepRows ahead = {};

    DEVICE StepRows at(const TallImage& image, Offset step) {
        const u32 lane = u32(step) % WARP;
        if (lane == 0) {
            const Offset own = step + Offset(threadIdx.x % WARP);
            ahead = image.at<PLANES, HEIGHT>(first + own);
            if (own < start || own >= stop) ahead.inside = 0;
        }
        return {__shfl_sync(~0u, ahead.offset, lane), __shfl_sync(~0u, ahead.inside, lane)};
    }
};
