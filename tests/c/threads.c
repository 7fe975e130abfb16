/* Two threads step one stream until they have collided often. It must then equal one that took their steps alone. */
#include <pthread.h>

#include "host.h"

enum { COLLISIONS = 1000, MOST_STEPS = 1000000 };

static long steps, collisions;

static long count_up(long *counter, long amount) { return __atomic_add_fetch(counter, amount, __ATOMIC_RELAXED); }

static void *race(void *context) {
    while (count_up(&collisions, 0) < COLLISIONS && count_up(&steps, 0) < MOST_STEPS) {
        ringlet_status status = ringlet_execute(context, NULL, NULL);
        CHECK(status == RINGLET_OK || status == RINGLET_BUSY);
        count_up(status == RINGLET_OK ? &steps : &collisions, 1);
    }
    return NULL;
}

int main(int count, char **words) {
    host shared, alone;
    pthread_t other;
    CHECK(count == 2);
    open_host(&shared, words[1], RINGLET_STREAMING, 1);
    open_host(&alone, words[1], RINGLET_STREAMING, 1);
    CHECK(!pthread_create(&other, NULL, race, shared.context));
    race(shared.context);
    CHECK(!pthread_join(other, NULL) && collisions);
    while (steps--) MUST(ringlet_execute(alone.context, NULL, &error));
    size_t size = ringlet_saved_size(alone.context);
    char *saved = malloc(2 * size);
    MUST(ringlet_save(shared.context, saved, size, &error));
    MUST(ringlet_save(alone.context, saved + size, size, &error));
    CHECK(!memcmp(saved, saved + size, size));
    free(saved);
    close_host(&shared);
    close_host(&alone);
    return 0;
}
