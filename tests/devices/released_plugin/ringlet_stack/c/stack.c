/* The context. A real one would call a driver; this one does the work itself, in memory of its own. */
#include "stack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *start(const void *code, const char *weights, ringlet_error *error) {
    (void)weights;
    if (!getenv("STACK_UNPLUGGED")) return (void *)code;
    snprintf(error->message, sizeof error->message, "it is unplugged; unset STACK_UNPLUGGED");
    return NULL;
}

static void do_nothing(void *unused) { (void)unused; }

static void *allocate(void *device, size_t bytes, ringlet_error *error) {
    (void)device;
    void *memory = malloc(bytes);
    if (!memory) snprintf(error->message, sizeof error->message, "it has no room for %zu bytes", bytes);
    return memory;
}

static void release(void *device, void *memory) { (void)device, free(memory); }

static void *open_queue(void *device, ringlet_error *error) { return (void)error, device; }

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

static float evaluate(const stack_task *task, const char *memory, int64_t element) {
    float stack[32] = {0}, *top = stack;
    for (const char *symbol = task->formula; *symbol; symbol++) {
        if (*symbol >= '0') {
            *++top = ((const float *)(memory + task->inputs[*symbol - '0']))[element];
        } else {
            top--;
            *top = *symbol == '+' ? top[0] + top[1] : *symbol == '-' ? top[0] - top[1] : top[0] * top[1];
        }
    }
    return *top;
}

static bool launch(void *queue, const ringlet_launch *call, ringlet_error *error) {
    (void)error;
    const stack_task *task = ((const stack_code *)queue)->tasks;
    while (task->number != call->task) task++;
    float *result = (float *)((char *)call->memory + task->result);
    for (int64_t element = 0; element < task->elements; element++)
        result[element] = evaluate(task, call->memory, element);
    return true;
}

static bool wait(void *queue, ringlet_error *error) {
    (void)queue;
    if (getenv("STACK_UNPLUGGED")) snprintf(error->message, sizeof error->message, "it was unplugged while in use");
    return !getenv("STACK_UNPLUGGED");
}

const ringlet_device stack_machine = {
    .version = RINGLET_DEVICE_VERSION,
    .workers = 1,
    .start = start,
    .stop = do_nothing,
    .allocate = allocate,
    .release = release,
    .open_queue = open_queue,
    .close_queue = do_nothing,
    .upload = upload,
    .download = download,
    .launch = launch,
    .wait = wait,
};
