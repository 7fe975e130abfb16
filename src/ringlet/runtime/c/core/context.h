/* A context as the core sees it, and the hooks through which it reaches threads and devices. */
#ifndef RINGLET_CORE_CONTEXT_H
#define RINGLET_CORE_CONTEXT_H

#include "../module.h"
#include "errors.h"
#include "float_mode.h"
#include "tensors.h"

typedef enum { SHOWS_NOTHING, SHOWS_LAST_STEP, SHOWS_CAUGHT_UP } shown;

/* The part of a stream that is saved besides its tensors. */
typedef struct {
    int64_t step; /* the next one to run */
    int64_t is_warm, is_flushed;
} progress;

/* A ring of an input's frames, laid out as a dense tensor of `capacity` of them. */
typedef struct {
    char *memory;
    int64_t capacity, oldest;
} frame_queue;

#define SIGNAL_GOES_ON (-1)

/* What the push or flush in progress will do. */
typedef struct {
    ringlet_tensor *const *arguments;
    int64_t first_step, end_step;
    int64_t length;          /* of the signal that a flush ends, or SIGNAL_GOES_ON */
    bool ends_provisionally; /* whether the frames that are left waiting may settle some results */
} push_plan;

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
    /* Calls `move_waiting` with memory for so many frames, if it finds any. May be NULL. */
    bool (*grow_queue)(ringlet_context *context, int32_t argument, int64_t capacity);
    bool is_busy;
    bool is_confined; /* to the calling thread, while a group has a use for the others */
    bool is_traced;   /* whether someone watches the tasks of each single step */
    bool is_ready;    /* whether nothing stands in the way of a step, as far as is known */
    bool has_failed;
    bool has_warm_image;
    bool shares_controls; /* whether the caller has a view of one, and so may change it unseen */
    shown shows;
    progress now;
    int64_t lead_in_steps; /* that filled the windows with their initial contents, and after which the signal starts */
    push_plan plan;
    ringlet_call single, batch;

    /* These, and the memory of the two calls, lie in the context's block. One that is not needed is NULL. */
    void **pointers; /* per argument: a plain call's data, a state's initial value, or an output's catch-up frames */
    void **staging;  /* per argument of a plain function: room for its capacity, if its sizes vary */
    /* Per argument: an input's frames that wait, whether a control was ever set, or the frames of an output that were
     * handed out before their step was whole. */
    int64_t *filled;
    frame_queue *queues; /* per argument: where those frames wait, out of reach of the caller's views */
    char *backlog;       /* the inputs of each step before the stream can start */
    char *set_aside;     /* the states, while a late warm-up or a lead-in runs over their rings */
    char *initial_states;
    char *dry_run_memory;
    char *warm_image; /* the remembered tensors after the warm-up and the lead-in */
};

static inline const ringlet_argument *argument_at(const ringlet_context *context, int32_t index) {
    return &context->entry->signature.arguments[index];
}

/* An argument in the memory of a single step. */
static inline ringlet_tensor own_tensor(const ringlet_context *context, int32_t index, int64_t phase) {
    return buffer_tensor(&context->entry->single.arguments[index], &context->single, phase);
}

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

static inline void set_plan(ringlet_context *context, ringlet_tensor *const *arguments, int64_t steps, int64_t length) {
    context->plan = (push_plan){arguments, context->now.step, context->now.step + steps, length, false};
}

static inline bool is_flush(const ringlet_context *context) { return context->plan.length != SIGNAL_GOES_ON; }

static inline void note_new_controls(ringlet_context *context) {
    context->single.has_same_controls = 0;
    context->batch.has_same_controls = 0;
}

/* Before the host reads or changes persistent tensors. A failure is also noted as the single call's fault. */
bool bring_home(ringlet_context *context);
/* Before the host overwrites all of them. */
bool abandon_device_copies(ringlet_context *context);

ringlet_status report_fault(const ringlet_context *context, int32_t fault, ringlet_error *error);
/* What came of running the code, which gave this fault or 0. A condition that is false explains a fault in the data. */
ringlet_status check_run(const ringlet_context *context, int32_t fault, ringlet_error *error);

#endif
