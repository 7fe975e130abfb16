/* Runs a kernel. If it has barriers, each thread of a block is a fiber that runs alone until its next one. Blocks and
 * threads take their turns out of order, so code that lacks a barrier, or counts on an order, gives wrong results. */
#undef _FORTIFY_SOURCE /* its longjmp refuses to change stacks */
#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "driver.h"

enum { STACK_BYTES = 512 << 10, STACK_GUARD_BYTES = 64 << 10, RETURNED = -1 };

typedef struct {
    bool is_made;
    int barrier; /* the one at which it waits, or RETURNED */
    jmp_buf resume;
} fiber;

static fiber fibers[MOST_THREADS], *running;
static jmp_buf scheduler;

static const standin_kernel *kernel;
static unsigned long long arguments[STANDIN_MOST_PARAMETERS];
static standin_position *position;

static void yield(int barrier) {
    if (!kernel->has_barrier) abort(); /* it is in a function that was not defined before the first kernel */
    running->barrier = barrier;
    if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

static void fiber_main(void) {
    for (;;) {
        kernel->call(arguments);
        yield(RETURNED);
    }
}

/* ucontext makes a system call at every switch, so it is used only to get on to a new stack. */
static void start_fiber(unsigned thread) {
    static char *stacks[MOST_THREADS];
    if (!stacks[thread]) {
        stacks[thread] = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (stacks[thread] == MAP_FAILED || mprotect(stacks[thread], STACK_GUARD_BYTES, PROT_NONE)) abort();
    }
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK_BYTES};
    makecontext(&start, fiber_main, 0);
    running->is_made = true;
    setcontext(&start);
}

static void run_to_barrier(unsigned thread) {
    running = &fibers[thread];
    position->thread.x = thread;
    if (_setjmp(scheduler)) return;
    if (running->is_made) _longjmp(running->resume, 1);
    start_fiber(thread);
}

static unsigned random_below(unsigned limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)((state >> 32) * limit >> 32);
}

static void shuffle(unsigned *items, unsigned count) {
    for (; count > 1; count--) {
        unsigned chosen = random_below(count), last = items[count - 1];
        items[count - 1] = items[chosen];
        items[chosen] = last;
    }
}

/* False if its threads wait at different barriers. */
static bool run_block(unsigned threads) {
    unsigned live[MOST_THREADS];
    for (unsigned thread = 0; thread < threads; thread++) live[thread] = thread;
    while (threads) {
        shuffle(live, threads);
        unsigned waiting = 0;
        for (unsigned turn = 0; turn < threads; turn++) {
            run_to_barrier(live[turn]);
            if (running->barrier == RETURNED) continue;
            live[waiting++] = live[turn];
            if (running->barrier != fibers[live[0]].barrier) return false;
        }
        threads = waiting;
    }
    return true;
}

static void run_block_without_barriers(unsigned threads) {
    for (unsigned thread = threads; thread--;) {
        position->thread.x = thread;
        kernel->call(arguments);
    }
}

static bool run_blocks(const launch *launch) {
    const uint64_t stride = 2147483659u; /* a prime above any count of blocks, so that each is visited once */
    uint64_t block = random_below(launch->blocks);
    for (unsigned turn = 0; turn < launch->blocks; turn++) {
        block = (block + stride) % launch->blocks;
        position->block.x = (unsigned)block;
        if (kernel->shared_start)
            memset(kernel->shared_start, JUNK, (size_t)(kernel->shared_end - kernel->shared_start));
        if (!kernel->has_barrier)
            run_block_without_barriers(launch->threads);
        else if (!run_block(launch->threads))
            return false;
    }
    return true;
}

/* A bad address raises one of the first two; the checks that the kernels are compiled with, one of the others. */
static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
enum { SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS };
static struct sigaction old_actions[SIGNAL_COUNT];
static stack_t old_signal_stack;
static sigjmp_buf after_fault;
static pthread_t executor;

static void restore_actions(void) {
    for (int number = 0; number < SIGNAL_COUNT; number++) sigaction(SIGNALS[number], &old_actions[number], NULL);
}

static void on_fault(int signal) {
    if (pthread_equal(executor, pthread_self())) siglongjmp(after_fault, signal);
    restore_actions(); /* the host's own fault, which now happens again */
}

static void catch_faults(void) {
    static char signal_stack[256 << 10];
    executor = pthread_self();
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, &old_signal_stack);
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
    for (int number = 0; number < SIGNAL_COUNT; number++) sigaction(SIGNALS[number], &action, &old_actions[number]);
}

static status run_guarded(const launch *launch) {
    const char *name = launch->function->name;
    switch (sigsetjmp(after_fault, true)) {
        case 0:
            if (run_blocks(launch)) return SUCCESS;
            return breach(LAUNCH_FAILED, "in %s, threads of block %u wait at different barriers", name,
                          position->block.x);
        case SIGSEGV:
        case SIGBUS:
            return breach(ILLEGAL_ADDRESS, "in %s, thread %u of block %u is outside device memory, or misaligned", name,
                          position->thread.x, position->block.x);
        default:
            return breach(MISALIGNED_ADDRESS, "in %s, thread %u of block %u is misaligned or outside an array", name,
                          position->thread.x, position->block.x);
    }
}

static void flush_denormals(void) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    __builtin_arm_wsr64("fpcr", __builtin_arm_rsr64("fpcr") | 1 << 24);
#endif
}

static void prepare(const launch *launch) {
    kernel = launch->function->kernel;
    for (unsigned number = 0; number < kernel->parameter_count; number++) {
        address given = launch->arguments[number];
        arguments[number] = kernel->parameters[number].is_pointer ? kernel_pointer(given) : given;
    }
    position = dlsym(launch->function->module->library, "standin_thread");
    *position = (standin_position){
        .block_size = {launch->threads, 1, 1}, .grid_size = {launch->blocks, 1, 1}, .barrier = yield};
}

static status check_margins(const launch *launch) {
    for (unsigned number = 0; number < kernel->parameter_count; number++)
        if (kernel->parameters[number].is_pointer && !is_margin_intact(launch->arguments[number]))
            return breach(ILLEGAL_ADDRESS, "%s wrote past the end of device memory", launch->function->name);
    return SUCCESS;
}

status run_grid(const launch *launch) {
    if (setting("CUDA_STANDIN_SKIP_KERNELS", 0)) return SUCCESS;
    prepare(launch);
    fenv_t callers_mode;
    fegetenv(&callers_mode);
    fesetenv(FE_DFL_ENV);
    if (launch->function->module->flushes_denormals) flush_denormals();
    catch_faults();
    status outcome = run_guarded(launch);
    restore_actions();
    sigaltstack(&old_signal_stack, NULL);
    fesetenv(&callers_mode);
    if (outcome) memset(fibers, 0, sizeof fibers); /* some were left inside the kernel */
    return outcome ? outcome : check_margins(launch);
}
