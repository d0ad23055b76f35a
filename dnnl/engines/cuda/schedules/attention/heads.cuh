// Attention's tensors and masks, as a block sees them: the rows that belong to one head of keys.
#pragma once
#include "include/arch/math.cuh"
#include "include/arch/memory.cuh"
#include "include/convert.cuh"
#include "include/indexing.cuh"

// `head` is the keys'. `row` and `column` are where the block's results start.
struct Tile {
    Index number, split, batch, head, row, column;
};

// The last rows come first, since in a causal problem they have the most keys.
template <int TILE_ROWS, int TILE_COLUMNS, bool IS_REVERSED> struct alignas(8) Tiles {
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS;
    FastDivmod splits, across, down, heads;

    DEVICE Tile of_block(Index block) const {
        const Index number = splits.quotient(block), strip = across.quotient(number);
        const Index head = down.quotient(strip), row = down.remainder(strip);
        return {number, splits.remainder(block), heads.quotient(head), heads.remainder(head),
                (IS_REVERSED ? down.value - 1 - row : row) * ROWS,
                across.remainder(number) * COLUMNS};
    }
};

// Four neighbours in a row, which move together.
template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad : Vec<T, 4> {};

// If IS_GROUPED, row r is query r / group of the head r % group among those that share the keys.
// If IS_ALIGNED, rows are dense and start on 16 bytes.
template <class T, bool IS_GROUPED, bool IS_ALIGNED> struct alignas(8) Heads {
    using Type = T;
    static constexpr bool ALIGNED = IS_ALIGNED;
    T* data;
    Index rows, columns, batch_stride, head_stride, row_stride, column_stride;
    FastDivmod group;

    DEVICE T* row(const Tile& tile, Index row) const {
        const Index head = IS_GROUPED ? tile.head * group.value + group.remainder(row) : tile.head;
        const Index own = IS_GROUPED ? group.quotient(row) : row;
        return data + Offset(tile.batch * batch_stride + head * head_stride + own * row_stride);
    }

    DEVICE T& at(T* row, Index column) const {
        return row[Offset(ALIGNED ? column : column * column_stride)];
    }

    // Those of the four that lie within the row.
    template <class Acc> DEVICE void store(T* row, Index column, const Vec<Acc, 4>& values) const {
        Quad<T> quad;
        PRAGMA_UNROLL for (int e = 0; e < 4; ++e) quad[e] = convert<T>(values[e]);
        if (ALIGNED && column + 4 <= columns) {
            *reinterpret_cast<Quad<T>*>(row + column) = quad;
            return;
        }
        PRAGMA_UNROLL for (int e = 0; e < 4; ++e)
            if (column + e < columns) at(row, column + e) = quad[e];
    }
};

// Stands for a tensor that the problem does not have.
struct alignas(8) Absent {
    using Type = u8;
    DEVICE u8* row(const Tile&, Index) const { return nullptr; }
    DEVICE u8 at(u8*, Index) const { return 1; }
};

template <class Acc> DEVICE Acc hidden() { return bit_cast<f32>(0xff800000u); }

// What to subtract from a row's scores. It keeps -inf - -inf out of a row that sees nothing.
template <class Acc> DEVICE Acc offset_of(Acc max) { return max == hidden<Acc>() ? 0 : max; }

// Turns products into scores. Query q sees the keys up to q + diagonal that its mask keeps.
template <class Type, class Mask> struct alignas(8) Scores {
    using Acc = Type;
    using Entry = typename Mask::Type;
    static constexpr bool HAS_MASK = !IS_SAME<Mask, Absent>, ADDS_MASK = !IS_SAME<Entry, u8>;
    FastDivmod group;
    Index rows, keys, diagonal;
    Acc scale;
    Mask mask;

    struct Row {
        Entry* mask;
        Index stop;  // it sees no key from here on
    };

    DEVICE Index stop(Index row) const {
        return smaller<Index>(larger<Offset>(group.quotient(row) + diagonal + 1, 0), keys);
    }

    // The first that sees a key, or `rows`.
    DEVICE Index first_row(Index key) const {
        const Index query = larger<Offset>(key - diagonal, 0);
        return smaller(query, group.quotient(rows)) * group.value;
    }

    DEVICE Row row(const Tile& tile, Index row) const {
        return {mask.row(tile, row), row < rows ? stop(row) : 0};
    }

    DEVICE Entry entry(const Row& row, Index key) const {
        return !HAS_MASK || key < row.stop ? mask.at(row.mask, key) : Entry{};
    }

    // For a key before the row's stop.
    static DEVICE Acc masked(Acc scaled, Entry entry) {
        if constexpr (ADDS_MASK) return scaled + convert<Acc>(entry);
        else return entry ? scaled : hidden<Acc>();
    }

    DEVICE Acc operator()(Acc product, const Row& row, Index key) const {
        const Acc score = masked(product * scale, entry(row, key));
        return key < row.stop ? score : hidden<Acc>();
    }
};
