/* What follows from a function's entry in the module alone, whatever stream runs it. */
#ifndef RINGLET_CORE_ENTRIES_H
#define RINGLET_CORE_ENTRIES_H

#include "../module.h"
#include "basics.h"

#define LONGEST_SIGNAL (RINGLET_UNKNOWN_LENGTH / 2)

#define MOST_STEPS RINGLET_UNKNOWN_LENGTH

#define EACH_ARGUMENT(entry, index, wanted)                                     \
    for (int32_t index = 0; index < (entry)->signature.argument_count; index++) \
        if ((entry)->signature.arguments[index].role == (wanted))

/* The steps that must have arrived before the first can run. */
static inline int64_t backlog_steps(const ringlet_entry *entry) {
    int64_t steps = 0;
    for (int64_t run = 0; run < entry->rehearsal_count; run++) steps = greatest(steps, entry->rehearsals[run] + 1);
    return entry->rehearsal_count ? greatest(steps, 1) : 0;
}

/* Whether the warm-up must wait for the first frames or controls. */
static inline bool is_late(const ringlet_entry *entry) {
    return entry->rehearsal_count || (entry->warm_up_steps && entry->warm_up_needs_controls);
}

/* A whole-sequence model needs at least one frame. */
static inline bool is_per_call(const ringlet_entry *entry) { return entry->minimum_length == 0; }

/* Otherwise memory is laid out for capacities, and what no count reaches must not be touched. */
static inline bool uses_all_memory(const ringlet_entry *entry) {
    return !entry->extent_count && !entry->condition_count && !entry->max_length;
}

static inline bool is_given(const ringlet_entry *entry, int32_t argument) {
    int32_t role = entry->signature.arguments[argument].role;
    return role == RINGLET_INPUT || role == RINGLET_CONTROL;
}

/* The position of the streamed input whose frames the lengths count. */
static inline int32_t first_input(const ringlet_entry *entry) {
    int32_t index = 0;
    while (entry->signature.arguments[index].role != RINGLET_INPUT) index++;
    return index;
}

static inline int64_t frames_per_step(const ringlet_entry *entry, int32_t argument) {
    const ringlet_argument *described = &entry->signature.arguments[argument];
    return described->shape[described->time_axis];
}

/* How many frames of an output have come out after so many steps of a signal that goes on. */
static inline int64_t frames_emitted(const ringlet_entry *entry, int32_t argument, int64_t steps) {
    if (steps < backlog_steps(entry)) return 0;
    return greatest(0, steps * frames_per_step(entry, argument) - entry->delays[argument]);
}

/* An input's hop, in memory that is laid out like that of a single step. */
ringlet_tensor input_in(const ringlet_entry *entry, int32_t argument, char *memory);
static inline bool grows(const ringlet_entry *entry, int64_t remembered) {
    return entry->growths && entry->growths[remembered].frames;
}

/* Cuts a view of a remembered tensor to what is real after so many steps, which is all of it unless it grows. */
ringlet_tensor reached_part(const ringlet_entry *entry, int64_t remembered, ringlet_tensor history, int64_t steps);
/* Of all remembered tensors after so many steps, packed. */
size_t remembered_bytes(const ringlet_entry *entry, int64_t steps);
/* The position of the state that has this name, or whose update has. Otherwise -1, with an error. */
int32_t state_named(const ringlet_entry *entry, const char *name, ringlet_error *error);

#endif
