// Tensor maps, and the copies of their boxes. A tile's rows are as wide as its swizzle.

struct TensorMap {
    char* address;
    uint64_t strides[5];
    uint32_t dims[5];
    uint16_t box[5];
    int16_t lower[5], upper[5];
    uint8_t steps[5], item_size, rank, is_im2col, is_tf32, swizzle;

    size_t rows() const { return box[1] * box[2] * box[3] * box[4]; }
    size_t row_bytes() const { return 16 << swizzle; }
    size_t tile_bytes() const { return row_bytes() * rows(); }

    // Pairs each element of a box that lies in the tensor with its byte in a tile of shared memory.
    template <class Visit> void for_each(const int* corner, const uint16_t* offsets, Visit) const;
};
static_assert(sizeof(TensorMap) <= 128);

// The bits from 7 up of an address in shared memory flip those from 4 up, within a row.
static size_t swizzled(size_t address, size_t row_bytes = 128) {
    return address ^ (address >> 3 & (row_bytes - 16));
}

template <class Visit>
void TensorMap::for_each(const int* corner, const uint16_t* offsets, Visit visit) const {
    if (corner[0] * item_size % 16) fail("a box that starts at a misaligned address");
    if (is_im2col != bool(offsets)) fail("a copy whose mode is not its tensor map's");
    int64_t at[5], first[5], stop[5], offset[5] = {};
    for (unsigned d = 1; d < rank; ++d) {
        at[d] = first[d] = corner[d];
        stop[d] = is_im2col ? INT64_MAX : at[d] + box[d] * steps[d];
        if (!is_im2col || d == rank - 1u) continue;
        first[d] = lower[d], stop[d] = int64_t(dims[d]) + upper[d], offset[d] = offsets[d - 1];
        if (at[d] < first[d] || at[d] >= stop[d]) fail("a pixel outside the bounding box");
        if (offset[d] >> 16 / (rank - 2)) fail("an im2col offset with too many bits");
    }
    for (size_t byte = 0; byte < tile_bytes(); byte += row_bytes()) {
        char* row = address;
        bool is_inside = true;
        for (unsigned d = 1; d < rank; ++d) {
            is_inside &= uint64_t(at[d] + offset[d]) < dims[d];
            row += (at[d] + offset[d]) * strides[d];
        }
        for (int64_t x = 0; is_inside && x < box[0]; ++x) {
            if (uint64_t(corner[0] + x) >= dims[0]) continue;
            char* const element = row + (corner[0] + x) * item_size;
            check(element, item_size);
            visit(element, swizzled(byte + x * item_size, row_bytes()));
        }
        for (unsigned d = 1; d < rank && (at[d] += steps[d]) >= stop[d]; ++d) at[d] = first[d];
    }
}

constexpr int INVALID_VALUE = 1;

// These have the parameters and the rules of the driver's own.
extern "C" int cuTensorMapEncodeTiled(TensorMap* map, int type, unsigned rank, char* address,
                                      const uint64_t* dims, const uint64_t* strides,
                                      const uint32_t* box, const uint32_t* steps, int interleave,
                                      int swizzle, int l2_promotion, int fill) {
    constexpr unsigned UINT32 = 2, TFLOAT32 = 11, SWIZZLE_128B = 3, L2_256B = 3;
    const bool is_tf32 = type == TFLOAT32;
    if (is_tf32) type = UINT32;
    if (size_t(map) % 64 || size_t(address) % 16 || unsigned(type) > UINT32 || rank - 1 >= 5 ||
        interleave || swizzle - 1u >= SWIZZLE_128B || unsigned(l2_promotion) > L2_256B || fill ||
        box[0] << type > 16u << swizzle || (box[0] << type) % 16)
        return INVALID_VALUE;
    memset(map, 0, 128);
    map->address = address, map->item_size = 1 << type, map->rank = rank, map->is_tf32 = is_tf32;
    map->swizzle = swizzle;
    for (uint16_t& side : map->box) side = 1;
    for (unsigned d = 0; d < rank; ++d) {
        if (dims[d] - 1 >= 1u << 31 || box[d] - 1 >= 256 || steps[d] - 1 >= 8) return INVALID_VALUE;
        if (d && (strides[d - 1] % 16 || strides[d - 1] >> 40)) return INVALID_VALUE;
        map->dims[d] = dims[d], map->steps[d] = steps[d];
        map->box[d] = (box[d] + steps[d] - 1) / steps[d];
        map->strides[d] = d ? strides[d - 1] : map->item_size;
    }
    return 0;
}

