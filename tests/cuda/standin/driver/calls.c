/* What every call goes through, the calls that need no context, and what tests read. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "driver.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const char *calling;
static bool is_initialised, is_forked;
static char first_breach[1024];

static struct {
    const char *name;
    long long total;
} counters[128];

static struct {
    char function[64];
    int calls_before;
    status status;
} planned_failure;

int driver_version(void) { return (int)setting("CUDA_STANDIN_DRIVER", 13000); }
int card(void) { return (int)setting("CUDA_STANDIN_CARD", 86); }

static void before_fork(void) { pthread_mutex_lock(&mutex); }
static void in_parent(void) { pthread_mutex_unlock(&mutex); }
static void in_child(void) {
    is_forked = is_initialised;
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }

int lock(const char *function) {
    pthread_mutex_lock(&mutex);
    calling = function;
    return 0;
}

void unlock(int *held) {
    (void)held;
    pthread_mutex_unlock(&mutex);
}

void count(const char *name, long long amount) {
    size_t number = 0;
    while (counters[number].name && strcmp(counters[number].name, name)) number++;
    counters[number].name = name;
    counters[number].total += amount;
}

status breach(status status, const char *format, ...) {
    if (*first_breach) return status;
    int length = snprintf(first_breach, sizeof first_breach, "%s: ", calling);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(first_breach + length, sizeof first_breach - (size_t)length, format, arguments);
    va_end(arguments);
    return status;
}

status admit(need need) {
    count(calling, 1);
    if (!strcmp(calling, planned_failure.function) && !planned_failure.calls_before--) return planned_failure.status;
    if (need == NEEDS_NOTHING) return SUCCESS;
    if (is_forked) return breach(NOT_INITIALIZED, "this process was forked after cuInit");
    if (!is_initialised) return breach(NOT_INITIALIZED, "cuInit has not been called");
    if (need == NEEDS_INIT) return SUCCESS;
    const context *current = current_context();
    if (!current) return breach(INVALID_CONTEXT, "this thread has no current context");
    if (!current->base.is_live) return breach(CONTEXT_IS_DESTROYED, "the current context was destroyed");
    return need == NEEDS_SOUND_CONTEXT ? current->fault : SUCCESS;
}

EXPORT status cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    if (flags) return breach(INVALID_VALUE, "the flags must be 0");
    if (is_forked) return NOT_INITIALIZED;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && *visible != '0') return NO_DEVICE;
    is_initialised = true;
    return SUCCESS;
}

EXPORT status cuDriverGetVersion(int *version) {
    ENTER(NEEDS_NOTHING);
    *version = driver_version();
    return SUCCESS;
}

EXPORT status cuGetErrorString(int code, const char **text) {
#define STATUS_TEXT(name, code, words) \
    case code:                         \
        *text = words;                 \
        return SUCCESS;
    switch (code) { STATUSES(STATUS_TEXT) }
    *text = NULL;
    return INVALID_VALUE;
}

EXPORT status cuDeviceGet(int *device, int ordinal) {
    ENTER(NEEDS_INIT);
    if (ordinal) return INVALID_DEVICE;
    *device = 0;
    return SUCCESS;
}

EXPORT status cuDeviceGetName(char *name, int size, int device) {
    ENTER(NEEDS_INIT);
    if (device) return breach(INVALID_DEVICE, "there is no device %d", device);
    snprintf(name, (size_t)size, "Stand-in");
    return SUCCESS;
}

EXPORT status cuDeviceGetAttribute(int *value, int attribute, int device) {
    ENTER(NEEDS_INIT);
    if (device) return breach(INVALID_DEVICE, "there is no device %d", device);
    const int values[] = {
        [1] = MOST_THREADS,      /* in a block */
        [2] = MOST_THREADS,      /* along x */
        [5] = INT32_MAX,         /* blocks along x */
        [8] = MOST_SHARED_BYTES, /* of a block */
        [10] = 32,               /* threads of a warp */
        [16] = 100,              /* multiprocessors */
        [19] = 1,                /* can map host memory */
        [39] = 1536,             /* threads on a multiprocessor */
        [75] = card() / 10,      /* the compute capability */
        [76] = card() % 10,
    };
    bool is_known = attribute == 76 || (attribute > 0 && attribute < 76 && values[attribute]);
    if (!is_known) return breach(INVALID_VALUE, "the stand-in lacks attribute %d", attribute);
    *value = values[attribute];
    return SUCCESS;
}

/* The name of a counter, or NULL after the last. */
EXPORT const char *standin_counter(int number, long long *total) {
    __attribute__((cleanup(unlock))) int held = lock(__func__);
    *total = counters[number].total;
    return counters[number].name;
}

/* The first rule that was broken since the last call. */
EXPORT void standin_take_breach(char text[static sizeof first_breach]) {
    __attribute__((cleanup(unlock))) int held = lock(__func__);
    strcpy(text, first_breach);
    *first_breach = 0;
}

EXPORT void standin_fail(const char *function, int calls_before, status status) {
    __attribute__((cleanup(unlock))) int held = lock(__func__);
    snprintf(planned_failure.function, sizeof planned_failure.function, "%s", function);
    planned_failure.calls_before = calls_before;
    planned_failure.status = status;
}
