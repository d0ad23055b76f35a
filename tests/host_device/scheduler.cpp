// Runs the threads of a cluster of blocks in turn, each until it must wait for others.
#include <csignal>
#include <cstring>
#include <functional>
#include <vector>

constexpr unsigned WARP = 32, MAX_THREADS = 1024, MAX_CLUSTER = 8, NAMED_BARRIERS = 16;
enum State { READY, IN_COLLECTIVE, AT_BARRIER, AT_MBARRIER, DONE };

// Asynchronous work. It is done as late as it may be: at the wait for the group that it is in.
class Groups {
    std::vector<std::pair<unsigned, std::function<void()>>> work;
    unsigned committed = 0;

public:
    void start(std::function<void()> finish) { work.emplace_back(committed, std::move(finish)); }
    void commit() { ++committed; }
    bool is_idle() const { return work.empty(); }
    void clear() { work.clear(); }

    void wait(unsigned pending) {
        auto each = work.begin();
        for (; each != work.end() && committed - each->first > pending; ++each) each->second();
        work.erase(work.begin(), each);
    }
};

struct Barrier {
    unsigned arrived, phase;

    void arrive(unsigned count) {
        if (++arrived == count) arrived = 0, ++phase;
    }
};

// Bytes on their way to a block's shared memory, which an mbarrier there will count.
struct Delivery {
    void *mbarrier, *target;
    std::vector<char> bytes;
    size_t counted;  // by the mbarrier
};

using Serve = void (*)(void* const* lanes);

struct Thread {
    Context context;
    State state;
    void* operands;
    Serve serve;
    Groups copies, stores, products;
    unsigned cluster_phase;
    bool has_wgmma_fence;
};

struct Block {
    Thread threads[MAX_THREADS];
    char* shared;
    unsigned running;
    Barrier barriers[NAMED_BARRIERS];
    std::vector<Delivery> deliveries;
};

extern "C" {
Dim threadIdx, blockIdx, blockDim;
unsigned char (*host_shared_memory)[];
}

static Block blocks[MAX_CLUSTER], *block;
static Barrier cluster_barrier;
static char* const stacks =
    (char*)reserve(nullptr, MAX_CLUSTER * MAX_THREADS * STACK_SIZE, PROT_READ | PROT_WRITE);
static Context scheduler;
static bool has_progressed;
static struct Launch {
    void (*kernel)(const void*);
    const void* parameters;
    unsigned threads, cluster;
    size_t shared_bytes;
    bool backwards;
} launch;

static Thread& self() { return block->threads[threadIdx.x]; }

static size_t check_shared(const void* address, size_t size, size_t alignment) {
    const size_t offset = (const char*)address - block->shared;
    if (offset > launch.shared_bytes || size > launch.shared_bytes - offset)
        fail("an access outside an allocation of shared memory");
    if (offset % alignment) fail("a misaligned access");
    return offset;
}

static void wait_as(State state) {
    self().state = state;
    switch_context(&self().context, &scheduler);
}

// Every other warp has a turn first, even if the condition holds.
template <class Condition> static void wait_until(State state, Condition holds) {
    do wait_as(state);
    while (!holds());
    has_progressed = true;
}

// The lanes of a warp meet, and one function then serves them all.
template <class Lane> static void as_warp(Lane& own, void (*serve)(Lane* const* lanes)) {
    self().operands = &own;
    self().serve = (Serve)serve;
    wait_as(IN_COLLECTIVE);
}

static void thread_main() {
    has_progressed = true;
    launch.kernel(launch.parameters);
    if (!self().stores.is_idle() || !self().products.is_idle())
        fail("a thread that ends before its TMA stores or its wgmmas");
    if (!--block->running && !block->deliveries.empty())
        fail("a block that ends with copies on their way to it");
    wait_as(DONE);
}

