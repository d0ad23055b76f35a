// Any convolution or its transpose. A thread takes a few columns of a vector of channels.
#pragma once
#include "schedules/conv/direct_sums.cuh"
#include "schedules/conv/epilogue.cuh"

// Threads count through `lanes` vectors of channels, then the pixels, then the other channels. So
// a block shares few weights.
template <class Sums, class Epilogue> struct alignas(8) ConvGeneric {
    Sums sums;
    Epilogue epilogue;
    FastDivmod lanes, phases, strips, height, depth, images;
    Index threads, width, channels;

    DEVICE void run() const {
        Index rest = Index(blockIdx.x) * THREADS + threadIdx.x;
        if (rest >= threads) return;
        const Index lane = next_digit(rest, lanes), phase = next_digit(rest, phases);
        const Index column = phase + next_digit(rest, strips) * Sums::COLUMNS * sums.columns.up;
        const Index row = next_digit(rest, height), plane = next_digit(rest, depth);
        const Index image = next_digit(rest, images);
        const Index channel = (rest * lanes.value + lane) * Sums::VEC;
        auto own = sums.of(image, plane, row, column, channel);

        // The sums move up through the registers, so that the functor is compiled for one column.
        const Index first = ((image * depth.value + plane) * height.value + row) * width;
        const Index stop = smaller(column + Sums::COLUMNS * sums.columns.up, width);
        PRAGMA_NO_UNROLL for (Index x = column; x < stop; x += sums.columns.up) {
            epilogue.finish((first + x) * channels + channel, own[0]);
            PRAGMA_UNROLL for (int j = 1; j < Sums::COLUMNS; ++j) own[j - 1] = own[j];
        }
    }
};
