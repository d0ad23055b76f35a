// A concat in one pass: a vector map over the output, with this for its input.
#pragma once
#include "schedules/pointwise/vector_map.cuh"

// Each row of the output is a row of every piece, end to end. Spare pieces start at the row's end.
template <class T, int WIDTH, int PIECES> struct alignas(8) JoinedInput {
    struct alignas(8) Piece {
        const T* data;
        Index start, length;
    };
    FastDivmod row_length;
    Piece pieces[PIECES];

    struct Run {
        const T* first;
        Index length;  // elements to the end of the piece's row
    };

    DEVICE Run run_from(Index position) const {
        const Index row = row_length.quotient(position), column = position - row * row_length.value;
        u32 number = 0;
        PRAGMA_UNROLL for (u32 step = PIECES / 2; step > 0; step /= 2)
            number += pieces[number + step].start <= column ? step : 0;
        const Piece& piece = pieces[number];
        const Index within = column - piece.start;
        return {piece.data + (row * piece.length + within), piece.length - within};
    }

    template <class At> DEVICE auto load(const At& at) const {
        const Run run = run_from(at.index);
        if (WIDTH >= At::SIZE || run.length >= At::SIZE)
            return load_fragment<T, WIDTH>(at, [&](int e) { return run.first + e; });
        return load_fragment<T, WIDTH>(at, [&](int e) { return run_from(at.index + e).first; });
    }
};
