#include "entries.h"

#include "errors.h"
#include "tensors.h"

ringlet_tensor input_in(const ringlet_entry *entry, int32_t argument, char *memory) {
    return buffer_tensor(&entry->single.arguments[argument], &(ringlet_call){.memory = memory}, 0);
}

static int64_t frames_reached(const ringlet_entry *entry, int64_t remembered, int64_t steps) {
    const ringlet_growth *growth = &entry->growths[remembered];
    int64_t history = entry->single.remembered[remembered].shape[growth->axis];
    return least(least(steps + entry->warm_up_steps, history) * growth->frames, history);
}

ringlet_tensor reached_part(const ringlet_entry *entry, int64_t remembered, ringlet_tensor history, int64_t steps) {
    if (!grows(entry, remembered)) return history;
    int32_t axis = (int32_t)entry->growths[remembered].axis;
    int64_t reached = frames_reached(entry, remembered, steps);
    return frames_of(history, axis, history.shape[axis] - reached, reached);
}

size_t remembered_bytes(const ringlet_entry *entry, int64_t steps) {
    size_t total = 0;
    for (int64_t index = 0; index < entry->remembered_count; index++) {
        const ringlet_buffer *remembered = &entry->single.remembered[index];
        size_t bytes = type_bytes(remembered->type);
        for (int32_t axis = 0; axis < remembered->rank; axis++) {
            bool is_growing = grows(entry, index) && axis == entry->growths[index].axis;
            bytes *= (size_t)(is_growing ? frames_reached(entry, index, steps) : remembered->shape[axis]);
        }
        total += bytes;
    }
    return total;
}

static bool is_same_text(const char *first, const char *second) {
    size_t at = 0;
    while (first[at] && first[at] == second[at]) at++;
    return first[at] == second[at];
}

int32_t ringlet_argument_index(const ringlet_signature *signature, const char *name) {
    if (!signature || !name) return -1;
    for (int32_t index = 0; index < signature->argument_count; index++)
        if (is_same_text(signature->arguments[index].name, name)) return index;
    return -1;
}

int64_t ringlet_max_length(const ringlet_signature *signature) {
    return signature ? ((const ringlet_entry *)signature)->max_length : 0;
}

static bool is_updated_by(const ringlet_entry *entry, int32_t state, const char *output) {
    const char *update = entry->update_names ? entry->update_names[state] : NULL;
    return update && is_same_text(update, output);
}

int32_t state_named(const ringlet_entry *entry, const char *name, ringlet_error *error) {
    int32_t found = ringlet_argument_index(&entry->signature, name);
    if (found >= 0 && entry->signature.arguments[found].role == RINGLET_STATE) return found;
    EACH_ARGUMENT (entry, index, RINGLET_STATE) {
        if (name && is_updated_by(entry, index, name)) return index;
    }
    fail(error, RINGLET_BAD_ARGUMENT, "the stream has no state '%s'; its signature lists them", name ? name : "");
    return -1;
}
