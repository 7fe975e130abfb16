/* What the runtime's files share. */
#ifndef RINGLET_INTERNAL_H
#define RINGLET_INTERNAL_H

#include <stdatomic.h>
#include <stdbool.h>

#include "module.h"
#include "tools.h"

#define ALIGNMENT 64
#define LONGEST_SIGNAL (RINGLET_UNKNOWN_LENGTH / 2)

#define EACH_ARGUMENT(entry, index, wanted)                                     \
    for (int32_t index = 0; index < (entry)->signature.argument_count; index++) \
        if ((entry)->signature.arguments[index].role == (wanted))

struct ringlet_program {
    atomic_long users; /* the opener and each context */
    char *file;
    size_t file_size;
    const char *weights, *report;
    size_t weight_bytes, report_size;
    _Atomic(uint8_t *) *placements; /* per entry: where its streams run each task, once that is settled */
    void *library;
    const ringlet_module *module;
};

typedef enum { SHOWS_NOTHING, SHOWS_LAST_STEP, SHOWS_CAUGHT_UP } shown;

/* The part of a stream that is saved besides its tensors. */
typedef struct {
    int64_t step; /* the next one to run */
    int64_t is_warm, is_flushed;
} progress;

typedef struct pool pool;

typedef struct {
    ringlet_event *events;
    int64_t capacity;
    _Atomic int64_t count;
} tracer;

struct ringlet_context {
    ringlet_program *program;
    const ringlet_entry *entry;
    atomic_flag busy;
    ringlet_call single, batch;
    bool is_slow; /* whether there is a pool or a trace */
    pool *single_pool, *batch_pool;
    tracer trace;
    ringlet_error device_error;
    void **pointers; /* per argument: a plain call's data, a state's initial value, or an output's catch-up frames */
    progress now;
    int64_t *filled; /* per argument: an input's frames of the next hop, or whether a control was ever set */
    bool is_ready;   /* whether nothing stands in the way of a step, as far as is known */
    bool has_failed;
    shown shows;
    char *warm_image; /* the kept tensors after the warm-up */
    char *pending;    /* laid out like the inputs, but out of reach of the caller's views: the frames of `filled` */
    char *backlog;    /* the inputs of each step before the stream can start */
    char *set_aside;  /* the states of a stream that warms up late, which empties its rings */
};

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }

