/* The rules of the generations before v2, and flat memory in all four. Run as the hosts of v2 are. */
#include "v2_host.h"

enum { MESSAGE_SIZE = 49, FIRST_DATA = 3, SECOND_DATA = 21, REPLY_DATA = 14 };

static void write_message(char *message, int id) {
    Tensors *tensors = scaling_request(id);
    memcpy(message, "\x02\xc4\x10................\xc4\x10................\xa4json\xc3\x02\x02\x01\x04\x01\x04",
           MESSAGE_SIZE);
    memcpy(message + FIRST_DATA, tensors->tensors[0].data, 16);
    memcpy(message + SECOND_DATA, tensors->tensors[1].data, 16);
    free_tensors(tensors);
}

static int execute(int id) {
    char message[MESSAGE_SIZE], *reply;
    size_t size;
    write_message(message, id);
    int status = CALL(runtime_core_exec, message, sizeof message, &reply, &size);
    CHECK(status ? !reply && !size : is_scaled(reply + REPLY_DATA, id, 2) && !reply[size]);
    return status;
}

static void start_original(int executors) {
    CHECK(!CALL(runtime_core_runtime_init, 1, executors) && !CALL(runtime_core_model_read, DOUBLING));
}

static void start_staged(void) { CHECK(!CALL(runtime_initialization) && !CALL(runtime_model_loading, DOUBLING)); }

static void *release(void *unused) {
    CHECK(!CALL(runtime_core_free));
    return unused;
}

static void original_order(void) {
    CHECK(*CALL(runtime_name) && *CALL(runtime_version) && !*CALL(runtime_error_message));
    CHECK(execute(0) && says("initialise") && CALL(runtime_core_model_read, DOUBLING) && CALL(runtime_core_free));
    CHECK(CALL(runtime_core_runtime_init, 2, 1) && says("acceleration"));
    CHECK(CALL(runtime_core_runtime_init, 0, 0) && says("runtime_count"));
    CHECK(!CALL(runtime_core_runtime_init, 0, 1) && CALL(runtime_core_runtime_init, 0, 1) && says("already"));
    CHECK(execute(0) && says("no model") && CALL(runtime_core_model_read, NULL) && says("no path"));
    CHECK(!CALL(runtime_core_model_read, DOUBLING) && CALL(runtime_core_model_read, TRIPLING) && says("already"));
    char *reply;
    size_t size;
    CHECK(CALL(runtime_core_exec, "input", 5, &reply, &size) && says("MessagePack"));
    CHECK(CALL(runtime_core_exec, NULL, 5, &reply, &size) && CALL(runtime_core_exec, "", 0, NULL, &size));
    CHECK(CALL(runtime_core_exec, "", 0, &reply, NULL) && says("NULL") && !CALL(runtime_core_free));
    CHECK(!execute(1) && execute(2) && says("runtime_core_free"));
    CHECK(!CALL(runtime_core_free) && !CALL(runtime_core_free) && !execute(3));
    pthread_t other;
    pthread_create(&other, NULL, release, NULL), pthread_join(other, NULL);
    CHECK(!execute(4) && !CALL(runtime_core_finalize) && !CALL(runtime_core_finalize) && execute(5));
}

static pthread_barrier_t barrier;

static void *execute_many(void *first) {
    for (int id = *(int *)first; id < *(int *)first + 200; id++) CHECK(!execute(id)), release(NULL);
    return NULL;
}

static void *hold_together(void *first) {
    CHECK(!execute(*(int *)first));
    pthread_barrier_wait(&barrier); /* passed only if all three hold a reply at once */
    release(NULL);
    return execute_many(first);
}

static void parallel_executors(void) {
    pthread_t threads[3];
    int firsts[] = {0, 1000, 2000};
    pthread_barrier_init(&barrier, NULL, 3);
    for (int executors = 1; executors <= 3; executors++) {
        start_original(executors);
        for (int index = 0; index < 3; index++)
            pthread_create(&threads[index], NULL, executors == 3 ? hold_together : execute_many, &firsts[index]);
        for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
        CHECK(!CALL(runtime_core_finalize));
    }
}

