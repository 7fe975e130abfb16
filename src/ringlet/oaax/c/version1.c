/* OAAX v1. */
#include <stdlib.h>
#include <string.h>

#include "oaax_v1.h"
#include "shim.h"

#define WAIT_MILLISECONDS 200

static void free_tensors(void *block) {
    tensors_struct *tensors = block;
    if (!tensors) return;
    for (size_t index = 0; index < tensors->num_tensors; index++) {
        if (tensors->names) free(tensors->names[index]);
        free(tensors->shapes[index]);
        free(tensors->data[index]);
    }
    free(tensors->names);
    free(tensors->data_types);
    free(tensors->ranks);
    free(tensors->shapes);
    free(tensors->data);
    free(tensors);
}

static void *make_reply(oaax_executor *executor, int id) {
    (void)id;
    size_t count = (size_t)executor->result_count;
    tensors_struct *reply = calloc(1, sizeof *reply);
    bool has_room = reply && (reply->names = calloc(count + 1, sizeof *reply->names)) &&
                    (reply->data_types = calloc(count + 1, sizeof *reply->data_types)) &&
                    (reply->ranks = calloc(count + 1, sizeof *reply->ranks)) &&
                    (reply->shapes = calloc(count + 1, sizeof *reply->shapes)) &&
                    (reply->data = calloc(count + 1, sizeof *reply->data));
    for (size_t index = 0; has_room && index < count; index++) {
        const oaax_result *result = &executor->results[index];
        size_t rank = reply->ranks[index] = (size_t)result->tensor->rank;
        reply->num_tensors++;
        reply->data_types[index] = (tensor_data_type)result->tensor->type;
        reply->data[index] = oaax_take_data(result);
        has_room = (reply->names[index] = oaax_copy_text(result->name)) &&
                   (reply->shapes[index] = calloc(rank + 1, sizeof(size_t)));
        for (size_t axis = 0; has_room && axis < rank; axis++)
            reply->shapes[index][axis] = (size_t)result->tensor->shape[axis];
    }
    if (!has_room) free_tensors(reply);
    return has_room ? reply : NULL;
}

static const oaax_format format = {.make_reply = make_reply, .free_tensors = free_tensors, .has_ids = false};

int runtime_initialization_with_args(int length, const char **keys, const void **values) {
    oaax_settings settings = OAAX_DEFAULT_SETTINGS;
    RuntimeStatus status = oaax_read_settings(&settings, length, keys, values, false);
    return status ? status : oaax_start(&settings);
}

int send_input(tensors_struct *in) {
    oaax_source source = oaax_array_source(in);
    return oaax_enqueue(0, 0, &source, &format);
}

int receive_output(tensors_struct **out) {
    if (!out) return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "`out` is NULL; give a place for the reply");
    int model;
    void *reply = NULL;
    RuntimeStatus status = oaax_retrieve(&model, &reply, WAIT_MILLISECONDS, &format);
    *out = reply;
    return status;
}
