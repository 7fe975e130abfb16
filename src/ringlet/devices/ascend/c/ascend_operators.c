/* Runs one operator: describes its operands, has it checked, finds it a workspace and enqueues it. */
#include "ascend_internal.h"

enum { FLOAT32 = 0, NCHW = 0, ND = 2, NCDHW = 30, DATA_ALIGNMENT = 32 };
enum { NULL_ARGUMENT = 161001, UNSUPPORTED_CARD = 361001, NO_KERNEL = 561003, UNSUPPORTED_SHAPE = 561103 };
enum { UNARY, BINARY, SCALAR, SUM, SCALAR_SUM, REDUCE, MATMUL, ADDMM, CONVOLUTION };

#define FORM(name, part, form) form,
static const int forms[] = {ASCEND_OPERATORS(FORM)};

/* The descriptors of one call, kept so that they can be destroyed. */
typedef struct {
    const ascend_driver *driver;
    struct {
        handle made;
        int32_t (*destroy)(handle);
    } all[8];
    int count;
    bool is_incomplete;
} descriptors;

static handle keep(descriptors *own, handle made, int32_t (*destroy)(handle)) {
    own->is_incomplete |= !made;
    if (made) own->all[own->count].made = made, own->all[own->count++].destroy = destroy;
    return made;
}

/* The data must be aligned, so what is left over becomes the offset. */
static handle tensor(descriptors *own, const ascend_view *view, bool has_format) {
    if (!view->rank) return NULL;
    int64_t start = view->start + view->offset * (int64_t)sizeof(float);
    int64_t offset = start % DATA_ALIGNMENT / (int64_t)sizeof(float), extent = offset + 1, elements = 1;
    bool is_dense = !offset;
    for (int axis = view->rank - 1; axis >= 0; elements *= view->shape[axis--]) {
        extent += (view->shape[axis] - 1) * view->strides[axis];
        is_dense &= view->strides[axis] == elements;
    }
    int format = !has_format || view->rank == 1 ? ND : view->rank == 4 ? NCHW : NCDHW;
    uint64_t rank = (uint64_t)view->rank;
    handle made = own->driver->aclCreateTensor(view->shape, rank, FLOAT32, view->strides, offset, format,
                                               is_dense ? view->shape : &extent, is_dense ? rank : 1,
                                               (char *)view->base + (start - start % DATA_ALIGNMENT));
    return keep(own, made, own->driver->aclDestroyTensor);
}

static handle scalar(descriptors *own, float value) {
    return keep(own, own->driver->aclCreateScalar(&value, FLOAT32), own->driver->aclDestroyScalar);
}

static handle integers(descriptors *own, const int64_t *values, int count) {
    return keep(own, own->driver->aclCreateIntArray(values, (uint64_t)count), own->driver->aclDestroyIntArray);
}

/* The first phase. */
static int32_t prepare(descriptors *own, const ascend_call *call, uint64_t *bytes, handle *executor) {
    static const int64_t zeros[3], axes[ASCEND_MOST_AXES] = {0, 1, 2, 3, 4, 5, 6, 7};
    int form = forms[call->kind], rank = call->output.rank;
    int8_t precision = own->driver->precision;
    handle inputs[3], output = tensor(own, &call->output, form == CONVOLUTION);
    for (int number = 0; number < 3; number++) inputs[number] = tensor(own, &call->inputs[number], form == CONVOLUTION);
    handle one = form == SUM || form == SCALAR_SUM || form == ADDMM ? scalar(own, 1) : NULL;
    handle other = form == SCALAR || form == SCALAR_SUM ? scalar(own, call->scalar) : inputs[1];
    handle summed = form == REDUCE ? integers(own, axes + rank, call->inputs[0].rank - rank) : NULL;
    handle strides = form == CONVOLUTION ? integers(own, call->strides, rank - 2) : NULL;
    handle padding = form == CONVOLUTION ? integers(own, zeros, rank - 2) : NULL;
    handle dilations = form == CONVOLUTION ? integers(own, call->dilations, rank - 2) : NULL;
    if (own->is_incomplete) return NULL_ARGUMENT;
#define WITH(...) ((int32_t (*)(__VA_ARGS__, uint64_t *, handle *))own->driver->operators[call->kind].prepare)
    switch (form) {
        case UNARY:
            return WITH(handle, handle)(inputs[0], output, bytes, executor);
        case BINARY:
        case SCALAR:
            return WITH(handle, handle, handle)(inputs[0], other, output, bytes, executor);
        case SUM:
        case SCALAR_SUM:
            return WITH(handle, handle, handle, handle)(inputs[0], other, one, output, bytes, executor);
        case REDUCE:
            return WITH(handle, handle, bool, int, handle)(inputs[0], summed, false, FLOAT32, output, bytes, executor);
        case MATMUL:
            return WITH(handle, handle, handle, int8_t)(inputs[0], other, output, precision, bytes, executor);
        case ADDMM:
            return WITH(handle, handle, handle, handle, handle, handle, int8_t)(inputs[0], other, inputs[2], one, one,
                                                                                output, precision, bytes, executor);
        default:
            return WITH(handle, handle, handle, handle, handle, handle, bool, handle, int64_t, handle, int8_t)(
                inputs[0], other, inputs[2], strides, padding, dilations, false, padding, call->groups, output,
                precision, bytes, executor);
    }
}

