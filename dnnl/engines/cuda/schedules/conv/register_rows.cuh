// Loads a strip's rows into registers, a step ahead of their use. No thread waits for another, and
// what neighbours share they find in L1.
#pragma once
#include "include/arch/conditional_loads.cuh"
#include "schedules/conv/strips.cuh"

// DENSE says that a strip's columns are neighbours in memory.
template <class T, int CHANNELS, int COLUMNS, int WIDTH, bool CHANNELS_LAST, bool DENSE>
struct alignas(8) RegisterRows {
    static constexpr int AHEAD = 1;
    using Row = StripRow<T, CHANNELS, COLUMNS, WIDTH, CHANNELS_LAST>;
    const T* data;
    TallImage image;

    static DEVICE void commit() {}
    static DEVICE void wait() {}

    template <int PLANES, int HEIGHT> struct Reader {
        const RegisterRows& tensor;
        Index own;
        u64 columns;
        RowWalk<PLANES, HEIGHT> walk;
        Vec<Row, PLANES * HEIGHT> loaded = {};
        u32 inside = 0;

        DEVICE Reader(const RegisterRows& tensor, const Strip& strip, Index channel, Index column,
                      RowWalk<PLANES, HEIGHT> walk)
            : tensor(tensor), own(tensor.image.offset(strip.image, channel, column)),
              columns(tensor.image.template columns_inside<COLUMNS>(column, strip.is_valid)),
              walk(walk) {}

        DEVICE void request(Offset step) {
            const StepRows rows = walk.at(tensor.image, step);
            inside = rows.inside;
            PRAGMA_UNROLL for (int r = 0; r < PLANES * HEIGHT; ++r) {
                const Index first = own + rows.offset + tensor.image.template row_offset<HEIGHT>(r);
                loaded[r] = tensor.load(first, inside >> r & 1 ? columns : 0);
            }
        }

        DEVICE const auto& rows(Offset) const { return loaded; }
        DEVICE bool may_have_rows() const { return inside; }
    };

    DEVICE Row load(Index first, u64 columns) const {
        Row row;
        PRAGMA_UNROLL for (int e = 0; e < CHANNELS * COLUMNS; e += WIDTH) {
            const int column = CHANNELS_LAST ? e / CHANNELS : e % COLUMNS;
            const int channel = CHANNELS_LAST ? e % CHANNELS : e / COLUMNS;
            const Index offset = first + (CHANNELS_LAST ? 0 : channel * image.channel_stride) +
                                 (DENSE ? 0 : column * image.column_step());
            const T* const address = data + Offset(offset) + (CHANNELS_LAST ? channel : DENSE * column);
            const u32 is_inside = u32(columns >> column / 32 * 32) & 1u << column % 32;
            row.words[e / WIDTH] = load_if<Row::BYTES>(is_inside, address);
        }
        return row;
    }
};
