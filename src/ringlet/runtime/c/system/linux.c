/* system.h on Linux. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../core/errors.h"
#include "system.h"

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

static size_t constants_length(uint64_t size) {
    size_t unit = size > HUGE_PAGE / 4 ? HUGE_PAGE : (size_t)sysconf(_SC_PAGESIZE);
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
    madvise(aligned, length, MADV_HUGEPAGE);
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

#define THREAD_DESCRIPTORS "/proc/thread-self/fd/"
#define PROCESS_DESCRIPTORS "/proc/self/fd/"

/* The process's folder is its main thread's, and is empty once that has exited. Linux before 3.17 has no other. */
static const char *descriptor_folder(void) {
    return access(THREAD_DESCRIPTORS, F_OK) == 0 ? THREAD_DESCRIPTORS : PROCESS_DESCRIPTORS;
}

typedef struct {
    char text[sizeof THREAD_DESCRIPTORS + 2 * 64 + 12];
} library_path;

/* The dynamic loader knows a library by its path, and descriptors are used again once they are closed. So the path
 * spells out a tag in steps that lead nowhere, and one is taken that no loaded library has. */
static library_path unused_path(int descriptor, uint64_t tag) {
    for (;; tag++) {
        library_path path;
        char *end = stpcpy(path.text, descriptor_folder());
        for (uint64_t bits = tag; bits; bits >>= 1) end = stpcpy(end, bits & 1 ? "./" : "/");
        sprintf(end, "%d", descriptor);
        void *taken = dlopen(path.text, RTLD_NOW | RTLD_NOLOAD);
        if (!taken) return path;
        dlclose(taken);
    }
}

static int open_nameless_file(void) {
    int descriptor = (int)syscall(SYS_memfd_create, "ringlet", 1u /* close on exec */);
    if (descriptor >= 0) return descriptor;
    return open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0700);
}

bool system_load_code(system_code *code, const char *bytes, size_t size, const char *symbol, const char *name,
                      ringlet_error *error) {
    int descriptor = open_nameless_file();
    if (descriptor < 0 || write(descriptor, bytes, size) != (ssize_t)size) {
        fail(error, RINGLET_NO_MEMORY, "cannot make room for the code of %s: %s", name, strerror(errno));
        if (descriptor >= 0) close(descriptor);
        return false;
    }
    library_path path = unused_path(descriptor, (uintptr_t)code);
    code->handle = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    close(descriptor);
    code->symbol = code->handle ? dlsym(code->handle, symbol) : NULL;
    if (code->symbol) return true;
    const char *cause = dlerror();
    fail(error, RINGLET_BAD_FILE, "cannot load the code of %s; check that /proc is mounted, or compile it again (%s)",
         name, cause ? cause : "the loader gives no cause");
    system_unload_code(code);
    return false;
}

void system_unload_code(system_code *code) {
    if (code->handle) dlclose(code->handle);
    code->handle = NULL;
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
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old); /* the new thread inherits the mask */
    pthread_t native;
    bool has_started = pthread_create(&native, NULL, run_thread, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (has_started) memcpy(&thread->room, &native, sizeof native);
    return has_started;
}

void system_join_thread(system_thread *thread) {
    pthread_t native;
    memcpy(&native, &thread->room, sizeof native);
    pthread_join(native, NULL);
}

void system_yield(void) { sched_yield(); }

void system_init_mutex(system_mutex *mutex) { pthread_mutex_init(native_mutex(mutex), NULL); }
void system_lock(system_mutex *mutex) { pthread_mutex_lock(native_mutex(mutex)); }
void system_unlock(system_mutex *mutex) { pthread_mutex_unlock(native_mutex(mutex)); }

void system_init_condition(system_condition *condition) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(native_condition(condition), &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void system_wake_all(system_condition *condition) { pthread_cond_broadcast(native_condition(condition)); }

void system_wait(system_condition *condition, system_mutex *mutex) {
    pthread_cond_wait(native_condition(condition), native_mutex(mutex));
}

bool system_wait_until(system_condition *condition, system_mutex *mutex, int64_t deadline) {
    struct timespec until = {.tv_sec = (time_t)(deadline / NANOSECONDS_PER_SECOND),
                             .tv_nsec = (long)(deadline % NANOSECONDS_PER_SECOND)};
    return pthread_cond_timedwait(native_condition(condition), native_mutex(mutex), &until) == 0;
}

/* Clocks */

static int64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

int64_t system_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }
int64_t system_coarse_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }

/* The process and its processor */

int64_t system_process_id(void) { return getpid(); }

int32_t system_core_count(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores)) return 0;
    return CPU_COUNT(&cores);
}

bool system_has_neon(void) {
#if defined(__arm__)
    enum { HAS_NEON = 1 << 12 };
    return getauxval(AT_HWCAP) & HAS_NEON;
#else
    return false;
#endif
}
