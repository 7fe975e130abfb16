/* What the four generations are built on. Inside, every status is one of v2's. */
#ifndef OAAX_SHIM_H
#define OAAX_SHIM_H

#include <stdatomic.h>
#include <stdbool.h>

#include "oaax_v2.h"
#include "ringlet.h"

#define OAAX_NAME "Ringlet"
#define OAAX_OK RUNTIME_STATUS_SUCCESS

/* failure.c: the message that the host can ask for. */
typedef struct {
    char text[640];
} oaax_message;

RuntimeStatus oaax_fail(RuntimeStatus status, const char *format, ...) __attribute__((format(printf, 2, 3)));
RuntimeStatus oaax_out_of_memory(void);
RuntimeStatus oaax_status(int32_t status, RuntimeStatus otherwise); /* for a status of ringlet.h */
void oaax_clear_failure(void);
const char *oaax_last_failure(void); /* NULL if there is none */

/* settings.c */
typedef struct {
    int acceleration, executors, threads, capacity; /* 0 threads leaves it to the program */
    const char *function;                           /* borrowed, and so only for the settings of one model */
} oaax_settings;

#define OAAX_DEFAULT_SETTINGS ((oaax_settings){.acceleration = 1, .executors = 1, .capacity = 4096})

RuntimeStatus oaax_check_count(const char *name, long value, long most);
#define OAAX_MOST_THREADS 1024
/* In v2 every value is text; in v1 the key decides. */
RuntimeStatus oaax_read_settings(oaax_settings *settings, int length, const char *const *keys,
                                 const void *const *values, bool is_all_text);

/* model.c: a function of a program, seen as OAAX sees it. The states of a stream are neither inputs nor outputs. */
typedef struct {
    ringlet_program *program;
    const ringlet_signature *signature;
    int32_t input_count, output_count;
    int32_t *inputs, *outputs; /* places among the signature's arguments */
} oaax_model;

RuntimeStatus oaax_open_model(oaax_model *model, const ModelConfig *source, const char *function);
void oaax_close_model(oaax_model *model);
/* Whether any size of an argument varies. */
bool oaax_varies(const oaax_model *model, int32_t argument);
static inline bool oaax_streams(const oaax_model *model) { return model->signature->kind == RINGLET_STREAMING; }

/* request.c: checks what the host gave, and puts it in the model's order. */
typedef struct {
    const char *name; /* NULL binds by position */
    bool has_type, has_shape, has_size;
    int32_t type;
    uint64_t rank;
    int64_t shape[RINGLET_MAX_RANK];
    size_t size;
    const void *data;
} oaax_given;

typedef struct oaax_source {
    size_t count;
    /* Called once for each position, in order, with a structure of zeros. */
    RuntimeStatus (*read)(void *tensors, size_t position, oaax_given *given);
    void *tensors;
    bool forgives_names; /* whether a tensor whose name is unknown is the input at its position */
} oaax_source;

typedef struct {
    bool ends_stream;
    ringlet_tensor inputs[]; /* their data is still the host's */
} oaax_request;

oaax_request *oaax_new_request(const oaax_model *model);
RuntimeStatus oaax_bind(const oaax_model *model, const oaax_source *source, oaax_request *request);

/* executor.c: one context, with the memory of its results. */
typedef struct {
    void *data;
    size_t capacity;
} oaax_buffer;

typedef struct {
    const char *name;
    const ringlet_tensor *tensor; /* dense */
    oaax_buffer *buffer;
} oaax_result;

typedef struct {
    const oaax_model *model;
    ringlet_context *context;
    ringlet_tensor *tensors, **pointers; /* these and the buffers are by argument */
    oaax_buffer *buffers, *capacities;
    oaax_result *results;
    int32_t result_count;
    oaax_buffer reply; /* for a generation that describes or packs the results in memory of the library's */
} oaax_executor;

bool oaax_reserve(oaax_buffer *buffer, size_t size); /* the contents are lost */
RuntimeStatus oaax_open_executor(oaax_executor *executor, const oaax_model *model, const oaax_settings *settings);
void oaax_close_executor(oaax_executor *executor);
/* A failure is described in `error`, since it may be another thread that has to report it. */
RuntimeStatus oaax_execute(oaax_executor *executor, const oaax_request *request, ringlet_error *error);
/* The data of a result, as a block from malloc that is now the caller's. */
void *oaax_take_data(const oaax_result *result);

/* service.c: the state of the process. */
typedef struct {
    int models, in_flight, executors;
    char device[64]; /* the first accelerator in use, or "cpu" */
} oaax_census;

RuntimeStatus oaax_start(const oaax_settings *settings);
RuntimeStatus oaax_load(int count, const ModelConfig *sources);
RuntimeStatus oaax_stop(void);
RuntimeStatus oaax_refuse_unstarted(void);
bool oaax_take_census(oaax_census *census); /* false before the start */

/* blocking.c: runs a request on the caller's thread. After a success the executor is held until oaax_release. */
typedef bool (*oaax_describer)(oaax_executor *executor, void *reply); /* false if there is no memory */
RuntimeStatus oaax_call(const oaax_source *source, oaax_describer describe, void *reply, const char *releaser);
RuntimeStatus oaax_refuse_call(RuntimeStatus status); /* for a call that fails before it gets that far */
RuntimeStatus oaax_release(void);

/* queue.c: runs requests on workers. */
typedef struct {
    void *(*make_reply)(oaax_executor *executor, int id); /* NULL if there is no memory */
    void (*free_tensors)(void *tensors);                  /* of a request or a reply, which may be NULL */
    bool has_ids;
} oaax_format;

RuntimeStatus oaax_enqueue(int model, int id, const oaax_source *source, const oaax_format *format);
RuntimeStatus oaax_retrieve(int *model, void **reply, int timeout_milliseconds, const oaax_format *format);

/* unpacking.c, packing.c and synchronous.c: the forms that tensors had before v2. */
typedef struct {
    const unsigned char *next, *end;
} oaax_cursor;

typedef struct {
    oaax_cursor data, ranks, sizes;
    bool has_shapes;
} oaax_packed;

/* Checks the form of the whole message. `source` then reads it through `packed`. */
RuntimeStatus oaax_unpack(const char *bytes, size_t size, oaax_packed *packed, oaax_source *source);
/* Into the executor's `reply`, followed by a zero byte that `size` leaves out. */
bool oaax_pack(oaax_executor *executor, size_t *size);
oaax_source oaax_array_source(tensors_struct *tensors);

/* helpers.c */

/* From malloc, or NULL. */
char *oaax_copy_text(const char *text);
/* The first caller does the work, and any other waits for it. A flag starts as zero. */
typedef atomic_int oaax_once;
void oaax_do_once(oaax_once *flag, void (*work)(void));

#endif
