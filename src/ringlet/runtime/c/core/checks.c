#include "checks.h"

#include "errors.h"
#include "tensors.h"

typedef struct {
    char text[RINGLET_MAX_RANK * 34 + 1];
} shape_text;

static const char *describe_shape(shape_text *room, const int64_t *least_sizes, const int64_t *shape, int32_t rank,
                                  int32_t time_axis) {
    text_writer writer = start_text(room->text, sizeof room->text);
    for (int32_t axis = 0; axis < rank; axis++) {
        if (axis > 0) write_text(&writer, ", ");
        if (least_sizes[axis] != shape[axis]) {
            write_integer(&writer, least_sizes[axis]);
            write_text(&writer, "..");
        }
        if (axis == time_axis)
            write_text(&writer, "frames");
        else
            write_integer(&writer, shape[axis]);
    }
    return room->text;
}

static ringlet_status refuse_shape(const ringlet_argument *argument, const int64_t *least_sizes,
                                   const ringlet_tensor *tensor, ringlet_error *error) {
    shape_text wanted, given;
    return fail(
        error, RINGLET_BAD_ARGUMENT, "'%s' must have the shape [%s], not [%s]", argument->name,
        describe_shape(&wanted, least_sizes, argument->shape, argument->rank, argument->time_axis),
        describe_shape(&given, tensor->shape, tensor->shape, (int32_t)least(tensor->rank, RINGLET_MAX_RANK), -1));
}

static const char *type_name(int32_t type) {
    static const char names[][8] = {"",      "float32", "uint8", "int8",    "uint16",  "int16",  "int32",
                                    "int64", "",        "bool",  "float16", "float64", "uint32", "uint64"};
    return type_bytes(type) ? names[type] : "an unknown one";
}

ringlet_status check_tensor(const ringlet_argument *argument, const ringlet_tensor *tensor, ringlet_error *error) {
    return check_tensor_between(argument, argument->shape, tensor, error);
}

ringlet_status check_tensor_between(const ringlet_argument *argument, const int64_t *least_sizes,
                                    const ringlet_tensor *tensor, ringlet_error *error) {
    if (!tensor) return fail(error, RINGLET_BAD_ARGUMENT, "'%s' is missing; pass a tensor for it", argument->name);
    if (tensor->type != argument->type)
        return fail(error, RINGLET_BAD_ARGUMENT, "'%s' must have the element type %s, not %s", argument->name,
                    type_name(argument->type), type_name(tensor->type));
    bool fits = tensor->rank == argument->rank;
    bool is_empty = false;
    for (int32_t axis = 0; fits && axis < argument->rank; axis++) {
        int64_t size = tensor->shape[axis];
        if (axis == argument->time_axis)
            fits = size >= 0 && size < RINGLET_UNKNOWN_LENGTH;
        else
            fits = size >= least_sizes[axis] && size <= argument->shape[axis];
        is_empty |= size == 0;
    }
    if (!fits) return refuse_shape(argument, least_sizes, tensor, error);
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
