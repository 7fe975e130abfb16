/* Moves a stream on by whole steps, from its warm-up to its end. Nothing here can be refused. */
#include <string.h>

#include "internal.h"

/* The steps that must have arrived before the first can run. */
int64_t backlog_steps(const ringlet_entry *entry) {
    int64_t steps = 0;
    for (int64_t run = 0; run < entry->rehearsal_count; run++) steps = greatest(steps, entry->rehearsals[run] + 1);
    return entry->rehearsal_count ? greatest(steps, 1) : 0;
}

/* Whether the warm-up must wait for the first frames or controls. */
bool is_late(const ringlet_entry *entry) {
    return entry->rehearsal_count || (entry->warm_up_steps && entry->warm_up_needs_controls);
}

int64_t frames_per_step(const ringlet_entry *entry, int32_t argument) {
    const ringlet_argument *described = &entry->signature.arguments[argument];
    return described->shape[described->time_axis];
}

/* How many frames of an output have come out after so many steps of a signal that goes on. */
int64_t frames_emitted(const ringlet_entry *entry, int32_t argument, int64_t steps) {
    if (steps < backlog_steps(entry)) return 0;
    return greatest(0, steps * frames_per_step(entry, argument) - entry->delays[argument]);
}

/* An input's hop, in memory that is laid out like that of a single step. */
ringlet_tensor input_in(const ringlet_entry *entry, int32_t argument, char *memory) {
    return buffer_tensor(&entry->single.arguments[argument], &(ringlet_call){.memory = memory}, 0);
}

void copy_pending(const ringlet_context *context, char *memory) {
    const ringlet_entry *entry = context->entry;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        int32_t axis = entry->signature.arguments[index].time_axis;
        ringlet_tensor from = frames_of(input_in(entry, index, context->pending), axis, 0, context->filled[index]);
        ringlet_tensor to = input_in(entry, index, memory);
        copy_tensor(&to, &from);
    }
}

/* Whether the next step needs nothing of what the start of a signal takes, and nobody is watching its tasks. */
bool is_steady(const ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    return context->now.is_warm && !context->trace.events && context->now.step >= backlog_steps(entry) &&
           context->now.step + entry->warm_up_steps >= entry->settled_step;
}

static void run_step(ringlet_context *context, int64_t step) {
    const ringlet_entry *entry = context->entry;
    ringlet_call *call = &context->single;
    call->step = step + entry->warm_up_steps;
    call->edge = call->step < entry->settled_step || call->length != RINGLET_UNKNOWN_LENGTH;
    if (call->fault >= RINGLET_FAULT_DEVICE) return;
    run_code(context, &entry->single, call);
    call->phase++;
}

static void write_initial_states(ringlet_context *context) {
    const ringlet_signature *signature = &context->entry->signature;
    for (int32_t index = 0; index < signature->argument_count; index++)
        if (signature->arguments[index].role == RINGLET_STATE && context->pointers[index])
            write_state(context, index, context->pointers[index]);
}

/* Empties the rings, then computes the frames that lie before the first step, such as padding. */
void warm_up(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    gather(context, true);
    context->single.phase = 0;
    for (int64_t index = 0; index < entry->kept_count; index++) {
        ringlet_tensor history = buffer_tensor(&entry->single.kept[index], &context->single, 0);
        if (entry->single.kept[index].advance) clear_tensor(&history);
    }
    for (int64_t step = -entry->warm_up_steps; step < 0; step++) run_step(context, step);
    transfer_states(context, context->set_aside, true);
    context->now.is_warm = true;
}

