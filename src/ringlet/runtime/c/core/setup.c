#include "setup.h"

#include "copies.h"
#include "entries.h"
#include "extents.h"
#include "growing.h"
#include "states.h"
#include "steps.h"
#include "stream.h"
#include "waiting.h"
#include "windows.h"

static bool warms_up_early(const ringlet_entry *entry) { return entry->warm_up_steps && !is_late(entry); }

/* What a stream that cannot start at once needs to hold its first inputs, and then to show all their outputs. */
static void carve_backlog(ringlet_context *context, carver *memory) {
    const ringlet_entry *entry = context->entry;
    int64_t steps = backlog_steps(entry);
    if (!steps) return;
    context->backlog = carve(memory, (uint64_t)(steps * entry->single.input_bytes));
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) {
        const ringlet_argument *argument = &entry->signature.arguments[index];
        if (argument->time_axis < 0) continue;
        ringlet_tensor one_step = ringlet_dense(argument, NULL, frames_per_step(entry, index));
        void *frames = carve(memory, (uint64_t)steps * ringlet_dense_bytes(&one_step));
        if (memory->block) context->pointers[index] = frames;
    }
}

static void carve_queues(ringlet_context *context, carver *memory) {
    const ringlet_entry *entry = context->entry;
    context->queues = carve(memory, (uint64_t)entry->signature.argument_count * sizeof *context->queues);
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        int64_t hop = frames_per_step(entry, index);
        char *frames = carve(memory, (uint64_t)hop * frame_bytes(entry, index));
        if (memory->block) context->queues[index] = (frame_queue){.memory = frames, .capacity = hop};
    }
}

static void carve_staging(ringlet_context *context, carver *memory) {
    const ringlet_entry *entry = context->entry;
    if (!entry->extent_count) return;
    context->staging = carve(memory, (uint64_t)entry->signature.argument_count * sizeof *context->staging);
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        const ringlet_argument *argument = argument_at(context, index);
        ringlet_tensor capacity = ringlet_dense(argument, NULL, 0);
        bool may_be_smaller = has_extents(entry, index) && argument->varying_axis < 0;
        void *room = may_be_smaller ? carve(memory, ringlet_dense_bytes(&capacity)) : NULL;
        if (memory->block) context->staging[index] = room;
    }
}

static void carve_context(ringlet_context *context, bool has_initial_states, carver *memory) {
    const ringlet_entry *entry = context->entry;
    int32_t argument_count = entry->signature.argument_count;
    context->single.memory = carve(memory, (uint64_t)entry->single.memory_bytes);
    context->pointers = carve(memory, (uint64_t)argument_count * sizeof *context->pointers);
    context->filled = carve(memory, (uint64_t)argument_count * sizeof *context->filled);
    if (entry->signature.kind == RINGLET_PLAIN) {
        carve_staging(context, memory);
        return;
    }

    size_t state_bytes = state_offset(entry, argument_count);
    carve_queues(context, memory);
    carve_backlog(context, memory);
    if (has_initial_states) context->initial_states = carve(memory, state_bytes);
    bool may_lead_in = has_initial_states && is_per_call(entry);
    if (may_lead_in || is_late(entry)) context->set_aside = carve(memory, state_bytes);
    if (may_lead_in || warms_up_early(entry))
        context->warm_image = carve(memory, remembered_bytes(entry, may_lead_in ? MOST_STEPS : 0));
    if (entry->dry_run.steps) context->dry_run_memory = carve(memory, (uint64_t)entry->dry_run.memory_bytes);
    if (entry->batch.steps) context->batch.memory = carve(memory, (uint64_t)entry->batch.memory_bytes);
}

uint64_t context_bytes(const ringlet_entry *entry, bool has_initial_states) {
    ringlet_context unplaced = {.entry = entry};
    carver counter = {NULL, 0};
    carve_context(&unplaced, has_initial_states, &counter);
    return counter.used;
}

static void prepare_call(ringlet_call *call, const char *weights, void *const *arguments) {
    call->weights = weights;
    call->arguments = arguments;
    call->length = RINGLET_UNKNOWN_LENGTH;
}

void place_context(ringlet_context *context, const ringlet_entry *entry, const char *weights, bool has_initial_states,
                   char *block) {
    *context = (ringlet_context){.entry = entry};
    carver memory = {block, 0};
    carve_context(context, has_initial_states, &memory);
    start_sizes(entry, context->single.memory);
    prepare_call(&context->single, weights, context->pointers);
    prepare_call(&context->batch, weights, context->pointers);
}

static ringlet_status copy_initial_state(ringlet_context *context, const ringlet_initial_state *state,
                                         ringlet_error *error) {
    int32_t index = find_state(context->entry, state->name, &state->value, error);
    if (index < 0) return RINGLET_BAD_ARGUMENT;
    if (has_extents(context->entry, index)) return RINGLET_OK; /* the warm image keeps a state that grows */
    context->pointers[index] = context->initial_states + state_offset(context->entry, index);
    ringlet_tensor dense = state->value;
    make_dense(&dense, context->pointers[index]);
    copy_tensor(&dense, &state->value);
    return RINGLET_OK;
}

static void take_warm_image(ringlet_context *context) {
    pack_remembered(context, context->warm_image);
    context->has_warm_image = true;
}

/* The steps that precede the signal: those that fill the windows, or that bring the entries of growing states. */
static ringlet_status count_lead_in(const ringlet_context *context, const ringlet_initial_state *states,
                                    size_t state_count, int64_t *steps, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    int64_t window_steps = steps_to_fill_windows(entry, states, state_count);
    *steps = window_steps;
    if (!entry->max_length) return RINGLET_OK;
    ringlet_status status = steps_to_grow(entry, states, state_count, steps, error);
    if (status) return status;
    if (window_steps > *steps)
        return fail(error, RINGLET_BAD_ARGUMENT,
                    "this stream counts its steps, so its window can start with no more hops than its growing states "
                    "have seen; push the frames that precede the signal instead");
    if (*steps && (entry->signature.latency || entry->rehearsal_count || !is_per_call(entry)))
        return fail(error, RINGLET_BAD_ARGUMENT,
                    "only in a per-call stream without latency can a growing state start with entries; push the "
                    "frames that precede the signal, and drop their results");
    return check_max_length(context, *steps * frames_per_step(entry, first_input(entry)), error);
}

ringlet_status start_stream(ringlet_context *context, const ringlet_initial_state *states, size_t state_count,
                            ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    for (size_t number = 0; number < state_count; number++) {
        const ringlet_initial_state *state = &states[number];
        ringlet_status status =
            is_window(entry, state) ? check_window(entry, state, error) : copy_initial_state(context, state, error);
        if (status) return status;
    }
    rewind_stream(context); /* trial runs leave junk behind */
    int64_t lead_in_steps;
    ringlet_status status = count_lead_in(context, states, state_count, &lead_in_steps, error);
    if (status) return status;
    if (lead_in_steps) {
        status = fill_windows(context, states, state_count, lead_in_steps, error);
        if (status) return status;
        write_initial_entries(context, states, state_count);
        take_warm_image(context);
    } else if (warms_up_early(entry)) {
        warm_up(context);
        take_warm_image(context);
    }
    if (context->single.fault == RINGLET_FAULT_DEVICE) return report_fault(context, RINGLET_FAULT_DEVICE, error);
    context->lead_in_steps = lead_in_steps;
    rewind_stream(context);
    return RINGLET_OK;
}
