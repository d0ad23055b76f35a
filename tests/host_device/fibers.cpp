// Each CUDA thread is a fiber: a stack, and a way to switch to it.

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
#include <ucontext.h>
using Context = ucontext_t;

static void switch_context(Context* from, Context* to) { swapcontext(from, to); }

static void prepare(Context* context, char* stack, void (*start)()) {
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = STACK_SIZE;
    makecontext(context, start, 0);
}
#endif
