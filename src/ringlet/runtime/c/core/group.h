/* Steps several streams of one function together. */
#ifndef RINGLET_CORE_GROUP_H
#define RINGLET_CORE_GROUP_H

#include "context.h"

struct ringlet_group {
    const ringlet_entry *entry;
    bool is_busy;
    ringlet_call call;
    ringlet_call nobody; /* stands in the empty places, since a tile takes a fixed number of streams */
    ringlet_context **waiting;
    ringlet_call **members;
};

uint64_t group_bytes(const ringlet_entry *entry);
/* The block holds zeros and is aligned to ALIGNMENT. */
void place_group(ringlet_group *group, const ringlet_entry *entry, const char *weights, char *block);

#endif
