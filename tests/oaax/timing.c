/* For benchmarks/oaax.py: timing LIBRARY PROGRAM MESSAGE REQUESTS, with a program of one input and one output, and a
 * file with a request for it. Prints for each way in its name, its nanoseconds and the growth of memory in bytes. */
#include "oaax_host.h"
#include "ringlet.h"

enum { BATCHES = 100 };
static ringlet_context *context;
static ringlet_tensor input, output;
static size_t size, message_size;
static char *message;
static __typeof__(&runtime_core_exec) execute_message;
static __typeof__(&runtime_inference_execution) execute_arrays;
static int (*free_message)(void), (*clean_arrays)(void);

static void direct(void) { CHECK(!ringlet_execute(context, (ringlet_tensor *[]){&input, &output}, NULL)); }

static void copy(void) {
    void *(*volatile unoptimised)(void *, const void *, size_t) = memcpy;
    unoptimised(input.data, message, size);
    unoptimised(message + message_size, output.data, size);
}

static void original(void) {
    CHECK(!execute_message(message, message_size, &(char *){NULL}, &(size_t){0}) && !free_message());
}

static void synchronous(void) {
    size_t shape = (size_t)input.shape[0];
    tensors_struct request = {1,          (char *[]){"x"}, &(tensor_data_type){1}, &(size_t){1}, &(size_t *){&shape},
                              &input.data};
    CHECK(!execute_arrays(&request, &(tensors_struct){0}) && !clean_arrays());
}

static Tensors *new_request(void) {
    Tensors *request = new_tensors(0, 1);
    int *shape = copy_of(&(int){(int)input.shape[0]}, sizeof(int));
    *request->tensors = (TensorDescriptor){strdup("x"), DATA_TYPE_FLOAT, 1, shape, size, copy_of(input.data, size)};
    return request;
}

static void version1(void) {
    tensors_struct *reply;
    CHECK(!CALL(send_input, as_arrays(new_request())));
    while (CALL(receive_output, &reply)) CHECK(says("ready yet"));
    free_arrays(reply);
}

static void version2(void) {
    Tensors *reply;
    CHECK(!CALL(runtime_enqueue_input, 0, new_request()) && !CALL(runtime_retrieve_output, &(int){0}, &reply, -1));
    free_tensors(reply);
}

static int by_value(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

/* The time is the median of the batches. */
static void measure(const char *name, void (*request)(void), int count) {
    double times[BATCHES];
    for (int index = 0; index < count; index++) request();
    long before = memory_in_use();
    for (int batch = 0; batch < BATCHES; batch++) {
        double began = now();
        for (int index = 0; index < count; index++) request();
        times[batch] = (now() - began) / count;
    }
    long growth = memory_in_use() - before;
    qsort(times, BATCHES, sizeof *times, by_value);
    printf("%s %.1f %ld\n", name, times[BATCHES / 2] * 1e9, growth);
}

int main(int count, char **arguments) {
    CHECK(count == 5), open_library(arguments[1]), memory_in_use();
    ringlet_program *program = ringlet_open(arguments[2], NULL);
    CHECK((context = ringlet_plain_context(program, NULL, NULL)));
    input = output = ringlet_dense(ringlet_describe(program, NULL, RINGLET_PLAIN, NULL)->arguments, NULL, 0);
    size = ringlet_dense_bytes(&input);
    input.data = calloc(size, 1), output.data = calloc(size, 1), message = calloc(2 * size + 64, 1);
    FILE *file = fopen(arguments[3], "rb");
    message_size = fread(message, 1, size + 64, file), fclose(file);
    execute_message = symbol("runtime_core_exec"), free_message = symbol("runtime_core_free");
    execute_arrays = symbol("runtime_inference_execution"), clean_arrays = symbol("runtime_inference_cleanup");
    CHECK(!CALL(runtime_initialization) && !CALL(runtime_model_loading, arguments[2]));
    named_check ways[] = {{"ringlet.h", direct}, {"sync", synchronous}, {"original", original},
                          {"v1", version1},      {"v2", version2},      {"copy", copy}};
    for (int way = 0; way < COUNT(ways); way++)
        measure(ways[way].name, ways[way].run, (atoi(arguments[4]) + BATCHES - 1) / BATCHES);
    return CALL(runtime_destruction);
}
