/* States that grow. Each step appends the same number of entries to one, so the steps so far say how long it is.
 *
 * A stream whose growing states start with some entries therefore starts at a later step. */
#ifndef RINGLET_CORE_GROWING_H
#define RINGLET_CORE_GROWING_H

#include "context.h"

/* A view of any state that has one. Of a growing state, it shows the entries so far. */
ringlet_tensor present_state(const ringlet_context *context, int32_t argument);
/* Copies a growing state to or from a tensor, which must have its present shape. */
ringlet_status transfer_growing(ringlet_context *context, int32_t argument, const ringlet_tensor *value,
                                bool is_writing, ringlet_error *error);

/* These two pass over the initial states that do not grow, and take all to have been checked by `find_state`. */
/* Gives the steps that would have brought the initial entries. */
ringlet_status steps_to_grow(const ringlet_entry *entry, const ringlet_initial_state *states, size_t state_count,
                             int64_t *steps, ringlet_error *error);
/* The stream is at that step. */
void write_initial_entries(ringlet_context *context, const ringlet_initial_state *states, size_t state_count);

#endif
