/* Starts the windows of a per-call stream from given frames, which are an initial state under the input's name.
 *
 * A window is more than a ring of frames, since what the model computes from them is kept too. So the stream takes the
 * steps that would have brought those frames, drops their results, and puts its states back. */
#ifndef RINGLET_CORE_WINDOWS_H
#define RINGLET_CORE_WINDOWS_H

#include "context.h"

bool is_window(const ringlet_entry *entry, const ringlet_initial_state *state);
ringlet_status check_window(const ringlet_entry *entry, const ringlet_initial_state *window, ringlet_error *error);

/* These two pass over the states that are no windows. */
int64_t steps_to_fill_windows(const ringlet_entry *entry, const ringlet_initial_state *states, size_t state_count);
/* Takes a stream from its start to a step, which is no less than `steps_to_fill_windows`. Zeros precede the frames. */
ringlet_status fill_windows(ringlet_context *context, const ringlet_initial_state *states, size_t state_count,
                            int64_t end_step, ringlet_error *error);

#endif
