/* What the test hosts share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ringlet.h"

enum { MOST_ARGUMENTS = 16 };

static ringlet_error error;

#define CHECK(condition)                                                                                \
    do {                                                                                                \
        if (condition) break;                                                                           \
        fprintf(stderr, "%s:%d: %s (last error: %s)\n", __FILE__, __LINE__, #condition, error.message); \
        exit(1);                                                                                        \
    } while (0)
#define MUST(call) CHECK((call) == RINGLET_OK)

#define EACH_ARGUMENT(host, index, wanted)                                  \
    for (int index = 0; index < (host)->signature->argument_count; index++) \
        if ((host)->signature->arguments[index].role == (wanted))

typedef struct {
    ringlet_program *program;
    const ringlet_signature *signature;
    ringlet_context *context;
    ringlet_tensor tensors[MOST_ARGUMENTS], *arguments[MOST_ARGUMENTS];
} host;

/* Of exactly the needed size, so that a sanitizer sees any access beyond it. */
static inline ringlet_tensor allocate(const ringlet_argument *argument, int64_t frames) {
    ringlet_tensor tensor = ringlet_dense(argument, NULL, frames);
    CHECK((tensor.data = calloc(ringlet_dense_bytes(&tensor), 1)));
    return tensor;
}

static inline int64_t hop_of(const ringlet_argument *argument) {
    return argument->time_axis < 0 ? 0 : argument->shape[argument->time_axis];
}

/* Each argument gets zeros for so many hops. The context is what keeps the program open. */
static inline void open_host(host *self, const char *path, ringlet_kind kind, int64_t hops) {
    CHECK((self->program = ringlet_open(path, &error)));
    CHECK((self->signature = ringlet_describe(self->program, NULL, kind, &error)));
    self->context = kind == RINGLET_PLAIN ? ringlet_plain_context(self->program, NULL, &error)
                                          : ringlet_streaming_context(self->program, NULL, NULL, 0, &error);
    CHECK(self->context && self->signature->argument_count <= MOST_ARGUMENTS);
    ringlet_close(self->program);
    for (int index = 0; index < self->signature->argument_count; index++) {
        const ringlet_argument *argument = &self->signature->arguments[index];
        self->tensors[index] = allocate(argument, hops * hop_of(argument));
        self->arguments[index] = &self->tensors[index];
    }
}

static inline void close_host(host *self) {
    for (int index = 0; index < self->signature->argument_count; index++) free(self->tensors[index].data);
    ringlet_destroy(self->context);
}

static inline size_t count_of(const ringlet_tensor *tensor) { return ringlet_dense_bytes(tensor) / sizeof(float); }

static inline float *element(const ringlet_tensor *tensor, size_t number) {
    char *place = tensor->data;
    for (int axis = tensor->rank - 1; axis >= 0; number /= (size_t)tensor->shape[axis--])
        place += (int64_t)(number % (size_t)tensor->shape[axis]) * tensor->strides[axis];
    return (float *)place;
}

static inline void fill(const ringlet_tensor *tensor, float value) {
    for (size_t number = 0; number < count_of(tensor); number++) *element(tensor, number) = value;
}
