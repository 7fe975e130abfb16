/* How many frames of its next step the input so far settles, in a stream that was compiled with `eager`.
 *
 * These look at the planned push, and hold from its planning until `end_push` updates the frames that wait. */
#ifndef RINGLET_CORE_SETTLING_H
#define RINGLET_CORE_SETTLING_H

#include "context.h"

/* Whether frames will be left waiting, and a step could run on them. */
bool may_step_provisionally(const ringlet_context *context);
/* How many frames of an output the push gives beyond those of its whole steps, or an earlier one has given. */
int64_t early_frames(const ringlet_context *context, int32_t output);
/* Tells the generated code that its next step is provisional, and which frames are settled. */
void write_counts(ringlet_context *context);
/* Its steps are whole again. */
void clear_counts(ringlet_context *context);

#endif
