/* Feeds a stream any number of frames, and ends its signal.
 *
 * A push or a flush is first planned, which checks everything and changes nothing. From then on it cannot be refused.
 * It runs in parts, so that a group can take the steps of several streams together:
 *
 *     begin_push(context);
 *     while (steps_left(context)) {
 *         feed_step(context);
 *         take_step(context, context->plan.arguments, context->plan.first_step);
 *     }
 *     end_push(context);
 *
 * The caller has entered the context, and the arguments last until the end. */
#ifndef RINGLET_CORE_PUSH_H
#define RINGLET_CORE_PUSH_H

#include "context.h"

ringlet_status plan_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);
ringlet_status plan_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);
/* Whether an output gets anything: one without a time axis does so only from a flush. */
bool is_due(const ringlet_context *context, int32_t output);
/* For an output with a time axis. */
int64_t frames_due(const ringlet_context *context, int32_t output);
/* A dense tensor of the size that the plan gives an output. */
ringlet_tensor planned_output(const ringlet_context *context, int32_t output, void *data);
ringlet_status check_outputs(const ringlet_context *context, ringlet_error *error);
/* Sets the size of each output to what it will get. */
void cut_outputs(const ringlet_context *context);

static inline int64_t steps_left(const ringlet_context *context) { return context->plan.end_step - context->now.step; }

/* Sets the controls, and takes the steps that a group cannot: those of the start, and whole batches. */
void begin_push(ringlet_context *context);
void feed_step(ringlet_context *context);
void take_remaining_steps(ringlet_context *context);
void end_push(ringlet_context *context);

/* All of a planned push or flush. `finish_steps` then tells of any fault. */
void run_plan(ringlet_context *context);

#endif
