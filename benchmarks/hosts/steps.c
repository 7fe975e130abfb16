/* Gives Python one call that takes many steps: of an export named `model`, or with PROGRAM defined of a program file.
 * Either way each hop is copied in and each result out. OUTPUTS lists an export's output arrays. */
#include <stddef.h>

static float results[8][1 << 14];

#ifdef PROGRAM
#include "ringlet.h"

static ringlet_context *stream;
static const ringlet_signature *signature;

int start(const char *path) {
    ringlet_program *program = ringlet_open(path, NULL);
    signature = ringlet_describe(program, NULL, RINGLET_STREAMING, NULL);
    stream = ringlet_streaming_context(program, NULL, NULL, 0, NULL);
    return !stream;
}

int steps(float *hop, int count) {
    ringlet_tensor tensors[32], *arguments[32] = {0};
    int outputs = 0, failed = 0;
    for (int index = 0; index < signature->argument_count; index++) {
        const ringlet_argument *argument = &signature->arguments[index];
        if (argument->time_axis < 0) continue;
        float *data = argument->role == RINGLET_INPUT ? hop : results[outputs++];
        tensors[index] = ringlet_dense(argument, data, argument->shape[argument->time_axis]);
        arguments[index] = &tensors[index];
    }
    while (count--) failed |= ringlet_push(stream, arguments, NULL);
    return failed;
}

/* Goes past the delay, in which a push would shrink its outputs. */
int warm_up(float *hop, int count) {
    const ringlet_argument *input = signature->arguments;
    while (input->role != RINGLET_INPUT) input++;
    ringlet_tensor tensor = ringlet_dense(input, hop, input->shape[input->time_axis]), *arguments[32] = {0};
    arguments[input - signature->arguments] = &tensor;
    int failed = 0;
    while (count--) failed |= ringlet_push(stream, arguments, NULL);
    return failed;
}
#else
#include "model.h"

static model_stream stream;

int start(const char *unused) { return model_reset(&stream); }

int steps(float *hop, int count) {
    int failed = 0;
    while (count--) failed |= model_step(&stream, hop, OUTPUTS) < 0;
    return failed;
}

int warm_up(float *hop, int count) { return steps(hop, count); }
#endif
