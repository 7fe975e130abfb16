/* Checks the tensors of a request against the model. Nothing of the host's is changed. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/extents.h"
#include "shim.h"

#define END_OF_STREAM "end_of_stream"

typedef struct {
    char text[200];
} listing;

static const ringlet_argument *input_at(const oaax_model *model, int32_t place) {
    return &model->signature->arguments[model->inputs[place]];
}

static void append(listing *list, const char *item) {
    size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? ", " : "", item);
}

static listing input_names(const oaax_model *model) {
    listing list = {""};
    for (int32_t place = 0; place < model->input_count; place++) append(&list, input_at(model, place)->name);
    return list;
}

static listing shape_text(const int64_t *least_sizes, const int64_t *shape, uint64_t rank, int32_t time_axis) {
    listing list = {""};
    for (int32_t axis = 0; (uint64_t)axis < rank; axis++) {
        char size[48];
        if (least_sizes[axis] == shape[axis])
            snprintf(size, sizeof size, "%lld", (long long)shape[axis]);
        else
            snprintf(size, sizeof size, "%lld..%lld", (long long)least_sizes[axis], (long long)shape[axis]);
        append(&list, axis == time_axis ? "frames" : size);
    }
    return list;
}

oaax_request *oaax_new_request(const oaax_model *model) {
    return malloc(sizeof(oaax_request) + (size_t)model->input_count * sizeof(ringlet_tensor));
}

/* No signal can be mistaken for this, since a streamed input has an axis. */
static bool ends_stream(const oaax_given *given) {
    return (!given->name || !strcmp(given->name, END_OF_STREAM)) && given->has_shape && given->rank == 0 &&
           (!given->has_type || given->type == DATA_TYPE_BOOL) && (!given->has_size || given->size == 1) &&
           given->data && *(const unsigned char *)given->data == 1;
}

static RuntimeStatus check_shape(const oaax_model *model, int32_t place, const oaax_given *given) {
    const ringlet_argument *argument = input_at(model, place);
    int64_t least_sizes[RINGLET_MAX_RANK];
    for (int32_t axis = 0; axis < argument->rank; axis++)
        least_sizes[axis] = ringlet_least_size(model->signature, model->inputs[place], axis);
    if (given->rank > RINGLET_MAX_RANK)
        return oaax_fail(RUNTIME_STATUS_TENSOR_SHAPE_MISMATCH, "'%s' must have %d axes, not %llu", argument->name,
                         argument->rank, (unsigned long long)given->rank);
    bool fits = given->rank == (uint64_t)argument->rank;
    for (int32_t axis = 0; fits && axis < argument->rank; axis++) {
        int64_t size = given->shape[axis];
        if (axis == argument->time_axis)
            fits = size >= 0 && size <= INT_MAX;
        else
            fits = size >= least_sizes[axis] && size <= argument->shape[axis];
    }
    if (fits) return OAAX_OK;
    return oaax_fail(RUNTIME_STATUS_TENSOR_SHAPE_MISMATCH, "'%s' must have the shape [%s], not [%s]", argument->name,
                     shape_text(least_sizes, argument->shape, (uint64_t)argument->rank, argument->time_axis).text,
                     shape_text(given->shape, given->shape, given->rank, -1).text);
}

static RuntimeStatus bind_tensor(const oaax_model *model, int32_t place, const oaax_given *given,
                                 ringlet_tensor *tensor) {
    const ringlet_argument *argument = input_at(model, place);
    if (given->has_type && given->type != argument->type)
        return oaax_fail(RUNTIME_STATUS_TENSOR_TYPE_MISMATCH,
                         "'%s' must have the element type %d, not %d (the numbers are ONNX's)", argument->name,
                         argument->type, given->type);
    RuntimeStatus status = given->has_shape ? check_shape(model, place, given) : OAAX_OK;
    if (status) return status;
    *tensor = ringlet_dense(argument, (void *)given->data, 1);
    if (oaax_varies(model, model->inputs[place])) {
        if (!given->has_shape)
            return oaax_fail(RUNTIME_STATUS_TENSOR_SHAPE_MISMATCH, "the sizes of '%s' vary; send its shape with it",
                             argument->name);
        *tensor = ringlet_shaped(argument, (void *)given->data, given->shape);
    }
    size_t size = ringlet_dense_bytes(tensor);
    if (argument->time_axis >= 0) {
        size_t frames = given->has_shape ? (size_t)given->shape[argument->time_axis] : size ? given->size / size : 0;
        if (__builtin_mul_overflow(size, frames, &size))
            return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "'%s' has more frames than memory holds; send fewer",
                             argument->name);
        *tensor = ringlet_dense(argument, (void *)given->data, (int64_t)frames);
    }
    if (given->has_size && given->size != size)
        return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "'%s' must have %zu bytes for its shape and type, not %zu",
                         argument->name, size, given->size);
    if (size && !given->data)
        return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "the data of '%s' is NULL; give its values", argument->name);
    for (size_t index = 0; argument->type == RINGLET_BOOL && index < size; index++)
        if (((const unsigned char *)given->data)[index] > 1)
            return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "'%s' is boolean, so each byte must be 0 or 1",
                             argument->name);
    return OAAX_OK;
}

