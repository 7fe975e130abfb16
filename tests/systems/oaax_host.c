/* Sends requests through OAAX v2 and the synchronous generation, to a model of y = 2 * x + z. Standard C only. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "oaax_sync.h"
#include "oaax_v2.h"

#define CHECK(condition)                                                                                 \
    do {                                                                                                 \
        if (condition) break;                                                                            \
        const char *cause = runtime_get_error();                                                         \
        fprintf(stderr, "line %d: %s (last error: %s)\n", __LINE__, #condition, cause ? cause : "none"); \
        exit(1);                                                                                         \
    } while (0)

enum { REQUESTS = 12 };

static void *copy_of(const void *bytes, size_t size) { return memcpy(malloc(size), bytes, size); }

static Tensors *request(int id) {
    TensorDescriptor tensors[2];
    for (int index = 0; index < 2; index++) {
        float values[] = {0, 1, 2, (float)id};
        tensors[index] = (TensorDescriptor){
            copy_of(index ? "z" : "x", 2),           DATA_TYPE_FLOAT, 2,
            copy_of((int[]){1, 4}, 2 * sizeof(int)), sizeof values,   copy_of(values, sizeof values)};
    }
    return copy_of(&(Tensors){id, 2, copy_of(tensors, sizeof tensors)}, sizeof(Tensors));
}

static void use_queues(const char *path) {
    CHECK(!runtime_init((Config){1, (const char *[]){"n_duplicates"}, (const char *[]){"3"}}));
    CHECK(runtime_load_models(1, &(ModelConfig){.file_path = "missing"}) == RUNTIME_STATUS_FILE_NOT_FOUND);
    CHECK(strstr(runtime_get_error(), "cannot read missing"));
    CHECK(!runtime_load_models(1, &(ModelConfig){.file_path = path}));
    for (int id = 0; id < REQUESTS; id++) CHECK(!runtime_enqueue_input(0, request(id)));
    int model;
    Tensors *reply;
    for (int id = 0; id < REQUESTS; id++) {
        CHECK(!runtime_retrieve_output(&model, &reply, id % 2 ? -1 : 60000));
        CHECK(reply->id == id && ((float *)reply->tensors[0].data)[3] == (float)(3 * id));
        free(reply->tensors[0].data);
    }
    CHECK(runtime_retrieve_output(&model, &reply, 20) == RUNTIME_STATUS_NO_OUTPUT_AVAILABLE);
    CHECK(strstr(runtime_get_info(), "cpu"));
    CHECK(!runtime_cleanup());
}

static void use_calls(const char *path) {
    float values[] = {0, 1, 2, 5};
    size_t shape[] = {1, 4};
    tensors_struct in = {2, NULL, NULL, (size_t[]){2, 2}, (size_t *[]){shape, shape}, (void *[]){values, values}}, out;
    CHECK(!runtime_initialization() && !runtime_model_loading(path));
    CHECK(!runtime_inference_execution(&in, &out) && ((float *)out.data[0])[3] == 15);
    CHECK(!runtime_inference_cleanup() && !runtime_destruction());
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    use_queues(arguments[1]);
    use_calls(arguments[1]);
    return 0;
}
