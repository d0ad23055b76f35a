// A warp's instructions: shuffles, ldmatrix, stmatrix, mma and cp.async.
#include <cmath>

extern "C" unsigned long long host_shuffle(unsigned long long bits, unsigned lane) {
    struct Lane { unsigned long long offered, source, received; } own{bits, lane % WARP};
    as_warp<Lane>(own, [](Lane* const* lanes) {
        for (unsigned l = 0; l < WARP; ++l) lanes[l]->received = lanes[lanes[l]->source]->offered;
    });
    return own.received;
}

extern "C" void host_ldmatrix(unsigned* words, const void* row, unsigned count, bool transpose) {
    struct Lane { unsigned* words; const uint16_t* row; unsigned count; bool transpose; };
    Lane own{words, (const uint16_t*)row, count, transpose};
    if (threadIdx.x % WARP < 8 * count) check_shared(row, 16, 16);
    as_warp<Lane>(own, [](Lane* const* lanes) {
        for (unsigned i = 0; i < lanes[0]->count; ++i) {
            const auto at = [&](unsigned g, unsigned e) -> unsigned {
                return lanes[0]->transpose ? lanes[8 * i + e]->row[g] : lanes[8 * i + g]->row[e];
            };
            for (unsigned l = 0; l < WARP; ++l)
                lanes[l]->words[i] = at(l / 4, l % 4 * 2) | at(l / 4, l % 4 * 2 + 1) << 16;
        }
    });
}

extern "C" void host_stmatrix(void* row, const unsigned* words) {
    struct Lane { unsigned* row; const unsigned* words; } own{(unsigned*)row, words};
    check_shared(row, 16, 16);
    as_warp<Lane>(own, [](Lane* const* lanes) {
        for (unsigned i = 0; i < 4; ++i)
            for (unsigned l = 0; l < WARP; ++l)
                lanes[8 * i + l / 4]->row[l % 4] = lanes[l]->words[i];
    });
}

static unsigned size_of(HostType type) {
    return type == HostType::tf32 ? 4 : type == HostType::f16 || type == HostType::bf16 ? 2 : 1;
}

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double decode(HostType type, const void* element) {
    uint32_t code = 0;
    memcpy(&code, element, size_of(type));
    switch (type) {
    case HostType::s8: return int8_t(code);
    case HostType::u8: return code;
    case HostType::tf32: return from_bits(code & ~0x1fffu);
    case HostType::bf16: return from_bits(code << 16);
    case HostType::e4m3:
        if ((code & 0x7f) == 0x7f) return NAN;
        return from_bits(code >> 7 << 31 | (code & 0x7f) << 20) * 0x1p120;
    case HostType::e5m2: code <<= 8; [[fallthrough]];
    default:
        const uint32_t special = (code & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
        return from_bits(code >> 15 << 31 | special | (code & 0x7fff) << 13) * 0x1p112;
    }
}

// Adds a product of two rows, each of 32 bytes of `type`, to an s32 or an f32.
static void accumulate(void* sum, HostType type, const double* a, const double* b) {
    double product = 0;
    for (unsigned k = 0; k < 32 / size_of(type); ++k) product += a[k] * b[k];
    if (type == HostType::s8 || type == HostType::u8) *(uint32_t*)sum += int32_t(product);
    else *(float*)sum += product;
}

extern "C" void host_mma(void* d, const unsigned* a, const unsigned* b, HostType a_type,
                         HostType b_type) {
    struct Lane { uint32_t* d; const char *a, *b; HostType a_type, b_type; };
    Lane own{(uint32_t*)d, (const char*)a, (const char*)b, a_type, b_type};
    as_warp<Lane>(own, [](Lane* const* lanes) {
        const unsigned size = size_of(lanes[0]->a_type);
        double rows[16][32], columns[8][32];
        for (unsigned byte = 0; byte < 32; byte += size) {
            const unsigned t = byte / 4 % 4, half = byte / 16, k = byte / size;
            for (unsigned m = 0; m < 16; ++m) {
                const Lane& lane = *lanes[m % 8 * 4 + t];
                rows[m][k] = decode(lane.a_type, lane.a + 4 * (m / 8 + 2 * half) + byte % 4);
                if (m < 8) columns[m][k] = decode(lane.b_type, lane.b + 4 * half + byte % 4);
            }
        }
        for (unsigned m = 0; m < 16; ++m)
            for (unsigned n = 0; n < 8; ++n) {
                const Lane& lane = *lanes[m % 8 * 4 + n / 2];
                accumulate(lane.d + m / 8 * 2 + n % 2, lane.a_type, rows[m], columns[n]);
            }
    });
}

extern "C" void host_dmma(double* d, const double* a, double b) {
    struct Lane { double* d; const double* a; double b; } own{d, a, b};
    as_warp<Lane>(own, [](Lane* const* lanes) {
        for (unsigned m = 0; m < 16; ++m)
            for (unsigned n = 0; n < 8; ++n) {
                double& sum = lanes[m % 8 * 4 + n / 2]->d[m / 8 * 2 + n % 2];
                for (unsigned k = 0; k < 4; ++k)
                    sum = fma(lanes[m % 8 * 4 + k]->a[m / 8], lanes[n * 4 + k]->b, sum);
            }
    });
}

// The target is poisoned at once and written only at the wait, so that a missing wait shows.
extern "C" void host_cp_async(void* target, const void* source, unsigned size,
                              unsigned source_size) {
    check_shared(target, size, size);
    if (size_t(source) % size) fail("a misaligned access");
    if (source_size > size) fail("a cp.async whose source is larger than its target");
    if (source_size) check((const char*)source, source_size);
    uint64_t bytes[2] = {};
    memcpy(bytes, source, source_size);
    memset(target, 0xff, size);
    self().copies.start([=] { memcpy(target, bytes, size); });
}

extern "C" void host_cp_async_commit() { self().copies.commit(); }
extern "C" void host_cp_async_wait_group(unsigned pending) { self().copies.wait(pending); }
