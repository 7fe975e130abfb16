/* OAAX v2. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

static RuntimeStatus read_tensor(void *source, size_t position, oaax_given *given) {
    const TensorDescriptor *tensor = ((const Tensors *)source)->tensors;
    if (!tensor) return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "`tensors` is NULL; give a descriptor for each input");
    tensor += position;
    if (!tensor->name)
        return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "tensor %zu has no name; name every tensor", position);
    if (tensor->rank < 0 || (tensor->rank && !tensor->shape))
        return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "'%.200s' has a negative rank or a NULL shape; give its sizes",
                         tensor->name);
    given->has_type = given->has_shape = given->has_size = true;
    given->name = tensor->name;
    given->type = (int32_t)tensor->data_type;
    given->rank = (uint64_t)tensor->rank;
    given->size = tensor->data_size;
    given->data = tensor->data;
    for (int axis = 0; tensor->rank <= RINGLET_MAX_RANK && axis < tensor->rank; axis++)
        given->shape[axis] = tensor->shape[axis];
    return OAAX_OK;
}

static void free_tensors(void *block) {
    Tensors *tensors = block;
    if (!tensors) return;
    for (int index = 0; index < tensors->num_tensors; index++) {
        free(tensors->tensors[index].name);
        free(tensors->tensors[index].shape);
        free(tensors->tensors[index].data);
    }
    free(tensors->tensors);
    free(tensors);
}

static bool describe(const oaax_result *result, TensorDescriptor *descriptor) {
    const ringlet_tensor *tensor = result->tensor;
    *descriptor = (TensorDescriptor){.name = oaax_copy_text(result->name),
                                     .data_type = (TensorElementType)tensor->type,
                                     .rank = tensor->rank,
                                     .shape = calloc((size_t)tensor->rank + 1, sizeof(int)),
                                     .data_size = ringlet_dense_bytes(tensor),
                                     .data = oaax_take_data(result)};
    bool fits = descriptor->name && descriptor->shape;
    for (int32_t axis = 0; fits && axis < tensor->rank; axis++)
        fits = (descriptor->shape[axis] = (int)tensor->shape[axis]) == tensor->shape[axis];
    return fits;
}

static void *make_reply(oaax_executor *executor, int id) {
    Tensors *reply = malloc(sizeof *reply);
    if (!reply) return NULL;
    *reply = (Tensors){.id = id, .tensors = calloc((size_t)executor->result_count + 1, sizeof(TensorDescriptor))};
    bool has_room = reply->tensors != NULL;
    for (int32_t index = 0; has_room && index < executor->result_count; index++)
        has_room = describe(&executor->results[index], &reply->tensors[reply->num_tensors++]);
    if (!has_room) free_tensors(reply);
    return has_room ? reply : NULL;
}

static const oaax_format format = {.make_reply = make_reply, .free_tensors = free_tensors, .has_ids = true};

RuntimeStatus runtime_init(Config config) {
    oaax_settings settings = OAAX_DEFAULT_SETTINGS;
    RuntimeStatus status =
        oaax_read_settings(&settings, config.length, config.keys, (const void *const *)config.values, true);
    return status ? status : oaax_start(&settings);
}

RuntimeStatus runtime_load_models(int num_models, const ModelConfig *model_configs) {
    return oaax_load(num_models, model_configs);
}

RuntimeStatus runtime_enqueue_input(int model_id, Tensors *in) {
    oaax_source source = {in && in->num_tensors > 0 ? (size_t)in->num_tensors : 0, read_tensor, in, false};
    return oaax_enqueue(model_id, in ? in->id : 0, &source, &format);
}

RuntimeStatus runtime_retrieve_output(int *model_id, Tensors **out, int timeout_ms) {
    oaax_census census;
    if ((!model_id || !out) && oaax_take_census(&census))
        return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "`model_id` or `out` is NULL; give a place for each");
    if (!model_id || !out) return oaax_refuse_unstarted();
    void *reply = NULL;
    RuntimeStatus status = oaax_retrieve(model_id, &reply, timeout_ms, &format);
    *out = reply;
    return status;
}

RuntimeStatus runtime_cleanup(void) { return oaax_stop(); }

const char *runtime_get_error(void) { return oaax_last_failure(); }

const char *runtime_get_version(void) { return OAAX_VERSION; }

const char *runtime_get_name(void) { return OAAX_NAME; }

const char *runtime_get_info(void) {
    static _Thread_local oaax_message info;
    oaax_census census;
    if (!oaax_take_census(&census)) return NULL;
    snprintf(info.text, sizeof info.text,
             "{\"active_device\":\"%s\",\"loaded_models\":%d,\"requests_in_flight\":%d,\"pool_size\":%d,"
             "\"backend_version\":\"%s\"}",
             census.device, census.models, census.in_flight, census.executors, OAAX_VERSION);
    return info.text;
}
