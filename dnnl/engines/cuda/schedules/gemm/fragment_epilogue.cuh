// As PatchEpilogue, for one output of 16 bits. The functor runs on the sums where they lie, and
// every input is loaded during the mainloop. Only results pass through shared memory.
#pragma once
#include "include/arch/mma.cuh"
#include "include/arch/pairs.cuh"
#include "include/realign.cuh"
#include "schedules/gemm/patch_epilogue.cuh"
#include "schedules/gemm/tma_pipeline.cuh"

// A slot holds a patch of 16-bit elements, in TMA's swizzle.
constexpr u32 SLOT_BYTES = PATCH_ROWS * SWIZZLE_ROW;

// The 16 bytes of this number in a row that runs through several slots.
DEVICE u8* slot_chunk(u8* slots, u32 row, u32 number) {
    return slots + number / 8 * SLOT_BYTES + row * SWIZZLE_ROW + (number ^ row) % 8 * 16;
}

// An output whose rows are contiguous, but not where TMA needs them.
template <class T, class OffsetCalc> struct alignas(8) UnalignedRows {
    using Type = T;
    T* data;
    OffsetCalc offset;

    // Half a warp stores the first `length` of a row in the slots: the vectors that are aligned
    // in the output, and a lane for each element before and after those.
    template <int COLUMNS> DEVICE void store(u8* slots, u32 row, Index position, u32 length) const {
        T* const line = data + Offset(offset(position));
        const u32 rank = threadIdx.x % 16;
        const u32 head = smaller((0 - u32(reinterpret_cast<u64>(line))) % 16 / 2, length);
        const u32 vectors = (length - head) / 8, odd = rank < head ? rank : 8 * vectors + rank;
        const auto chunk = [&](u32 number) {
            return slot_chunk(slots, row, smaller<u32>(number, COLUMNS / 8 - 1));
        };
        const T element = reinterpret_cast<const T*>(chunk(odd / 8))[odd % 8];
        PRAGMA_UNROLL for (u32 first = 0; first < COLUMNS / 8; first += 16) {
            const u32 own = first + rank;
            const auto low = load_word<16>(chunk(own)), high = load_word<16>(chunk(own + 1));
            const Chunk vector = realigned(bit_cast<Chunk>(low), bit_cast<Chunk>(high), 2 * head);
            if (own < vectors) store_vec(line + head + 8 * own, bit_cast<Vec<T, 8>>(vector));
        }
        if (odd < length) line[odd] = element;
    }
};

template <class Out> constexpr bool IS_BY_TMA = true;
template <class T, class OffsetCalc> constexpr bool IS_BY_TMA<UnalignedRows<T, OffsetCalc>> = false;

// Element `number` of an array in registers.
template <int N, class At> DEVICE auto picked(u32 number, At at) {
    auto result = at(0);
    PRAGMA_UNROLL for (int i = 1; i < N; ++i)
        if (number == i) result = at(i);
    return result;
}

// The inputs `across` vary only from column to column, and those `down` from row to row. A `whole`
// one is a TmaMatrix or Nothing; results then replace it in its slots. With that or UnalignedRows
// there is a slot for each patch, and else they take turns. If it HOLDS, results wait in registers
// for `catch_up`.
template <int DOWN, int COLUMNS, int SLOTS, int UNROLL, bool HOLDS, class Sum, class Across,
          class Down, class Whole, class Functor, class Out>
struct FragmentEpilogue {
    using Acc = Sum;
    static constexpr int ACROSS = COLUMNS / PATCH_COLUMNS, PATCHES = DOWN * ACROSS;
    static constexpr u32 BYTES = SLOTS * SLOT_BYTES;
    static constexpr bool HAS_WHOLE = !IS_SAME<Whole, Nothing>, COPIES = HAS_WHOLE;
    static constexpr bool CATCHES_UP_SLOWLY = !IS_BY_TMA<Out> && !HAS_WHOLE;
    // A fence waits for stmatrix, so with a costly functor it comes after the next patch's.
    static constexpr bool LAGS = UNROLL == 1 && 1 < SLOTS && SLOTS < PATCHES;
    static_assert(HAS_WHOLE || !IS_BY_TMA<Out> ? SLOTS == PATCHES : PATCHES % SLOTS == 0);
    static_assert(!HOLDS || (UNROLL == PATCHES && IS_BY_TMA<Out> && !HAS_WHOLE));
    Index rows, columns;
    Across across;
    Down down;
    Whole whole;
    Functor functor;
    Out out;

    // Lane i holds columns 2i and 2i + 1 of each patch, and its own two rows of each strip.
    template <class Inputs> using Pair = Vec<decltype(load_all(Inputs{}, Coord<1, false>{})), 2>;
    struct Loaded {
        Pair<Across> across[ACROSS];
        Pair<Down> down[DOWN];
    };