static uint32_t draw(uint32_t limit) {
    static uint64_t state = 2024;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % limit;
}

/* Each message ends where its block does, so that the sanitizer sees a read past it. */
static int offer(const char *message, size_t length) {
    char *block = copy_of(message, length), *reply;
    size_t size;
    int status = CALL(runtime_core_exec, block, length, &reply, &size);
    CHECK(status ? *last_message() : !memcmp(reply, "\x84\xa7Outputs", 9));
    free(block), release(NULL);
    return status;
}

static void fuzz(void) {
    static const char tags[] = "\x00\x01\x02\x7f\xa0\xbf\xc2\xc3\xc4\xc5\xc6\xcc\xcd\xce\xcf\xd0\xd3\xd9\xdb\xff";
    char message[MESSAGE_SIZE + 8];
    int accepted = 0, rounds = 100000;
    start_original(1), write_message(message, 0);
    for (size_t length = 0; length < MESSAGE_SIZE; length++) CHECK(offer(message, length));
    for (int round = 0; round < rounds; round++) {
        uint32_t length = MESSAGE_SIZE;
        write_message(message, 0);
        for (uint32_t edits = 1 + draw(6); edits && length; edits--) {
            uint32_t place = draw(length), kind = draw(8);
            if (kind == 0) length = place;
            if (kind == 1) memmove(message + place, message + place + 1, --length - place);
            if (kind == 2) memmove(message + place + 1, message + place, length++ - place);
            if (kind >= 2) message[place] = kind % 2 ? (char)draw(256) : tags[draw(sizeof tags - 1)];
        }
        accepted += !offer(message, length);
    }
    CHECK(accepted > rounds / 100 && accepted < rounds / 2 && !execute(1) && !CALL(runtime_core_finalize));
}

static int call_synchronously(tensors_struct *request) {
    tensors_struct reply;
    memset(&reply, 0xee, sizeof reply);
    int status = CALL(runtime_inference_execution, request, &reply);
    CHECK(status || (reply.num_tensors == 2 && is_scaled(reply.data[0], 1, 2) && !CALL(runtime_inference_cleanup)));
    return status;
}

static void check_array_refusals(int (*send)(tensors_struct *)) {
    tensors_struct *good = as_arrays(scaling_request(1)), bad[8];
    for (int index = 0; index < COUNT(bad); index++) bad[index] = *good;
    bad[0].num_tensors = 1;
    bad[1].names = (char *[]){"x", NULL};
    bad[2].names = (char *[]){"w", "x"};
    bad[3].data_types = (tensor_data_type[]){DATA_TYPE_FLOAT, DATA_TYPE_DOUBLE};
    bad[4].ranks = (size_t[]){2, SIZE_MAX};
    bad[5].shapes = (size_t *[]){good->shapes[0], NULL};
    bad[6].shapes = (size_t *[]){good->shapes[0], (size_t[]){1, 5}};
    bad[7].data = NULL;
    const char *words[] = {"x, z", "no name", "no input 'w'", "type", "2 axes", "shape", "not [1, 5]", "`data`"};
    for (int index = 0; index < COUNT(bad); index++) CHECK(send(&bad[index]) && says(words[index]));
    CHECK(send(NULL) && send(&(tensors_struct){0}));
    free_arrays(good);
}

static void synchronous(void) {
    tensors_struct *request = as_arrays(scaling_request(1)), bare = *request, reply;
    bare.names = NULL, bare.data_types = NULL;
    CHECK(call_synchronously(request) && CALL(runtime_inference_cleanup) && !CALL(runtime_destruction));
    start_staged(), check_array_refusals(call_synchronously);
    CHECK(!call_synchronously(request) && !call_synchronously(&bare));
    CHECK(CALL(runtime_inference_execution, request, NULL) && !CALL(runtime_inference_execution, request, &reply));
    CHECK(call_synchronously(request) && says("runtime_inference_cleanup") && is_scaled(reply.data[0], 1, 2));
    CHECK(!CALL(runtime_destruction)), free_arrays(request);
}

