// Messages between the blocks of a cluster, from sm_90 on. A block that awaits a message is still
// running, so its shared memory can be written to, and no block needs a barrier before it ends.
#pragma once
#include "include/arch/memory.cuh"

// Counts the bytes that other blocks have stored in this one. It serves phase after phase.
struct Mbarrier {
    u64 state;
#if __CUDA_ARCH__ >= 900
    DEVICE u32 address() const { return u32(__cvta_generic_to_shared(this)); }

    static DEVICE u32 in_block(u32 rank, u32 address) {
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
        return address;
    }

    // By one thread, before cluster_arrive().
    DEVICE void init() {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                     "fence.mbarrier_init.release.cluster;" :: "r"(address()) : "memory");
    }

    // By one thread, in each phase.
    DEVICE void arrive_and_expect_tx(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(address()), "r"(bytes) : "memory");
    }

    // Every thread calls these two, in turn, before any store_async().
    static DEVICE void cluster_arrive() {
        asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    }
    static DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

    // Writes to where `slot` lies in the block of this rank. It must be aligned to 8 bytes if its
    // size is a multiple of 8.
    template <class T> DEVICE void store_async(u32 rank, T* slot, T value) const {
        constexpr int BYTES = sizeof(T) % 8 ? 4 : 8, WORDS = sizeof(T) / BYTES;
        const u32 target = in_block(rank, u32(__cvta_generic_to_shared(slot)));
        const u32 barrier = in_block(rank, address());
        PRAGMA_UNROLL for (int w = 0; w < WORDS; ++w) {
            if constexpr (BYTES == 4) {
                asm volatile(
                    "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                    :: "r"(target + w * BYTES), "r"(bit_cast<Vec<u32, WORDS>>(value)[w]),
                       "r"(barrier) : "memory");
            } else {
                asm volatile(
                    "st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];"
                    :: "r"(target + w * BYTES), "l"(bit_cast<Vec<u64, WORDS>>(value)[w]),
                       "r"(barrier) : "memory");
            }
        }
    }

    DEVICE void wait(u32 phase) const {
        for (u32 is_full = 0; !is_full;) {
            asm volatile("{ .reg .pred full;\n"
                         "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64"
                         " full, [%1], %2;\n"
                         "selp.u32 %0, 1, 0, full; }"
                         : "=r"(is_full) : "r"(address()), "r"(phase % 2) : "memory");
        }
    }
#endif
};
