/* Copies what a stream remembers: between procedures, to and from bytes, and as the model's own states. */
#ifndef RINGLET_CORE_STATES_H
#define RINGLET_CORE_STATES_H

#include "context.h"

/* Of a tensor that grows, these take the frames that `now` has reached. */
void pack_remembered(ringlet_context *context, char *bytes);
void unpack_remembered(ringlet_context *context, const char *bytes);
/* Moves the controls too. */
void move_to_batch(ringlet_context *context);
void move_from_batch(ringlet_context *context);
void write_state(ringlet_context *context, int32_t argument, const char *dense);
/* These two do nothing to a stream that has no room for it, and so no need. */
void set_states_aside(ringlet_context *context);
void put_states_back(ringlet_context *context);

#endif
