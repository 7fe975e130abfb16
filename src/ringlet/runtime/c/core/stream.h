/* Checks whether a stream may move, steps it in place, and shows where its tensors are. */
#ifndef RINGLET_CORE_STREAM_H
#define RINGLET_CORE_STREAM_H

#include "context.h"

/* The caller has entered the context. */
ringlet_status check_open(const ringlet_context *context, ringlet_error *error);
/* Whether the signal may go on for so many more steps. */
ringlet_status check_length(const ringlet_context *context, int64_t steps, ringlet_error *error);
/* Whether a stream with a `max_length` has room for so many frames of its first input after the steps so far. */
ringlet_status check_max_length(const ringlet_context *context, int64_t frames, ringlet_error *error);
/* Whether each control has been set or is among `given`, which may be NULL. */
ringlet_status check_controls(const ringlet_context *context, ringlet_tensor *const *given, ringlet_error *error);
ringlet_status check_nothing_waits(const ringlet_context *context, ringlet_error *error);
/* Plans a push without arguments, of one step on the hop that is in place. */
ringlet_status plan_step(ringlet_context *context, ringlet_error *error);
/* Reports any fault of the steps just taken, after which the stream has failed. */
ringlet_status finish_steps(ringlet_context *context, ringlet_error *error);
ringlet_status execute_stream(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);

#endif
