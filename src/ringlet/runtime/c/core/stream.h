/* The calls that feed a stream. Each checks everything before it changes anything. */
#ifndef RINGLET_CORE_STREAM_H
#define RINGLET_CORE_STREAM_H

#include "context.h"

/* The caller has entered the context. */
ringlet_status check_step(ringlet_context *context, ringlet_error *error);
/* Reports any fault of the steps just taken, after which the stream has failed. */
ringlet_status finish_steps(ringlet_context *context, ringlet_error *error);
ringlet_status execute_stream(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);

#endif
