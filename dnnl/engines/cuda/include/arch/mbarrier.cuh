// Barriers in shared memory, from sm_90 on, and messages between the blocks of a cluster. A block
// that awaits a message is still running, so its shared memory can be written to.
#pragma once
#include "include/arch/memory.cuh"

// A phase ends after so many arrivals, and all the bytes that they announced. The next then starts.
struct Mbarrier {
    u64 state;
#if __CUDA_ARCH__ >= 900
    DEVICE u32 address() const { return shared_address(this); }

    static DEVICE u32 in_block(u32 rank, u32 address) {
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
        return address;
    }

    // By one thread, before a barrier of the block or the cluster.
    DEVICE void init(u32 arrivals = 1) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;\n"
                     "fence.mbarrier_init.release.cluster;"
                     :: "r"(address()), "r"(arrivals) : "memory");
    }

    DEVICE void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(address()) : "memory");
    }

    // At this mbarrier's place in the block of a rank, which must not have ended.
    DEVICE void arrive_in(u32 rank, u32 condition = 1) {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0;\n"
                     "@p mbarrier.arrive.shared::cluster.b64 _, [%0]; }"
                     :: "r"(in_block(rank, address())), "r"(condition) : "memory");
    }

    DEVICE void arrive_and_expect_tx(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(address()), "r"(bytes) : "memory");
    }

    // Every thread calls these two, in turn, before any reaches into another block.
    static DEVICE void cluster_arrive() {
        asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    }
    static DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

    // Writes to where `slot` lies in the block of this rank. It must be aligned to 8 bytes if its
    // size is a multiple of 8.
    template <class T> DEVICE void store_async(u32 rank, T* slot, T value) const {
        constexpr int BYTES = sizeof(T) % 8 ? 4 : 8, WORDS = sizeof(T) / BYTES;
        const u32 target = in_block(rank, shared_address(slot));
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

    // For what other blocks' threads have stored. Only a phase's parity is known, so it must be
    // the current one or the last.
    DEVICE void wait(u32 phase) const {
        for (u32 is_full = 0; !is_full;) {
            asm volatile("{ .reg .pred full;\n"
                         "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64"
                         " full, [%1], %2;\n"
                         "selp.u32 %0, 1, 0, full; }"
                         : "=r"(is_full) : "r"(address()), "r"(phase % 2) : "memory");
        }
    }

    // For arrivals and TMA's copies. After 2^34 cycles, about 10 s, the launch fails.
    DEVICE void wait_or_trap(u32 phase) const {
        asm volatile("{ .reg .pred p; .reg .u64 deadline, now;\n"
                     "mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                     "@p bra DONE;\n"
                     "mov.u64 deadline, %%clock64;\n"
                     "add.u64 deadline, deadline, 0x400000000;\n"
                     "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                     "@p bra DONE;\n"
                     "mov.u64 now, %%clock64;\n"
                     "setp.lt.u64 p, now, deadline;\n"
                     "@p bra AGAIN;\n"
                     "trap;\n"
                     "DONE: }" :: "r"(address()), "r"(phase % 2) : "memory");
    }

    // The same in fewer cycles, where another thread has the time-out. The parity is 0 or 1.
    DEVICE void spin(u32 parity) const {
        asm volatile("{ .reg .pred p;\n"
                     "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                     "@!p bra AGAIN; }" :: "r"(address()), "r"(parity) : "memory");
    }
#elif !defined(__CUDA_ARCH__)
    void init(u32 arrivals = 1) { host_mbarrier_init(this, arrivals); }
    void arrive() { arrive_and_expect_tx(0); }
    void arrive_in(u32 rank, u32 condition = 1) {
        if (condition) host_mbarrier_arrive(this, rank, 0);
    }
    void arrive_and_expect_tx(u32 bytes) { host_mbarrier_arrive(this, HOST_OWN_RANK, bytes); }
    static void cluster_arrive() { host_cluster_arrive(); }
    static void cluster_wait() { host_cluster_wait(); }
    template <class T> void store_async(u32 rank, T* slot, T value) const {
        host_store_async(this, rank, slot, &value, sizeof value);
    }
    void wait(u32 phase) const { host_mbarrier_wait(this, phase % 2); }
    void wait_or_trap(u32 phase) const { wait(phase); }
    void spin(u32 parity) const { wait(parity); }
#endif
};
