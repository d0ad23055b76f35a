// Loads a strip's rows into registers, a step ahead of their use.
#pragma once
#include "include/arch/strided_loads.cuh"
#include "schedules/conv/strips.cuh"

// Accesses of WIDTH elements lie along the channels, or else along the columns. DENSE says that
// those are neighbours in memory.
template <class T, int CHANNELS, int COLUMNS, int WIDTH, bool CHANNELS_LAST, bool DENSE>
struct alignas(8) StripRows {
    static constexpr int BYTES = WIDTH * sizeof(T), WORDS = CHANNELS * COLUMNS / WIDTH;
    const T* data;
    TallImage image;

    struct Row {
        Registers<BYTES> words[WORDS];

        static constexpr DEVICE int number(int column, int channel) {
            return CHANNELS_LAST ? column * CHANNELS + channel : channel * COLUMNS + column;
        }
        DEVICE T at(int column, int channel) const {
            const int e = number(column, channel);
            return bit_cast<Vec<T, sizeof(words[0]) / sizeof(T)>>(words[e / WIDTH])[e % WIDTH];
        }
        // The register that holds a 16-bit element.
        DEVICE u32 pair(int column, int channel) const {
            return words[number(column, channel) / WIDTH][number(column, channel) % WIDTH / 2];
        }
        template <class Acc> DEVICE Acc as(int column, int channel) const {
            if constexpr (IS_SAME<T, bf16>) {  // the compiler shifts an upper half down and up again
                const u32 bits = pair(column, channel);
                return bit_cast<f32>(number(column, channel) % WIDTH % 2 ? bits & 0xffff0000 : bits << 16);
            } else {
                return convert<Acc>(at(column, channel));
            }
        }
    };

    template <int PLANES, int HEIGHT> struct Reader {
        const StripRows& tensor;
        Index own;
        u64 inside;
        TallImage::Cursor cursor;
        Vec<Row, PLANES * HEIGHT> rows = {};  // columns outside the image stay zero
        bool has_any = false;

        // Starts to load the next step's rows, or else makes them zeros.
        DEVICE void load(bool is_wanted) {
            const TallImage& image = tensor.image;
            has_any = false;
            PRAGMA_UNROLL for (int r = 0; r < PLANES * HEIGHT; ++r) {
                if (is_wanted && image.has(cursor, r / HEIGHT, r % HEIGHT)) {
                    load(rows[r], tensor.data + Offset(own + image.offset(cursor, r / HEIGHT, r % HEIGHT)));
                    has_any = true;
                } else {
                    rows[r] = {};
                }
            }
            image.advance(cursor);
        }

        DEVICE void load(Row& row, const T* first) const {
            const TallImage& image = tensor.image;
            PRAGMA_UNROLL for (int e = 0; e < CHANNELS * COLUMNS; e += WIDTH) {
                const int column = CHANNELS_LAST ? e / CHANNELS : e % COLUMNS;
                const int channel = CHANNELS_LAST ? e % CHANNELS : e / COLUMNS;
                const T* line = first;
                if (!CHANNELS_LAST && channel) line = stepped(line, image.channel_stride, channel);
                if (!DENSE && column) line = stepped(line, image.column_step(), column);
                const u32 is_inside = u32(inside >> column / 32 * 32) & 1u << column % 32;
                load_if<BYTES>(is_inside, row.words[e / WIDTH], line + (CHANNELS_LAST ? channel : DENSE * column));
            }
        }
    };

    // Brings the rows of a later step into L2. A lane names a sector or two, of one of the OWN
    // columns from FIRST on, and the lanes that share its sectors name the others.
    template <int PLANES, int HEIGHT, int FIRST, int OWN> struct Prefetcher {
        static constexpr int COUNT = (OWN * CHANNELS * sizeof(T) + 31) / 32;
        const StripRows& tensor;
        Index own[COUNT];
        TallImage::Cursor cursor;

        DEVICE Prefetcher(const StripRows& tensor, Index first, u64 inside, Index step)
            : tensor(tensor), cursor(tensor.image.at(step)) {
            PRAGMA_UNROLL for (int i = 0; i < COUNT; ++i) {
                const int e = i * 32 / sizeof(T);
                const int column = FIRST + (CHANNELS_LAST ? threadIdx.x * COUNT + i : e) % OWN;
                const Index channel = CHANNELS_LAST ? 0 : e / OWN * tensor.image.channel_stride;
                own[i] = inside >> column & 1 ? first + column * tensor.image.column_step() + channel : 0;
            }
        }

        DEVICE void next() {
            const TallImage& image = tensor.image;
            PRAGMA_UNROLL for (int r = 0; r < HEIGHT; ++r) {
                if (!image.has(cursor, PLANES - 1, r)) continue;
                PRAGMA_UNROLL for (Index first : own)
                    prefetch(tensor.data + Offset(first + image.offset(cursor, PLANES - 1, r)));
            }
            image.advance(cursor);
        }
    };

    template <int PLANES, int HEIGHT>
    DEVICE Reader<PLANES, HEIGHT> reader(Index channel, Index column, bool is_valid,
                                         Index step) const {
        return {*this, image.offset(channel, column), image.inside<COLUMNS>(column, is_valid),
                image.at(step)};
    }
};
