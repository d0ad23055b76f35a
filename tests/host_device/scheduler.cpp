// Runs a block's threads in turn, each until it must wait for others.
#include <csignal>
#include <cstring>
#include <vector>

constexpr unsigned WARP = 32, MAX_THREADS = 1024;
enum State { READY, IN_COLLECTIVE, AT_BARRIER, DONE };

struct Copy {
    char* target;
    unsigned size, group;
    char bytes[16];
};

using Serve = void (*)(void* const* lanes);

struct Thread {
    Context context;
    State state;
    void* operands;
    Serve serve;
    unsigned groups;
    std::vector<Copy> in_flight;
};

extern "C" {
Dim threadIdx, blockIdx;
unsigned char (*host_shared_memory)[];
}

static Thread threads[MAX_THREADS];
static char* const stacks =
    (char*)reserve(nullptr, MAX_THREADS * STACK_SIZE, PROT_READ | PROT_WRITE);
static Context scheduler;
static size_t shared_bytes;
static void (*kernel)(const void*);
static const void* parameters;

static void check_shared(const void* address, size_t size, size_t alignment) {
    const size_t offset = (const unsigned char*)address - *host_shared_memory;
    if (offset > shared_bytes || size > shared_bytes - offset)
        fail("an access outside an allocation of shared memory");
    if (offset % alignment) fail("a misaligned access");
}

static void wait_as(State state) {
    threads[threadIdx.x].state = state;
    switch_context(&threads[threadIdx.x].context, &scheduler);
}

static void thread_main() {
    kernel(parameters);
    wait_as(DONE);
}

extern "C" void __syncthreads() { wait_as(AT_BARRIER); }

// The lanes of a warp meet, and one function then serves them all.
template <class Lane> static void as_warp(Lane& own, void (*serve)(Lane* const* lanes)) {
    threads[threadIdx.x].operands = &own;
    threads[threadIdx.x].serve = (Serve)serve;
    wait_as(IN_COLLECTIVE);
}

// A warp runs as far ahead of the others as it can, which is what exposes a missing barrier.
static State run_warp(unsigned first, bool backwards) {
    Thread* const lanes = threads + first;
    for (;;) {
        for (unsigned turn = 0; turn < WARP; ++turn) {
            threadIdx.x = first + (backwards ? WARP - 1 - turn : turn);
            switch_context(&scheduler, &threads[threadIdx.x].context);
        }
        for (unsigned lane = 0; lane < WARP; ++lane)
            if (lanes[lane].state != lanes[0].state)
                fail("a barrier or shuffle that some lanes miss");
        if (lanes[0].state != IN_COLLECTIVE) return lanes[0].state;
        void* operands[WARP];
        for (unsigned lane = 0; lane < WARP; ++lane) {
            if (lanes[lane].serve != lanes[0].serve) fail("a collective that some lanes miss");
            operands[lane] = lanes[lane].operands;
        }
        lanes[0].serve(operands);
    }
}

static void run_block(unsigned count, bool backwards) {
    for (unsigned t = 0; t < count; ++t) {
        prepare(&threads[t].context, stacks + t * STACK_SIZE, thread_main);
        threads[t].in_flight.clear();
    }
    for (unsigned done = 0; done < count;) {
        for (unsigned turn = 0; turn < count; turn += WARP)
            done += WARP * (run_warp(backwards ? count - WARP - turn : turn, backwards) == DONE);
        if (done && done < count) fail("a barrier that some warps miss");
    }
}

static void on_signal(int number) {
    fail(number == SIGSEGV || number == SIGBUS ? "an access outside an allocation"
                                               : "a misaligned access or an index out of bounds");
}

// Runs the blocks in the given order. Returns what went wrong, or null.
extern "C" const char* host_launch(void (*function)(const void*), const void* parameter_bytes,
                                   const unsigned* blocks, size_t block_count,
                                   unsigned thread_count, size_t shared_size, bool backwards) {
    constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
    struct sigaction ours = {}, previous[5];
    ours.sa_handler = on_signal;
    for (int s = 0; s < 5; ++s) sigaction(SIGNALS[s], &ours, &previous[s]);
    kernel = function;
    parameters = parameter_bytes;
    host_shared_memory = (unsigned char(*)[])host_allocate(shared_size);
    shared_bytes = shared_size;
    failure = nullptr;
    if (!sigsetjmp(abandon, 1)) {
        for (size_t b = 0; b < block_count; ++b) {
            blockIdx.x = blocks[b];
            // NaN or huge in every type, so a read that comes too early shows.
            memset(host_shared_memory, backwards ? 0xff : 0x7f, shared_size);
            run_block(thread_count, backwards);
        }
    }
    host_free((char*)host_shared_memory, shared_size);
    for (int s = 0; s < 5; ++s) sigaction(SIGNALS[s], &previous[s], nullptr);
    return failure;
}