/* errors.c */
ringlet_status fail(ringlet_error *error, ringlet_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
ringlet_status check_tensor(const ringlet_argument *argument, const ringlet_tensor *tensor, ringlet_error *error);
ringlet_status check_dense(const char *name, const ringlet_tensor *tensor, ringlet_error *error);
ringlet_status report_fault(const ringlet_context *context, int32_t fault, ringlet_error *error);

/* checksum.c */
uint32_t checksum(const void *bytes, size_t size);

/* processor.c */
const char *target_name(uint32_t target);
bool can_run(uint32_t target);

/* tensors.c */
size_t type_bytes(int32_t type);
ringlet_tensor buffer_tensor(const ringlet_buffer *buffer, const ringlet_call *call, int64_t phase);
ringlet_tensor frames_of(ringlet_tensor tensor, int32_t axis, int64_t start, int64_t count);
void make_dense(ringlet_tensor *tensor, void *data);
void copy_tensor(const ringlet_tensor *to, const ringlet_tensor *from);
void clear_tensor(const ringlet_tensor *tensor);

/* context.c */
char *map_memory(const ringlet_procedure *procedure);
void unmap_memory(const ringlet_procedure *procedure, char *memory);
ringlet_status enter(ringlet_context *context, ringlet_kind kind, ringlet_error *error);
static inline ringlet_status leave(ringlet_context *context, ringlet_status status) {
    atomic_flag_clear_explicit(&context->busy, memory_order_release);
    return status;
}

/* running.c */
int64_t nanoseconds_now(void);
void record(tracer *trace, ringlet_event event);
bool start_pools(ringlet_context *context, const ringlet_options *options, ringlet_error *error);
void run_slowly(ringlet_context *context, const ringlet_procedure *procedure, ringlet_call *call);
/* Makes the host's copy of the kept tensors the only one, and unless it is about to be overwritten brings it up to
 * date. */
bool gather(ringlet_context *context, bool is_needed);

/* pool.c, workers.c and residence.c */
pool *make_pool(const ringlet_procedure *procedure, const ringlet_options *options, const char *weights,
                size_t weight_bytes, tracer *trace, ringlet_error *error);
bool try_out_pool(pool *pool, ringlet_call call, _Atomic(uint8_t *) *placement, ringlet_error *error);
void run_pool(pool *pool, ringlet_call *call, ringlet_error *error);
bool gather_pool(pool *pool, char *memory, bool is_needed, ringlet_error *error);
void destroy_pool(pool *pool);

/* states.c */
size_t kept_bytes(const ringlet_entry *entry);
void pack_kept(ringlet_context *context, char *bytes);
void unpack_kept(ringlet_context *context, const char *bytes);
void move_kept(const ringlet_entry *entry, const ringlet_procedure *to, ringlet_call *to_call,
               const ringlet_procedure *from, const ringlet_call *from_call);
void write_state(ringlet_context *context, int32_t argument, const char *dense);
size_t transfer_states(ringlet_context *context, char *dense, bool is_writing);
int32_t find_state(const ringlet_entry *entry, const char *name, const ringlet_tensor *value, ringlet_error *error);

/* steps.c */
int64_t backlog_steps(const ringlet_entry *entry);
bool is_late(const ringlet_entry *entry);
int64_t frames_per_step(const ringlet_entry *entry, int32_t argument);
int64_t frames_emitted(const ringlet_entry *entry, int32_t argument, int64_t steps);
ringlet_tensor input_in(const ringlet_entry *entry, int32_t argument, char *memory);
void copy_pending(const ringlet_context *context, char *memory);
bool is_steady(const ringlet_context *context);
void warm_up(ringlet_context *context);
void rewind_stream(ringlet_context *context);
void take_step(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step);
void take_batch(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step);

/* stream.c */
ringlet_status check_step(ringlet_context *context, ringlet_error *error);
ringlet_status finish_steps(ringlet_context *context, ringlet_error *error);
ringlet_status execute_stream(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);

/* Denormal numbers are flushed to zero while generated code runs, since they are many times slower. */
#if defined(__x86_64__)
typedef uint32_t float_mode;
#define FLUSH_DENORMALS 0x8040u
static inline float_mode get_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_mode(float_mode mode) { __builtin_ia32_ldmxcsr(mode); }
#define ROUNDING_AND_TRAPS(mode) (((mode) & ~0x6000u) | 0x1f80u)
#else
typedef uintptr_t float_mode;
#define FLUSH_DENORMALS (1u << 24)
#if defined(__aarch64__)
#define READ_MODE "mrs %0, fpcr"
#define WRITE_MODE "msr fpcr, %0"
#else
#define READ_MODE "vmrs %0, fpscr"
#define WRITE_MODE "vmsr fpscr, %0"
#endif
static inline float_mode get_float_mode(void) {
    float_mode mode;
    __asm__ volatile(READ_MODE : "=r"(mode));
    return mode;
}
static inline void set_float_mode(float_mode mode) { __asm__ volatile(WRITE_MODE : : "r"(mode) : "memory"); }
#define ROUNDING_AND_TRAPS(mode) ((mode) & ~(float_mode)0x6c89f00u)
#endif

/* Sets rounding to nearest and no traps, and gives the caller's mode. */
static inline float_mode enter_float_mode(void) {
    float_mode mode = get_float_mode();
    set_float_mode(ROUNDING_AND_TRAPS(mode) | FLUSH_DENORMALS);
    return mode;
}

static inline void run_code(ringlet_context *context, const ringlet_procedure *procedure, ringlet_call *call) {
    float_mode mode = enter_float_mode();
    if (context->is_slow)
        run_slowly(context, procedure, call);
    else
        procedure->run(call);
    set_float_mode(mode);
}

#endif
