/* Does what standard input says to a program with float32 arguments, and writes the results to standard output.
 *
 * A command is a letter and then its data. A result is its rank, its shape and its values; a missing one has the rank
 * -1. All numbers but the values are 64-bit integers.
 */
#include "host.h"

static int64_t read_number(void) {
    int64_t number;
    CHECK(fread(&number, sizeof number, 1, stdin) == 1);
    return number;
}

static void read_values(const ringlet_tensor *tensor) {
    for (size_t number = 0; number < count_of(tensor); number++)
        CHECK(fread(element(tensor, number), sizeof(float), 1, stdin) == 1);
}

static void write_array(const ringlet_tensor *tensor) {
    int64_t rank = tensor->data ? tensor->rank : -1;
    fwrite(&rank, sizeof rank, 1, stdout);
    if (rank < 0) return;
    fwrite(tensor->shape, sizeof *tensor->shape, (size_t)rank, stdout);
    for (size_t number = 0; number < count_of(tensor); number++)
        fwrite(element(tensor, number), sizeof(float), 1, stdout);
}

static void resize(host *self, int index, int64_t frames) {
    free(self->tensors[index].data);
    self->tensors[index] = allocate(&self->signature->arguments[index], frames);
}

static void call(host *self) {
    EACH_ARGUMENT (self, index, RINGLET_INPUT) read_values(&self->tensors[index]);
    MUST(ringlet_execute(self->context, self->arguments, &error));
    EACH_ARGUMENT (self, index, RINGLET_OUTPUT) write_array(&self->tensors[index]);
}

static void advance(host *self, int is_flush) {
    if (!is_flush) {
        EACH_ARGUMENT (self, index, RINGLET_INPUT) {
            resize(self, index, read_number());
            read_values(&self->tensors[index]);
        }
        EACH_ARGUMENT (self, index, RINGLET_CONTROL) read_values(&self->tensors[index]);
    }
    MUST((is_flush ? ringlet_measure_flush : ringlet_measure_push)(self->context, self->arguments, &error));
    EACH_ARGUMENT (self, index, RINGLET_OUTPUT) {
        int axis = self->signature->arguments[index].time_axis;
        resize(self, index, axis < 0 ? 0 : self->tensors[index].shape[axis]);
    }
    MUST((is_flush ? ringlet_flush : ringlet_push)(self->context, self->arguments, &error));
    EACH_ARGUMENT (self, index, RINGLET_OUTPUT) {
        int is_due = is_flush || self->signature->arguments[index].time_axis >= 0;
        write_array(is_due ? &self->tensors[index] : &(ringlet_tensor){0});
    }
}

/* Writes the views of the outputs, then those of the states. */
static void step(host *self) {
    ringlet_tensor views[MOST_ARGUMENTS], *arguments[MOST_ARGUMENTS];
    for (int index = 0; index < MOST_ARGUMENTS; index++) arguments[index] = &views[index];
    MUST(ringlet_locate(self->context, arguments, &error));
    EACH_ARGUMENT (self, index, RINGLET_INPUT) read_values(&views[index]);
    EACH_ARGUMENT (self, index, RINGLET_CONTROL) read_values(&views[index]);
    memset(views, 0xff, sizeof views); /* execute must not look at what it is given */
    MUST(ringlet_execute(self->context, arguments, &error));
    EACH_ARGUMENT (self, index, RINGLET_OUTPUT) write_array(&views[index]);
    EACH_ARGUMENT (self, index, RINGLET_STATE) write_array(&views[index]);
}

static void get_states(host *self) {
    EACH_ARGUMENT (self, index, RINGLET_STATE) {
        MUST(ringlet_get_state(self->context, self->signature->arguments[index].name, &self->tensors[index], &error));
        write_array(&self->tensors[index]);
    }
}

static void set_states(host *self) {
    EACH_ARGUMENT (self, index, RINGLET_STATE) {
        read_values(&self->tensors[index]);
        MUST(ringlet_set_state(self->context, self->signature->arguments[index].name, &self->tensors[index], &error));
    }
}

/* Replaces the context with one that has initial states, listed in the reverse of the signature's order. */
static void start_from_states(host *self) {
    ringlet_initial_state states[MOST_ARGUMENTS], *first = states + MOST_ARGUMENTS;
    EACH_ARGUMENT (self, index, RINGLET_STATE) {
        read_values(&self->tensors[index]);
        *--first = (ringlet_initial_state){self->signature->arguments[index].name, self->tensors[index]};
    }
    ringlet_context *old = self->context;
    size_t count = (size_t)(states + MOST_ARGUMENTS - first);
    CHECK((self->context = ringlet_streaming_context(self->program, NULL, first, count, &error)));
    ringlet_destroy(old);
}

/* Replaces the context with a new one that goes on from its saved state. */
static void hand_over(host *self) {
    size_t size = ringlet_saved_size(self->context);
    char *saved = malloc(size);
    ringlet_context *next = ringlet_streaming_context(self->program, NULL, NULL, 0, &error);
    MUST(ringlet_save(self->context, saved, size, &error));
    MUST(ringlet_restore(next, saved, size, &error));
    ringlet_destroy(self->context);
    self->context = next;
    free(saved);
}

/* Replaces the context with one in which an input may run any number of hops ahead. */
static void allow_running_ahead(host *self) {
    ringlet_options options = {.size = sizeof options, .hops_ahead = RINGLET_ANY_HOPS_AHEAD};
    ringlet_context *old = self->context; /* it keeps the program alive */
    CHECK((self->context = ringlet_make_context(self->program, NULL, RINGLET_STREAMING, &options, &error)));
    ringlet_destroy(old);
}

/* Writes the status of restoring the bytes that follow, or of opening them as a program. */
static void offer(host *self, int is_program) {
    size_t size = (size_t)read_number();
    char *bytes = malloc(size);
    CHECK(fread(bytes, 1, size, stdin) == size);
    error.status = RINGLET_OK;
    if (is_program)
        ringlet_close(ringlet_open_memory(bytes, size, &error));
    else
        ringlet_restore(self->context, bytes, size, &error);
    write_array(&(ringlet_tensor){.data = &(float){(float)error.status}, .type = RINGLET_FLOAT32});
    free(bytes);
}

int main(int count, char **words) {
    host self;
    CHECK(count == 3);
    open_host(&self, words[1], strcmp(words[2], "plain") ? RINGLET_STREAMING : RINGLET_PLAIN, 1);
    for (int command; (command = getchar()) != EOF;) {
        if (command == 'c') call(&self);
        if (command == 'p' || command == 'f') advance(&self, command == 'f');
        if (command == 'e') step(&self);
        if (command == 'g') get_states(&self);
        if (command == 's') set_states(&self);
        if (command == 'i') start_from_states(&self);
        if (command == 'h') hand_over(&self);
        if (command == 'a') allow_running_ahead(&self);
        if (command == 'o' || command == 'l') offer(&self, command == 'o');
        if (command == 'r') MUST(ringlet_reset(self.context, &error));
    }
    close_host(&self);
    return 0;
}