/* -1 if there is none. */
static int32_t find_input(const oaax_model *model, const char *name) {
    int32_t place = model->input_count - 1;
    while (place >= 0 && strcmp(input_at(model, place)->name, name)) place--;
    return place;
}

static RuntimeStatus refuse_name(const oaax_model *model, const char *name) {
    return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "the model has no input '%.200s'; its inputs are %s", name,
                     input_names(model).text);
}

/* With signals that last equally long, a request that was accepted cannot be refused when its turn comes. */
static RuntimeStatus check_durations(const oaax_model *model, const oaax_request *request) {
    const ringlet_argument *first = NULL;
    int64_t first_frames = 0;
    for (int32_t place = 0; place < model->input_count; place++) {
        const ringlet_argument *argument = input_at(model, place);
        if (argument->time_axis < 0) continue;
        int64_t frames = request->inputs[place].shape[argument->time_axis], hop = argument->shape[argument->time_axis];
        if (!first) first = argument, first_frames = frames;
        if (frames * first->shape[first->time_axis] != first_frames * hop)
            return oaax_fail(RUNTIME_STATUS_TENSOR_SHAPE_MISMATCH,
                             "'%s' and '%s' must last equally long; give %lld frames of the one for %lld of the other",
                             first->name, argument->name, (long long)first->shape[first->time_axis], (long long)hop);
    }
    return OAAX_OK;
}

static RuntimeStatus check_shared_sizes(const oaax_model *model, oaax_request *request) {
    const ringlet_entry *entry = (const ringlet_entry *)model->signature;
    if (!entry->extent_count) return OAAX_OK;
    ringlet_tensor **arguments = calloc((size_t)model->signature->argument_count, sizeof *arguments);
    if (!arguments) return oaax_out_of_memory();
    for (int32_t place = 0; place < model->input_count; place++)
        arguments[model->inputs[place]] = &request->inputs[place];
    ringlet_error error;
    ringlet_status status = check_agreement(entry, arguments, NULL, NULL, &error);
    free(arguments);
    return status ? oaax_fail(RUNTIME_STATUS_TENSOR_SHAPE_MISMATCH, "%s", error.message) : OAAX_OK;
}

static RuntimeStatus refuse_count(const oaax_model *model, size_t count) {
    return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "the request has %zu tensors; give the model's %d inputs: %s",
                     count, model->input_count, input_names(model).text);
}

RuntimeStatus oaax_bind(const oaax_model *model, const oaax_source *source, oaax_request *request) {
    if (!source->tensors) return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "the request is NULL; give its tensors");
    bool is_complete = source->count == (size_t)model->input_count, may_end = source->count == 1 && oaax_streams(model);
    if (!is_complete && !may_end) return refuse_count(model, source->count);
    request->ends_stream = false;
    for (int32_t place = 0; place < model->input_count; place++) request->inputs[place].type = DATA_TYPE_UNDEFINED;
    const char *unknown_name = NULL;
    for (size_t position = 0; position < source->count; position++) {
        oaax_given given = {0};
        RuntimeStatus status = source->read(source->tensors, position, &given);
        if (status || (request->ends_stream = may_end && ends_stream(&given))) return status;
        if (!is_complete) return refuse_count(model, source->count);
        int32_t place = given.name ? find_input(model, given.name) : (int32_t)position;
        if (place < 0) {
            if (!source->forgives_names) return refuse_name(model, given.name);
            unknown_name = given.name;
            place = (int32_t)position;
        }
        bool is_taken = request->inputs[place].type != DATA_TYPE_UNDEFINED;
        if (is_taken && unknown_name) return refuse_name(model, unknown_name);
        if (is_taken)
            return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "'%s' is given twice; give each of %s once",
                             input_at(model, place)->name, input_names(model).text);
        if ((status = bind_tensor(model, place, &given, &request->inputs[place]))) return status;
    }
    RuntimeStatus status = check_shared_sizes(model, request);
    return status ? status : check_durations(model, request);
}
