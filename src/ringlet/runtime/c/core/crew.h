/* Runs the planned pushes of several streams on one thread, with their steps taken together where that is faster. */
#ifndef RINGLET_CORE_CREW_H
#define RINGLET_CORE_CREW_H

#include "context.h"
#include "trials.h"

/* The streams that one thread has in hand, and the scratch memory for stepping them together. */
typedef struct crew {
    const ringlet_entry *entry;
    /* Takes the place of the group's procedure, for streams on a device. May be NULL. */
    void (*step_on_device)(struct crew *self);
    void *device;
    ringlet_context *const *streams; /* all that this thread is to push */
    size_t stream_count;
    ringlet_context **members;
    int64_t member_count;
    ringlet_call call;
    ringlet_call **member_calls;
    ringlet_call nobody; /* stands in the empty places, since a tile takes a fixed number of streams */
    trial_record alone;
    trial_record *together; /* by the number of members */
} crew;

/* The memory holds zeros. The arena of `nobody` comes last, and is never used. */
void carve_crew(crew *self, const ringlet_entry *entry, const char *weights, carver *memory);
void push_crew(crew *self);

#endif
