/* Pushes or steps several streams of one function in one call, which either moves all of them or none. */
#ifndef RINGLET_CORE_GROUP_H
#define RINGLET_CORE_GROUP_H

#include "crew.h"

#define TRIED_SIZES 8 /* a push of 2 to the power of this many steps is always worth the threads */

struct ringlet_group {
    const ringlet_entry *entry;
    bool is_busy;
    int32_t crew_count;
    crew **crews;
    /* Calls `push_crew` for each crew, on as many threads. Needed only where there are several. */
    void (*run_crews)(ringlet_group *group);
    trial_record on_all_threads[TRIED_SIZES], on_one_thread[TRIED_SIZES]; /* by the logarithm of the steps */
};

uint64_t group_bytes(const ringlet_entry *entry, int32_t threads);
/* The block holds zeros and is aligned to ALIGNMENT. */
void place_group(ringlet_group *group, const ringlet_entry *entry, const char *weights, int32_t threads, char *block);

/* Enters the stream at a position of a list, whose earlier ones have been entered. */
ringlet_status enter_member(const ringlet_group *group, ringlet_context *const *streams, size_t position,
                            ringlet_error *error);
/* Each stream has been entered, and has a plan for a push or a step. Reports the first that fails. */
ringlet_status run_plans(ringlet_group *group, ringlet_context *const *streams, size_t count, ringlet_error *error);

#endif
