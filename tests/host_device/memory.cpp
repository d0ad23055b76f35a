// Guarded memory. Each allocation has pages of its own between guard pages, and is never reused.
#include <csetjmp>
#include <cstdint>
#include <sys/mman.h>
#include <unistd.h>

static sigjmp_buf abandon;
static const char* failure;

[[noreturn]] static void fail(const char* why) {
    failure = why;
    siglongjmp(abandon, 1);
}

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
