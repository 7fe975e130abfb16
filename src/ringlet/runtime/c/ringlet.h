/* The C interface to compiled Ringlet programs. C99, and usable from C++.
 *
 * A program is immutable and may be shared by any number of threads. A context belongs to one thread at a time; a
 * call that overlaps another on the same context fails with RINGLET_BUSY. Only opening a program and making a context
 * or a group allocate memory. Every `error` argument may be NULL.
 */
#ifndef RINGLET_H
#define RINGLET_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define RINGLET_MAX_RANK 12
#define RINGLET_ANY_HOPS_AHEAD -1

typedef enum ringlet_status {
    RINGLET_OK = 0,
    RINGLET_BAD_FILE = 1,     /* unreadable, damaged, newer, or for another processor */
    RINGLET_BAD_ARGUMENT = 2, /* nothing was changed */
    RINGLET_BAD_ORDER = 3,    /* the call is not allowed now; nothing was changed */
    RINGLET_BAD_DATA = 4,     /* an index was out of range or an integer was divided by zero; reset a stream */
    RINGLET_NO_MEMORY = 5,
    RINGLET_BUSY = 6,
    RINGLET_DEVICE_FAILED = 7, /* an accelerator is missing or was lost */
    RINGLET_STOPPED = 8,       /* by `should_stop`; reset a stream */
    RINGLET_BAD_SIZE = 9 /* the model cannot combine these sizes, or a size that it computed is past its capacity */
} ringlet_status;

typedef struct ringlet_error {
    int32_t status;
    char message[508];
} ringlet_error;

/* The numbers are ONNX's. */
typedef enum ringlet_type {
    RINGLET_FLOAT32 = 1,
    RINGLET_UINT8 = 2,
    RINGLET_INT8 = 3,
    RINGLET_UINT16 = 4,
    RINGLET_INT16 = 5,
    RINGLET_INT32 = 6,
    RINGLET_INT64 = 7,
    RINGLET_BOOL = 9,
    RINGLET_FLOAT16 = 10,
    RINGLET_FLOAT64 = 11,
    RINGLET_UINT32 = 12,
    RINGLET_UINT64 = 13
} ringlet_type;

typedef enum ringlet_kind {
    RINGLET_PLAIN = 0,    /* one call of the model; states are ordinary inputs and outputs */
    RINGLET_STREAMING = 1 /* the context owns all memory and remembers the signal */
} ringlet_kind;

typedef enum ringlet_role {
    RINGLET_INPUT = 0,
    RINGLET_OUTPUT = 1,
    RINGLET_CONTROL = 2, /* an input of a stream that holds its value until it is set again */
    RINGLET_STATE = 3    /* an input of the model that the stream feeds back */
} ringlet_role;

/* Strides are in bytes. */
typedef struct ringlet_tensor {
    void *data;
    int32_t type;
    int32_t rank;
    int64_t shape[RINGLET_MAX_RANK];
    int64_t strides[RINGLET_MAX_RANK];
} ringlet_tensor;

/* In a stream, the size along the time axis is that of one step. An output of a per-call stream has a first axis of
 * size 1 added as its time axis. An output without a time axis comes only from ringlet_flush. */
typedef struct ringlet_argument {
    const char *name;
    int32_t role;
    int32_t type;
    int32_t rank;
    int32_t time_axis; /* -1 if there is none */
    /* -1, or the only axis of an output whose size depends on data, in a plain function whose inputs have fixed shapes.
     * Pass an array for all of `shape`; ringlet_execute sets the tensor's size along the axis and keeps its strides. */
    int32_t varying_axis;
    int64_t shape[RINGLET_MAX_RANK]; /* where a size varies, the most that it can be; see ringlet_least_size */
} ringlet_argument;

/* The lengths are in frames of the first streamed input, and 0 in a plain function. */
typedef struct ringlet_signature {
    const char *function;
    int32_t kind;
    int32_t argument_count;
    const ringlet_argument *arguments;
    int64_t latency;
    int64_t startup_latency;
    int64_t min_length;
} ringlet_signature;

