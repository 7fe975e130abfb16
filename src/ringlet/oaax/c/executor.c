/* Runs requests on one context. Its buffers are kept, so a request like the last one allocates nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/copies.h"
#include "shim.h"

bool oaax_reserve(oaax_buffer *buffer, size_t size) {
    if (buffer->data && buffer->capacity >= size) return true;
    free(buffer->data);
    *buffer = (oaax_buffer){malloc(size ? size : 1), size};
    return buffer->data != NULL;
}

void *oaax_take_data(const oaax_result *result) {
    void *data = result->buffer->data;
    result->buffer->data = NULL;
    return data;
}

RuntimeStatus oaax_open_executor(oaax_executor *executor, const oaax_model *model, const oaax_settings *settings) {
    size_t count = (size_t)model->signature->argument_count;
    executor->model = model;
    executor->tensors = calloc(count, sizeof *executor->tensors);
    executor->pointers = calloc(count, sizeof *executor->pointers);
    executor->buffers = calloc(count, sizeof *executor->buffers);
    executor->capacities = calloc(count, sizeof *executor->capacities);
    executor->results = calloc(count, sizeof *executor->results);
    if (!executor->tensors || !executor->pointers || !executor->buffers || !executor->capacities || !executor->results)
        return oaax_out_of_memory();
    for (size_t index = 0; index < count; index++)
        if (model->signature->arguments[index].role != RINGLET_STATE)
            executor->pointers[index] = &executor->tensors[index];
    ringlet_error error;
    ringlet_options options = {
        .size = sizeof options, .threads = settings->threads, .cpu_only = !settings->acceleration};
    executor->context = ringlet_make_context(model->program, model->signature->function,
                                             (ringlet_kind)model->signature->kind, &options, &error);
    if (executor->context) return OAAX_OK;
    return oaax_fail(oaax_status(error.status, RUNTIME_STATUS_ERROR), "%s", error.message);
}

static void free_buffers(const oaax_executor *executor, oaax_buffer *buffers) {
    for (int32_t index = 0; buffers && index < executor->model->signature->argument_count; index++)
        free(buffers[index].data);
    free(buffers);
}

void oaax_close_executor(oaax_executor *executor) {
    ringlet_destroy(executor->context);
    free_buffers(executor, executor->buffers);
    free_buffers(executor, executor->capacities);
    free(executor->tensors);
    free(executor->pointers);
    free(executor->results);
    free(executor->reply.data);
}

static ringlet_status give_room(oaax_executor *executor, int32_t index, oaax_buffer *buffers, ringlet_error *error) {
    ringlet_tensor *tensor = &executor->tensors[index];
    if (!oaax_reserve(&buffers[index], ringlet_dense_bytes(tensor))) {
        snprintf(error->message, sizeof error->message, "there is not enough memory for '%s'; send less at a time",
                 executor->model->signature->arguments[index].name);
        return RINGLET_NO_MEMORY;
    }
    tensor->data = buffers[index].data;
    return RINGLET_OK;
}

/* Inputs are read where they lie, unless a call needs them aligned and they are not. */
static ringlet_status set_inputs(oaax_executor *executor, const oaax_request *request, ringlet_error *error) {
    const oaax_model *model = executor->model;
    for (int32_t place = 0; place < model->input_count; place++) {
        const ringlet_tensor *given = &request->inputs[place];
        int32_t index = model->inputs[place];
        executor->tensors[index] = *given;
        size_t size = ringlet_dense_bytes(given), item = given->rank ? (size_t)given->strides[given->rank - 1] : size;
        if (oaax_streams(model) || !size || (uintptr_t)given->data % item == 0) continue;
        if (give_room(executor, index, executor->buffers, error)) return RINGLET_NO_MEMORY;
        memcpy(executor->tensors[index].data, given->data, size);
    }
    return RINGLET_OK;
}

/* Lists the outputs that this request has, and gives each the room that its tensor describes. */
static ringlet_status set_outputs(oaax_executor *executor, bool is_push, ringlet_error *error) {
    const oaax_model *model = executor->model;
    executor->result_count = 0;
    for (int32_t place = 0; place < model->output_count; place++) {
        int32_t index = model->outputs[place];
        const ringlet_argument *argument = &model->signature->arguments[index];
        if (is_push && argument->time_axis < 0) continue;
        if (!oaax_streams(model)) executor->tensors[index] = ringlet_dense(argument, NULL, 0);
        oaax_buffer *buffers = oaax_varies(model, index) ? executor->capacities : executor->buffers;
        if (give_room(executor, index, buffers, error)) return RINGLET_NO_MEMORY;
        executor->results[executor->result_count++] =
            (oaax_result){argument->name, &executor->tensors[index], &executor->buffers[index]};
    }
    return RINGLET_OK;
}

/* An output whose sizes vary is computed in room for its capacity, which is kept. Its result is dense. */
static ringlet_status take_real_part(oaax_executor *executor, int32_t index, ringlet_error *error) {
    ringlet_tensor computed = executor->tensors[index];
    make_dense(&executor->tensors[index], NULL);
    if (give_room(executor, index, executor->buffers, error)) return RINGLET_NO_MEMORY;
    copy_tensor(&executor->tensors[index], &computed);
    return RINGLET_OK;
}

static ringlet_status call(oaax_executor *executor, const oaax_request *request, ringlet_error *error) {
    ringlet_status status;
    if ((status = set_inputs(executor, request, error)) || (status = set_outputs(executor, false, error)) ||
        (status = ringlet_execute(executor->context, executor->pointers, error)))
        return status;
    const oaax_model *model = executor->model;
    for (int32_t place = 0; !status && place < model->output_count; place++)
        if (oaax_varies(model, model->outputs[place])) status = take_real_part(executor, model->outputs[place], error);
    return status;
}

static ringlet_status push(oaax_executor *executor, const oaax_request *request, ringlet_error *error) {
    ringlet_status status;
    if ((status = set_inputs(executor, request, error)) ||
        (status = ringlet_measure_push(executor->context, executor->pointers, error)) ||
        (status = set_outputs(executor, true, error)))
        return status;
    return ringlet_push(executor->context, executor->pointers, error);
}

/* The next request starts a new signal even if this one cannot be finished: a host has no other way to reset. */
static ringlet_status end_stream(oaax_executor *executor, ringlet_error *error) {
    ringlet_status status = ringlet_measure_flush(executor->context, executor->pointers, error);
    if (!status && !(status = set_outputs(executor, false, error)))
        status = ringlet_flush(executor->context, executor->pointers, error);
    ringlet_status reset = ringlet_reset(executor->context, status ? NULL : error);
    return status ? status : reset;
}

RuntimeStatus oaax_execute(oaax_executor *executor, const oaax_request *request, ringlet_error *error) {
    ringlet_status status = request->ends_stream            ? end_stream(executor, error)
                            : oaax_streams(executor->model) ? push(executor, request, error)
                                                            : call(executor, request, error);
    return oaax_status(status, RUNTIME_STATUS_INFERENCE_ERROR);
}
