#include "growing.h"

#include "copies.h"
#include "entries.h"
#include "extents.h"

/* NULL unless the argument is a state that grows. */
static const ringlet_extent *growth_of(const ringlet_entry *entry, int32_t argument) {
    EACH_EXTENT (entry, extent) {
        if (extent->argument == argument && extent->growth) return extent;
    }
    return NULL;
}

ringlet_tensor present_state(const ringlet_context *context, int32_t argument) {
    ringlet_tensor state = own_tensor(context, argument, context->single.phase);
    const ringlet_extent *extent = growth_of(context->entry, argument);
    if (!extent) return state;
    int64_t capacity = state.shape[extent->axis];
    int64_t entries = least(context->now.step, capacity / extent->growth) * extent->growth;
    return frames_of(state, extent->axis, capacity - entries, entries);
}

ringlet_status transfer_growing(ringlet_context *context, int32_t argument, const ringlet_tensor *value,
                                bool is_writing, ringlet_error *error) {
    ringlet_tensor own = present_state(context, argument);
    int32_t axis = growth_of(context->entry, argument)->axis;
    if (value->shape[axis] != own.shape[axis])
        return fail(error, RINGLET_BAD_ARGUMENT,
                    "'%s' now has %lld entries along axis %d, not %lld; pass that many, or start a stream from these",
                    argument_at(context, argument)->name, (long long)own.shape[axis], (int)axis,
                    (long long)value->shape[axis]);
    copy_tensor(is_writing ? &own : value, is_writing ? value : &own);
    return RINGLET_OK;
}

/* The last that is given for a state, or NULL. */
static const ringlet_tensor *initial_value(const ringlet_entry *entry, int32_t argument,
                                           const ringlet_initial_state *states, size_t state_count) {
    for (size_t number = state_count; number > 0; number--)
        if (state_named(entry, states[number - 1].name, NULL) == argument) return &states[number - 1].value;
    return NULL;
}

ringlet_status steps_to_grow(const ringlet_entry *entry, const ringlet_initial_state *states, size_t state_count,
                             int64_t *steps, ringlet_error *error) {
    const char *first_name = NULL;
    *steps = 0;
    EACH_EXTENT (entry, extent) {
        if (!extent->growth) continue;
        const char *name = entry->signature.arguments[extent->argument].name;
        const ringlet_tensor *value = initial_value(entry, extent->argument, states, state_count);
        int64_t entries = value ? value->shape[extent->axis] : 0;
        if (entries % extent->growth)
            return fail(error, RINGLET_BAD_ARGUMENT,
                        "each step adds %lld entries to '%s', so it cannot start with %lld; give a multiple of that, "
                        "or compile with a smaller `hop`",
                        (long long)extent->growth, name, (long long)entries);
        if (first_name && entries != *steps * extent->growth)
            return fail(
                error, RINGLET_BAD_ARGUMENT,
                "states that grow must start at one position: to go with '%s', give '%s' %lld entries, not %lld",
                first_name, name, (long long)(*steps * extent->growth), (long long)entries);
        if (!first_name) first_name = name;
        *steps = entries / extent->growth;
    }
    return RINGLET_OK;
}

void write_initial_entries(ringlet_context *context, const ringlet_initial_state *states, size_t state_count) {
    bring_home(context);
    EACH_EXTENT (context->entry, extent) {
        const ringlet_tensor *value = initial_value(context->entry, extent->argument, states, state_count);
        if (extent->growth && value) transfer_growing(context, extent->argument, value, true, NULL);
    }
}
