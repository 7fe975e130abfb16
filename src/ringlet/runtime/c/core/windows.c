#include "windows.h"

#include "checks.h"
#include "copies.h"
#include "entries.h"
#include "states.h"
#include "steps.h"

/* The position of the streamed input that a state names, or -1. */
static int32_t input_of(const ringlet_entry *entry, const ringlet_initial_state *state) {
    int32_t index = ringlet_argument_index(&entry->signature, state->name);
    return index >= 0 && entry->signature.arguments[index].role == RINGLET_INPUT ? index : -1;
}

bool is_window(const ringlet_entry *entry, const ringlet_initial_state *state) { return input_of(entry, state) >= 0; }

ringlet_status check_window(const ringlet_entry *entry, const ringlet_initial_state *window, ringlet_error *error) {
    bool is_prompt = !entry->signature.latency && !entry->rehearsal_count;
    if (!is_per_call(entry) || !is_prompt)
        return fail(error, RINGLET_BAD_ARGUMENT,
                    "only the input of a per-call stream without latency has a window to start from; push the frames "
                    "that precede the signal to '%s', and drop their results",
                    window->name);
    return check_tensor(&entry->signature.arguments[input_of(entry, window)], &window->value, error);
}

int64_t steps_to_fill_windows(const ringlet_entry *entry, const ringlet_initial_state *states, size_t state_count) {
    int64_t steps = 0;
    for (size_t number = 0; number < state_count; number++) {
        int32_t input = input_of(entry, &states[number]);
        if (input < 0) continue;
        int64_t frames = states[number].value.shape[entry->signature.arguments[input].time_axis];
        int64_t hop = frames_per_step(entry, input);
        steps = greatest(steps, (frames + hop - 1) / hop);
    }
    return steps;
}

/* Writes the hop that starts so many hops before the end of the frames. Zeros precede them. */
static void feed_window(ringlet_context *context, int32_t input, const ringlet_tensor *frames, int64_t hops_left) {
    int32_t axis = argument_at(context, input)->time_axis;
    int64_t hop = frames_per_step(context->entry, input);
    int64_t first = frames->shape[axis] - hops_left * hop;
    int64_t zeros = greatest(-first, 0);
    ringlet_tensor own = own_tensor(context, input, context->single.phase);
    copy_frames(&own, zeros, frames, first + zeros, axis, hop - zeros);
}

ringlet_status fill_windows(ringlet_context *context, const ringlet_initial_state *states, size_t state_count,
                            int64_t end_step, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    if (!context->now.is_warm) warm_up(context); /* before a hop is written to a ring */
    /* Of the steps on zeros, only those that a window can reach back to are taken. */
    int64_t reach = greatest(entry->warm_up_steps, entry->settled_step);
    int64_t steps = least(steps_to_fill_windows(entry, states, state_count) + reach, end_step);
    context->now.step = end_step - steps;
    for (int64_t hops_left = steps; hops_left > 0; hops_left--) {
        EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
            ringlet_tensor hop = own_tensor(context, index, context->single.phase);
            clear_tensor(&hop);
        }
        for (size_t number = 0; number < state_count; number++) {
            int32_t input = input_of(entry, &states[number]);
            if (input >= 0) feed_window(context, input, &states[number].value, hops_left);
        }
        take_step(context, NULL, 0);
        put_states_back(context);
    }
    if (!context->single.fault) return RINGLET_OK;
    ringlet_error cause;
    ringlet_status status = report_fault(context, context->single.fault, &cause);
    return fail(error, status, "while the window is filled, with each control at 0: %s", cause.message);
}
