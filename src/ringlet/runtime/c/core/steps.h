/* Moves a stream on by whole steps, from its warm-up to its end. Nothing here can be refused. */
#ifndef RINGLET_CORE_STEPS_H
#define RINGLET_CORE_STEPS_H

#include "context.h"
#include "entries.h"

/* Of an output, by the calls before one that starts at this step. */
static inline int64_t frames_handed_out(const ringlet_context *context, int32_t output, int64_t first_step) {
    return frames_emitted(context->entry, output, first_step) + context->filled[output];
}

/* Whether the next step needs nothing of what the start of a signal takes, and nobody is watching its tasks. */
bool is_steady(const ringlet_context *context);
/* Empties the rings, then computes the frames that lie before the first step, such as padding. */
void warm_up(ringlet_context *context);
void rewind_stream(ringlet_context *context);
/* Without outputs, the frames stay where ringlet_locate finds them. */
void take_step(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step);
/* Hands out what the planned push settles of the step after its last, and leaves the stream before that step. */
void take_provisional_step(ringlet_context *context);
/* What `take_step` does to a steady stream before and after the code runs, for a group that runs it. */
void begin_shared_step(ringlet_context *context);
void end_shared_step(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step);
/* The remembered tensors and the inputs must be in the batch's memory. */
void take_batch(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step);
/* Tells a call which step it is to take. Its length must be set. */
void set_step(const ringlet_entry *entry, ringlet_call *call, int64_t step);

#endif
