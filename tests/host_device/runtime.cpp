// The host device: guarded memory, and a scheduler that runs each CUDA thread as a fiber.
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>
#ifndef __x86_64__
#include <ucontext.h>
#endif

static sigjmp_buf abandon;
static const char* failure;

[[noreturn]] static void fail(const char* why) {
    failure = why;
    siglongjmp(abandon, 1);
}

// Memory. Each allocation has pages of its own between guard pages, and is never reused.

constexpr size_t ARENA_SIZE = size_t(1) << 40;
static const size_t PAGE = sysconf(_SC_PAGESIZE);

static void* reserve(void* at, size_t size, int protection) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
    return mmap(at, size, protection, flags, -1, 0);
}

static char* const arena = (char*)reserve(nullptr, ARENA_SIZE, PROT_NONE);
static uint32_t* const bytes_in_use =
    (uint32_t*)reserve(nullptr, ARENA_SIZE / PAGE * sizeof(uint32_t), PROT_READ | PROT_WRITE);
static size_t arena_used = PAGE;

static size_t whole_pages(size_t size) { return (size + PAGE - 1) / PAGE * PAGE; }

extern "C" void* host_allocate(size_t size) {
    char* const start = arena + arena_used;
    if (size > ARENA_SIZE - arena_used - 2 * PAGE) return nullptr;
    if (mprotect(start, whole_pages(size), PROT_READ | PROT_WRITE)) return nullptr;
    for (size_t done = 0; done < size; done += PAGE)
        bytes_in_use[(arena_used + done) / PAGE] = size - done < PAGE ? size - done : PAGE;
    arena_used += whole_pages(size) + PAGE;
    return start;
}

extern "C" void host_free(char* start, size_t size) {
    if (size) reserve(start, whole_pages(size), PROT_NONE);
}

// GCC's kernel-address sanitizer calls these before each access. They guard the rest of an
// allocation's last page, so that one byte too far is caught.
static void check(const char* address, size_t size) {
    const size_t last = size_t(address - arena) + size - 1;
    if (last < ARENA_SIZE && last % PAGE >= bytes_in_use[last / PAGE])
        fail("an access outside an allocation");
}

#define CHECKED(bytes)                                                                   \
    extern "C" void __asan_load##bytes##_noabort(char* at) { check(at, bytes); }         \
    extern "C" void __asan_store##bytes##_noabort(char* at) { check(at, bytes); }
CHECKED(1) CHECKED(2) CHECKED(4) CHECKED(8) CHECKED(16)
extern "C" void __asan_loadN_noabort(char* at, size_t size) { check(at, size); }
extern "C" void __asan_storeN_noabort(char* at, size_t size) { check(at, size); }
extern "C" void __asan_handle_no_return() {}

// Fibers.

constexpr size_t STACK_SIZE = 128 << 10;

#ifdef __x86_64__
// Ten times faster than swapcontext, which makes a system call.
using Context = void*;

__attribute__((naked, noinline)) static void swap_stacks(Context*, Context*) {
    asm("push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov (%rsi), %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");
}
// Called through a pointer, so that the compiler assumes nothing about what it leaves alone.
static void (*volatile const switch_context)(Context*, Context*) = swap_stacks;

static void prepare(Context* context, char* stack, void (*start)()) {
    void** const return_address = (void**)(stack + STACK_SIZE) - 2;
    *return_address = (void*)start;
    *context = return_address - 6;
}
#else
using Context = ucontext_t;

static void switch_context(Context* from, Context* to) { swapcontext(from, to); }

static void prepare(Context* context, char* stack, void (*start)()) {
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = STACK_SIZE;
    makecontext(context, start, 0);
}
#endif

// The scheduler.

constexpr unsigned WARP = 32, MAX_THREADS = 1024;
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

struct Copy {
    char* target;
    char bytes[16];
};

struct Thread {
    Context context;
    State state;
    unsigned distance;
    unsigned long long offered, received;
    std::vector<Copy> in_flight;
};

struct Dim { unsigned x; };
extern "C" {
Dim threadIdx, blockIdx;
void* host_shared_memory;
}

static Thread threads[MAX_THREADS];
static char* const stacks =
    (char*)reserve(nullptr, MAX_THREADS * STACK_SIZE, PROT_READ | PROT_WRITE);
static Context scheduler;
static void (*kernel)(const void*);
static const void* parameters;

static void wait_as(State state) {
    threads[threadIdx.x].state = state;
    switch_context(&threads[threadIdx.x].context, &scheduler);
}

static void thread_main() {
    kernel(parameters);
    wait_as(DONE);
}

extern "C" void __syncthreads() { wait_as(AT_BARRIER); }

// The target is poisoned at once and written only at the wait, so that a missing wait shows.
extern "C" void host_cp_async(char* target, const char* word) {
    check(target, sizeof Copy::bytes);
    if (size_t(target) % sizeof Copy::bytes) fail("a misaligned access");
    Copy& copy = threads[threadIdx.x].in_flight.emplace_back(Copy{target});
    memcpy(copy.bytes, word, sizeof copy.bytes);
    memset(target, 0xff, sizeof copy.bytes);
}

extern "C" void host_cp_async_wait() {
    for (const Copy& copy : threads[threadIdx.x].in_flight)
        memcpy(copy.target, copy.bytes, sizeof copy.bytes);
    threads[threadIdx.x].in_flight.clear();
}

extern "C" unsigned long long host_shuffle_xor(unsigned long long bits, unsigned distance) {
    Thread& self = threads[threadIdx.x];
    self.offered = bits;
    self.distance = distance;
    wait_as(AT_SHUFFLE);
    return self.received;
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
        if (lanes[0].state != AT_SHUFFLE) return lanes[0].state;
        for (unsigned lane = 0; lane < WARP; ++lane)
            lanes[lane].received = lanes[(lane ^ lanes[lane].distance) % WARP].offered;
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
    host_shared_memory = host_allocate(shared_size);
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
