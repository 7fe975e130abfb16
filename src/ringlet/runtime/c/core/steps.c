#include "steps.h"

#include "copies.h"
#include "entries.h"
#include "extents.h"
#include "settling.h"
#include "states.h"
#include "waiting.h"

bool is_steady(const ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    return context->now.is_warm && !context->is_traced && context->now.step >= backlog_steps(entry) &&
           context->now.step + entry->warm_up_steps >= entry->settled_step;
}

static void run_stream_code(ringlet_context *context, const ringlet_procedure *procedure, ringlet_call *call) {
    run_code(context, procedure, call);
    call->has_same_controls = !call->fault && !context->shares_controls;
}

void set_step(const ringlet_entry *entry, ringlet_call *call, int64_t step) {
    call->step = step + entry->warm_up_steps;
    call->edge = call->step < entry->settled_step || call->length != RINGLET_UNKNOWN_LENGTH;
}

static void run_step(ringlet_context *context, int64_t step) {
    const ringlet_entry *entry = context->entry;
    ringlet_call *call = &context->single;
    set_step(entry, call, step);
    if (call->fault >= RINGLET_FAULT_DEVICE) return;
    run_stream_code(context, &entry->single, call);
    call->phase++;
}

static void write_initial_states(ringlet_context *context) {
    const ringlet_signature *signature = &context->entry->signature;
    for (int32_t index = 0; index < signature->argument_count; index++)
        if (signature->arguments[index].role == RINGLET_STATE && context->pointers[index])
            write_state(context, index, context->pointers[index]);
}

void warm_up(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    bring_home(context);
    context->single.phase = 0;
    for (int64_t index = 0; index < entry->remembered_count; index++) {
        ringlet_tensor history = buffer_tensor(&entry->single.remembered[index], &context->single, 0);
        if (entry->single.remembered[index].advance && !grows(entry, index)) clear_tensor(&history);
    }
    for (int64_t step = -entry->warm_up_steps; step < 0; step++) run_step(context, step);
    put_states_back(context);
    context->now.is_warm = true;
}

void rewind_stream(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    abandon_device_copies(context);
    context->now =
        (progress){.step = context->lead_in_steps, .is_warm = context->has_warm_image || !entry->warm_up_steps};
    context->single.length = RINGLET_UNKNOWN_LENGTH;
    context->single.fault = 0;
    context->batch.fault = 0;
    context->single.phase = 0;
    context->is_ready = false;
    context->has_failed = false;
    context->shows = SHOWS_NOTHING;
    note_new_controls(context);
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        ringlet_tensor hop = input_in(entry, index, context->single.memory);
        clear_tensor(&hop);
        drop_waiting(context, index, context->filled[index]);
    }
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) context->filled[index] = 0;
    if (context->backlog) memset(context->backlog, 0, (size_t)(backlog_steps(entry) * entry->single.input_bytes));
    int64_t cleared_end = entry->growths ? entry->growing_offset : entry->single.persistent_bytes;
    if (context->has_warm_image)
        unpack_remembered(context, context->warm_image);
    else
        memset(context->single.memory + entry->single.input_bytes, 0,
               (size_t)(cleared_end - entry->single.input_bytes));
    presume_conditions(entry, context->single.memory);
    if (entry->settling) clear_counts(context);
    write_initial_states(context);
    set_states_aside(context);
}

/* Copies the new frames that the last call completed. The outputs start with what follows `first_step` steps. */
static void emit_frames(const ringlet_context *context, const ringlet_procedure *procedure, const ringlet_call *call,
                        ringlet_tensor *const *outputs, int64_t first_step, bool is_provisional) {
    const ringlet_entry *entry = context->entry;
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        const ringlet_argument *argument = &entry->signature.arguments[index];
        if (argument->role != RINGLET_OUTPUT || argument->time_axis < 0 || (outputs && !outputs[index])) continue;
        int64_t frames = frames_per_step(entry, index);
        int64_t first = (call->step - entry->warm_up_steps) * frames - entry->delays[index];
        int64_t handed_out = frames_handed_out(context, index, first_step);
        int64_t start = greatest(first, handed_out);
        int64_t end = least(first + frames * procedure->steps, entry->output_length(index, call->length));
        if (is_provisional) end = frames_emitted(entry, index, context->now.step) + early_frames(context, index);
        ringlet_tensor computed = buffer_tensor(&procedure->arguments[index], call, call->phase - 1);
        ringlet_tensor caught_up;
        if (!outputs) caught_up = ringlet_dense(argument, context->pointers[index], backlog_steps(entry) * frames);
        copy_frames(outputs ? outputs[index] : &caught_up, start - handed_out, &computed, start - first,
                    argument->time_axis, end - start);
    }
}