/* The name may also be that of a per-call stream's input. The value is then the frames that precede the signal, of any
 * number, with which its window starts. A state that grows may start with the entries of any number of steps. */
typedef struct ringlet_initial_state {
    const char *name;
    ringlet_tensor value;
} ringlet_initial_state;

/* Who takes a task that either the CPU or an accelerator can run. */
typedef enum ringlet_policy {
    RINGLET_EARLIEST_FINISH = 1, /* going by measured times, transfers included */
    RINGLET_FIRST_COME = 2
} ringlet_policy;

/* Set `size` to sizeof(ringlet_options). Any other field may be 0, for what the program was compiled with. */
typedef struct ringlet_options {
    size_t size;
    const ringlet_initial_state *states; /* of a stream */
    size_t state_count;
    int32_t threads;  /* on the CPU; more than one helps only a program that was compiled for several */
    int32_t cpu_only; /* leaves the program's accelerators alone */
    int32_t policy;
    int32_t trace_events; /* for Ringlet's own tools */
    /* Asked about every 50 ms, on the calling thread, during a run on threads or devices and during a loop that data
     * ends. Not 0 ends the run. */
    int (*should_stop)(void *stop_argument);
    void *stop_argument;
    /* How far one input of a stream may run ahead of the others; 0 means 1. With RINGLET_ANY_HOPS_AHEAD, a call that
     * needs more room allocates it. */
    int64_t hops_ahead;
} ringlet_options;

typedef struct ringlet_program ringlet_program;
typedef struct ringlet_context ringlet_context;
typedef struct ringlet_group ringlet_group;

/* Programs. A program file is native code: open only those that you trust. The bytes are copied. */
ringlet_program *ringlet_open(const char *path, ringlet_error *error);
ringlet_program *ringlet_open_memory(const void *bytes, size_t size, ringlet_error *error);
/* The program is freed once its last context is destroyed. NULL is ignored. */
void ringlet_close(ringlet_program *program);

/* Each function has a signature for each kind that it was compiled for. NULL past the last one. */
const ringlet_signature *ringlet_signature_at(const ringlet_program *program, int32_t index);
/* A NULL function names the only one. */
const ringlet_signature *ringlet_describe(const ringlet_program *program, const char *function, ringlet_kind kind,
                                          ringlet_error *error);
/* The name of each accelerator that a function uses. NULL past the last one. */
const char *ringlet_device_at(const ringlet_signature *signature, int32_t index);
/* The position of an argument, or -1. Inputs come first, so a name that is both finds the input. */
int32_t ringlet_argument_index(const ringlet_signature *signature, const char *name);
/* The least size along an axis of an argument, or -1 if there is no such axis. The size varies where this is below the
 * argument's `shape`. */
int64_t ringlet_least_size(const ringlet_signature *signature, int32_t argument, int32_t axis);
/* The most frames of the first streamed input between a reset and a flush, or 0 if a signal may go on for ever. */
int64_t ringlet_max_length(const ringlet_signature *signature);
/* Describes a dense array for an argument, with so many frames along its time axis if it has one. */
ringlet_tensor ringlet_dense(const ringlet_argument *argument, void *data, int64_t frames);
/* The same with a size for each axis, for an argument whose sizes vary. */
ringlet_tensor ringlet_shaped(const ringlet_argument *argument, void *data, const int64_t *shape);
size_t ringlet_dense_bytes(const ringlet_tensor *tensor);

/* Contexts. States that are not listed start as zeros. */
ringlet_context *ringlet_plain_context(ringlet_program *program, const char *function, ringlet_error *error);
ringlet_context *ringlet_streaming_context(ringlet_program *program, const char *function,
                                           const ringlet_initial_state *states, size_t state_count,
                                           ringlet_error *error);
