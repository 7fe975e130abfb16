/* The synchronous generation, and the stages and tensors that it shares with v1. */
#include "oaax_sync.h"
#include "shim.h"
#include "system/system.h"

int runtime_initialization(void) { return oaax_start(&OAAX_DEFAULT_SETTINGS); }

int runtime_model_loading(const char *file_path) { return oaax_load(1, &(ModelConfig){.file_path = file_path}); }

int runtime_destruction(void) { return oaax_stop(); }

static RuntimeStatus read_tensor(void *source, size_t position, oaax_given *given) {
    const tensors_struct *tensors = source;
    if (!tensors->ranks || !tensors->shapes || !tensors->data)
        return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "`ranks`, `shapes` or `data` is NULL; give all three");
    if (tensors->names && !(given->name = tensors->names[position]))
        return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR,
                         "tensor %zu has no name; name every tensor, or leave `names` NULL", position);
    if ((given->has_type = tensors->data_types != NULL)) given->type = (int32_t)tensors->data_types[position];
    given->has_shape = true;
    given->rank = tensors->ranks[position];
    given->data = tensors->data[position];
    if (given->rank && !tensors->shapes[position])
        return oaax_fail(RUNTIME_STATUS_INVALID_TENSOR, "the shape of tensor %zu is NULL; give its sizes", position);
    for (size_t axis = 0; given->rank <= RINGLET_MAX_RANK && axis < given->rank; axis++)
        given->shape[axis] = (int64_t)tensors->shapes[position][axis];
    return OAAX_OK;
}

oaax_source oaax_array_source(tensors_struct *tensors) {
    return (oaax_source){.count = tensors ? tensors->num_tensors : 0, .read = read_tensor, .tensors = tensors};
}

/* The arrays lie one after the other in the executor's reply, and point to the results where they are. */
static bool describe_reply(oaax_executor *executor, void *destination) {
    size_t count = (size_t)executor->result_count;
    size_t each = 3 * sizeof(void *) + (1 + RINGLET_MAX_RANK) * sizeof(size_t) + sizeof(tensor_data_type);
    if (!oaax_reserve(&executor->reply, count * each)) return false;
    tensors_struct reply = {.num_tensors = count, .names = executor->reply.data};
    reply.shapes = (size_t **)(reply.names + count);
    reply.data = (void **)(reply.shapes + count);
    reply.ranks = (size_t *)(reply.data + count);
    size_t *sizes = reply.ranks + count;
    reply.data_types = (tensor_data_type *)(sizes + count * RINGLET_MAX_RANK);
    for (size_t index = 0; index < count; index++) {
        const ringlet_tensor *tensor = executor->results[index].tensor;
        reply.names[index] = (char *)executor->results[index].name;
        reply.data_types[index] = (tensor_data_type)tensor->type;
        reply.ranks[index] = (size_t)tensor->rank;
        reply.shapes[index] = sizes;
        reply.data[index] = tensor->data;
        for (int32_t axis = 0; axis < tensor->rank; axis++) *sizes++ = (size_t)tensor->shape[axis];
    }
    *(tensors_struct *)destination = reply;
    return true;
}

/* Hosts of this generation call runtime_destruction after dlclose, while those of v2 expect dlclose to unmap. */
int runtime_inference_execution(tensors_struct *in, tensors_struct *out) {
    static oaax_once first_request;
    oaax_do_once(&first_request, system_keep_loaded);
    if (!out || out == in)
        return oaax_refuse_call(
            oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "`out` is NULL or is `in`; give a structure for the reply"));
    *out = (tensors_struct){0};
    oaax_source source = oaax_array_source(in);
    source.forgives_names = true;
    return oaax_call(&source, describe_reply, out, "runtime_inference_cleanup");
}

int runtime_inference_cleanup(void) { return oaax_release(); }
