// The barriers of a block and of a cluster, and mbarriers with the copies that they count.

extern "C" void host_named_arrive(unsigned number, unsigned threads) {
    if (number >= NAMED_BARRIERS || threads % WARP) fail("a barrier that the hardware lacks");
    block->barriers[number].arrive(threads);
}

extern "C" void host_named_barrier(unsigned number, unsigned threads) {
    const Barrier& barrier = block->barriers[number % NAMED_BARRIERS];
    const unsigned phase = barrier.phase;
    host_named_arrive(number, threads);
    wait_until(AT_BARRIER, [&] { return barrier.phase != phase; });
}

extern "C" void __syncthreads() { host_named_barrier(0, launch.threads); }

extern "C" void host_cluster_arrive() {
    self().cluster_phase = cluster_barrier.phase;
    cluster_barrier.arrive(launch.cluster * launch.threads);
}

extern "C" void host_cluster_wait() {
    wait_until(AT_BARRIER, [] { return cluster_barrier.phase != self().cluster_phase; });
}

struct Mbarrier {
    int32_t bytes;  // that this phase still expects
    uint16_t pending, arrivals : 15, parity : 1;

    void advance() {
        if (!pending && !bytes) pending = arrivals, ++parity;
    }
};

static unsigned own_rank() { return block - blocks; }

// Where an address of this block's shared memory lies in the block of a rank.
static void* in_block(unsigned rank, const void* address, size_t size, size_t alignment) {
    if (rank >= launch.cluster) fail("a block outside the cluster");
    if (!blocks[rank].running) fail("an access to a block that has ended");
    return blocks[rank].shared + check_shared(address, size, alignment);
}

static Mbarrier& mbarrier_in(unsigned rank, const void* address) {
    Mbarrier& barrier = *(Mbarrier*)in_block(rank, address, 8, 8);
    if (barrier.arrivals > MAX_CLUSTER * MAX_THREADS) fail("an mbarrier that is not initialised");
    return barrier;
}

// The target is poisoned at once, and written only when some thread waits for the mbarrier.
static void deliver(unsigned rank, const void* mbarrier, void* target, std::vector<char> bytes,
                    size_t alignment, size_t counted) {
    target = in_block(rank, target, bytes.size(), alignment);
    memset(target, 0xff, bytes.size());
    blocks[rank].deliveries.push_back(
        {&mbarrier_in(rank, mbarrier), target, std::move(bytes), counted});
}

extern "C" void host_mbarrier_init(void* mbarrier, unsigned arrivals) {
    check_shared(mbarrier, 8, 8);
    *(Mbarrier*)mbarrier = {0, uint16_t(arrivals), uint16_t(arrivals), 0};
}

extern "C" void host_mbarrier_arrive(void* mbarrier, int rank, unsigned expected_bytes) {
    Mbarrier& barrier = mbarrier_in(rank == HOST_OWN_RANK ? own_rank() : rank, mbarrier);
    if (!barrier.pending) fail("more arrivals than an mbarrier's phase expects");
    barrier.bytes += expected_bytes;
    --barrier.pending;
    barrier.advance();
}

extern "C" void host_mbarrier_wait(const void* mbarrier, unsigned parity) {
    Mbarrier& barrier = mbarrier_in(own_rank(), mbarrier);
    const auto has_ended = [&] {
        if (barrier.parity == parity && !barrier.pending) {
            auto& all = block->deliveries;
            for (auto each = all.begin(); each != all.end();) {
                if (each->mbarrier != mbarrier) {
                    ++each;
                    continue;
                }
                memcpy(each->target, each->bytes.data(), each->bytes.size());
                barrier.bytes -= each->counted;
                each = all.erase(each);
            }
            barrier.advance();
        }
        return barrier.parity != parity;
    };
    if (!has_ended()) wait_until(AT_MBARRIER, has_ended);
}

extern "C" void host_store_async(const void* mbarrier, unsigned rank, void* target,
                                 const void* value, unsigned size) {
    const char* const bytes = (const char*)value;
    deliver(rank, mbarrier, target, {bytes, bytes + size}, size % 8 ? 4 : 8, size);
}
