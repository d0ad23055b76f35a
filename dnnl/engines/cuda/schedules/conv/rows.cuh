// A few columns and channels of one row of an image, in a thread's registers.
#pragma once
#include "include/arch/conditional_loads.cuh"
#include "schedules/conv/factors.cuh"

// Which of COUNT evenly spaced indices lie below an extent.
template <int COUNT> DEVICE u64 inside(Index first, Index spacing, Index extent) {
    u64 mask = 0;
    PRAGMA_UNROLL for (int j = 0; j < COUNT; ++j) mask |= u64(first + j * spacing < extent) << j;
    return mask;
}

// A row as it was loaded, in words of WIDTH channels, or else of WIDTH columns.
template <class T, int CHANNELS, int COLUMNS, int WIDTH, bool CHANNELS_LAST> struct LoadedRow {
    static constexpr int BYTES = WIDTH * sizeof(T), SPAN = COLUMNS;
    Vec<u32, (BYTES + 3) / 4> words[CHANNELS * COLUMNS / WIDTH];

    static constexpr DEVICE int number(int column, int channel) {
        return CHANNELS_LAST ? column * CHANNELS + channel : channel * COLUMNS + column;
    }

    // The register that holds a 16-bit element.
    DEVICE u32 pair(int column, int channel) const {
        return words[number(column, channel) / WIDTH][number(column, channel) % WIDTH / 2];
    }

    template <class Acc> DEVICE Acc as(int column, int channel) const {
        const int e = number(column, channel);
        if constexpr (IS_SAME<T, bf16>) {  // the compiler would shift an upper half down and up
            const u32 bits = pair(column, channel);
            return bit_cast<f32>(e % WIDTH % 2 ? bits & 0xffff0000 : bits << 16);
        } else {
            using Elements = Vec<T, sizeof(words[0]) / sizeof(T)>;
            return convert<Acc>(bit_cast<Elements>(words[e / WIDTH])[e % WIDTH]);
        }
    }

    // As [column][channel].
    template <class Acc> DEVICE auto widened() const {
        return generated<COLUMNS * CHANNELS>(
            [&](int e) { return as<Acc>(e / CHANNELS, e % CHANNELS); });
    }
};

// Loads a row from global memory. DENSE says that its columns are neighbours there.
template <class T, int CHANNELS, int COLUMNS, int WIDTH, bool ALONG_CHANNELS, bool DENSE>
struct alignas(8) RowLoader {
    static constexpr bool CHANNELS_LAST = ALONG_CHANNELS;
    using Type = T;
    using Row = LoadedRow<T, CHANNELS, COLUMNS, WIDTH, CHANNELS_LAST>;

    // The columns that are not in the mask are zeros.
    static DEVICE Row load(const T* data, Index first, Index channel_step, Index column_step,
                           u64 mask) {
        Row row;
        PRAGMA_UNROLL for (int e = 0; e < CHANNELS * COLUMNS; e += WIDTH) {
            const int column = CHANNELS_LAST ? e / CHANNELS : e % COLUMNS;
            const int channel = CHANNELS_LAST ? e % CHANNELS : e / COLUMNS;
            const Index line = first + (CHANNELS_LAST ? 0 : channel * channel_step) +
                               (DENSE ? 0 : column * column_step);
            const int further = CHANNELS_LAST ? channel : DENSE * column;
            const u32 is_inside = u32(mask >> column / 32 * 32) & 1u << column % 32;
            row.words[e / WIDTH] = load_if<Row::BYTES>(is_inside, data + Offset(line) + further);
        }
        return row;
    }
};