static void emit(const ringlet_context *context, const ringlet_procedure *procedure, const ringlet_call *call,
                 ringlet_tensor *const *outputs, int64_t first_step) {
    emit_frames(context, procedure, call, outputs, first_step, false);
}

static void load_from_backlog(ringlet_context *context, int64_t step) {
    size_t bytes = (size_t)context->entry->single.input_bytes;
    memcpy(context->single.memory, context->backlog + (size_t)step * bytes, bytes);
    note_new_controls(context);
}

static void store_in_backlog(ringlet_context *context, int64_t step) {
    size_t bytes = (size_t)context->entry->single.input_bytes;
    memcpy(context->backlog + (size_t)step * bytes, context->single.memory, bytes);
}

static void replay(ringlet_context *context, int64_t last_step, bool is_real, ringlet_tensor *const *outputs) {
    const ringlet_procedure *single = &context->entry->single;
    if (context->single.fault < RINGLET_FAULT_DEVICE) context->single.fault = 0; /* a rehearsal computes with junk */
    load_from_backlog(context, 0);                                               /* the first step's controls */
    warm_up(context);
    for (int64_t step = 0; step <= last_step; step++) {
        load_from_backlog(context, step);
        run_step(context, step);
        if (is_real) emit(context, single, &context->single, outputs, 0);
    }
}

/* Captures the first frames that the signal is padded with. */
static void rehearse(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    for (int64_t run = 0; run < entry->rehearsal_count; run++) replay(context, entry->rehearsals[run], false, NULL);
}

void take_step(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step) {
    const ringlet_entry *entry = context->entry;
    int64_t step = context->now.step++;
    int64_t waiting = context->backlog ? backlog_steps(entry) : 0;
    if (step >= waiting) {
        if (!context->now.is_warm) warm_up(context);
        run_step(context, step);
        if (outputs) emit(context, &entry->single, &context->single, outputs, first_step);
        context->shows = SHOWS_LAST_STEP;
        return;
    }
    store_in_backlog(context, step);
    context->shows = step + 1 < waiting ? SHOWS_NOTHING : SHOWS_CAUGHT_UP;
    if (context->shows == SHOWS_NOTHING) return;
    rehearse(context);
    replay(context, step, true, outputs);
}

static void run_provisionally(ringlet_context *context) {
    write_counts(context);
    run_step(context, context->now.step);
    clear_counts(context);
    emit_frames(context, &context->entry->single, &context->single, context->plan.arguments, context->plan.first_step,
                true);
    context->single.phase--;
}

void take_provisional_step(ringlet_context *context) {
    int64_t step = context->now.step;
    bool is_held = step < backlog_steps(context->entry);
    if (context->now.is_warm && !is_held) {
        run_provisionally(context);
        return;
    }
    /* The start is provisional too, since later frames and controls may still change it. */
    int64_t was_warm = context->now.is_warm;
    if (is_held) {
        store_in_backlog(context, step);
        rehearse(context);
        replay(context, step - 1, true, context->plan.arguments);
        load_from_backlog(context, step);
    } else {
        warm_up(context);
    }
    run_provisionally(context);
    put_states_back(context);
    context->now.is_warm = was_warm;
}

void begin_shared_step(ringlet_context *context) {
    context->single.step = context->now.step + context->entry->warm_up_steps;
    context->now.step++;
}

void end_shared_step(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step) {
    context->single.phase++;
    if (outputs) emit(context, &context->entry->single, &context->single, outputs, first_step);
    context->shows = SHOWS_LAST_STEP;
}

void take_batch(ringlet_context *context, ringlet_tensor *const *outputs, int64_t first_step) {
    const ringlet_entry *entry = context->entry;
    ringlet_call *call = &context->batch;
    call->step = context->now.step + entry->warm_up_steps;
    if (!call->fault) run_stream_code(context, &entry->batch, call);
    call->phase++;
    context->now.step += entry->batch.steps;
    emit(context, &entry->batch, call, outputs, first_step);
}
