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
/* Where a state lies when those of a fixed size are packed one after another. For the number of arguments, that is
 * their whole size. */
size_t state_offset(const ringlet_entry *entry, int32_t argument);
/* The position of the state that can take this value, or -1 with an error. */
int32_t find_state(const ringlet_entry *entry, const char *name, const ringlet_tensor *value, ringlet_error *error);
void write_state(ringlet_context *context, int32_t argument, const char *dense);
/* These two do nothing to a stream that has no room for it, and so no need. */
void set_states_aside(ringlet_context *context);
void put_states_back(ringlet_context *context);

#endif
