/* The stand-in's lifecycle, threads, memory and streams, and the controls that tests use. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "standin.h"

generation card;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static object *objects, default_context;
static bool is_initialised;
static int device_users, breaches, failure_status, failure_delay;
static char first_breach[200], failing[64];
static struct {
    const char *name;
    int count;
} calls[128];
static _Thread_local object *current;
static _Thread_local const char *function;
static _Thread_local char recent[200], delivered[200];

static int *count_of(const char *name, bool may_add) {
    int at = 0;
    while (calls[at].name && strcmp(calls[at].name, name)) at++;
    if (may_add) calls[at].name = name;
    return &calls[at].count;
}

int refuse(int status, const char *reason) {
    snprintf(recent, sizeof recent, "%s: %s", function, reason);
    return status;
}

int breach(int status, const char *rule) {
    refuse(status, rule);
    if (!breaches++) strcpy(first_breach, recent);
    return status;
}

int enter(const char *name, bool needs_context) {
    pthread_mutex_lock(&lock);
    ++*count_of(function = name, true);
    memset(delivered, 0, sizeof delivered);
    REQUIRE(is_initialised || !strcmp(name, "aclInit"), BAD_PARAMETER, "called before aclInit");
    bool is_bound = current == &default_context ? device_users : is_live(current, CONTEXT);
    REQUIRE(is_bound || !needs_context, NO_CONTEXT, "no context on this thread");
    return !strcmp(name, failing) && !failure_delay-- ? refuse(failure_status, "injected failure") : 0;
}

void leave(int *entered) { (void)entered, pthread_mutex_unlock(&lock); }

object *create(kind kind) {
    object *made = calloc(1, sizeof *made);
    made->kind = kind, made->context = current, made->next = objects;
    return objects = made;
}

bool is_live(const object *handle, kind kind) {
    for (const object *each = objects; each; each = each->next)
        if (each == handle) return each->kind == kind;
    return false;
}

int destroy(object *handle, kind kind) {
    REQUIRE(is_live(handle, kind), BAD_PARAMETER, "the handle is not live");
    object **link = &objects;
    while (*link != handle) link = &(*link)->next;
    *link = handle->next;
    if (kind != CONTEXT) free(handle); /* a thread may still name a context, so its address is not used again */
    return 0;
}

object *memory_at(const void *address, size_t bytes, kind kind) {
    for (object *each = objects; each; each = each->next) {
        uintptr_t offset = (uintptr_t)address - (uintptr_t)each->address;
        if (each->kind == kind && offset < each->bytes && bytes <= each->bytes - offset) return each;
    }
    return NULL;
}

EXPORT int aclInit(const char *configuration) {
    (void)configuration;
    ENTER(false);
    if (is_initialised) return refuse(100002, "repeated init");
    is_initialised = true;
    return 0;
}

EXPORT int aclFinalize(void) {
    ENTER(false);
    REQUIRE(!device_users && !objects, BAD_PARAMETER, "the device is still in use");
    is_initialised = false;
    return 0;
}

EXPORT const char *aclGetRecentErrMsg(void) {
    strcpy(delivered, recent);
    *recent = 0;
    return *delivered ? delivered : NULL;
}

EXPORT int aclrtSetDevice(int32_t number) {
    ENTER(false);
    REQUIRE(number == 0, 107001, "bad device");
    device_users++, current = &default_context;
    return 0;
}

EXPORT int aclrtResetDevice(int32_t number) {
    ENTER(false);
    REQUIRE(number == 0 && device_users, 107001, "the device is not set");
    REQUIRE(device_users > 1 || !objects, BAD_PARAMETER, "something has not been freed");
    device_users--;
    return 0;
}

EXPORT int aclrtCreateContext(object **context, int32_t number) {
    ENTER(false);
    REQUIRE(number == 0 && device_users, 107001, "the device is not set");
    current = *context = create(CONTEXT);
    return 0;
}

EXPORT int aclrtSetCurrentContext(object *context) {
    ENTER(false);
    REQUIRE(is_live(context, CONTEXT), NO_CONTEXT, "the context is not live");
    current = context;
    return 0;
}

EXPORT int aclrtDestroyContext(object *context) {
    ENTER(false);
    for (object *each = objects; each; each = each->next)
        REQUIRE(each->kind != STREAM || each->context != context, BAD_PARAMETER, "the context still has a stream");
    return destroy(context, CONTEXT);
}

EXPORT int aclrtCreateStream(object **stream) {
    ENTER(true);
    *stream = create(STREAM);
    return 0;
}

static int check_stream(const object *stream) {
    REQUIRE(is_live(stream, STREAM) && stream->context == current, FOREIGN_STREAM, "stream outside the context");
    return 0;
}

