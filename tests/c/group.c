/* Streams that step in a group equal twins that step alone, and wrong calls change nothing. */
#include "host.h"

enum { STREAMS = 9, ROUNDS = 30 };

static void feed(host *self, float value) {
    ringlet_tensor views[MOST_ARGUMENTS], *located[MOST_ARGUMENTS];
    for (int index = 0; index < MOST_ARGUMENTS; index++) located[index] = &views[index];
    MUST(ringlet_locate(self->context, located, &error));
    EACH_ARGUMENT (self, index, RINGLET_INPUT) fill(&views[index], value);
    EACH_ARGUMENT (self, index, RINGLET_CONTROL) fill(&views[index], value / 2);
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
