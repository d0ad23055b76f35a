// Tensor maps, and the copies of their boxes. Only rank 3 and the 128-byte swizzle are modelled.

struct TensorMap {
    char* address;
    uint64_t item_size, dims[3], strides[3];
    uint32_t box[3];

    size_t box_bytes() const { return item_size * box[0] * box[1] * box[2]; }

    // Pairs each element of a box that lies in the tensor with its byte in a tile of shared memory.
    template <class Visit> void for_each(const int* corner, Visit visit) const;
};

// Bits 7 to 9 of an address in shared memory flip its bits 4 to 6.
static size_t swizzled(size_t address) { return address ^ (address >> 3 & 0x70); }

template <class Visit> void TensorMap::for_each(const int* corner, Visit visit) const {
    if (corner[0] * item_size % 16) fail("a box that starts at a misaligned address");
    size_t byte = 0;
    for (int64_t z = corner[2]; z < corner[2] + int64_t(box[2]); ++z)
        for (int64_t y = corner[1]; y < corner[1] + int64_t(box[1]); ++y)
            for (int64_t x = corner[0]; x < corner[0] + int64_t(box[0]); ++x, byte += item_size) {
                if (x >= dims[0] || y >= dims[1] || z >= dims[2]) continue;  // or is negative
                char* const element = address + x * strides[0] + y * strides[1] + z * strides[2];
                check(element, item_size);
                visit(element, swizzled(byte));
            }
}

// It has the parameters and the rules of the driver's cuTensorMapEncodeTiled.
extern "C" int host_encode_tiled(TensorMap* map, int type, unsigned rank, char* address,
                                 const uint64_t* dims, const uint64_t* strides, const uint32_t* box,
                                 const uint32_t* steps, int interleave, int swizzle,
                                 int l2_promotion, int fill) {
    constexpr int INVALID_VALUE = 1, UINT32 = 2, SWIZZLE_128B = 3, L2_256B = 3;
    if (size_t(map) % 64 || size_t(address) % 16 || unsigned(type) > UINT32 || rank != 3 ||
        interleave || swizzle != SWIZZLE_128B || unsigned(l2_promotion) > L2_256B || fill ||
        box[0] << type != 128)
        return INVALID_VALUE;
    memset(map, 0, 128);
    map->address = address;
    map->item_size = 1 << type;
    for (unsigned d = 0; d < rank; ++d) {
        if (dims[d] - 1 >= 1u << 31 || box[d] - 1 >= 256 || steps[d] != 1) return INVALID_VALUE;
        if (d && (strides[d - 1] % 16 || strides[d - 1] >> 40)) return INVALID_VALUE;
        map->dims[d] = dims[d];
        map->strides[d] = d ? strides[d - 1] : map->item_size;
        map->box[d] = box[d];
    }
    return 0;
}

static const TensorMap& tensor_map_at(const void* address) {
    if (size_t(address) % 64) fail("a misaligned tensor map");
    return *(const TensorMap*)address;
}

constexpr size_t SWIZZLE_PERIOD = 1024;

extern "C" void host_tma_load(void* tile, const void* tensor_map, const int* corner,
                              const void* mbarrier, unsigned ranks) {
    const TensorMap& map = tensor_map_at(tensor_map);
    std::vector<char> bytes(map.box_bytes());
    map.for_each(corner, [&](char* from, size_t to) { memcpy(&bytes[to], from, map.item_size); });
    if (!ranks) ranks = 1 << own_rank();
    for (unsigned rank = 0; ranks >> rank; ++rank)
        if (ranks >> rank & 1) deliver(rank, mbarrier, tile, bytes, SWIZZLE_PERIOD);
}

// The tile is read only at the wait, so that reusing it too early shows.
extern "C" void host_tma_store(const void* tile, const void* tensor_map, const int* corner) {
    const TensorMap map = tensor_map_at(tensor_map);
    check_shared(tile, map.box_bytes(), SWIZZLE_PERIOD);
    self().stores.start([=, at = std::vector<int>(corner, corner + 3)] {
        map.for_each(at.data(), [&](char* to, size_t from) {
            memcpy(to, (const char*)tile + from, map.item_size);
        });
    });
}

extern "C" void host_tma_store_wait() {
    self().stores.commit();
    self().stores.wait(0);
}