// A warp runs as far ahead of the others as it can, which is what exposes a missing barrier.
static void run_warp(unsigned first) {
    Thread* const lanes = block->threads + first;
    for (;;) {
        for (unsigned turn = 0; turn < WARP; ++turn) {
            threadIdx.x = first + (launch.backwards ? WARP - 1 - turn : turn);
            if (self().state != IN_COLLECTIVE && self().state != DONE)
                switch_context(&scheduler, &self().context);
        }
        void* operands[WARP];
        for (unsigned lane = 0; lane < WARP; ++lane) {
            if (lanes[lane].state != IN_COLLECTIVE || lanes[lane].serve != lanes[0].serve) return;
            operands[lane] = lanes[lane].operands;
        }
        lanes[0].serve(operands);
        for (unsigned lane = 0; lane < WARP; ++lane) lanes[lane].state = READY;
    }
}

static const char* deadlock() {
    bool is_at_barrier = false;
    for (unsigned rank = 0; rank < launch.cluster; ++rank)
        for (unsigned t = 0; t < launch.threads; ++t) {
            const State state = blocks[rank].threads[t].state;
            if (state == AT_MBARRIER) return "a deadlock: an mbarrier's phase never ends";
            is_at_barrier |= state == AT_BARRIER;
        }
    return is_at_barrier ? "a deadlock: a barrier that some warps miss"
                         : "a deadlock: a shuffle or other collective that some lanes miss";
}

static void start_block(unsigned rank) {
    Block& fresh = blocks[rank];
    fresh.running = launch.threads;
    fresh.deliveries.clear();
    memset(fresh.barriers, 0, sizeof fresh.barriers);
    // NaN or huge in every type, so a read that comes too early shows.
    memset(fresh.shared, launch.backwards ? 0xff : 0x7f, launch.shared_bytes);
    for (unsigned t = 0; t < launch.threads; ++t) {
        Thread& thread = fresh.threads[t];
        prepare(&thread.context, stacks + (rank * MAX_THREADS + t) * STACK_SIZE, thread_main);
        thread.state = READY;
        thread.has_wgmma_fence = false;
        for (Groups* each : {&thread.copies, &thread.stores, &thread.products}) each->clear();
    }
}

static void run_cluster(unsigned first_block) {
    cluster_barrier = {};
    for (unsigned rank = 0; rank < launch.cluster; ++rank) start_block(rank);
    const unsigned warps = launch.threads / WARP, turns = launch.cluster * warps;
    for (unsigned running = 1; running;) {
        has_progressed = false;
        for (unsigned turn = 0; turn < turns; ++turn) {
            const unsigned warp = launch.backwards ? turns - 1 - turn : turn;
            block = blocks + warp / warps;
            blockIdx.x = first_block + warp / warps;
            host_shared_memory = (unsigned char(*)[])block->shared;
            run_warp(warp % warps * WARP);
        }
        if (!has_progressed) fail(deadlock());
        running = 0;
        for (unsigned rank = 0; rank < launch.cluster; ++rank) running += blocks[rank].running;
    }
}

static void on_signal(int number) {
    fail(number == SIGSEGV || number == SIGBUS ? "an access outside an allocation"
                                               : "a misaligned access or an index out of bounds");
}

// Runs the clusters in the given order. Returns what went wrong, or null.
extern "C" const char* host_launch(void (*kernel)(const void*), const void* parameters,
                                   const unsigned* order, size_t clusters, unsigned cluster,
                                   unsigned threads, size_t shared_bytes, bool backwards) {
    constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
    struct sigaction ours = {}, previous[5];
    ours.sa_handler = on_signal;
    for (int s = 0; s < 5; ++s) sigaction(SIGNALS[s], &ours, &previous[s]);
    launch = {kernel, parameters, threads, cluster, shared_bytes, backwards};
    blockDim.x = threads;
    for (unsigned rank = 0; rank < cluster; ++rank)
        blocks[rank].shared = (char*)host_allocate(shared_bytes);
    failure = nullptr;
    if (!sigsetjmp(abandon, 1))
        for (size_t c = 0; c < clusters; ++c) run_cluster(order[c] * cluster);
    for (unsigned rank = 0; rank < cluster; ++rank) host_free(blocks[rank].shared, shared_bytes);
    for (int s = 0; s < 5; ++s) sigaction(SIGNALS[s], &previous[s], nullptr);
    return failure;
}