/* Either kind, with options. Starts the threads and accelerators; one that does not answer is an error. */
ringlet_context *ringlet_make_context(ringlet_program *program, const char *function, ringlet_kind kind,
                                      const ringlet_options *options, ringlet_error *error);
void ringlet_destroy(ringlet_context *context);

/* `arguments` has one pointer for each argument of the signature.
 *
 * Plain: every argument is a dense array of the caller's, and no output overlaps another argument. An input whose sizes
 * vary has its real ones. Such an output gives its room, and comes back with the sizes written and the same strides.
 * Streaming: runs one step on the hop that was written to the inputs, then does what ringlet_locate does. Any of the
 * pointers, or `arguments` itself, may be NULL. */
ringlet_status ringlet_execute(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);

/* Points each argument that is not NULL into the stream's memory: an input to where the next hop goes, a control to
 * its value (which counts as setting it), an output to the frames of the last execute, and a state to its present
 * value, for reading. A state whose rings move at different rates gets a NULL pointer. Valid until the stream moves: an
 * input that the stream remembers lies in its ring, and so in another place for each hop. */
ringlet_status ringlet_locate(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);
/* The same for one state, by its own name or by that of the output which updates it. That output is not in the
 * signature, since it is the state's present value. */
ringlet_status ringlet_locate_state(ringlet_context *context, const char *name, ringlet_tensor *value,
                                    ringlet_error *error);

/* Feeds any number of frames, with any strides, and sets the controls that are given. Each output gives its room along
 * the time axis and comes back with the frames written; a NULL output is dropped. Inputs may run ahead of each other
 * by up to one hop, or by `hops_ahead`. A program that was compiled with `eager` also writes the frames that a part of
 * a hop settles, for which an output needs room for up to one more step. */
ringlet_status ringlet_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);
/* Ends the signal and writes the remaining outputs. */
ringlet_status ringlet_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);
/* Set the type, shape and dense strides of each output to what that push or flush would write. */
ringlet_status ringlet_measure_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);
ringlet_status ringlet_measure_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);
/* Back to the start, with the initial states. Controls keep their values. */
ringlet_status ringlet_reset(ringlet_context *context, ringlet_error *error);

/* A group has the scratch memory and the threads for moving any number of one function's streams in one call. If the
 * function was compiled with `group`, their steps are taken together where that is faster. A group serves one thread at
 * a time.
 *
 * ringlet_execute_group does what ringlet_execute does to each stream; ringlet_locate then finds the results.
 * ringlet_push_group does what ringlet_push does to each, with `arguments[n]` for `streams[n]`. If a call is refused
 * for one stream, none moves. After RINGLET_BAD_DATA all have moved, and only those at fault have failed. The message
 * names the first by its position. */
ringlet_group *ringlet_make_group(ringlet_program *program, const char *function, ringlet_error *error);
ringlet_status ringlet_execute_group(ringlet_group *group, ringlet_context *const *streams, size_t count,
                                     ringlet_error *error);
ringlet_status ringlet_push_group(ringlet_group *group, ringlet_context *const *streams,
                                  ringlet_tensor *const *const *arguments, size_t count, ringlet_error *error);
void ringlet_destroy_group(ringlet_group *group);

/* Copy one of the model's states from or to a dense array of the caller's. For a state that grows, that has the present
 * shape, which ringlet_locate_state gives. */
ringlet_status ringlet_get_state(ringlet_context *context, const char *name, const ringlet_tensor *value,
                                 ringlet_error *error);
ringlet_status ringlet_set_state(ringlet_context *context, const char *name, const ringlet_tensor *value,
                                 ringlet_error *error);

/* Everything that a stream remembers, for any stream of the same program to go on from. The size is fixed
 * unless an input is more than a hop ahead, or the stream has a `max_length`. */
size_t ringlet_saved_size(const ringlet_context *context);
ringlet_status ringlet_save(ringlet_context *context, void *bytes, size_t size, ringlet_error *error);
ringlet_status ringlet_restore(ringlet_context *context, const void *bytes, size_t size, ringlet_error *error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