/* A stream runs in order, so one workspace serves all its operators. Those in flight still use the old one. */
static bool grow_workspace(ascend_queue *queue, size_t bytes, ringlet_error *error) {
    if (bytes <= queue->workspace_bytes) return true;
    if (queue->workspace && !ascend_wait(queue, error)) return false;
    if (queue->workspace) queue->driver->aclrtFree(queue->workspace);
    queue->workspace = ascend_allocate(queue->driver, bytes, error);
    queue->workspace_bytes = queue->workspace ? bytes : 0;
    return queue->workspace;
}

/* Whether a first phase's status says that this card cannot take the operands, rather than that something broke. */
static bool is_refusal(int32_t status) {
    return status == BAD_OPERAND || status == UNSUPPORTED_CARD || status == NO_KERNEL || status == UNSUPPORTED_SHAPE;
}

static bool succeeded(const ascend_queue *queue, const ascend_call *call, int32_t status, ringlet_error *error) {
    if (!status) return true;
    char what[120];
    snprintf(what, sizeof what, "%s for %.90s", queue->driver->operators[call->kind].name, queue->origin);
    return ascend_succeeded(queue->driver, status, what, error);
}

/* The second phase. */
static bool enqueue(ascend_queue *queue, const ascend_call *call, uint64_t bytes, handle executor,
                    ringlet_error *error) {
    const ascend_driver *driver = queue->driver;
    if (!grow_workspace(queue, bytes, error)) {
        /* Only a repeatable executor can be destroyed without being run. */
        if (!driver->aclSetAclOpExecutorRepeatable(executor)) driver->aclDestroyAclOpExecutor(executor);
        return false;
    }
    int32_t status =
        driver->operators[call->kind].enqueue(bytes ? queue->workspace : NULL, bytes, executor, queue->stream);
    return succeeded(queue, call, status, error);
}

/* A refusal is a failure only if there is no `was_refused` to note it in. */
static bool run(ascend_queue *queue, const ascend_call *call, bool *was_refused, ringlet_error *error) {
    descriptors own = {.driver = queue->driver};
    uint64_t bytes = 0;
    handle executor = NULL;
    int32_t status = prepare(&own, call, &bytes, &executor);
    bool is_sound = true;
    if (was_refused && is_refusal(status)) {
        *was_refused = true;
        queue->driver->aclGetRecentErrMsg(); /* clears it */
    } else {
        is_sound = succeeded(queue, call, status, error) && enqueue(queue, call, bytes, executor, error);
    }
    while (own.count--) own.all[own.count].destroy(own.all[own.count].made);
    return is_sound;
}

bool ascend_run(ascend_queue *queue, const ascend_call *call, ringlet_error *error) {
    return run(queue, call, NULL, error);
}

bool ascend_try(ascend_queue *queue, size_t attempt, const ascend_call *call, ringlet_error *error) {
    return run(queue, call, &queue->was_refused[attempt], error);
}

bool ascend_was_refused(const ascend_queue *queue, size_t attempt) { return queue->was_refused[attempt]; }

void *ascend_pool(const ascend_queue *queue) { return queue->pool; }
