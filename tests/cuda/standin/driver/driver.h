/* A strict stand-in for NVIDIA's driver. One lock covers every call. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "image.h"
#include "kernel_interface.h"

#define STATUSES(X)                                                                                 \
    X(SUCCESS, 0, "no error")                                                                       \
    X(INVALID_VALUE, 1, "invalid argument")                                                         \
    X(OUT_OF_MEMORY, 2, "out of memory")                                                            \
    X(NOT_INITIALIZED, 3, "initialization error")                                                   \
    X(NO_DEVICE, 100, "no CUDA-capable device is detected")                                         \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                                                \
    X(INVALID_IMAGE, 200, "device kernel image is invalid")                                         \
    X(INVALID_CONTEXT, 201, "invalid device context")                                               \
    X(NO_BINARY_FOR_GPU, 209, "no kernel image is available for execution on the device")           \
    X(INVALID_PTX, 218, "a PTX JIT compilation failed")                                             \
    X(UNSUPPORTED_PTX_VERSION, 222, "the provided PTX was compiled with an unsupported toolchain.") \
    X(INVALID_HANDLE, 400, "invalid resource handle")                                               \
    X(ILLEGAL_STATE, 401, "the operation cannot be performed in the present state")                 \
    X(NOT_FOUND, 500, "named symbol not found")                                                     \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")                             \
    X(CONTEXT_IS_DESTROYED, 709, "context is destroyed")                                            \
    X(MISALIGNED_ADDRESS, 716, "misaligned address")                                                \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                                             \
    X(CAPTURE_UNSUPPORTED, 900, "operation not permitted when stream is capturing")                 \
    X(CAPTURE_INVALIDATED, 901, "operation failed due to a previous error during capture")          \
    X(CAPTURE_WRONG_THREAD, 908, "attempt to terminate a thread-local capture sequence from another thread")

#define STATUS_NAME(name, code, text) name = code,
typedef enum { STATUSES(STATUS_NAME) } status;

#define TRY(call)                    \
    do {                             \
        status failure = (call);     \
        if (failure) return failure; \
    } while (0)

/* Fresh memory holds this byte: a NaN as a float, and far out of range as an index. */
enum { JUNK = 0xFF };
enum { MOST_THREADS = 1024, MOST_SHARED_BYTES = 48 << 10 };
typedef unsigned long long address;

/* calls.c */

/* Each need includes those before it. A sound context is one in which no work has failed. */
typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT, NEEDS_SOUND_CONTEXT } need;

/* Opens a function of the driver: counts the call, checks its need, and holds the lock until it returns. */
#define ENTER(need)                                             \
    __attribute__((cleanup(unlock))) int held = lock(__func__); \
    TRY(admit(need))

int lock(const char *function);
void unlock(int *held);
status admit(need need);
void count(const char *name, long long amount);
/* Notes a broken rule, which fails the test even if the caller ignores the status. */
__attribute__((format(printf, 2, 3))) status breach(status status, const char *format, ...);
int driver_version(void);
int card(void);

/* objects.c: what a handle points to. Objects are never freed, so that a stale handle is always recognised. */

typedef enum { CONTEXT, DEVICE_MEMORY, PINNED_MEMORY, MODULE, FUNCTION, STREAM, GRAPH, EXECUTABLE_GRAPH, KINDS } kind;

typedef struct object {
    struct object *next;
    struct context *owner;
    kind kind;
    bool is_live;
} object;

void *make_object(kind kind, size_t bytes);
object *first_object(kind kind);
/* Requires a live object of the current context. */
status check_handle(const void *handle, kind kind);
/* Whatever the context still owns is a leak, and dies with it. */
void abandon_objects(const struct context *owner);

/* contexts.c */

typedef struct context {
    object base;
    int users;
    status fault; /* once work has failed, so does every later call */
} context;

context *current_context(void);

/* memory.c */

/* Where the bytes of a live allocation really are, or NULL if they are not all inside one. */
char *device_bytes(address start, size_t bytes);
typedef enum { PAGEABLE, PINNED, FORBIDDEN } host_memory;
host_memory classify_host(const void *start, size_t bytes);
/* The pointer that a kernel is given for this one. Using it faults unless the card may reach it. */
address kernel_pointer(address given);
/* Whether the bytes just past the end of the allocation around this address are untouched. */
bool is_margin_intact(address inside);

/* modules.c */

typedef struct {
    object base;
    void *library;
    bool flushes_denormals;
} module;

typedef struct {
    object base;
    const module *module;
    const standin_kernel *kernel;
    char name[64];
} function;

/* work.c */

typedef struct {
    const function *function;
    unsigned blocks, threads;
    unsigned long long arguments[STANDIN_MOST_PARAMETERS];
} launch;

typedef struct {
    enum { UPLOAD, DOWNLOAD, DEVICE_COPY, FILL, LAUNCH } kind;
    address device, source; /* only a copy within the device has a source */
    void *host;
    size_t bytes;
    bool is_pinned; /* if not, an upload owns `host`, which is a copy */
    unsigned char value;
    launch launch;
} work;

typedef struct {
    work *items;
    size_t count;
} work_list;

void append(work_list *list, const work *item);
void count_work(const work *item);
/* Does the work in order, and empties the list. */
status finish(work_list *list, context *owner);

/* streams.c */

typedef struct stream stream;
status submit(stream *stream, work *item);
/* For calls that a graph could not replay. */
status forbid_during_capture(void);

/* grid.c */

status run_grid(const launch *launch);

#endif
