// Dropout and stochastic rounding, from Philox4x32-10 (Salmon et al., 2011).
#pragma once
#include "include/base.cuh"

namespace op {

// A 32-bit number for each index. Four neighbours share the counter (offset, the first of them), so
// the compiler runs the rounds once where it can see that.
DEVICE s64 philox(s64 index, s64 seed, s64 offset) {
    const u64 first = index & ~3ll;
    u32 a = u32(offset), b = u32(u64(offset) >> 32), c = u32(first), d = u32(first >> 32);
    u32 low_key = u32(seed), high_key = u32(u64(seed) >> 32);
    PRAGMA_UNROLL for (int round = 0; round < 10; ++round) {
        const u64 of_a = u64(a) * 0xd2511f53u, of_c = u64(c) * 0xcd9e8d57u;
        a = u32(of_c >> 32) ^ b ^ low_key;
        b = u32(of_c);
        c = u32(of_a >> 32) ^ d ^ high_key;
        d = u32(of_a);
        low_key += 0x9e3779b9u;
        high_key += 0xbb67ae85u;
    }
    return index & 2 ? (index & 1 ? d : c) : (index & 1 ? b : a);
}

// Whether the draw exceeds p * (2^32 - 1). A branch here would keep neighbours from sharing rounds.
DEVICE u8 is_kept(s64 draw, f32 p) {
    return (p < 1) & (draw > s64(smaller(larger(0.0, f64(p)), 1.0) * 4294967295.0) - (p < 0));
}

// Adds random bits below the last that a narrower type keeps, and truncates. `dropped` masks those.
DEVICE f32 round_stochastically(f32 x, s64 draw, s32 dropped, f32 smallest_normal, f32 largest) {
    const u32 bits = bit_cast<u32>(smaller(larger(x, -largest), largest));
    const f32 rounded = bit_cast<f32>((bits + (u32(draw) & dropped)) & ~u32(dropped));
    return x != x ? x : fabs(rounded) < smallest_normal ? 0.0f : rounded;
}

}  // namespace op
