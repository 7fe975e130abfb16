/* Wrong calls, on the stateful test program and on a bundle. Each must be refused, and leave the stream as it was. */
#include "host.h"

#define REFUSED(call, wanted, words) \
    CHECK((call) == (wanted) && error.status == (wanted) && strstr(error.message, words))
#define BAD_ARGUMENT(call, words) REFUSED(call, RINGLET_BAD_ARGUMENT, words)
#define NO_HANDLE(call, words) CHECK(!(call) && strstr(error.message, words))

static void misuse_handles(ringlet_program *program) {
    NO_HANDLE(ringlet_open(NULL, &error), "cannot read");
    NO_HANDLE(ringlet_open_memory(NULL, 99, &error), "not a Ringlet program");
    NO_HANDLE(ringlet_plain_context(NULL, NULL, &error), "NULL");
    NO_HANDLE(ringlet_plain_context(program, "other", &error), "no function 'other'");
    NO_HANDLE(ringlet_streaming_context(program, NULL, NULL, 1, &error), "NULL");
    NO_HANDLE(ringlet_streaming_context(program, NULL, &(ringlet_initial_state){.name = "y"}, 1, &error), "no state");
    NO_HANDLE(ringlet_streaming_context(program, NULL, &(ringlet_initial_state){.name = "h"}, 1, &error), "float32");
    BAD_ARGUMENT(ringlet_execute(NULL, NULL, &error), "NULL");
    CHECK(ringlet_reset(NULL, NULL) == RINGLET_BAD_ARGUMENT && !ringlet_saved_size(NULL));
    CHECK(!ringlet_signature_at(program, -1) && ringlet_signature_at(program, 1) && !ringlet_signature_at(program, 2));
    ringlet_destroy(NULL);
    ringlet_close(NULL);
}

/* As a host that was built with a later header passes them. */
static void misuse_options(ringlet_program *program) {
    struct {
        ringlet_options known;
        char later[8];
    } options = {{.size = sizeof options}, {0}};
    ringlet_context *context = ringlet_make_context(program, NULL, RINGLET_PLAIN, &options.known, &error);
    CHECK(context);
    ringlet_destroy(context);
    for (size_t at = 0; at < sizeof options.later; options.later[at++] = 0) {
        options.later[at] = 1;
        NO_HANDLE(ringlet_make_context(program, NULL, RINGLET_PLAIN, &options.known, &error), "does not know");
    }
    options.known.size = 0;
    NO_HANDLE(ringlet_make_context(program, NULL, RINGLET_PLAIN, &options.known, &error), "sizeof");
    options.known.size = SIZE_MAX;
    NO_HANDLE(ringlet_make_context(program, NULL, RINGLET_PLAIN, &options.known, &error), "sizeof");
    options.known.size = offsetof(ringlet_options, threads); /* and with an earlier one */
    options.known.threads = -1;
    CHECK((context = ringlet_make_context(program, NULL, RINGLET_PLAIN, &options.known, &error)));
    ringlet_destroy(context);
}

static void misuse_plain(host *self) {
    BAD_ARGUMENT(ringlet_execute(self->context, NULL, &error), "'x' is missing");
    BAD_ARGUMENT(ringlet_push(self->context, self->arguments, &error), "streaming context");
    self->tensors[0].strides[2] *= 2;
    BAD_ARGUMENT(ringlet_execute(self->context, self->arguments, &error), "dense");
    self->tensors[0].rank = 99;
    BAD_ARGUMENT(ringlet_execute(self->context, self->arguments, &error), "shape [1, 1, 4]");
}

static void misuse_stream(host *self) {
    ringlet_context *stream = self->context;
    ringlet_tensor *x = self->arguments[0], *y = self->arguments[ringlet_argument_index(self->signature, "y")];
    CHECK(ringlet_argument_index(self->signature, "hn") == -1);
    fill(x, 0.5f);
    x->shape[2] = 5;
    MUST(ringlet_push(stream, self->arguments, &error));
    size_t size = ringlet_saved_size(stream);
    char *before = malloc(size), *after = malloc(size);
    MUST(ringlet_save(stream, before, size, &error));

    fill(self->arguments[ringlet_argument_index(self->signature, "gain")], 3);
    BAD_ARGUMENT(ringlet_push(stream, self->arguments, &error), "room for 2 frames and needs 3");
    y->shape[0] = 0;
    BAD_ARGUMENT(ringlet_flush(stream, self->arguments, &error), "room for 0 frames and needs 1");
    x->shape[2] = -1;
    BAD_ARGUMENT(ringlet_push(stream, self->arguments, &error), "shape");
    x->type = RINGLET_INT16;
    BAD_ARGUMENT(ringlet_push(stream, self->arguments, &error), "float32, not int16");
    BAD_ARGUMENT(ringlet_push(stream, NULL, &error), "NULL");
    REFUSED(ringlet_execute(stream, NULL, &error), RINGLET_BAD_ORDER, "waiting");
    BAD_ARGUMENT(ringlet_set_state(stream, "h", y, &error), "shape");
    BAD_ARGUMENT(ringlet_get_state(stream, "h", NULL, &error), "missing");
    BAD_ARGUMENT(ringlet_get_state(stream, NULL, y, &error), "no state");
    BAD_ARGUMENT(ringlet_save(stream, after, size - 1, &error), "bytes");
    BAD_ARGUMENT(ringlet_restore(stream, NULL, size, &error), "not a saved stream");

    MUST(ringlet_save(stream, after, size, &error));
    CHECK(!memcmp(before, after, size));
    free(before);
    free(after);
}

static void misuse_bundle(const char *path) {
    ringlet_program *program = ringlet_open(path, &error);
    NO_HANDLE(ringlet_plain_context(program, NULL, &error), "several functions");
    NO_HANDLE(ringlet_streaming_context(program, "first", NULL, 0, &error), "not compiled for streaming");
    CHECK(!strcmp(ringlet_describe(program, "second", RINGLET_PLAIN, &error)->function, "second"));
    ringlet_close(program);
}

int main(int count, char **words) {
    host plain, stream;
    CHECK(count == 3);
    open_host(&plain, words[1], RINGLET_PLAIN, 1);
    open_host(&stream, words[1], RINGLET_STREAMING, 4);
    misuse_handles(plain.program);
    misuse_options(plain.program);
    misuse_plain(&plain);
    misuse_stream(&stream);
    misuse_bundle(words[2]);
    close_host(&plain);
    close_host(&stream);
    return 0;
}
