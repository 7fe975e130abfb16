/* Error messages, and the checks of a caller's tensors. */
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"

ringlet_status fail(ringlet_error *error, ringlet_status status, const char *format, ...) {
    if (error) {
        va_list values;
        va_start(values, format);
        error->status = status;
        vsnprintf(error->message, sizeof error->message, format, values);
        va_end(values);
    }
    return status;
}

typedef struct {
    char text[RINGLET_MAX_RANK * 23 + 1];
} shape_text;

static shape_text describe_shape(const int64_t *shape, int32_t rank, int32_t time_axis) {
    shape_text result = {""};
    char *end = result.text;
    for (int32_t axis = 0; axis < rank; axis++) {
        end += sprintf(end, "%s", axis ? ", " : "");
        end += axis == time_axis ? sprintf(end, "frames") : sprintf(end, "%lld", (long long)shape[axis]);
    }
    return result;
}

static const char *type_name(int32_t type) {
    static const char names[][8] = {"",      "float32", "uint8", "int8",    "uint16",  "int16",  "int32",
                                    "int64", "",        "bool",  "float16", "float64", "uint32", "uint64"};
    return type_bytes(type) ? names[type] : "an unknown one";
}

/* Any number of frames is accepted along the time axis. */
ringlet_status check_tensor(const ringlet_argument *argument, const ringlet_tensor *tensor, ringlet_error *error) {
    if (!tensor) return fail(error, RINGLET_BAD_ARGUMENT, "'%s' is missing; pass a tensor for it", argument->name);
    if (tensor->type != argument->type)
        return fail(error, RINGLET_BAD_ARGUMENT, "'%s' must have the element type %s, not %s", argument->name,
                    type_name(argument->type), type_name(tensor->type));
    bool fits = tensor->rank == argument->rank, is_empty = false;
    for (int32_t axis = 0; fits && axis < argument->rank; axis++) {
        int64_t size = tensor->shape[axis];
        fits = axis == argument->time_axis ? size >= 0 && size < RINGLET_UNKNOWN_LENGTH : size == argument->shape[axis];
        is_empty |= size == 0;
    }
    if (!fits)
        return fail(error, RINGLET_BAD_ARGUMENT, "'%s' must have the shape [%s], not [%s]", argument->name,
                    describe_shape(argument->shape, argument->rank, argument->time_axis).text,
                    describe_shape(tensor->shape, (int32_t)least(tensor->rank, RINGLET_MAX_RANK), -1).text);
    if (!tensor->data && !is_empty) return fail(error, RINGLET_BAD_ARGUMENT, "'%s' has no data", argument->name);
    return RINGLET_OK;
}

ringlet_status check_dense(const char *name, const ringlet_tensor *tensor, ringlet_error *error) {
    ringlet_tensor dense = *tensor;
    make_dense(&dense, tensor->data);
    bool is_dense = (uintptr_t)tensor->data % type_bytes(tensor->type) == 0;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        is_dense &= tensor->shape[axis] == 1 || tensor->strides[axis] == dense.strides[axis];
    if (is_dense || !ringlet_dense_bytes(tensor)) return RINGLET_OK;
    return fail(error, RINGLET_BAD_ARGUMENT, "'%s' must be dense and aligned; describe it with ringlet_dense", name);
}

ringlet_status report_fault(const ringlet_context *context, int32_t fault, ringlet_error *error) {
    if (fault == RINGLET_FAULT_DEVICE) return fail(error, RINGLET_DEVICE_FAILED, "%s", context->device_error.message);
    if (fault == RINGLET_FAULT_STOPPED) return fail(error, RINGLET_STOPPED, "the caller stopped the run");
    const char *cause = fault == RINGLET_FAULT_INDEX     ? "an index is out of range"
                        : fault == RINGLET_FAULT_ROUTINE ? "a C function returned an error"
                                                         : "an integer is divided by zero";
    return fail(error, RINGLET_BAD_DATA, "%s; check the values of the inputs", cause);
}