extern "C" int cuTensorMapEncodeIm2col(TensorMap* map, int type, unsigned rank, char* address,
                                       const uint64_t* dims, const uint64_t* strides,
                                       const int* lower, const int* upper, uint32_t channels,
                                       uint32_t pixels, const uint32_t* steps, int interleave,
                                       int swizzle, int l2_promotion, int fill) {
    const uint32_t box[5] = {channels, 1, 1, 1, 1}, ones[5] = {1, 1, 1, 1, 1};
    if (rank < 3 || pixels - 1 >= 1024 ||
        cuTensorMapEncodeTiled(map, type, rank, address, dims, strides, box, ones, interleave,
                               swizzle, l2_promotion, fill))
        return INVALID_VALUE;
    map->is_im2col = true, map->box[1] = pixels;
    const int limit = 1 << (16 / (rank - 2) - 1);
    for (unsigned d = 1; d < rank - 1; ++d) {
        const int first = lower[d - 1], past = upper[d - 1];
        if (first < -limit || first >= limit || past < -limit || past >= limit ||
            first >= int64_t(dims[d]) + past || steps[d] - 1 >= 8)
            return INVALID_VALUE;
        map->lower[d] = first, map->upper[d] = past, map->steps[d] = steps[d];
    }
    return 0;
}

static const TensorMap& tensor_map_at(const void* address, unsigned rank) {
    if (size_t(address) % 64) fail("a misaligned tensor map");
    const TensorMap& map = *(const TensorMap*)address;
    if (map.rank != rank) fail("a copy whose rank is not its tensor map's");
    return map;
}

extern "C" void host_tma_load(void* tile, const void* tensor_map, unsigned rank, const int* corner,
                              const uint16_t* offsets, const void* mbarrier, unsigned ranks) {
    const TensorMap& map = tensor_map_at(tensor_map, rank);
    const size_t used = map.box[0] * map.item_size;
    std::vector<char> bytes(map.tile_bytes());
    for (size_t b = 0; used < map.row_bytes() && b < bytes.size(); b += 16)
        if (b % map.row_bytes() >= used) memset(&bytes[swizzled(b, map.row_bytes())], 0xff, 16);
    map.for_each(corner, offsets,
                 [&](char* from, size_t to) { memcpy(&bytes[to], from, map.item_size); });
    for (size_t b = 0; map.is_tf32 && b < bytes.size(); b += 4) {
        uint32_t& bits = (uint32_t&)bytes[b];
        bits = bits << 1 > 0xff000000 ? 0x7fffe000 : (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
    }
    if (!ranks) ranks = 1 << own_rank();
    for (unsigned block = 0; ranks >> block; ++block)
        if (ranks >> block & 1)
            deliver(block, mbarrier, tile, bytes, 8 * map.row_bytes(), used * map.rows());
}

// The tile is read only at the wait, so that reusing it too early shows.
extern "C" void host_tma_store(const void* tile, const void* tensor_map, unsigned rank,
                               const int* corner, bool is_im2col) {
    const TensorMap map = tensor_map_at(tensor_map, rank);
    check_shared(tile, map.tile_bytes(), 8 * map.row_bytes());
    self().stores.start([=, at = std::vector<int>(corner, corner + rank)] {
        const uint16_t no_offsets[3] = {};
        map.for_each(at.data(), is_im2col ? no_offsets : nullptr, [&](char* to, size_t from) {
            memcpy(to, (const char*)tile + from, map.item_size);
        });
    });
}

extern "C" void host_bulk_commit() { self().stores.commit(); }
extern "C" void host_bulk_wait(unsigned pending) { self().stores.wait(pending); }

static void check_bulk(const void* global, unsigned size) {
    if (size_t(global) % 16 || size % 16) fail("a misaligned access");
    check((const char*)global, size);
}

extern "C" void host_bulk_load(void* shared, const void* global, unsigned size,
                               const void* mbarrier) {
    check_bulk(global, size);
    deliver(own_rank(), mbarrier, shared, {(char*)global, (char*)global + size}, 16, size);
}

extern "C" void host_bulk_add(float* global, const float* shared, unsigned size) {
    check_bulk(global, size);
    check_shared(shared, size, 16);
    self().stores.start([=] {
        for (unsigned i = 0; i < size / 4; ++i) global[i] += shared[i];
    });
}
