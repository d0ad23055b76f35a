// What attention's fused backward pass keeps in the scratchpad, and its steps on transposed scores:
// a warp's 16 rows are keys, and the columns are queries.
#pragma once
#include "include/arch/memory.cuh"
#include "include/indexing.cuh"
#include "schedules/attention/online_softmax.cuh"

// Tiles of QUERIES of each head. Every tile of keys adds its share of their gradient to `sums`.
// Each 16 queries lie as a warp's tensor cores leave them: for each 8 columns, four floats a lane.
template <int QUERIES, int COLUMNS> struct alignas(8) GradientTiles {
    static constexpr int HEIGHT = QUERIES, WIDTH = COLUMNS;
    // A weight is exp(score - lse), and the score's gradient is weight * (product - dot).
    struct alignas(16) Terms { f32 lse[QUERIES], dots[QUERIES]; };
    f32* sums;
    Terms* terms;
    u32* turns;  // for each 16 queries, how many shares have been added, if they have an order
    FastDivmod per_head;

    DEVICE f32* sums_of(Index tile, u32 row) const {
        return sums + (tile * QUERIES + row) * COLUMNS;
    }
};

// The term of the query that a thread's i-th score belongs to.
DEVICE f32 term_of(const f32* terms, int i) {
    return bit_cast<Vec<f32, 2>>(load_word<2>(terms + i / 4 * 8 + threadIdx.x % 4 * 2))[i % 2];
}

// If IS_SCALED a float mask was added, which may be huge, so lse is natural and comes off first.
// Else it is in base 2.
template <bool IS_SCALED, int N> DEVICE void weigh(f32 (&scores)[N], const f32* lse, f32 scale) {
    PRAGMA_UNROLL for (int i = 0; i < N; ++i)
        scores[i] = ex2(IS_SCALED ? (scores[i] - term_of(lse, i)) * LOG2_E
                                  : fma(scores[i], scale * LOG2_E, -term_of(lse, i)));
}

// Turns the products of diff_dst and the values into the scores' gradients.
template <int N>
DEVICE void differentiate(f32 (&products)[N], const f32 (&weights)[N], const f32* dots) {
    PRAGMA_UNROLL for (int i = 0; i < N; ++i)
        products[i] = weights[i] * (products[i] - term_of(dots, i));
}

template <class T, int N> DEVICE void from_operand(f32 (&sums)[N], const u32 (&parts)[N / 8][4]) {
    PRAGMA_UNROLL for (int i = 0; i < N; ++i)
        sums[i] = widen(T{u16(parts[i / 8][i / 2 % 4] >> i % 2 * 16)});
}

// In scores that start at a key and a query, hides the keys past the last or past a diagonal.
template <int N>
DEVICE void hide_keys(f32 (&scores)[N], s32 key, s32 query, s32 keys, s32 diagonal) {
    if (key + 16 <= smaller(keys, query + diagonal + 1)) return;
    const s32 lane = threadIdx.x % WARP;
    s32 starts[2];
    PRAGMA_UNROLL for (int r = 0; r < 2; ++r) {
        const s32 own = key + lane / 4 + 8 * r;
        starts[r] = own < keys ? own - diagonal - query - lane % 4 * 2 : 2 * N;
    }
    PRAGMA_UNROLL for (int i = 0; i < N; ++i)
        scores[i] = i / 4 * 8 + i % 2 >= starts[i / 2 % 2] ? scores[i] : minus_infinity();
}

// A tensor whose rows are dense and aligned.
template <class T> struct alignas(8) AlignedRows {
    using Type = T;
    T* data;
    Index batch_stride, head_stride, row_stride;

    DEVICE T* at(Index batch, Index head, Index row, u32 column) const {
        return data + Offset(batch * batch_stride + head * head_stride + row * row_stride + column);
    }
};