void rewind_stream(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    gather(context, false);
    context->now = (progress){.is_warm = context->warm_image || !entry->warm_up_steps};
    context->single.length = RINGLET_UNKNOWN_LENGTH;
    context->single.fault = context->batch.fault = 0;
    context->single.phase = 0;
    context->is_ready = context->has_failed = false;
    context->shows = SHOWS_NOTHING;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        ringlet_tensor hop = input_in(entry, index, context->single.memory);
        clear_tensor(&hop);
        context->filled[index] = 0;
    }
    if (context->backlog) memset(context->backlog, 0, (size_t)(backlog_steps(entry) * entry->single.input_bytes));
    if (context->warm_image)
        unpack_kept(context, context->warm_image);
    else
        memset(context->single.memory + entry->single.input_bytes, 0,
               (size_t)(entry->single.lasting_bytes - entry->single.input_bytes));
    write_initial_states(context);
    transfer_states(context, context->set_aside, false);
}

/* Copies the frames that the last call completed. The outputs start with what follows `first_step` steps. */
static void emit(const ringlet_context *context, const ringlet_procedure *procedure, const ringlet_call *call,
                 ringlet_tensor *const *outputs, int64_t first_step) {
    const ringlet_entry *entry = context->entry;
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        const ringlet_argument *argument = &entry->signature.arguments[index];
        if (argument->role != RINGLET_OUTPUT || argument->time_axis < 0 || (outputs && !outputs[index])) continue;
        int64_t frames = frames_per_step(entry, index);
        int64_t first = (call->step - entry->warm_up_steps) * frames - entry->delays[index], start = greatest(first, 0);
        int64_t count = least(first + frames * procedure->steps, entry->output_length(index, call->length)) - start;
        ringlet_tensor whole = outputs
                                   ? *outputs[index]
                                   : ringlet_dense(argument, context->pointers[index], backlog_steps(entry) * frames);
        ringlet_tensor computed = buffer_tensor(&procedure->arguments[index], call, call->phase - 1);
        ringlet_tensor from = frames_of(computed, argument->time_axis, start - first, count);
        ringlet_tensor to =
            frames_of(whole, argument->time_axis, start - frames_emitted(entry, index, first_step), count);
        copy_tensor(&to, &from);
    }
}

static void replay(ringlet_context *context, int64_t last_step, bool is_real, ringlet_tensor *const *outputs) {
    const ringlet_procedure *single = &context->entry->single;
    if (context->single.fault < RINGLET_FAULT_DEVICE) context->single.fault = 0;   /* a rehearsal computes with junk */
    memcpy(context->single.memory, context->backlog, (size_t)single->input_bytes); /* the first step's controls */
    warm_up(context);
    for (int64_t step = 0; step <= last_step; step++) {
        memcpy(context->single.memory, context->backlog + step * single->input_bytes, (size_t)single->input_bytes);
        run_step(context, step);
        if (is_real) emit(context, single, &context->single, outputs, 0);
    }
}

/* Without outputs, the frames stay where ringlet_locate finds them. */
void take_step(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step) {
    const ringlet_entry *entry = context->entry;
    int64_t step = context->now.step++, waiting = context->backlog ? backlog_steps(entry) : 0;
    if (step >= waiting) {
        if (!context->now.is_warm) warm_up(context);
        run_step(context, step);
        if (outputs) emit(context, &entry->single, &context->single, outputs, first_step);
        context->shows = SHOWS_LAST_STEP;
        return;
    }
    memcpy(context->backlog + step * entry->single.input_bytes, context->single.memory,
           (size_t)entry->single.input_bytes);
    context->shows = step + 1 < waiting ? SHOWS_NOTHING : SHOWS_CAUGHT_UP;
    if (context->shows == SHOWS_NOTHING) return;
    for (int64_t run = 0; run < entry->rehearsal_count; run++) replay(context, entry->rehearsals[run], false, NULL);
    replay(context, step, true, outputs);
}

/* The kept tensors and the inputs must be in the batch's memory. */
void take_batch(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step) {
    const ringlet_entry *entry = context->entry;
    ringlet_call *call = &context->batch;
    call->step = context->now.step + entry->warm_up_steps;
    if (!call->fault) run_code(context, &entry->batch, call);
    call->phase++;
    context->now.step += entry->batch.steps;
    emit(context, &entry->batch, call, outputs, first_step);
}
