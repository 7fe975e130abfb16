/* The conformance checks RT-M of OAAX v2. */
#include "v2_host.h"

static void loading(void) {
    Tensors *early = scaling_request(0);
    CHECK(!initialise() && CALL(runtime_enqueue_input, 0, early) == 4);
    CHECK(CALL(runtime_load_models, 2, (ModelConfig[]){{.file_path = TRIPLING}, {.file_path = "/no/such/model"}}));
    CHECK(reports("\"loaded_models\":0") && !load(DOUBLING) && load(TRIPLING) == 3);
    round_trip(0, 1), stop(), free_tensors(early);
}

static void from_memory(void) {
    unsigned char *bytes = malloc(8 * MEGABYTE);
    FILE *file = fopen(DOUBLING, "rb");
    char *path = strdup(TRIPLING), *name = strdup("main");
    ModelConfig models[] = {{.model_data = bytes, .model_size = fread(bytes, 1, 8 * MEGABYTE, file)},
                            {.file_path = path, .config = {1, (const char *[]){"function"}, (const char *[]){name}}}};
    CHECK(!initialise() && !CALL(runtime_load_models, 2, models));
    memset(bytes, 0xff, models[0].model_size), memset(models, 0xff, sizeof models), *path = *name = '?';
    fclose(file), free(bytes), free(path), free(name);
    round_trip(0, 1), round_trip(1, 2), stop();
}

static void model_ids(void) {
    Tensors *request = scaling_request(0);
    start();
    CHECK(CALL(runtime_enqueue_input, -1, request) == 18 && CALL(runtime_enqueue_input, 2, request) == 18);
    stop(), free_tensors(request);
}

static void replies(void) {
    int model;
    Tensors *reply;
    start(), enqueue(1, -77);
    CHECK(!CALL(runtime_retrieve_output, &model, &reply, PATIENCE) && model == 1 && reply->id == -77);
    stop(); /* the reply is the host's, and outlives the runtime */
    TensorDescriptor *y = reply->tensors, *total = y + 1;
    CHECK(reply->num_tensors == 2 && !strcmp(y->name, "y") && !strcmp(total->name, "total"));
    CHECK(y->data_type == DATA_TYPE_FLOAT && y->rank == 2 && y->shape[0] == 1 && y->shape[1] == 4);
    CHECK(y->data_size == 16 && is_scaled(y->data, -77, 3));
    CHECK(total->rank == 0 && total->data_size == 4 && *(float *)total->data == 3 * (4 * -77 + 6) + 400);
    void *blocks[] = {NULL, reply, y, y->name, y->shape, y->data, total->name, total->shape, total->data};
    for (int index = 0; index < COUNT(blocks); index++)
        for (int other = 0; other < index; other++) CHECK(blocks[index] != blocks[other]);
    free_tensors(reply);
}

static void *enqueue_late(void *unused) {
    usleep(200000), enqueue(0, 3);
    return unused;
}

static void timeouts(void) {
    start();
    double began = now();
    CHECK(poll_output(0) == 12 && now() - began < 0.1);
    began = now();
    CHECK(poll_output(200) == 12 && now() - began >= 0.18 && now() - began < 1.2);
    pthread_t sender;
    Tensors *reply;
    pthread_create(&sender, NULL, enqueue_late, NULL);
    CHECK(!CALL(runtime_retrieve_output, &(int){0}, &reply, -1) && reply->id == 3);
    pthread_join(sender, NULL), free_tensors(reply), stop();
}

static void enqueue_does_not_wait(void) {
    CHECK(!initialise() && !load(SLOW));
    double began = now();
    for (int id = 0; id < 8; id++) round_trip(0, id);
    double round_trips = now() - began;
    began = now();
    for (int id = 0; id < 8; id++) enqueue(0, id);
    CHECK(now() - began < round_trips / 2);
    stop();
}

static Tensors *request;

/* The second tensor is spoiled for one call, which must change nothing. */
static void refuse(TensorDescriptor spoiled, RuntimeStatus status, const char *words) {
    TensorDescriptor good = request->tensors[1];
    memcpy(&request->tensors[1], &spoiled, sizeof spoiled);
    CHECK(CALL(runtime_enqueue_input, 0, request) == status && says(words));
    CHECK(!memcmp(&request->tensors[1], &spoiled, sizeof spoiled));
    request->tensors[1] = good;
}

#define REFUSE(field, value, status, words)             \
    do {                                                \
        TensorDescriptor spoiled = request->tensors[1]; \
        spoiled.field = value;                          \
        refuse(spoiled, status, words);                 \
    } while (0)