static void misspelt_names(void) {
    tensors_struct *request = as_arrays(scaling_request(1)), misspelt = *request;
    misspelt.names = (char *[]){"input", "w"};
    start_staged();
    CHECK(!call_synchronously(&misspelt));
    CHECK(CALL(send_input, &misspelt) && says("no input 'input'"));
    misspelt.shapes = (size_t *[]){request->shapes[0], (size_t[]){1, 5}};
    CHECK(call_synchronously(&misspelt) && says("not [1, 5]"));
    CHECK(!CALL(runtime_destruction)), free_arrays(request);
}

static void destruction_after_unloading(void) {
    tensors_struct *request = as_arrays(scaling_request(1));
    int (*destruction)(void) = symbol("runtime_destruction");
    start_staged();
    CHECK(!call_synchronously(request));
    dlclose(library), library = NULL;
    CHECK(!destruction()), free_arrays(request);
}

static void receive(int id) {
    tensors_struct *reply;
    while (CALL(receive_output, &reply)) CHECK(says("ready yet"));
    CHECK(is_scaled(reply->data[0], id, 2)), free_arrays(reply);
}

static void *send_burst(void *unused) {
    for (int id = 0; id < 1000; id++) {
        tensors_struct *request = as_arrays(scaling_request(id));
        if (id % 2) free(request->names[0]), free(request->names[1]), free(request->names), request->names = NULL;
        CHECK(!CALL(send_input, request));
    }
    return unused;
}

static void version1(void) {
    const char *keys[] = {"n_duplicates", "n_threads_per_duplicate", "runtime_log_level", "log_level", "unknown"};
    const void *values[] = {&(int){0}, &(int){1}, &(int){3}, "2", (void *)1};
    CHECK(CALL(runtime_initialization_with_args, 5, keys, values) && says("n_duplicates") &&
          !CALL(runtime_destruction));
    values[0] = &(int){3};
    CHECK(!CALL(runtime_initialization_with_args, 5, keys, values) && CALL(runtime_initialization));
    CHECK(!CALL(runtime_model_loading, DOUBLING)), check_array_refusals(symbol("send_input"));
    CHECK(CALL(receive_output, NULL) && CALL(receive_output, &(tensors_struct *){NULL}));
    pthread_t sender;
    pthread_create(&sender, NULL, send_burst, NULL);
    for (int id = 0; id < 1000; id++) receive(id);
    pthread_join(sender, NULL), send_burst(NULL);
    CHECK(execute(0) && says("pending") && !CALL(runtime_destruction));
}

static void flat_memory(void) {
    tensors_struct *request = as_arrays(scaling_request(1));
    long before = 0;
    start_staged();
    for (int round = -10; round < 400; round++) {
        if (round == 0) before = memory_in_use();
        for (int id = 0; id < 100; id++) CHECK(!execute(id)), release(NULL), CHECK(!call_synchronously(request));
        for (int id = 0; id < 100; id++) CHECK(!CALL(send_input, as_arrays(scaling_request(id))));
        for (int id = 0; id < 100; id++) receive(id);
        for (int id = 0; id < 100; id++) enqueue(0, id);
        for (int id = 0; id < 100; id++) CHECK(retrieve(&(int){0}) == id);
    }
    CHECK(memory_in_use() - before < MEGABYTE); /* the smallest block, lost by each request of one kind, is more */
    stop(), free_arrays(request);
}

static const named_check checks[] = {
    {"original", original_order}, {"executors", parallel_executors},         {"fuzz", fuzz},   {"sync", synchronous},
    {"misspelt", misspelt_names}, {"unloaded", destruction_after_unloading}, {"v1", version1}, {"memory", flat_memory},
};

int main(int count, char **given) { return count != 6 || run_v2_check(checks, COUNT(checks), given); }
