// Deals out the tiles of attention's heads to persistent blocks, as each asks for one.
#pragma once
#include "include/indexing.cuh"

// Heads come in sections, whose shared operands fit in L2. Within a section, every head's tile 0
// comes first, and so on. The last section has enough tiles for all blocks, so if tile 0 is the
// longest, they finish together.
struct alignas(8) WorkQueue {
    struct Item { u32 tile, head, batch; };
    u32* counter;
    FastDivmod heads, tiles, section_heads;
    u32 last_section, all_heads, count;
    u32 dealt;  // items that blocks take by their own number: none, or one each
    u32 requests;  // that all blocks make together. The last leaves the counter at zero.

    // From `count` on there are no more, and the block must stop asking.
    DEVICE u32 next() const { return dealt + atomicInc(counter, requests - 1); }
    DEVICE u32 first() const { return dealt ? blockIdx.x : next(); }

    DEVICE Item operator[](u32 number) const {
        const u32 place = tiles.quotient(number);
        u32 start = last_section, width = all_heads - last_section;
        if (place < last_section) {
            start = place - section_heads.remainder(place);
            width = smaller<u32>(section_heads.value, last_section - start);
        }
        const u32 rest = number - start * tiles.value, head = start + rest % width;
        return {rest / width, u32(heads.remainder(head)), u32(heads.quotient(head))};
    }
};
