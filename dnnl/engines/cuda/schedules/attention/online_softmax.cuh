// Softmax over a warp's 16 rows of scores, a tile of keys at a time.
//
// Scores lie as tensor cores leave them: in lane 4g + t, element i is row g + 8 (i / 2 % 2), column
// 8 (i / 4) + 2t + i % 2. So a thread has two rows, and every lane must make each call.
#pragma once
#include "include/arch/math.cuh"
#include "include/arch/pairs.cuh"

constexpr f32 LOG2_E = 1.4426950408889634f, LN_2 = 0.6931471805599453f;

DEVICE f32 minus_infinity() { return bit_cast<f32>(0xff800000u); }

// Hides the columns of each of the thread's rows from its limit on.
template <int N> DEVICE void hide_from(f32 (&scores)[N], const s32 (&limits)[2]) {
    const s32 first = threadIdx.x % 4 * 2, own[2] = {limits[0] - first, limits[1] - first};
    PRAGMA_UNROLL for (int i = 0; i < N; ++i)
        scores[i] = i / 4 * 8 + i % 2 < own[i / 2 % 2] ? scores[i] : minus_infinity();
}

template <int N> DEVICE void scale_rows(f32 (&sums)[N], const f32 (&factors)[2]) {
    PRAGMA_UNROLL for (int i = 0; i < N; ++i) sums[i] *= factors[i / 2 % 2];
}

// Rounds a product's results into the next one's A, with a part for each 16 columns.
template <class T, int N> DEVICE void to_operand(u32 (&parts)[N / 8][4], const f32 (&sums)[N]) {
    PRAGMA_UNROLL for (int i = 0; i < N; i += 2)
        parts[i / 8][i / 2 % 4] = rounded_pair<T>(sums[i], sums[i + 1]);
}

// A weight is exp(scale * (score - top)), for a positive scale. `top` follows the row's maximum
// only when a weight would pass 2^HEADROOM, so few tiles rescale the sums so far.
struct OnlineSoftmax {
    static constexpr f32 HEADROOM = 8;
    // Up to here, rounding top * scale costs no more than the scores' own rounding does.
    static constexpr f32 MAX_FOLDED = 1024;
    f32 top[2] = {minus_infinity(), minus_infinity()}, sum[2] = {0, 0};

    // Turns scores into weights. If it returns true, as it then does in every lane, sums of earlier
    // weights must be multiplied by `factors`.
    template <int N> DEVICE bool add(f32 (&scores)[N], f32 scale, f32 (&factors)[2]) {
        const f32 rate = scale * LOG2_E;
        f32 tops[4], offsets[2];
        PRAGMA_UNROLL for (int i = 0; i < N; ++i)
            tops[i % 4] = i < 4 ? scores[i] : max_nan(tops[i % 4], scores[i]);
        bool fits = true;
        PRAGMA_UNROLL for (int r = 0; r < 2; ++r) {
            tops[r] = max_nan(tops[2 * r], tops[2 * r + 1]);
            offsets[r] = top[r] * rate;
            fits &= (fabs(offsets[r]) <= MAX_FOLDED) & (tops[r] * rate - offsets[r] <= HEADROOM);
        }
        const bool moves = __any_sync(~0u, !fits);
        if (moves) {
            f32 bases[2];
            PRAGMA_UNROLL for (int r = 0; r < 2; ++r) {
                f32 next = max_nan(top[r], tops[r]);
                PRAGMA_UNROLL for (int lanes = 1; lanes < 4; lanes *= 2)
                    next = max_nan(next, __shfl_xor_sync(~0u, next, lanes));
                bases[r] = next == minus_infinity() ? 0 : next;
                factors[r] = ex2((top[r] - bases[r]) * rate);
                top[r] = next, sum[r] *= factors[r], offsets[r] = bases[r] * rate;
            }
            if (__any_sync(~0u, max_nan(fabs(offsets[0]), fabs(offsets[1])) > MAX_FOLDED)) {
                PRAGMA_UNROLL for (int i = 0; i < N; ++i) scores[i] -= bases[i / 2 % 2];
                offsets[0] = offsets[1] = 0;
            }
        }
        PRAGMA_UNROLL for (int i = 0; i < N; ++i) {
            scores[i] = ex2(fma(scores[i], rate, -offsets[i / 2 % 2]));
            sum[i / 2 % 2] += scores[i];
        }
        return moves;
    }

    // The factors that normalise the rows, and their log-sum-exps: 0 and -inf if they saw nothing.
    DEVICE void finish(f32 scale, f32 (&factors)[2], f32 (&lse)[2]) const {
        PRAGMA_UNROLL for (int r = 0; r < 2; ++r) {
            f32 total = sum[r];
            PRAGMA_UNROLL for (int lanes = 1; lanes < 4; lanes *= 2)
                total += __shfl_xor_sync(~0u, total, lanes);
            factors[r] = total == 0 ? 0 : reciprocal(total);
            lse[r] = top[r] * scale + quick_log2(total) * LN_2;
        }
    }
};
