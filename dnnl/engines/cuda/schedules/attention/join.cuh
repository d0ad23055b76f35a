// The end of a forward kernel: joins the results for several ranges of keys, and stores them.
#pragma once
#include "include/ticket.cuh"
#include "schedules/attention/heads.cuh"

// For some keys: the largest score, and the sums of exp(score - max), alone and times four values.
template <class Acc> struct alignas(8) Partial {
    Acc max, sum;
    Vec<Acc, 4> total;

    static DEVICE Partial none() { return {hidden<Acc>(), 0, {}}; }

    template <int N> DEVICE void add(const Vec<Partial, N>& others) {
        Acc top = max;
        PRAGMA_UNROLL for (int i = 0; i < N; ++i) top = larger(top, others[i].max);
        const Acc offset = offset_of(top), own = quick_exp(max - offset);
        max = top;
        sum *= own;
        PRAGMA_UNROLL for (int e = 0; e < 4; ++e) total[e] *= own;
        PRAGMA_UNROLL for (int i = 0; i < N; ++i) {
            const Acc weight = quick_exp(others[i].max - offset);
            sum += weight * others[i].sum;
            PRAGMA_UNROLL for (int e = 0; e < 4; ++e) total[e] += weight * others[i].total[e];
        }
    }
};

// The blocks of a tile each take `split_keys` keys. The last of each FAN_IN to finish joins their
// partials in a fixed order, so none waits, and the result does not depend on timing.
template <int FAN_IN, class Tiles, class Dst, class Lse> struct alignas(8) Join {
    using Acc = typename Lse::Type;
    static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS, QUADS = COLUMNS / 4;
    static_assert(ROWS <= THREADS);
    Partial<Acc>* partials;
    u32* tickets;
    Index split_keys;
    Tiles tiles;
    Dst dst;
    Lse lse;  // null in inference

    struct Range { Index start, stop; };

    // The block's keys that some row of its tile sees.
    template <class Scores> DEVICE Range keys_of(const Tile& tile, const Scores& scores) const {
        const Index start = tile.split * split_keys, last = smaller(tile.row + ROWS, dst.rows) - 1;
        return {start, smaller(start + split_keys, scores.stop(last))};
    }

    // Where a kernel leaves a row: its totals, then its max and its sum.
    static DEVICE Acc* staged(u32 row) { return shared_at<Acc>(row * (COLUMNS + 8) * sizeof(Acc)); }

    static DEVICE Partial<Acc> read(u32 row, u32 quad) {
        const Acc* const own = staged(row);
        return {own[COLUMNS], own[COLUMNS + 1], reinterpret_cast<const Quad<Acc>*>(own)[quad]};
    }

    static DEVICE Vec<Acc, 4> means(const Partial<Acc>& whole) {
        const Acc factor = reciprocal(whole.sum);
        return elementwise<4>([&](Acc x) { return whole.sum == 0 ? 0 : x * factor; }, whole.total);
    }

    DEVICE void store_lse(const Tile& tile, u32 row, const Partial<Acc>& whole) const {
        if (lse.data && tile.column == 0)
            *lse.row(tile, tile.row + row) = whole.max + log(whole.sum);
    }

    DEVICE void store(const Tile& tile, u32 slot, const Partial<Acc>& whole) const {
        const u32 row = slot / QUADS, quad = slot % QUADS;
        dst.store(dst.row(tile, tile.row + row), tile.column + 4 * quad, means(whole));
        if (quad == 0) store_lse(tile, row, whole);
    }

    // With nothing to join, a thread takes several quads of a row, and finds its address once.
    DEVICE void store_rows(const Tile& tile, u32 rows) const {
        PRAGMA_NO_UNROLL for (u32 row = threadIdx.x / 4; row < rows; row += THREADS / 4) {
            auto* const target = dst.row(tile, tile.row + row);
            _Pragma("unroll 2") for (u32 quad = threadIdx.x % 4; quad < QUADS; quad += 4)
                dst.store(target, tile.column + 4 * quad, means(read(row, quad)));
        }
        if (threadIdx.x < rows) store_lse(tile, threadIdx.x, read(threadIdx.x, 0));
    }

    // Every thread must call this, after a barrier. Each row has been staged COPIES times, ROWS
    // apart, for different keys. A thread has the registers for LOADS partials in flight.
    template <int COPIES, int LOADS> DEVICE void finish(const Tile& tile) const {
        const u32 splits = tiles.splits.value, room = smaller<Index>(dst.rows, ROWS) * QUADS;
        const u32 slots = smaller<Index>(dst.rows - tile.row, ROWS) * QUADS;
        if (COPIES == 1 && splits == 1) return store_rows(tile, slots / QUADS);
        Partial<Acc>* const first = partials + u64(tile.number * splits) * room;
        for (u32 slot = threadIdx.x; slot < slots; slot += THREADS) {
            Partial<Acc> part = read(slot / QUADS, slot % QUADS);
            if constexpr (COPIES > 1) {
                const auto copy = [&](int i) {
                    return read((i + 1) * ROWS + slot / QUADS, slot % QUADS);
                };
                part.add(generated<COPIES - 1>(copy));
            }
            if (COPIES > 1 && splits == 1) store(tile, slot, part);
            else first[tile.split * room + slot] = part;
        }
        PRAGMA_NO_UNROLL for (u32 own = tile.split, apart = 1; apart < splits; apart *= FAN_IN) {
            own -= own % (apart * FAN_IN);
            const u32 stop = smaller(own + apart * FAN_IN, splits);
            const u32 size = (stop - own + apart - 1) / apart;
            if (size == 1) continue;
            // No other group, at any level, has this split as its second.
            if (!is_last_to_arrive(tickets + tile.number * splits + own + apart, size)) return;
            PRAGMA_NO_UNROLL for (u32 slot = threadIdx.x; slot < slots; slot += THREADS) {
                Partial<Acc> part = Partial<Acc>::none();
                PRAGMA_NO_UNROLL for (u32 next = own; next < stop; next += LOADS * apart)
                    part.add(generated<LOADS>([&](int i) {
                        const u32 split = next + i * apart;
                        return split < stop ? first[split * room + slot] : Partial<Acc>::none();
                    }));
                if (apart * FAN_IN >= splits) store(tile, slot, part);
                else first[own * room + slot] = part;
            }
        }
    }
};
