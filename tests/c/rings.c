/* Where a stream's arguments lie: prints how many places a hop takes, and checks each view of a state.
 * The arguments after the program are pairs of a state's name and its update's. */
#include "host.h"

enum { STEPS = 24 };

static void check_state(ringlet_context *stream, const char *name, const char *update, const ringlet_tensor *copy) {
    ringlet_tensor view, updated;
    MUST(ringlet_locate_state(stream, name, &view, &error));
    MUST(ringlet_locate_state(stream, update, &updated, &error));
    MUST(ringlet_get_state(stream, update, copy, &error));
    CHECK(view.data && view.data == updated.data && count_of(&view) == count_of(copy));
    for (size_t number = 0; number < count_of(copy); number++)
        CHECK(*element(copy, number) == *element(&updated, number));
}

int main(int count, char **words) {
    host self;
    open_host(&self, words[1], RINGLET_STREAMING, 1);
    ringlet_tensor hop, *located[MOST_ARGUMENTS] = {&hop};
    void *places[STEPS];
    int place_count = 0;
    MUST(ringlet_locate(self.context, located, &error));
    for (int step = 0; step < STEPS; step++) {
        int place = 0;
        while (place < place_count && places[place] != hop.data) place++;
        if (place == place_count) places[place_count++] = hop.data;
        for (size_t number = 0; number < count_of(&hop); number++) *element(&hop, number) = (float)(step + number) / 16;
        MUST(ringlet_execute(self.context, located, &error));
        for (int word = 2; word + 1 < count; word += 2) {
            const ringlet_tensor *copy = &self.tensors[ringlet_argument_index(self.signature, words[word])];
            check_state(self.context, words[word], words[word + 1], copy);
        }
    }
    CHECK(ringlet_locate_state(self.context, "x", &hop, &error) == RINGLET_BAD_ARGUMENT);
    printf("%d", place_count);
    close_host(&self);
    return 0;
}
