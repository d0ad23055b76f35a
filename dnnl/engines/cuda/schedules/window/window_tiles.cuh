// A block stages some whole images, and reduces their strips in shared memory. So every access to
// global memory has 16 bytes, however short and misaligned the rows are.
#pragma once
#include "include/dense_tile.cuh"
#include "schedules/window/strips.cuh"

// An access to a dense tensor whose images have `image` elements. Of those that share a tile,
// one LOADS it.
template <bool LOADS, class Tile, class Access> struct alignas(8) Staged {
    Index image;
    Tile tile;
    Access access;
};

// The access, redirected to the tile that starts with image `first`.
template <class Access> DEVICE Access in_shared(const Access& access, Index) { return access; }
template <bool LOADS, class Tile, class Access>
DEVICE Access in_shared(const Staged<LOADS, Tile, Access>& staged, Index first) {
    Access access = staged.access;
    access.data = staged.tile.in_shared(first * staged.image) - first * staged.image;
    return access;
}
template <class Accesses> DEVICE auto all_in_shared(const Accesses& accesses, Index first) {
    return transformed(accesses, [&](const auto& each) { return in_shared(each, first); });
}

template <class Access> DEVICE void start_load(const Access&, Index, u32) {}
template <class Tile, class Access>
DEVICE void start_load(const Staged<true, Tile, Access>& staged, Index first, u32 images) {
    staged.tile.start_load(first * staged.image, images * staged.image);
}

// The last vector may move back to image `last_vector`, and so before its block's own images.
template <class Sources, class Inputs, class Outputs, class Work> struct alignas(8) WindowTiles {
    Index images, last_vector;
    u32 images_per_tile, items_per_tile;
    Sources sources;
    Inputs inputs;
    Outputs outputs;
    Work strips;

    DEVICE void run() const {
        const Index first = Index(blockIdx.x) * images_per_tile;
        const Index stop = smaller<Index>(first + images_per_tile, images);
        const Index loaded = smaller(first, last_vector);
        const auto stage = [&](auto, const auto& each) { start_load(each, loaded, stop - loaded); };
        for_each(sources, stage);
        for_each(inputs, stage);
        cp_async_wait();
        __syncthreads();

        const Index start = Index(blockIdx.x) * items_per_tile;
        const Index end = smaller<Index>(start + items_per_tile, strips.items);
        PRAGMA_NO_UNROLL for (Index item = start + threadIdx.x; item < end; item += THREADS)
            strips.run(item, all_in_shared(sources, loaded), all_in_shared(inputs, loaded),
                       all_in_shared(outputs, first));
        __syncthreads();

        for_each(outputs, [&](auto, const auto& each) {
            each.tile.store(first * each.image, (stop - first) * each.image);
        });
    }
};
