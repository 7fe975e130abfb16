/* The Ascend context: the first card, with an AscendCL context, a stream and pinned memory for each queue. */
#include <stdlib.h>
#include <string.h>

#include "ascend_internal.h"

#define STAGING_BYTES ((size_t)4 << 20)

enum { CARD = 0, HUGE_FIRST = 0, HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };

#define CHECKED(driver, function, ...) ascend_succeeded(driver, (driver)->function(__VA_ARGS__), #function, error)

static size_t rounded(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

static void *zeroed(size_t bytes, ringlet_error *error) {
    void *memory = calloc(1, bytes);
    if (!memory) (void)ASCEND_COMPLAIN(error, "the host has not enough memory; free some");
    return memory;
}

static bool read_precision(ascend_driver *driver, ringlet_error *error) {
    static const char *const names[] = {"float32", "reduced", "float16", "hf32"}; /* by cubeMathType */
    const char *chosen = getenv("RINGLET_ASCEND_PRECISION");
    for (driver->precision = 0; driver->precision < 4; driver->precision++)
        if (!chosen || !*chosen || !strcmp(chosen, names[driver->precision])) return true;
    return ASCEND_COMPLAIN(error, "RINGLET_ASCEND_PRECISION is '%.40s'; set it to float32, reduced, float16 or hf32",
                           chosen);
}

static bool initialise(const ascend_driver *driver, ringlet_error *error) {
    int status = driver->aclInit(NULL);
    if (status != REPEATED_INIT) return ascend_succeeded(driver, status, "aclInit", error);
    driver->aclGetRecentErrMsg(); /* clears it */
    return true;
}

static void *start(const void *code, const char *weights, ringlet_error *error) {
    (void)weights;
    ascend_driver *driver = zeroed(sizeof *driver, error);
    if (!driver) return NULL;
    driver->code = code;
    if (read_precision(driver, error) && ascend_load(driver, error) && initialise(driver, error) &&
        CHECKED(driver, aclrtSetDevice, CARD))
        return driver;
    free(driver);
    return NULL;
}

/* aclFinalize is left to the host. It would undo the aclInit of every other program and library in the process, and
 * nothing tells whether one has begun since. */
static void stop(void *device) {
    ((ascend_driver *)device)->aclrtResetDevice(CARD);
    free(device);
}

void *ascend_allocate(const ascend_driver *driver, size_t bytes, ringlet_error *error) {
    void *memory = NULL;
    return CHECKED(driver, aclrtMalloc, &memory, rounded(bytes, 32) + 32, HUGE_FIRST) ? memory : NULL;
}

static void *allocate(void *device, size_t bytes, ringlet_error *error) {
    return ascend_allocate(device, bytes, error);
}

static void release(void *device, void *memory) { ((ascend_driver *)device)->aclrtFree(memory); }

static void close_queue(void *opened) {
    ascend_queue *queue = opened;
    const ascend_driver *driver = queue->driver;
    if (queue->context) driver->aclrtSetCurrentContext(queue->context);
    if (queue->stream) driver->aclrtSynchronizeStream(queue->stream);
    if (queue->pool) driver->aclrtFree(queue->pool);
    if (queue->workspace) driver->aclrtFree(queue->workspace);
    if (queue->staging) driver->aclrtFreeHost(queue->staging);
    if (queue->stream) driver->aclrtDestroyStream(queue->stream);
    if (queue->context) driver->aclrtDestroyContext(queue->context);
    free(queue);
}

static void *open_queue(void *device, ringlet_error *error) {
    const ascend_code *code = ((ascend_driver *)device)->code;
    ascend_queue *queue = zeroed(sizeof *queue + code->attempt_count * sizeof *queue->was_refused, error);
    if (!queue) return NULL;
    queue->driver = device;
    if (CHECKED(queue->driver, aclrtCreateContext, &queue->context, CARD) &&
        CHECKED(queue->driver, aclrtCreateStream, &queue->stream) &&
        CHECKED(queue->driver, aclrtMallocHost, (void **)&queue->staging, STAGING_BYTES))
        return queue;
    close_queue(queue);
    return NULL;
}

static bool bind(void *opened, ringlet_error *error) {
    ascend_queue *queue = opened;
    return CHECKED(queue->driver, aclrtSetCurrentContext, queue->context);
}

bool ascend_wait(void *opened, ringlet_error *error) {
    ascend_queue *queue = opened;
    bool is_sound = CHECKED(queue->driver, aclrtSynchronizeStream, queue->stream);
    if (is_sound && queue->download.bytes) memcpy(queue->download.host, queue->download.staging, queue->download.bytes);
    queue->staged = queue->download.bytes = 0;
    return is_sound;
}

/* Copies are asynchronous only with pinned memory, so they pass through it, in pieces if need be. */
static bool copy(ascend_queue *queue, int direction, char *device, char *host, size_t bytes, ringlet_error *error) {
    bool is_upload = direction == HOST_TO_DEVICE;
    for (size_t done = 0, piece; done < bytes; done += piece) {
        bool must_wait = queue->staged == STAGING_BYTES || queue->download.bytes;
        if (must_wait && !ascend_wait(queue, error)) return false;
        char *staging = queue->staging + queue->staged;
        piece = bytes - done < STAGING_BYTES - queue->staged ? bytes - done : STAGING_BYTES - queue->staged;
        if (is_upload) memcpy(staging, host + done, piece);
        if (!CHECKED(queue->driver, aclrtMemcpyAsync, is_upload ? device + done : staging, piece,
                     is_upload ? staging : device + done, piece, direction, queue->stream))
            return false;
        queue->staged += rounded(piece, 64);
        if (is_upload) continue;
        queue->download.host = host + done;
        queue->download.staging = staging;
        queue->download.bytes = piece;
    }
    return true;
}

static bool upload(void *queue, void *memory, size_t offset, const void *host, size_t bytes, ringlet_error *error) {
    return copy(queue, HOST_TO_DEVICE, (char *)memory + offset, (char *)host, bytes, error);
}

static bool download(void *queue, void *memory, size_t offset, void *host, size_t bytes, ringlet_error *error) {
    return copy(queue, DEVICE_TO_HOST, (char *)memory + offset, host, bytes, error);
}

static bool launch(void *opened, const ringlet_launch *call, ringlet_error *error) {
    ascend_queue *queue = opened;
    const ascend_task *task = &queue->driver->code->tasks[call->task];
    queue->origin = task->origin;
    if (!queue->pool) queue->pool = ascend_allocate(queue->driver, queue->driver->code->pool_bytes, error);
    return queue->pool && task->run(queue, call, error);
}

const ringlet_device ringlet_ascend = {
    .version = RINGLET_DEVICE_VERSION,
    .workers = 2,
    .start = start,
    .stop = stop,
    .allocate = allocate,
    .release = release,
    .open_queue = open_queue,
    .close_queue = close_queue,
    .bind = bind,
    .upload = upload,
    .download = download,
    .launch = launch,
    .wait = ascend_wait,
};
