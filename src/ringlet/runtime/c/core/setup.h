/* Sets a context up in one block of the caller's memory:
 *
 *     block = zeros(context_bytes(entry, state_count > 0));
 *     place_context(&context, entry, weights, state_count > 0, block);
 *     start_stream(&context, states, state_count, error);
 *
 * Hooks are set between the last two. A plain context needs no start. There is nothing to destroy. */
#ifndef RINGLET_CORE_SETUP_H
#define RINGLET_CORE_SETUP_H

#include "context.h"

uint64_t context_bytes(const ringlet_entry *entry, bool has_initial_states);
/* The block holds zeros and is aligned to ALIGNMENT. The memory of a batch comes last, and is not touched. */
void place_context(ringlet_context *context, const ringlet_entry *entry, const char *weights, bool has_initial_states,
                   char *block);
/* Copies the initial states, fills the windows among them, and warms the stream up if that need not wait for its
 * inputs. */
ringlet_status start_stream(ringlet_context *context, const ringlet_initial_state *states, size_t state_count,
                            ringlet_error *error);

#endif
