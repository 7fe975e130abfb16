/* The frames of each input that wait for the rest of their hop, or for the other inputs. */
#ifndef RINGLET_CORE_WAITING_H
#define RINGLET_CORE_WAITING_H

#include "context.h"

static inline int64_t frames_given(const ringlet_context *context, ringlet_tensor *const *arguments, int32_t input) {
    return arguments[input] ? arguments[input]->shape[argument_at(context, input)->time_axis] : 0;
}

static inline int64_t frames_at_hand(const ringlet_context *context, ringlet_tensor *const *arguments, int32_t input) {
    return context->filled[input] + frames_given(context, arguments, input);
}

size_t frame_bytes(const ringlet_entry *entry, int32_t argument);
/* Sees to it that so many frames can wait. Only memory changes. */
ringlet_status make_waiting_room(ringlet_context *context, int32_t argument, int64_t frames, ringlet_error *error);
/* Moves the queue into other memory, which has room for all that waits. */
void move_waiting(ringlet_context *context, int32_t argument, char *memory, int64_t capacity);

/* A count below 1 does nothing. `first` counts from the oldest frame. */
void read_waiting(const ringlet_context *context, int32_t argument, int64_t first, int64_t count,
                  const ringlet_tensor *to, int64_t to_start);
/* Fills a tensor with an input's frames from a step of the plan on: those that wait, then those that are given, and in
 * a flush zeros. */
void read_planned_frames(const ringlet_context *context, int32_t argument, int64_t step, const ringlet_tensor *to);
void add_waiting(ringlet_context *context, int32_t argument, const ringlet_tensor *from, int64_t from_start,
                 int64_t count);
void drop_waiting(ringlet_context *context, int32_t argument, int64_t count);

#endif
