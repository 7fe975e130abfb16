#include "settling.h"

#include "entries.h"
#include "waiting.h"

/* Since the start of the signal, with those of the push. */
static int64_t frames_so_far(const ringlet_context *context, int32_t input) {
    return context->plan.first_step * frames_per_step(context->entry, input) +
           frames_at_hand(context, context->plan.arguments, input);
}

static int64_t settled_frames(const ringlet_context *context, const ringlet_count *count) {
    int64_t settled = count->frames;
    for (const ringlet_bound *bound = count->bounds; bound < count->bounds + count->bound_count; bound++) {
        int64_t given = frames_so_far(context, (int32_t)bound->input);
        int64_t height = bound->values[given % bound->period] + given / bound->period * bound->rise;
        settled = least(settled, height - context->plan.end_step * count->frames);
    }
    return greatest(settled, 0);
}

bool may_step_provisionally(const ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    int64_t step = context->plan.end_step;
    int64_t steps_held = backlog_steps(entry);
    if (step + 1 < steps_held) return false;
    bool is_any_waiting = false;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        int64_t given = frames_so_far(context, index);
        if (step < steps_held && given < entry->settling->frames_before_start[index]) return false;
        is_any_waiting |= given > step * frames_per_step(entry, index);
    }
    return is_any_waiting;
}

int64_t early_frames(const ringlet_context *context, int32_t output) {
    const ringlet_entry *entry = context->entry;
    if (!context->plan.ends_provisionally) return 0;
    int64_t step = context->plan.end_step;
    int64_t settled = settled_frames(context, &entry->settling->counts[entry->settling->count_of[output]]);
    int64_t total = step * frames_per_step(entry, output) - entry->delays[output] + settled;
    return greatest(total, 0) - frames_emitted(entry, output, step);
}

static int64_t *unsettled_of(const ringlet_context *context) {
    return (int64_t *)(void *)(context->single.memory + context->entry->settling->unsettled_offset);
}

void write_counts(ringlet_context *context) {
    const ringlet_settling *settling = context->entry->settling;
    int64_t *unsettled = unsettled_of(context);
    unsettled[0] = 1;
    for (int64_t number = 0; number < settling->count_count; number++)
        unsettled[number + 1] = settling->counts[number].frames - settled_frames(context, &settling->counts[number]);
}

void clear_counts(ringlet_context *context) {
    memset(unsettled_of(context), 0, (size_t)(context->entry->settling->count_count + 1) * sizeof(int64_t));
}
