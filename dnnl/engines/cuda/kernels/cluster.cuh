// Messages between the blocks of a cluster, from sm_90 on. A block that awaits a message is still
// running, so its shared memory can be written to, and no block needs a barrier before it ends.
#pragma once
#include "base.cuh"

// Counts the bytes that other blocks have sent to this one. It serves round after round.
struct Mailbox {
    u64 state;
#if __CUDA_ARCH__ >= 900
    DEVICE u32 address() const { return u32(__cvta_generic_to_shared(this)); }

    static DEVICE u32 in_block(u32 rank, u32 address) {
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
        return address;
    }

    // By one thread, before announce().
    DEVICE void open() {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                     "fence.mbarrier_init.release.cluster;" :: "r"(address()) : "memory");
    }

    // By one thread, in each round.
    DEVICE void expect(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(address()), "r"(bytes) : "memory");
    }

    // Every thread calls these two, in turn, before any message is sent.
    static DEVICE void announce() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
    static DEVICE void await_announcements() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

    // Writes to where `slot` lies in the block of this rank.
    template <class M> DEVICE void send(u32 rank, M* slot, M value) const {
        const u32 target = in_block(rank, u32(__cvta_generic_to_shared(slot)));
        const u32 mailbox = in_block(rank, address());
        if constexpr (sizeof(M) == 4) {
            asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                         :: "r"(target), "r"(bit_cast<u32>(value)), "r"(mailbox) : "memory");
        } else {
            asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];"
                         :: "r"(target), "l"(bit_cast<u64>(value)), "r"(mailbox) : "memory");
        }
    }

    DEVICE void wait(u32 round) const {
        for (u32 is_full = 0; !is_full;) {
            asm volatile("{ .reg .pred full;\n"
                         "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64"
                         " full, [%1], %2;\n"
                         "selp.u32 %0, 1, 0, full; }"
                         : "=r"(is_full) : "r"(address()), "r"(round % 2) : "memory");
        }
    }
#endif
};
