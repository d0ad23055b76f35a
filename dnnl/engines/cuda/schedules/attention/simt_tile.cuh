// Attention's two kinds of product on ordinary cores, for tensors of any types and strides.
//
// A block has ROWS rows of its own, and takes the other side's rows 64 at a time. Heads pass
// through shared memory 64 columns at a time, so they may have any size. A load is not overlapped
// with the block's own arithmetic: the multiprocessor's other blocks cover it.
#pragma once
#include "schedules/attention/heads.cuh"

template <class Acc, int ROWS> struct SimtTile {
    // A row belongs to LANES threads. The pitch puts neighbouring rows in different banks.
    static constexpr int SIDE = 64, LANES = SIDE / 4, PITCH = SIDE + 4;
    static constexpr int APART = THREADS / LANES, DOWN = ROWS / APART;
    // Element e of [i] is for own_row(i), and for other_row(e) or the column own_column() + e.
    using Fragment = Vec<Vec<Acc, 4>, DOWN>;

    // A warp's two rows take its lanes in turn. Shared memory serves a read of 16 bytes in half
    // the time where near neighbours share its address, which then holds for both factors.
    static DEVICE u32 own_row(int i) {
        return threadIdx.x / WARP * 2 + threadIdx.x % 2 + i * APART;
    }
    static DEVICE u32 other_row(int e) { return threadIdx.x / 2 % LANES + e * LANES; }
    static DEVICE u32 own_column() { return other_row(0) * 4; }

    // Every thread of a row gets the result.
    template <class Combine> static DEVICE Acc along_row(Acc x, Combine combine) {
        PRAGMA_UNROLL for (int apart = 2; apart < WARP; apart *= 2)
            x = combine(x, __shfl_xor_sync(~0u, x, apart));
        return x;
    }

    static DEVICE Quad<Acc>& left(u32 row, u32 column) {
        return *shared_at<Quad<Acc>>((row * PITCH + column) * sizeof(Acc));
    }
    static DEVICE Quad<Acc>& right(u32 row, u32 column) { return left(ROWS + row, column); }

    // COUNT rows from `first` on, with zeros outside the tensor.
    template <int COUNT, class Tensor>
    static DEVICE void stage(u32 place, const Tensor& tensor, const Tile& tile, Index first,
                             Index column) {
        using T = typename Tensor::Type;
        constexpr bool COPIES = Tensor::ALIGNED && IS_SAME<T, Acc>;
        const u32 line = threadIdx.x / LANES, start = threadIdx.x % LANES * 4;
        first += line, place += line, column += start;
        if constexpr (COPIES) {
            if (first + COUNT - APART < tensor.rows && column + 4 <= tensor.columns) {
                PRAGMA_UNROLL for (int i = 0; i < COUNT / APART; ++i) {
                    const T* const source = tensor.row(tile, first + i * APART) + column;
                    Acc* const target = left(place + i * APART, start).data;
                    PRAGMA_UNROLL for (int e = 0; e < 4; e += 16 / sizeof(T))
                        cp_async<16 / sizeof(T)>(target + e, source + e);
                }
                return;
            }
        }
        constexpr int AT_ONCE = COPIES || COUNT / APART < 4 ? 1 : 4;
        PRAGMA_NO_UNROLL for (int i = 0; i < COUNT / APART; i += AT_ONCE) {
            const auto loaded = generated<AT_ONCE>([&](int j) {
                const Index number = first + (i + j) * APART;
                T* const row = tensor.row(tile, number);
                return generated<4>([&](int e) {
                    const bool is_inside = number < tensor.rows && column + e < tensor.columns;
                    return is_inside ? tensor.at(row, column + e) : T{};
                });
            });
            PRAGMA_UNROLL for (int j = 0; j < AT_ONCE; ++j)
                left(place + (i + j) * APART, start) = {
                    elementwise<4>([](T x) { return convert<Acc>(x); }, loaded[j])};
        }
    }

    // The dot product of each of the tile's rows of `own` with each of `other`'s from `first` on.
    template <class Own, class Other>
    static DEVICE Fragment dots(const Own& own, const Other& other, const Tile& tile, Index first) {
        Fragment sums = {};
        PRAGMA_NO_UNROLL for (Index column = 0; column < own.columns; column += SIDE) {
            __syncthreads();
            stage<ROWS>(0, own, tile, tile.row, column);
            stage<SIDE>(ROWS, other, tile, first, column);
            cp_async_wait();
            __syncthreads();
            const u32 depth = smaller<Index>(own.columns - column, SIDE);
            _Pragma("unroll 2") for (u32 k = 0; k < depth; k += 4) {
                const auto b = generated<4>([&](int e) { return right(other_row(e), k); });
                PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
                    const Quad<Acc> a = left(own_row(i), k);
                    PRAGMA_UNROLL for (int j = 0; j < 16; ++j)
                        sums[i][j % 4] = fma(a[j / 4], b[j % 4][j / 4], sums[i][j % 4]);
                }
            }
        }
        return sums;
    }

    // Makes these the weights of `weighted`.
    static DEVICE void share(const Fragment& weights) {
        __syncthreads();
        PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
            PRAGMA_UNROLL for (int e = 0; e < 4; ++e)
                shared_at<Acc>(0)[own_row(i) * PITCH + other_row(e)] = weights[i][e];
    }

    // The weighted sums of `other`'s rows from `first` on, in SIDE columns. A barrier must come
    // between two calls.
    template <class Other>
    static DEVICE Fragment weighted(const Other& other, const Tile& tile, Index first,
                                    Index column) {
        stage<SIDE>(ROWS, other, tile, first, column);
        cp_async_wait();
        __syncthreads();
        Fragment sums = {};
        _Pragma("unroll 2") for (u32 k = 0; k < SIDE; k += 4) {
            const auto b = generated<4>([&](int j) { return right(k + j, own_column()); });
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
                const Quad<Acc> a = left(own_row(i), k);
                PRAGMA_UNROLL for (int j = 0; j < 16; ++j)
                    sums[i][j % 4] = fma(a[j / 4], b[j / 4][j % 4], sums[i][j % 4]);
            }
        }
        return sums;
    }

    // totals = totals * keep + weights @ other, in the tile's columns. Each step's sums start
    // from zero, so that a long row's error grows slowly.
    template <int PARTS, class Other>
    static DEVICE void accumulate(Fragment (&totals)[PARTS], const Vec<Acc, DOWN>& keep,
                                  const Fragment& weights, const Other& other, const Tile& tile,
                                  Index first) {
        share(weights);
        PRAGMA_UNROLL for (int part = 0; part < PARTS; ++part) {
            if (tile.column + part * SIDE >= other.columns) break;
            if (part) __syncthreads();
            const Fragment sums = weighted(other, tile, first, tile.column + part * SIDE);
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                PRAGMA_UNROLL for (int e = 0; e < 4; ++e)
                    totals[part][i][e] = fma(totals[part][i][e], keep[i], sums[i][e]);
        }
    }
};
