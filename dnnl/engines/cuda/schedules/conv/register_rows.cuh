// Loads a strip's rows into registers, a step ahead of their use. No thread waits for another, and
// what neighbours share they find in L1.
#pragma once
#include "schedules/conv/strips.cuh"

template <class Loader> struct alignas(8) RegisterRows {
    static constexpr int AHEAD = 1;
    using Row = typename Loader::Row;
    Loader loader;
    const typename Loader::Type* data;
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
              columns(tensor.image.template columns_inside<Row::SPAN>(column, strip.is_valid)),
              walk(walk) {}

        DEVICE void request(Offset step) {
            const StepRows rows = walk.at(tensor.image, step);
            inside = rows.inside;
            PRAGMA_UNROLL for (int r = 0; r < PLANES * HEIGHT; ++r) {
                const Index first = own + rows.offset + tensor.image.template row_offset<HEIGHT>(r);
                loaded[r] = Loader::load(tensor.data, first, tensor.image.channel_stride,
                                         tensor.image.column_step(), inside >> r & 1 ? columns : 0);
            }
        }

        DEVICE const auto& rows(Offset) const { return loaded; }
        DEVICE bool may_have_rows() const { return inside; }
    };
};
