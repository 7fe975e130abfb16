/* system.h on Linux, Android and macOS. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "system.h"

#ifndef _WIN32
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#if defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__arm__) || defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "../core/errors.h"

#define THREAD_STACK ((size_t)8 << 20) /* as glibc gives; musl's own is 128 KB */
#define HUGE_PAGE ((size_t)2 << 20)
#define NANOSECONDS_PER_SECOND 1000000000

/* Memory */

/* One byte more is mapped than was asked for, since a mapping cannot be empty. */
char *system_map(uint64_t size) {
    if (size >= PTRDIFF_MAX) return NULL;
    void *memory = mmap(NULL, (size_t)size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void system_unmap(char *memory, uint64_t size) {
    if (memory) munmap(memory, (size_t)size + 1);
}

size_t system_page_size(void) { return (size_t)getpagesize(); }

static size_t constants_length(uint64_t size) {
    size_t unit = size > HUGE_PAGE / 4 ? HUGE_PAGE : system_page_size();
    return ((size_t)size + unit) / unit * unit;
}

/* Constants go on huge pages where there are any: those need few address translations and spread evenly over the
 * caches. */
char *system_map_constants(uint64_t size) {
    if (size >= PTRDIFF_MAX) return NULL;
    size_t length = constants_length(size);
    char *start = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    size_t skipped = -(uintptr_t)start % HUGE_PAGE;
    char *aligned = start + skipped;
    if (skipped) munmap(start, skipped);
    munmap(aligned + length, HUGE_PAGE - skipped);
#ifdef MADV_HUGEPAGE
    madvise(aligned, length, MADV_HUGEPAGE);
#endif
    return aligned;
}

void system_seal_constants(char *memory, uint64_t size) { mprotect(memory, constants_length(size), PROT_READ); }

void system_unmap_constants(char *memory, uint64_t size) {
    if (memory) munmap(memory, constants_length(size));
}

void *system_allocate_aligned(size_t alignment, size_t size) {
    void *memory;
    if (posix_memalign(&memory, alignment, size)) return NULL;
    return memset(memory, 0, size);
}

void system_free_aligned(void *memory) { free(memory); }

/* Files */

bool system_open_file(system_file *file, const char *path, ringlet_error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status)) {
        fail(error, RINGLET_BAD_FILE, "cannot read %s: %s; check the path", path, strerror(errno));
        if (descriptor >= 0) close(descriptor);
        return false;
    }
    *file = (system_file){.handle = descriptor, .size = (uint64_t)status.st_size};
    return true;
}

size_t system_read_file(const system_file *file, char *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread((int)file->handle, bytes + done, size - done, (off_t)done);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) break;
        done += (size_t)count;
    }
    return done;
}

void system_close_file(system_file *file) { close((int)file->handle); }

/* Code */

bool system_make_executable(char *memory, size_t size) {
    __builtin___clear_cache(memory, memory + size);
    return mprotect(memory, size, PROT_READ | PROT_EXEC) == 0;
}

void system_keep_loaded(void) {
    static const char inside;
    Dl_info own;
    if (dladdr(&inside, &own)) dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
}

/* Threads and locks */

_Static_assert(sizeof(pthread_t) <= sizeof(system_room), "a thread must fit");
_Static_assert(sizeof(pthread_mutex_t) <= sizeof(system_room), "a mutex must fit");
_Static_assert(sizeof(pthread_cond_t) <= sizeof(system_room), "a condition must fit");

static pthread_mutex_t *native_mutex(system_mutex *mutex) { return (pthread_mutex_t *)&mutex->room; }
static pthread_cond_t *native_condition(system_condition *condition) { return (pthread_cond_t *)&condition->room; }

static void *run_thread(void *argument) {
    system_thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

bool system_start_thread(system_thread *thread, void (*run)(void *argument), void *argument) {
    thread->run = run;
    thread->argument = argument;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old); /* the new thread inherits the mask */
    pthread_t native;
    bool has_started = pthread_create(&native, &attributes, run_thread, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    pthread_attr_destroy(&attributes);
    if (has_started) memcpy(&thread->room, &native, sizeof native);
    return has_started;
}

void system_join_thread(system_thread *thread) {
    pthread_t native;
    memcpy(&native, &thread->room, sizeof native);
    pthread_join(native, NULL);
}

uintptr_t system_thread_id(void) { return (uintptr_t)pthread_self(); }

void system_yield(void) { sched_yield(); }

void system_init_mutex(system_mutex *mutex) { pthread_mutex_init(native_mutex(mutex), NULL); }
void system_lock(system_mutex *mutex) { pthread_mutex_lock(native_mutex(mutex)); }
void system_unlock(system_mutex *mutex) { pthread_mutex_unlock(native_mutex(mutex)); }

void system_init_condition(system_condition *condition) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
#ifndef __APPLE__
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(native_condition(condition), &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void system_wake_one(system_condition *condition) { pthread_cond_signal(native_condition(condition)); }
void system_wake_all(system_condition *condition) { pthread_cond_broadcast(native_condition(condition)); }

void system_wait(system_condition *condition, system_mutex *mutex) {
    pthread_cond_wait(native_condition(condition), native_mutex(mutex));
}

static struct timespec as_timespec(int64_t nanoseconds) {
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / NANOSECONDS_PER_SECOND),
                             .tv_nsec = (long)(nanoseconds % NANOSECONDS_PER_SECOND)};
}

bool system_wait_until(system_condition *condition, system_mutex *mutex, int64_t deadline) {
#ifdef __APPLE__ /* its deadlines are dates, but it can wait for a duration */
    int64_t left = deadline - system_nanoseconds();
    struct timespec duration = as_timespec(left);
    return left > 0 && !pthread_cond_timedwait_relative_np(native_condition(condition), native_mutex(mutex), &duration);
#else
    struct timespec until = as_timespec(deadline);
    return !pthread_cond_timedwait(native_condition(condition), native_mutex(mutex), &until);
#endif
}

/* Clocks */

static int64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

#ifdef __APPLE__ /* its CLOCK_MONOTONIC counts whole microseconds */
int64_t system_nanoseconds(void) { return read_clock(CLOCK_UPTIME_RAW); }
int64_t system_coarse_nanoseconds(void) { return read_clock(CLOCK_UPTIME_RAW); }
#else
int64_t system_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }
int64_t system_coarse_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }
#endif

/* The process and its processor */

int64_t system_process_id(void) { return getpid(); }

int32_t system_core_count(void) {
#ifdef __APPLE__
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int32_t)count : 0;
#else
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores)) return 0;
    return CPU_COUNT(&cores);
#endif
}

bool system_has_neon(void) {
#if defined(__arm__)
    enum { HAS_NEON = 1 << 12 };
    return getauxval(AT_HWCAP) & HAS_NEON;
#else
    return false;
#endif
}

bool system_has_dot_product(void) {
#if defined(__APPLE__)
    int has = 0;
    size_t size = sizeof has;
    return !sysctlbyname("hw.optional.arm.FEAT_DotProd", &has, &size, NULL, 0) && has;
#elif defined(__aarch64__)
    enum { HAS_DOT_PRODUCT = 1 << 20 };
    return getauxval(AT_HWCAP) & HAS_DOT_PRODUCT;
#else
    return false;
#endif
}
#endif