int enqueue(object *stream, const work *given) {
    if (check_stream(stream)) return FOREIGN_STREAM;
    work **link = &stream->pending;
    while (*link) link = &(*link)->next;
    *(*link = malloc(sizeof **link)) = *given;
    return 0;
}

static void drain(object *stream, bool is_performed) {
    for (work *each; (each = stream->pending); free(each)) {
        if (is_performed) each->perform(each);
        stream->pending = each->next;
    }
}

/* An injected failure is a kernel's fault: the stream's work is lost. */
EXPORT int aclrtSynchronizeStream(object *stream) {
    __attribute__((cleanup(leave))) int entered = enter(__func__, true);
    if (entered == NO_CONTEXT || check_stream(stream)) return entered ? entered : FOREIGN_STREAM;
    drain(stream, !entered);
    return entered;
}

EXPORT int aclrtDestroyStream(object *stream) {
    ENTER(true);
    if (check_stream(stream)) return FOREIGN_STREAM;
    REQUIRE(!stream->pending, BAD_PARAMETER, "the stream has not been synchronised");
    return destroy(stream, STREAM);
}

/* The host cannot touch a device address. The contents lie elsewhere, and start as NaNs. */
static int allocate(void **address, size_t bytes, kind kind) {
    REQUIRE(bytes, BAD_PARAMETER, "the size is 0");
    object *memory = create(kind);
    memory->bytes = bytes;
    memory->contents = memset(malloc(bytes), 0xFF, bytes);
    *address = memory->address =
        kind == PINNED_MEMORY ? memory->contents : mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return 0;
}

static int release(void *address, kind kind) {
    object *memory = memory_at(address, 1, kind);
    REQUIRE(memory && memory->address == address, BAD_PARAMETER, "not an allocation");
    for (object *stream = objects; stream; stream = stream->next)
        for (work *each = stream->pending; each; each = each->next)
            for (int at = 0; at < 5; at++) REQUIRE(each->uses[at] != memory, BAD_PARAMETER, "a stream still uses it");
    if (kind == DEVICE_MEMORY) munmap(address, memory->bytes);
    free(memory->contents);
    return destroy(memory, kind);
}

EXPORT int aclrtMalloc(void **address, size_t bytes, int policy) {
    ENTER(true);
    REQUIRE(policy >= 0 && policy <= 2, BAD_PARAMETER, "bad policy");
    return allocate(address, bytes, DEVICE_MEMORY);
}

EXPORT int aclrtMallocHost(void **address, size_t bytes) {
    ENTER(true);
    return allocate(address, bytes, PINNED_MEMORY);
}

EXPORT int aclrtFree(void *address) {
    ENTER(true);
    return release(address, DEVICE_MEMORY);
}

EXPORT int aclrtFreeHost(void *address) {
    ENTER(true);
    return release(address, PINNED_MEMORY);
}

static void copy(const work *work) { memcpy(work->to, work->from, work->bytes); }

EXPORT int aclrtMemcpyAsync(char *to, size_t room, char *from, size_t bytes, int direction, object *stream) {
    ENTER(true);
    REQUIRE(bytes && bytes <= room && (direction == 1 || direction == 2), BAD_PARAMETER, "bad size or direction");
    char *address = direction == 1 ? to : from, *host = direction == 1 ? from : to;
    object *device = memory_at(address, bytes, DEVICE_MEMORY), *pinned = memory_at(host, bytes, PINNED_MEMORY);
    REQUIRE(device, BAD_PARAMETER, "outside device memory");
    REQUIRE(pinned, BAD_PARAMETER, "the host memory is not pinned, so the copy would block");
    char *contents = device->contents + (address - device->address);
    return enqueue(stream, &(work){.perform = copy,
                                   .uses = {device, pinned},
                                   .to = direction == 1 ? contents : host,
                                   .from = direction == 1 ? host : contents,
                                   .bytes = bytes});
}

/* Forgets everything, as a new process would. */
EXPORT void standin_reset(generation chosen) {
    for (object *each = objects; each; each = each->next) drain(each, false);
    objects = current = NULL;
    device_users = breaches = is_initialised = *first_breach = *failing = 0;
    memset(calls, 0, sizeof calls);
    card = chosen;
}

/* One call of the function fails, after `delay` have succeeded. */
EXPORT void standin_fail(const char *name, int delay, int status) {
    snprintf(failing, sizeof failing, "%s", name);
    failure_delay = delay, failure_status = status;
}

EXPORT int standin_calls(const char *name) { return *count_of(name, false); }

EXPORT const char *standin_breach(void) { return first_breach; }

EXPORT int standin_live(void) {
    int count = device_users;
    for (object *each = objects; each; each = each->next) count++;
    return count;
}
