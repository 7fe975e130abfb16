/* A context as the core sees it, and the hooks through which it reaches threads and devices. */
#ifndef RINGLET_CORE_CONTEXT_H
#define RINGLET_CORE_CONTEXT_H

#include "../module.h"
#include "errors.h"
#include "float_mode.h"

typedef enum { SHOWS_NOTHING, SHOWS_LAST_STEP, SHOWS_CAUGHT_UP } shown;

/* The part of a stream that is saved besides its tensors. */
typedef struct {
    int64_t step; /* the next one to run */
    int64_t is_warm, is_flushed;
} progress;

/* For a context whose procedures do not simply run on the calling thread. */
typedef struct {
    /* Takes the place of `procedure->run`. */
    void (*run)(ringlet_context *context, const ringlet_procedure *procedure, ringlet_call *call);
    /* Makes the host's copy of the persistent tensors the only one. If `is_needed`, brings it up to date first. */
    bool (*gather)(ringlet_context *context, bool is_needed);
    /* Why a device failed. */
    const char *(*device_failure)(const ringlet_context *context);
} context_hooks;

struct ringlet_context {
    const ringlet_entry *entry;
    const context_hooks *hooks; /* may be NULL */
    bool is_busy;
    bool is_traced; /* whether someone watches the tasks of each single step */
    bool is_ready;  /* whether nothing stands in the way of a step, as far as is known */
    bool has_failed;
    bool has_warm_image;
    shown shows;
    progress now;
    ringlet_call single, batch;

    /* These, and the memory of the two calls, lie in the context's block. One that is not needed is NULL. */
    void **pointers; /* per argument: a plain call's data, a state's initial value, or an output's catch-up frames */
    int64_t *filled; /* per argument: an input's frames of the next hop, or whether a control was ever set */
    char *pending;   /* laid out like the inputs, but out of reach of the caller's views: the frames of `filled` */
    char *backlog;   /* the inputs of each step before the stream can start */
    char *set_aside; /* the states of a stream that warms up late, which empties its rings */
    char *initial_states;
    char *warm_image; /* the remembered tensors after the warm-up */
};

/* Every public call on a context lies between `enter` and `leave`. */
static inline ringlet_status enter(ringlet_context *context, ringlet_kind kind, ringlet_error *error) {
    if (!context) return fail(error, RINGLET_BAD_ARGUMENT, "the context is NULL");
    if (context->entry->signature.kind != (int32_t)kind)
        return fail(error, RINGLET_BAD_ARGUMENT, "this call needs a streaming context");
    if (!take_flag(&context->is_busy))
        return fail(error, RINGLET_BUSY, "another thread is using this stream or context; give each thread its own");
    return RINGLET_OK;
}

static inline ringlet_status leave(ringlet_context *context, ringlet_status status) {
    release_flag(&context->is_busy);
    return status;
}

static inline void run_code(ringlet_context *context, const ringlet_procedure *procedure, ringlet_call *call) {
    float_mode mode = enter_float_mode();
    if (context->hooks)
        context->hooks->run(context, procedure, call);
    else
        procedure->run(call);
    set_float_mode(mode);
}

/* Before the host reads or changes persistent tensors. A failure is also noted as the single call's fault. */
bool bring_home(ringlet_context *context);
/* Before the host overwrites all of them. */
bool abandon_device_copies(ringlet_context *context);

ringlet_status report_fault(const ringlet_context *context, int32_t fault, ringlet_error *error);

#endif