    using Results = Vec<Vec<u32, 4>, 4>;  // of a patch, in pairs
    // It holds patches in `results`, or pairs of rows in the slots.
    struct Buffer : EpilogueBuffer {
        Corner corner;  // theirs
        Results results[HOLDS ? PATCHES : 1];
    };

    // A place outside the matrix stands for the nearest inside.
    DEVICE Index position(Index batch, Index row, Index column) const {
        return (batch * rows + smaller(row, rows - 1)) * columns + smaller(column, columns - 1);
    }

    DEVICE void prefetch() const {
        if constexpr (HAS_WHOLE) whole.map.prefetch();
        if constexpr (IS_BY_TMA<Out>) out.map.prefetch();
    }

    DEVICE Loaded load(Corner at) const {
        const u32 lane = threadIdx.x % WARP;
        Loaded loaded;
        PRAGMA_UNROLL for (int e = 0; e < 2; ++e) {
            PRAGMA_UNROLL for (int i = 0; i < ACROSS; ++i) {
                const Index column = at.column + i * PATCH_COLUMNS + 2 * lane + e;
                const Coord<1, false> coord{position(at.batch, 0, column)};
                loaded.across[i][e] = load_all(across, coord);
            }
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
                const Index row = at.row + i * STRIP_PITCH + lane / 4 + 8 * e;
                loaded.down[i][e] = load_all(down, Coord<1, false>{position(at.batch, row, 0)});
            }
        }
        return loaded;
    }

    DEVICE void start_copy(EpilogueBuffer buffer, Corner at) const {
        if constexpr (HAS_WHOLE) {
            if (elect_one()) {
                bulk_wait_read();
                buffer.full->arrive_and_expect_tx(BYTES);
                const auto place = whole.batch_place(at.batch);
                PRAGMA_UNROLL for (int p = 0; p < PATCHES; ++p) {
                    whole.box(place, at.row + p / ACROSS * STRIP_PITCH,
                              at.column + p % ACROSS * PATCH_COLUMNS)
                        .load(whole.map, buffer.bytes + p * SLOT_BYTES, *buffer.full);
                }
            }
            __syncwarp();
        }
    }

    DEVICE void finish_copy(EpilogueBuffer& buffer) const {
        if constexpr (HAS_WHOLE) buffer.full->wait_or_trap(buffer.phase++);
    }

    DEVICE void drain() const {
        if constexpr (IS_BY_TMA<Out>)
            if (elect_one()) bulk_wait_read();
    }

    template <bool DEFERS = false>
    DEVICE void store(const Vec<Acc, 4> (&sums)[PATCHES * PATCH_FRAGMENTS], const Loaded& loaded,
                      Buffer& buffer, Corner at) const {
        buffer.corner = at;
        _Pragma("unroll UNROLL") for (u32 p = 0; p < PATCHES; ++p) {
            Acc own[PATCH_FRAGMENTS][4];
            PRAGMA_UNROLL for (u32 i = 0; i < PATCHES; ++i) {
                if (i != p) continue;
                memcpy(own, sums + i * PATCH_FRAGMENTS, sizeof own);
                // This keeps the branch, whose moves are fewer than selections from all patches.
                if constexpr (UNROLL == 1) wgmma_pin(own[0]);
            }
            const auto of_columns =
                picked<ACROSS>(p % ACROSS, [&](int i) { return loaded.across[i]; });
            const auto of_rows = picked<DOWN>(p / ACROSS, [&](int i) { return loaded.down[i]; });
            const Results results = evaluated(own, of_columns, of_rows, slot_of(buffer, p));
            if constexpr (HOLDS) {
                buffer.results[p] = results;
            } else {
                if constexpr (LAGS)
                    if (p > 0) send(buffer, p - 1, 1);
                if constexpr (IS_BY_TMA<Out> && !HAS_WHOLE) await_slot(p);
                stage(results, slot_of(buffer, p));
                if constexpr (SLOTS < PATCHES && !LAGS) send(buffer, p, 1);
            }
        }
        if constexpr (HOLDS) {
            buffer.held = PATCHES;
        } else if constexpr (!IS_BY_TMA<Out>) {
            buffer.held = DOWN * PATCH_ROWS / 2;
            __syncwarp();
            if constexpr (!DEFERS || HAS_WHOLE) store_rows(buffer, 0);
        } else if constexpr (SLOTS == PATCHES) {
            send(buffer, 0, PATCHES);
        } else if constexpr (LAGS) {
            send(buffer, PATCHES - 1, 1);
        }
    }

    static DEVICE u8* slot_of(const Buffer& buffer, u32 patch) {
        return buffer.bytes + patch % SLOTS * SLOT_BYTES;
    }

    // Where every patch has its own, the first waits for all.
    static DEVICE void await_slot(u32 patch) {
        if (SLOTS == PATCHES && patch > 0) return;
        if (elect_one()) bulk_wait_read<SLOTS < PATCHES ? SLOTS - 1 : 0>();
        __syncwarp();
    }

    static DEVICE void stage(const Results& results, u8* slot) {
        PRAGMA_UNROLL for (int i = 0; i < 4; ++i) stmatrix(own_row(slot, i), results[i].data);
    }

    // Has TMA store so many patches from their slots.
    DEVICE void send(const Buffer& buffer, u32 first, u32 count) const {
        const Corner at = buffer.corner;
        fence_proxy_async();
        __syncwarp();
        if (!elect_one()) return;
        PRAGMA_UNROLL for (u32 i = 0, p = first; i < count; ++i, ++p)
            out.store(slot_of(buffer, p), out.batch_place(at.batch),
                      at.row + p / ACROSS * STRIP_PITCH, at.column + p % ACROSS * PATCH_COLUMNS);
        bulk_commit();
    }

    // Where this lane points ldmatrix and stmatrix, for the i-th 16 columns of a slot.
    static DEVICE u8* own_row(u8* slot, int i) {
        return slot_chunk(slot, threadIdx.x % 16, 2 * i + threadIdx.x % WARP / 16);
    }

    DEVICE Results evaluated(const Acc (&sums)[PATCH_FRAGMENTS][4], const Pair<Across>& held,
                             const Pair<Down>& of_rows, u8* slot) const {
        Results results;
        PRAGMA_UNROLL for (int j = 0; j < PATCH_FRAGMENTS; ++j) {
            if constexpr (HAS_WHOLE)
                if (j % 2 == 0) ldmatrix<4, false>(results[j / 2].data, own_row(slot, j / 2));
            const Pair<Across> of_columns = of_lane(held, 4 * j + threadIdx.x % 4);
            PRAGMA_UNROLL for (int half = 0; half < 2; ++half) {
                u32& pair = results[j / 2][j % 2 * 2 + half];
                const auto result = [&](int e) {
                    const Vec<Acc, 1> sum{sums[j][2 * half + e]};
                    if constexpr (HAS_WHOLE) {
                        const Vec<typename Whole::Type, 1> x{u16(pair >> 16 * e)};
                        return evaluate<1>(functor, of_columns[e], of_rows[half], x, sum)[0];
                    } else {
                        return evaluate<1>(functor, of_columns[e], of_rows[half], sum)[0];
                    }
                };
                pair = rounded_pair<typename Out::Type>(result(0), result(1));
            }
        }
        return results;
    }

    static DEVICE Pair<Across> of_lane(Pair<Across> held, u32 lane) {
        if constexpr (ARITY<Across> > 0) {
            u32 words[(sizeof held + 3) / 4] = {};
            memcpy(words, &held, sizeof held);
            PRAGMA_UNROLL for (u32& word : words) word = __shfl_sync(~0u, word, lane);
            memcpy(&held, words, sizeof held);
        }
        return held;
    }

    DEVICE void catch_up(Buffer& buffer, u32 calls) const {
        if (!buffer.held) return;
        if constexpr (HOLDS) store_patches(buffer, smaller(buffer.held, calls) - 1);
        if constexpr (CATCHES_UP_SLOWLY) store_rows(buffer, smaller(buffer.held, calls) - 1);
    }

    // These two go on until only so many are `left`.
    DEVICE void store_patches(Buffer& buffer, u32 left) const {
        PRAGMA_NO_UNROLL do {
            const u32 p = PATCHES - buffer.held--;
            await_slot(p);
            PRAGMA_UNROLL for (u32 i = 0; i < PATCHES; ++i)
                if (i == p) stage(buffer.results[i], slot_of(buffer, i));
            send(buffer, p, 1);
        } while (buffer.held > left);
    }

    DEVICE void store_rows(Buffer& buffer, u32 left) const {
        const Corner at = buffer.corner;
        const u32 length = smaller<Index>(columns - at.column, COLUMNS);
        PRAGMA_NO_UNROLL do {
            const u32 i = 2 * --buffer.held + threadIdx.x % WARP / 16, strip = i / PATCH_ROWS;
            const Index row = at.row + strip * STRIP_PITCH + i % PATCH_ROWS;
            u8* const slots = buffer.bytes + strip * ACROSS * SLOT_BYTES;
            out.template store<COLUMNS>(slots, i % PATCH_ROWS, position(at.batch, row, at.column),
                                        row < rows ? length : 0);
        } while (buffer.held > left);
        __syncwarp();
    }
};