static void refusals(void) {
    start(), request = scaling_request(9);
    CHECK(CALL(runtime_enqueue_input, 0, NULL) == 5);
    CHECK(CALL(runtime_enqueue_input, 0, &(Tensors){0, 2, NULL}) == 9);
    for (int count = -1; count <= 3; count++)
        CHECK(count == 2 || (CALL(runtime_enqueue_input, 0, &(Tensors){0, count, request->tensors}) && says("x, z")));
    REFUSE(data_type, DATA_TYPE_INT32, 11, "'z' must have the element type 1, not 6");
    REFUSE(data_type, DATA_TYPE_UNDEFINED, 11, "element type");
    REFUSE(shape, ((int[]){4, 1}), 10, "[1, 4], not [4, 1]");
    REFUSE(shape, ((int[]){-1, -4}), 10, "not [-1, -4]");
    REFUSE(shape, NULL, 9, "NULL shape");
    REFUSE(rank, 1, 10, "not [1]");
    REFUSE(rank, 1000, 10, "2 axes");
    REFUSE(rank, -1, 9, "negative rank");
    REFUSE(data_size, 15, 9, "16 bytes");
    REFUSE(data_size, 17, 9, "16 bytes");
    REFUSE(data, NULL, 9, "NULL");
    REFUSE(name, "other", 9, "no input 'other'");
    REFUSE(name, "x", 9, "twice");
    REFUSE(name, NULL, 9, "no name");
    CHECK(reports("\"requests_in_flight\":0") && !CALL(runtime_enqueue_input, 0, request));
    CHECK(retrieve(&(int){0}) == 9);
    stop();
}

static void *enqueue_many(void *first) {
    for (int id = *(int *)first; id < *(int *)first + 25; id++) enqueue(id % 2, id);
    return NULL;
}

static void many_threads(void) {
    pthread_t threads[4];
    int firsts[] = {0, 25, 50, 75}, answers[100] = {0};
    start();
    for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, enqueue_many, &firsts[index]);
    for (int count = 0, model; count < 100; count++) {
        int id = retrieve(&model);
        CHECK(id >= 0 && id < 100 && model == id % 2 && !answers[id]++);
    }
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    CHECK(poll_output(20) == 12);
    stop();
}

static void cleanup_with_pending(void) {
    CHECK(!initialise() && !load(SLOW));
    for (int id = 0; id < 20; id++) enqueue(0, id);
    double began = now();
    stop();
    CHECK(now() - began < 10);
    start();
    CHECK(poll_output(20) == 12);
    round_trip(1, 1), stop();
}

static void *wait_for_ever(void *unused) {
    CHECK(poll_output(-1) == 2);
    return unused;
}

static void cleanup_wakes(void) {
    pthread_t waiter;
    start(), pthread_create(&waiter, NULL, wait_for_ever, NULL), usleep(100000);
    alarm(5), stop(), pthread_join(waiter, NULL), alarm(0);
}

static void backlog(void) {
    const char *keys[] = {"queue_capacity", "n_duplicates"}, *values[] = {"1000", "3"};
    CHECK(!CALL(runtime_init, (Config){2, keys, values}) && !load(DOUBLING));
    double began = now();
    for (int id = 0; id < 1000; id++) enqueue(0, id);
    CHECK(now() - began < 5 && reports("\"loaded_models\":1,") && reports("\"requests_in_flight\":1000,"));
    Tensors *extra = scaling_request(0);
    CHECK(CALL(runtime_enqueue_input, 0, extra) && says("queue_capacity"));
    for (int id = 0; id < 1000; id++) {
        CHECK(retrieve(&(int){0}) == id);
        CHECK(id != 400 || reports("\"requests_in_flight\":599,"));
    }
    CHECK(poll_output(20) == 12 && reports("\"requests_in_flight\":0,"));
    stop(), free_tensors(extra);
}

static void no_growth(void) {
    int threads = thread_count();
    long before = 0;
    for (int cycle = -3; cycle < 20; cycle++) {
        if (cycle == 0) before = memory_in_use();
        start();
        for (int id = 0; id < 10; id++) round_trip(id % 2, id);
        stop();
    }
    check_threads_return_to(threads);
    CHECK(memory_in_use() - before < 5 * MEGABYTE);
    start(), before = memory_in_use();
    for (int id = 0; id < 500; id++) round_trip(0, id);
    CHECK(memory_in_use() - before < 10 * MEGABYTE);
    stop();
}

static const named_check checks[] = {
    {"RT-M-01,02", loading},
    {"RT-M-03,04,05", from_memory},
    {"RT-M-06,07", model_ids},
    {"RT-M-08,09,10,11,12", replies},
    {"RT-M-13,14,15,16", timeouts},
    {"RT-M-17", enqueue_does_not_wait},
    {"RT-M-18,19,20,21,22,23,24,25,26,27,28", refusals},
    {"RT-M-29,30", many_threads},
    {"RT-M-31", cleanup_with_pending},
    {"RT-M-32", cleanup_wakes},
    {"RT-M-33,34", backlog},
    {"RT-M-35,36", no_growth},
};

int main(int count, char **given) { return count != 6 || run_v2_check(checks, COUNT(checks), given); }
