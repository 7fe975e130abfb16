/* relay LIBRARY PROGRAM GENERATION ACCELERATION passes requests from standard input, and writes the replies.
 *
 * Numbers have 8 bytes, and bytes follow their count. A request is a message for the original generation; for the
 * others it is a count of tensors, each with a name, type, rank, sizes and data. A reply is a status, and then the
 * same or the error message. */
#include "oaax_host.h"

static int64_t get_number(void) {
    int64_t number;
    return fread(&number, sizeof number, 1, stdin) ? number : -1;
}

static void *get_bytes(size_t size) {
    char *bytes = calloc(size + 1, 1);
    CHECK(fread(bytes, 1, size, stdin) == size);
    return bytes;
}

static Tensors *get_tensors(int count) {
    Tensors *tensors = new_tensors(7, count);
    for (TensorDescriptor *each = tensors->tensors; each < tensors->tensors + count; each++) {
        each->name = get_bytes((size_t)get_number());
        each->data_type = (TensorElementType)get_number();
        each->rank = (int)get_number();
        each->shape = calloc((size_t)each->rank + 1, sizeof(int));
        for (int axis = 0; axis < each->rank; axis++) each->shape[axis] = (int)get_number();
        each->data = get_bytes(each->data_size = (size_t)get_number());
    }
    return tensors;
}

static void put_number(int64_t number) { fwrite(&number, sizeof number, 1, stdout); }

static void put_bytes(const void *bytes, size_t size) { put_number((int64_t)size), fwrite(bytes, 1, size, stdout); }

static bool put_status(int status) {
    put_number(status);
    const char *message = status ? last_message() : NULL;
    if (message) put_bytes(message, strlen(message));
    return !status;
}

static void put_arrays(const tensors_struct *arrays) {
    static const size_t type_bytes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8};
    put_number((int64_t)arrays->num_tensors);
    for (size_t index = 0; index < arrays->num_tensors; index++) {
        size_t size = type_bytes[arrays->data_types[index]];
        put_bytes(arrays->names[index], strlen(arrays->names[index]));
        put_number(arrays->data_types[index]), put_number((int64_t)arrays->ranks[index]);
        for (size_t axis = 0; axis < arrays->ranks[index]; axis++)
            put_number((int64_t)arrays->shapes[index][axis]), size *= arrays->shapes[index][axis];
        put_bytes(arrays->data[index], size);
    }
}

static void original(const char *path, int acceleration) {
    if (!put_status(CALL(runtime_core_runtime_init, acceleration, 2) || CALL(runtime_core_model_read, path))) return;
    for (int64_t length; (length = get_number()) >= 0;) {
        char *message = get_bytes((size_t)length), *reply;
        size_t size;
        if (put_status(CALL(runtime_core_exec, message, (size_t)length, &reply, &size))) put_bytes(reply, size);
        CHECK(!CALL(runtime_core_free)), free(message);
    }
    CHECK(!CALL(runtime_core_finalize));
}

static void synchronous(const char *path) {
    if (!put_status(CALL(runtime_initialization) || CALL(runtime_model_loading, path))) return;
    for (int64_t count; (count = get_number()) >= 0;) {
        tensors_struct *request = as_arrays(get_tensors((int)count)), reply;
        if (put_status(CALL(runtime_inference_execution, request, &reply))) put_arrays(&reply);
        CHECK(!CALL(runtime_inference_cleanup)), free_arrays(request);
    }
    CHECK(!CALL(runtime_destruction));
}

static void put_reply(bool is_v2) {
    tensors_struct *reply = NULL;
    Tensors *tensors = NULL;
    int status;
    do status = is_v2 ? (int)CALL(runtime_retrieve_output, &(int){0}, &tensors, -1) : CALL(receive_output, &reply);
    while (status == RUNTIME_STATUS_NO_OUTPUT_AVAILABLE);
    if (!put_status(status)) return;
    if (is_v2) reply = as_arrays(tensors);
    put_arrays(reply), free_arrays(reply);
}

/* As many requests as can be are pending at once, with several executors on offer, so that order is put to the test. */
static void queued(const char *path, bool is_v2, int acceleration) {
    const char *keys[] = {"n_duplicates", "device_type"}, *texts[] = {"3", acceleration ? "GPU" : "CPU"};
    int status = is_v2 ? (int)CALL(runtime_init, (Config){2, keys, texts})
                       : CALL(runtime_initialization_with_args, 2, keys, (const void *[]){&(int){3}, texts[1]});
    if (!status)
        status = is_v2 ? (int)CALL(runtime_load_models, 1, &(ModelConfig){.file_path = path})
                       : CALL(runtime_model_loading, path);
    if (!put_status(status)) return;
    int pending = 0;
    for (int64_t count; (count = get_number()) >= 0;) {
        Tensors *tensors = get_tensors((int)count);
        tensors_struct *arrays = is_v2 ? NULL : as_arrays(tensors);
        status = is_v2 ? (int)CALL(runtime_enqueue_input, 0, tensors) : CALL(send_input, arrays);
        if (!status && ++pending) continue;
        char *message = strdup(last_message());
        for (; pending; pending--) put_reply(is_v2);
        put_number(status), put_bytes(message, strlen(message)), free(message);
        is_v2 ? free_tensors(tensors) : free_arrays(arrays);
    }
    for (; pending; pending--) put_reply(is_v2);
    CHECK(is_v2 ? !CALL(runtime_cleanup) : !CALL(runtime_destruction));
}

int main(int count, char **arguments) {
    CHECK(count == 5), open_library(arguments[1]);
    if (!strcmp(arguments[3], "original"))
        original(arguments[2], atoi(arguments[4]));
    else if (!strcmp(arguments[3], "sync"))
        synchronous(arguments[2]);
    else
        queued(arguments[2], !strcmp(arguments[3], "v2"), atoi(arguments[4]));
    return 0;
}
