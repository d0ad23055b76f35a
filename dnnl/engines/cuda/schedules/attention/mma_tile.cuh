// Attention's two kinds of product by mma.sync, on rows that cp.async brings to shared memory.
//
// A warp has DOWN strips of 16 rows, whose sums lie as in online_softmax.cuh.
#pragma once
#include "include/arch/mma.cuh"
#include "schedules/attention/heads.cuh"
#include "schedules/attention/online_softmax.cuh"

// LINES rows of WIDTH elements in shared memory. The padding spreads them over the banks.
template <class T, int LINES, int WIDTH> struct StagedRows {
    static constexpr u32 PITCH = WIDTH + 8, BYTES = LINES * PITCH * sizeof(T);
    T* data;

    // Starts the copies from row `first` on, which give zeros outside the tensor.
    template <class Tensor>
    DEVICE void copy(const Tensor& tensor, const Tile& tile, Index first, Index column) const {
        constexpr u32 APART = THREADS / 8;  // eight lanes take a cache line
        const u32 line = threadIdx.x / 8, start = threadIdx.x % 8 * 8;
        T* const target = data + line * PITCH + start;
        if (LINES < APART && line >= LINES) return;
        if (first + LINES <= tensor.rows && column + WIDTH <= tensor.columns) {
            PRAGMA_UNROLL for (u32 i = 0; i < LINES; i += APART) {
                const T* const source = tensor.row(tile, first + line + i) + column + start;
                PRAGMA_UNROLL for (u32 j = 0; j < WIDTH; j += 64)
                    if (j + 64 <= WIDTH || j + start < WIDTH)
                        cp_async<8, WIDTH % 128 ? 128 : 256>(target + i * PITCH + j, source + j);
            }
            return;
        }
        PRAGMA_NO_UNROLL for (u32 i = 0; i < LINES; i += APART) {
            const T* const source = tensor.row(tile, first + line + i) + column + start;
            const bool is_inside = first + line + i < tensor.rows;
            const Offset left = is_inside ? tensor.columns - column - start : 0;
            PRAGMA_UNROLL for (s32 j = 0; j < WIDTH; j += 64)
                if (j + 64 <= WIDTH || j + start < WIDTH)
                    cp_async_zfill(target + i * PITCH + j, source + j,
                                   smaller<Offset>(larger<Offset>(left - j, 0), 8) * sizeof(T));
        }
    }

    // 16 x 16 elements, as four matrices that go down first, or with ALONG across first.
    template <bool ALONG, bool TRANSPOSE>
    DEVICE void read(u32 (&fragment)[4], u32 line, u32 column) const {
        const u32 lane = threadIdx.x % WARP, low = lane / 8 % 2 * 8, high = lane / 16 * 8;
        const u32 own = (lane % 8 + (ALONG ? high : low)) * PITCH + (ALONG ? low : high);
        ldmatrix<4, TRANSPOSE>(fragment, data + own + line * PITCH + column);
    }

    // Adds 16 x 16 products to eight sums.
    static DEVICE void multiply(f32* sums, const u32 (&a)[4], const u32 (&b)[4]) {
        mma<T, T>(*reinterpret_cast<f32(*)[4]>(sums), a, {b[0], b[1]});
        mma<T, T>(*reinterpret_cast<f32(*)[4]>(sums + 4), a, {b[2], b[3]});
    }

    // Adds the dot products of `own`'s rows from `row` on with 2 N of these, from `line` on.
    template <int DOWN, int N, class Own>
    DEVICE void add_dots(f32 (&sums)[DOWN][N], const Own& own, u32 row, u32 line) const {
        PRAGMA_UNROLL for (int column = 0; column < WIDTH; column += 16) {
            u32 a[DOWN][4], b[4];
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                own.template read<false, false>(a[i], row + 16 * i, column);
            PRAGMA_UNROLL for (int j = 0; j < 2 * N; j += 16) {
                read<true, false>(b, line + j, column);
                PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) multiply(sums[i] + j / 2, a[i], b);
            }
        }
    }

    // Adds the weighted sums of these rows from `line` on, in 2 N columns from `first` on.
    template <int DOWN, int N, int PARTS>
    DEVICE void add_weighted(f32 (&sums)[DOWN][N], const u32 (&weights)[DOWN][PARTS][4], u32 line,
                             u32 first) const {
        PRAGMA_UNROLL for (int j = 0; j < PARTS; ++j)
            PRAGMA_UNROLL for (int column = 0; column < 2 * N; column += 16) {
                if (first + column >= WIDTH) continue;
                u32 b[4];
                read<false, true>(b, line + 16 * j, first + column);
                PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                    multiply(sums[i] + column / 2, weights[i][j], b);
            }
    }
};
