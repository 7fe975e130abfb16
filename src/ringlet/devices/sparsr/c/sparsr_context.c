/* The Sparsr context. Its memory is the host's, because WMEM holds only 32 rows, and a launch is done when it returns.
 * All the queues are the link itself, which changes only during a turn. */
#include <stdlib.h>
#include <string.h>

#include "sparsr_link.h"

static void *allocate(void *device, size_t bytes, ringlet_error *error) {
    (void)device;
    void *memory = calloc(bytes, 1);
    if (!memory) (void)SPARSR_COMPLAIN(error, "there is no room for %zu bytes; free some memory", bytes);
    return memory;
}

static void release(void *device, void *memory) {
    (void)device;
    free(memory);
}

static void *start(const void *code, const char *weights, ringlet_error *error) {
    (void)weights;
    sparsr_link *link = allocate(NULL, sizeof *link, error);
    if (!link) return NULL;
    link->code = code;
    if (sparsr_link_open(link, error) && sparsr_link_take_turn(link, NULL, NULL, error)) return link;
    free(link);
    return NULL;
}

static void *open_queue(void *device, ringlet_error *error) {
    (void)error;
    return device;
}

static void close_queue(void *queue) { (void)queue; }

static bool upload(void *queue, void *memory, size_t offset, const void *host, size_t bytes, ringlet_error *error) {
    (void)queue, (void)error;
    memcpy((char *)memory + offset, host, bytes);
    return true;
}

static bool download(void *queue, void *memory, size_t offset, void *host, size_t bytes, ringlet_error *error) {
    (void)queue, (void)error;
    memcpy(host, (char *)memory + offset, bytes);
    return true;
}

static bool launch(void *queue, const ringlet_launch *launch, ringlet_error *error) {
    return sparsr_link_take_turn(queue, sparsr_run_task, launch, error);
}

static bool finish(void *queue, ringlet_error *error) {
    (void)queue, (void)error;
    return true;
}

const ringlet_device ringlet_sparsr = {
    .version = RINGLET_DEVICE_VERSION,
    .workers = 1,
    .start = start,
    .stop = free,
    .allocate = allocate,
    .release = release,
    .open_queue = open_queue,
    .close_queue = close_queue,
    .upload = upload,
    .download = download,
    .launch = launch,
    .wait = finish,
};
