/* Hands a decoder over from stream to stream through its states, at random positions and with random memories. */
#include "core/checksum.h"
#include "host.h"

enum { WIDTH = 8, STATE_COUNT = 3, ROUNDS = 60, DAMAGED_COPIES = 3000 };

static const char *const STATES[STATE_COUNT] = {"keys", "values", "total"};
static const ringlet_signature *signature;

static ringlet_tensor random_tensor(const char *name, int64_t size) {
    const ringlet_argument *argument = &signature->arguments[ringlet_argument_index(signature, name)];
    ringlet_tensor tensor = ringlet_shaped(argument, NULL, (int64_t[]){1, size, WIDTH});
    tensor.data = size ? malloc(ringlet_dense_bytes(&tensor)) : NULL;
    for (size_t number = 0; number < count_of(&tensor); number++) *element(&tensor, number) = rand() % 99 / 50.0f - 1;
    return tensor;
}

static ringlet_status push(ringlet_context *stream, ringlet_tensor x, ringlet_tensor memory, ringlet_tensor *y) {
    ringlet_tensor *arguments[MOST_ARGUMENTS] = {0};
    int32_t output = ringlet_argument_index(signature, "y");
    *y = ringlet_dense(&signature->arguments[output], malloc((size_t)x.shape[1] * WIDTH * sizeof(float)), x.shape[1]);
    arguments[ringlet_argument_index(signature, "x")] = &x;
    arguments[ringlet_argument_index(signature, "memory")] = &memory;
    arguments[output] = y;
    return ringlet_push(stream, arguments, &error);
}

static ringlet_context *successor(ringlet_program *program, ringlet_context *stream, int64_t position) {
    ringlet_initial_state states[STATE_COUNT];
    for (int number = 0; number < STATE_COUNT; number++) {
        ringlet_tensor view;
        MUST(ringlet_locate_state(stream, STATES[number], &view, &error));
        CHECK(view.shape[1] == (number < 2 ? position : 1));
        states[number] = (ringlet_initial_state){STATES[number], random_tensor(STATES[number], view.shape[1])};
        MUST(ringlet_get_state(stream, STATES[number], &states[number].value, &error));
        for (size_t at = 0; at < count_of(&view); at++)
            CHECK(*element(&view, at) == *element(&states[number].value, at));
    }
    ringlet_tensor longer = random_tensor("keys", position + 1);
    CHECK(ringlet_get_state(stream, "keys", &longer, &error) == RINGLET_BAD_ARGUMENT);
    CHECK(ringlet_set_state(stream, "keys", &longer, &error) == RINGLET_BAD_ARGUMENT);
    free(longer.data);
    ringlet_context *next = ringlet_streaming_context(program, NULL, states, STATE_COUNT, &error);
    CHECK(next);
    for (int number = 0; number < STATE_COUNT; number++) free(states[number].value.data);
    return next;
}

static ringlet_context *restored(ringlet_program *program, ringlet_context *stream) {
    size_t size = ringlet_saved_size(stream);
    char *bytes = malloc(size);
    ringlet_context *next = ringlet_streaming_context(program, NULL, NULL, 0, &error);
    MUST(ringlet_save(stream, bytes, size, &error));
    MUST(ringlet_restore(next, bytes, size, &error));
    free(bytes);
    return next;
}

static void hand_over(ringlet_program *program, int64_t position) {
    int64_t most = ringlet_max_length(signature);
    ringlet_tensor first = random_tensor("x", position), rest = random_tensor("x", most - position);
    ringlet_tensor memory = random_tensor("memory", 1 + rand() % 29), one_more = random_tensor("x", 1), y[3], unused;
    ringlet_context *streams[3] = {ringlet_streaming_context(program, NULL, NULL, 0, &error)};
    MUST(push(streams[0], first, memory, &unused));
    free(unused.data);
    streams[1] = successor(program, streams[0], position);
    streams[2] = restored(program, streams[1]);
    for (int number = 0; number < 3; number++) {
        MUST(push(streams[number], rest, memory, &y[number]));
        CHECK(!memcmp(y[number].data, y[0].data, ringlet_dense_bytes(&y[0])));
        CHECK(push(streams[number], one_more, memory, &unused) == RINGLET_BAD_ORDER);
        free(unused.data);
        ringlet_destroy(streams[number]);
    }
    void *blocks[] = {first.data, rest.data, memory.data, one_more.data, y[0].data, y[1].data, y[2].data};
    for (size_t number = 0; number < sizeof blocks / sizeof *blocks; number++) free(blocks[number]);
}

/* A changed byte, with the checksum made right again. Whatever is accepted must be safe to go on from. */
static void restore_damaged(ringlet_program *program) {
    enum { CHECKSUM = 12, CHECKED = 16, COUNTERS = 56, NEAR_START = 200 };
    ringlet_tensor x = random_tensor("x", 3), memory = random_tensor("memory", 5), y;
    ringlet_context *stream = ringlet_streaming_context(program, NULL, NULL, 0, &error);
    MUST(push(stream, x, memory, &y));
    size_t size = ringlet_saved_size(stream);
    char *sound = malloc(size), *damaged = malloc(size);
    MUST(ringlet_save(stream, sound, size, &error));
    ringlet_tensor *arguments[MOST_ARGUMENTS] = {0}; /* the control stays as it was restored */
    arguments[ringlet_argument_index(signature, "x")] = &x;
    arguments[ringlet_argument_index(signature, "y")] = &y;
    int accepted = 0;
    for (int round = 0; round < DAMAGED_COPIES; round++) {
        memcpy(damaged, sound, size);
        damaged[COUNTERS + rand() % (round % 2 ? NEAR_START : size - COUNTERS)] =
            (char)(rand() % (round % 3 ? 70 : 256));
        uint32_t sum = checksum(damaged + CHECKED, size - CHECKED);
        memcpy(damaged + CHECKSUM, &sum, sizeof sum);
        if (ringlet_restore(stream, damaged, size, &error)) continue;
        y = ringlet_dense(&signature->arguments[ringlet_argument_index(signature, "y")], y.data, x.shape[1]);
        accepted += ringlet_push(stream, arguments, &error) == RINGLET_OK;
    }
    CHECK(accepted > 0 && accepted < DAMAGED_COPIES);
    ringlet_destroy(stream);
    void *blocks[] = {x.data, memory.data, y.data, sound, damaged};
    for (size_t number = 0; number < sizeof blocks / sizeof *blocks; number++) free(blocks[number]);
}

int main(int count, char **words) {
    CHECK(count == 2);
    ringlet_program *program = ringlet_open(words[1], &error);
    CHECK((signature = ringlet_describe(program, NULL, RINGLET_STREAMING, &error)));
    int64_t most = ringlet_max_length(signature), ends[] = {0, 1, most - 1, most};
    for (int round = 0; round < ROUNDS; round++) hand_over(program, round < 4 ? ends[round] : rand() % most);
    restore_damaged(program);
    ringlet_close(program);
    return 0;
}
