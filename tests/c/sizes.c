/* Calls a function whose sizes vary with random sizes, in arrays that have no byte to spare. */
#include <stdbool.h>

#include "host.h"

enum { IDS, MASK, MEMORY, WEIGHTS, TOTAL, ARGUMENT_COUNT, WIDTH = 8, ROUNDS = 400 };

static const ringlet_signature *signature;
static ringlet_tensor tensors[ARGUMENT_COUNT], *arguments[ARGUMENT_COUNT];

static void give(int index, int64_t first, int64_t second, int64_t third) {
    free(tensors[index].data);
    tensors[index] = ringlet_shaped(&signature->arguments[index], NULL, (int64_t[]){first, second, third});
    size_t bytes = ringlet_dense_bytes(&tensors[index]);
    tensors[index].data = bytes ? calloc(bytes, 1) : NULL;
    arguments[index] = &tensors[index];
}

/* The ends of a range come often. */
static int64_t random_size(int argument, int axis) {
    int64_t least = ringlet_least_size(signature, argument, axis), most = signature->arguments[argument].shape[axis];
    int64_t choices[] = {least, 1, most, least + rand() % (most - least + 1), least + rand() % (most - least + 1)};
    return choices[rand() % 5];
}

static bool is_near(float value, float expected) { return value > expected - 1e-3f && value < expected + 1e-3f; }

/* With a mask of 0 the attention is even, and with a memory of 2 each token adds 2 to the total. */
static void call(ringlet_context *context, int64_t batch, int64_t tokens, int64_t frames, bool gives_capacity) {
    give(IDS, batch, tokens, 0);
    give(MASK, batch, tokens, 0);
    give(MEMORY, frames, WIDTH, 0);
    fill(&tensors[MEMORY], 2);
    const int64_t *most = signature->arguments[WEIGHTS].shape;
    give(TOTAL, batch, WIDTH, 0);
    if (tokens && !gives_capacity) {
        give(WEIGHTS, batch, tokens - 1, frames);
        CHECK(ringlet_execute(context, arguments, &error) == RINGLET_BAD_ARGUMENT && strstr(error.message, "room"));
    }
    gives_capacity ? give(WEIGHTS, most[0], most[1], most[2]) : give(WEIGHTS, batch, tokens, frames);
    MUST(ringlet_execute(context, arguments, &error));
    const int64_t *shape = tensors[WEIGHTS].shape;
    CHECK(shape[0] == batch && shape[1] == tokens && shape[2] == frames && tensors[TOTAL].shape[0] == batch);
    for (size_t number = 0; number < count_of(&tensors[WEIGHTS]); number++)
        CHECK(is_near(*element(&tensors[WEIGHTS], number), 1 / (float)frames));
    for (size_t number = 0; number < count_of(&tensors[TOTAL]); number++)
        CHECK(is_near(*element(&tensors[TOTAL], number), 2 * (float)tokens));
}

static void check_refusals(ringlet_context *context) {
    int64_t wrong[] = {-1, 41, INT64_MAX, INT64_MIN};
    for (int number = 0; number < 4; number++) {
        call(context, 1, 5, 2, false);
        tensors[IDS].shape[1] = tensors[MASK].shape[1] = wrong[number];
        CHECK(ringlet_execute(context, arguments, &error) == RINGLET_BAD_ARGUMENT && strstr(error.message, "0..40"));
    }
    CHECK(ringlet_least_size(signature, MEMORY, 1) == WIDTH && ringlet_least_size(signature, MEMORY, 2) == -1);
    CHECK(ringlet_least_size(signature, ARGUMENT_COUNT, 0) == -1 && ringlet_max_length(signature) == 0);
}

int main(int count, char **words) {
    CHECK(count == 2);
    ringlet_program *program = ringlet_open(words[1], &error);
    CHECK((signature = ringlet_describe(program, NULL, RINGLET_PLAIN, &error)));
    ringlet_context *context = ringlet_plain_context(program, NULL, &error);
    for (int round = 0; round < ROUNDS; round++)
        call(context, random_size(IDS, 0), random_size(IDS, 1), random_size(MEMORY, 0), round % 2);
    check_refusals(context);
    for (int index = 0; index < ARGUMENT_COUNT; index++) free(tensors[index].data);
    ringlet_destroy(context);
    ringlet_close(program);
    return 0;
}
