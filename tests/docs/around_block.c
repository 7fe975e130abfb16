/* What the manual's C statements take for granted: a stream of model.ringlet, and a host that feeds it three hops. */
#include <ringlet.h>
#include <stdio.h>
#include <string.h>

enum { MOST_ARGUMENTS = 8, HOPS = 3 };

static int written, results;

static int write_hop(const ringlet_tensor *input) {
    for (int64_t frame = 0; frame < input->shape[1]; frame++)
        *(float *)((char *)input->data + frame * input->strides[1]) = 0.5f;
    return written++ < HOPS;
}

static void read_result(const ringlet_tensor *output) { results += output->data != NULL; }

static int report(const char *message) {
    fprintf(stderr, "%s\n", message);
    return 1;
}

int main(void) {
    ringlet_error error;
    ringlet_program *program = ringlet_open("model.ringlet", &error);
    ringlet_context *stream = program ? ringlet_streaming_context(program, NULL, NULL, 0, &error) : NULL;
    if (!stream) return report(error.message);
    const ringlet_signature *signature = ringlet_describe(program, NULL, RINGLET_STREAMING, &error);
#include "block.c"
    return written && results != HOPS ? report("a hop gave no result") : 0;
}
