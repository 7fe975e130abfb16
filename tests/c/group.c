/* Streams that move in a group equal twins that move alone, and wrong calls change nothing. */
#include "host.h"

enum { STREAMS = 9, ROUNDS = 30 };

static void feed(host *self, float value) {
    ringlet_tensor views[MOST_ARGUMENTS], *located[MOST_ARGUMENTS];
    for (int index = 0; index < MOST_ARGUMENTS; index++) located[index] = &views[index];
    MUST(ringlet_locate(self->context, located, &error));
    EACH_ARGUMENT (self, index, RINGLET_INPUT) fill(&views[index], value);
    EACH_ARGUMENT (self, index, RINGLET_CONTROL) fill(&views[index], value / 2);
}

/* Each stream gets a chunk of its own length. If one output has too little room, no stream moves. */
static void push_ragged(const host *first, ringlet_group *group, ringlet_context **together, ringlet_context **alone) {
    host members[STREAMS];
    ringlet_tensor *const *arguments[STREAMS];
    for (int number = 0; number < STREAMS; number++) {
        host *member = &members[number];
        *member = (host){.signature = first->signature};
        for (int index = 0; index < first->signature->argument_count; index++) {
            const ringlet_argument *argument = &first->signature->arguments[index];
            member->tensors[index] = allocate(argument, argument->role == RINGLET_INPUT ? 3 * number : 2 * STREAMS);
            member->arguments[index] = &member->tensors[index];
            fill(&member->tensors[index], (float)number / 8);
        }
        arguments[number] = member->arguments;
    }
    int last = first->signature->argument_count - 1;
    ringlet_tensor *cramped = &members[STREAMS - 1].tensors[last];
    cramped->shape[0] = 1;
    CHECK(ringlet_push_group(group, together, arguments, STREAMS, &error) == RINGLET_BAD_ARGUMENT);
    CHECK(strstr(error.message, "stream 8") && ringlet_push_group(group, together, NULL, STREAMS, NULL));
    cramped->shape[0] = 2 * STREAMS;
    MUST(ringlet_push_group(group, together, arguments, STREAMS, &error));
    for (int number = 0; number < STREAMS; number++) {
        host *member = &members[number];
        ringlet_tensor *grouped = &member->tensors[last];
        ringlet_tensor single = allocate(&first->signature->arguments[last], 2 * STREAMS);
        member->arguments[last] = &single;
        MUST(ringlet_push(alone[number], member->arguments, &error));
        CHECK(single.shape[0] == grouped->shape[0] &&
              !memcmp(single.data, grouped->data, ringlet_dense_bytes(&single)));
        free(single.data);
        close_host(member);
    }
}

int main(int count, char **words) {
    host first, stranger;
    ringlet_context *together[STREAMS], *alone[STREAMS];
    CHECK(count == 2);
    open_host(&first, words[1], RINGLET_STREAMING, 1);
    open_host(&stranger, words[1], RINGLET_STREAMING, 1);
    ringlet_group *group = ringlet_make_group(first.program, NULL, &error);
    CHECK(group && !ringlet_make_group(NULL, NULL, NULL) && !ringlet_make_group(first.program, "other", NULL));
    for (int number = 0; number < STREAMS; number++) {
        CHECK((together[number] = ringlet_streaming_context(first.program, NULL, NULL, 0, &error)));
        CHECK((alone[number] = ringlet_streaming_context(first.program, NULL, NULL, 0, &error)));
    }
    for (int round = 0; round < ROUNDS; round++) {
        int taking_part = round % (STREAMS + 1);
        for (int number = 0; number < 2 * taking_part; number++) {
            host member = first;
            member.context = (number % 2 ? alone : together)[number / 2];
            feed(&member, (float)(round - number / 2) / 16);
            if (number % 2) MUST(ringlet_execute(member.context, NULL, &error));
        }
        MUST(ringlet_execute_group(group, together, (size_t)taking_part, &error));
    }
    ringlet_context *wrong[] = {NULL, together[0], stranger.context};
    for (int number = 0; number < 3; number++) {
        ringlet_context *pair[] = {together[0], wrong[number]};
        CHECK(ringlet_execute_group(group, pair, 2, &error) == RINGLET_BAD_ARGUMENT);
        CHECK(strstr(error.message, "stream 1"));
    }
    CHECK(ringlet_execute_group(NULL, together, 1, NULL) && ringlet_execute_group(group, NULL, 1, NULL));
    for (int round = 0; round < 3; round++) push_ragged(&first, group, together, alone);
    size_t size = ringlet_saved_size(first.context);
    char *saved = malloc(2 * size);
    for (int number = 0; number < STREAMS; number++) {
        MUST(ringlet_save(together[number], saved, size, &error));
        MUST(ringlet_save(alone[number], saved + size, size, &error));
        CHECK(!memcmp(saved, saved + size, size));
        ringlet_destroy(together[number]);
        ringlet_destroy(alone[number]);
    }
    free(saved);
    close_host(&first);
    close_host(&stranger);
    ringlet_destroy_group(group); /* the last to keep the program open */
    ringlet_destroy_group(NULL);
    return 0;
}
