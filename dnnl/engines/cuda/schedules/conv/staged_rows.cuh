// Stages the rows of a block's strips in shared memory, several steps ahead of their use.
//
// Tensor cores want each warp to have few channels of many strips, and memory wants many channels
// of each pixel. So threads load and store in the order of `threadIdx`, and multiply in another.
#pragma once
#include "include/arch/conditional_loads.cuh"
#include "schedules/conv/strips.cuh"

// Each of four warps has a quarter of the channels of all the block's strips. Of mma's lane 4g + t,
// the strip is g if there are eight, and t if there are four.
template <int STRIPS> struct MmaOrder {
    static constexpr int LANES = WARP / STRIPS;  // of a warp, for each strip

    static DEVICE int strip() { return STRIPS == 8 ? threadIdx.x % WARP / 4 : threadIdx.x % 4; }
    static DEVICE int lane() { return STRIPS == 8 ? threadIdx.x % 4 : threadIdx.x % WARP / 4; }

    // The thread that has the same strip and channels in the order of memory.
    static DEVICE u32 thread() { return (strip() * 4 + threadIdx.x / WARP) * LANES + lane(); }

    // The first of a lane's OWN channels of data, among the block's. Two warps may share theirs.
    template <int CHANNELS, int OWN> static DEVICE int channel() {
        const int first = threadIdx.x / WARP * (CHANNELS / 4);
        return first - first % (LANES * OWN) + lane() * OWN;
    }
};

// A stage is [row][strip][column][channel], with PITCH bytes for a strip, from byte BASE on.
template <class T, int STRIPS, int CHANNELS, int COLUMNS, int OWN, int PITCH, int STAGES, int BASE>
struct alignas(8) StagedRows {
    static constexpr int AHEAD = STAGES - 1, PIXEL = CHANNELS * sizeof(T), CHUNKS = PIXEL / 16;
    static constexpr int TEAM = THREADS / STRIPS, APART = TEAM / CHUNKS;
    static constexpr int COPIES = (COLUMNS + APART - 1) / APART;
    using Row = LoadedRow<T, OWN, COLUMNS, OWN, true>;
    using Order = MmaOrder<STRIPS>;
    const T* data;
    TallImage image;
    Index channels;

    static DEVICE void commit() { cp_async_commit(); }
    static DEVICE void wait() {
        cp_async_wait_group<AHEAD - 1>();
        __syncthreads();
    }

    template <int PLANES, int HEIGHT> struct Reader {
        static constexpr int ROWS = PLANES * HEIGHT;
        const StagedRows& tensor;
        Index own;
        u32 copied = 0;  // which of the thread's chunks of a row the image has
        RowWalk<PLANES, HEIGHT> walk;

        static DEVICE int first_column() { return threadIdx.x % TEAM / CHUNKS; }

        static DEVICE u8* place(Offset step, int row, int strip) {
            const u32 stage = u32(step) % STAGES;
            return shared_at<u8>(BASE + ((stage * ROWS + row) * STRIPS + strip) * PITCH);
        }

        DEVICE Reader(const StagedRows& tensor, const Strip& strip, Index channel, Index column,
                      RowWalk<PLANES, HEIGHT> walk) : tensor(tensor), walk(walk) {
            const TallImage& image = tensor.image;
            channel += threadIdx.x % CHUNKS * (16 / sizeof(T)) - channel % CHANNELS;
            own = image.offset(strip.image, channel, column) + first_column() * image.column_step();
            PRAGMA_UNROLL for (int i = 0; i < COPIES; ++i)
                copied |= image.has_column(column, first_column() + i * APART) << i;
            if (channel >= tensor.channels) copied = 0;
        }

        DEVICE void request(Offset step) {
            if (step >= walk.stop) return;
            const TallImage& image = tensor.image;
            const StepRows rows = walk.at(image, step);
            PRAGMA_UNROLL for (int r = 0; r < ROWS; ++r) {
                const Index first = own + rows.offset + image.row_offset<HEIGHT>(r);
                const u32 mask = rows.inside >> r & 1 ? copied : 0;
                u8* const target = place(step, r, threadIdx.x / TEAM) + threadIdx.x % TEAM * 16;
                PRAGMA_UNROLL for (int i = 0; i < COPIES; ++i) {
                    if ((i + 1) * APART > COLUMNS && first_column() + i * APART >= COLUMNS) break;
                    const Offset offset = first + i * APART * image.column_step();
                    cp_async_if(mask & 1u << i, target + i * APART * PIXEL, tensor.data + offset);
                }
            }
        }

        DEVICE Vec<Row, ROWS> rows(Offset step) const {
            const int channel = Order::template channel<CHANNELS, OWN>();
            return generated<ROWS>([&](int r) {
                const u8* const first = place(step, r, Order::strip()) + channel * sizeof(T);
                Row row;
                PRAGMA_UNROLL for (int j = 0; j < COLUMNS; ++j)
                    row.words[j] =
                        bit_cast<Registers<Row::BYTES>>(load_word<Row::BYTES>(first + j * PIXEL));
                return row;
            });
        }

        static DEVICE bool may_have_rows() { return true; }
    };
};
