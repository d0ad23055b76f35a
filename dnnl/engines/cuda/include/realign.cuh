// For copies between places that lie differently to their 16-byte boundaries.
#pragma once
#include "include/base.cuh"

using Chunk = Vec<u32, 4>;

// The 16 bytes that start `skipped % 8` bytes into six words.
DEVICE Chunk realigned(const Vec<u32, 6>& six, u32 skipped) {
    const auto five = generated<5>([&](int i) { return skipped & 4 ? six[i + 1] : six[i]; });
    const u32 picks = 0x3210 + skipped % 4 * 0x1111;
    return generated<4>([&](int i) { return __byte_perm(five[i], five[i + 1], picks); });
}

// Those that start `skipped` bytes into `low`, and run on into `high`.
DEVICE Chunk realigned(const Chunk& low, const Chunk& high, u32 skipped) {
    const auto word = [&](int i) { return i < 4 ? low[i % 4] : high[i % 4]; };
    const auto six = generated<6>([&](int i) { return skipped & 8 ? word(i + 2) : word(i); });
    return realigned(six, skipped);
}
