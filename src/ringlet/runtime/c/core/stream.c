#include "stream.h"

#include "dry_run.h"
#include "entries.h"
#include "extents.h"
#include "growing.h"
#include "steps.h"

ringlet_status check_open(const ringlet_context *context, ringlet_error *error) {
    if (context->has_failed) return fail(error, RINGLET_BAD_ORDER, "the stream has failed; reset or restore it");
    if (context->now.is_flushed) return fail(error, RINGLET_BAD_ORDER, "the stream was flushed; reset it to go on");
    return RINGLET_OK;
}

ringlet_status check_length(const ringlet_context *context, int64_t steps, ringlet_error *error) {
    if ((context->now.step + steps) * context->entry->hop <= LONGEST_SIGNAL) return RINGLET_OK;
    return fail(error, RINGLET_BAD_ORDER, "a signal can have at most %lld frames; flush or reset the stream",
                (long long)LONGEST_SIGNAL);
}

ringlet_status check_max_length(const ringlet_context *context, int64_t frames, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    int32_t first = first_input(entry);
    int64_t length = context->now.step * frames_per_step(entry, first) + frames;
    if (length <= entry->max_length) return RINGLET_OK;
    return fail(error, RINGLET_BAD_ORDER,
                "'%s' would have %lld frames, and the stream's max_length is %lld; reset it, or compile with a larger "
                "`max_length` (--max-length) if the model allows",
                argument_at(context, first)->name, (long long)length, (long long)entry->max_length);
}

ringlet_status check_controls(const ringlet_context *context, ringlet_tensor *const *given, ringlet_error *error) {
    EACH_ARGUMENT (context->entry, index, RINGLET_CONTROL) {
        if (!context->filled[index] && !(given && given[index]))
            return fail(error, RINGLET_BAD_ORDER,
                        "the control '%s' was never set; pass it in a push before the first step",
                        argument_at(context, index)->name);
    }
    return RINGLET_OK;
}

ringlet_status finish_steps(ringlet_context *context, ringlet_error *error) {
    int32_t fault = context->single.fault ? context->single.fault : context->batch.fault;
    ringlet_status status = check_run(context, fault, error);
    if (!status) return RINGLET_OK;
    context->has_failed = true;
    context->is_ready = false;
    return status;
}

static ringlet_tensor shown_output(ringlet_context *context, int32_t index) {
    const ringlet_entry *entry = context->entry;
    const ringlet_argument *argument = argument_at(context, index);
    if (argument->time_axis < 0) {
        ringlet_tensor value = own_tensor(context, index, 0);
        value.data = context->now.is_flushed ? value.data : NULL;
        return value;
    }
    int64_t steps = context->now.step;
    int64_t frames = frames_per_step(entry, index);
    int64_t count = frames_emitted(entry, index, steps);
    if (context->shows == SHOWS_CAUGHT_UP)
        return frames_of(ringlet_dense(argument, context->pointers[index], steps * frames), argument->time_axis, 0,
                         count);
    count = context->shows == SHOWS_LAST_STEP ? least(count, frames) : 0;
    ringlet_tensor last = own_tensor(context, index, greatest(context->single.phase - 1, 0));
    return frames_of(last, argument->time_axis, frames - count, count);
}

static void locate(ringlet_context *context, ringlet_tensor *const *arguments) {
    for (int32_t index = 0; arguments && index < context->entry->signature.argument_count; index++) {
        const ringlet_argument *argument = argument_at(context, index);
        if (!arguments[index]) continue;
        if (argument->role == RINGLET_STATE) bring_home(context);
        if (argument->role == RINGLET_OUTPUT)
            *arguments[index] = shown_output(context, index);
        else if (context->entry->single.arguments[index].rank < 0)
            *arguments[index] = ringlet_dense(argument, NULL, 0);
        else if (argument->role == RINGLET_STATE)
            *arguments[index] = present_state(context, index);
        else
            *arguments[index] = own_tensor(context, index, context->single.phase);
        if (argument->role != RINGLET_CONTROL) continue;
        cut_to_counts(context->entry, index, arguments[index], context->single.memory);
        context->filled[index] = true;
        context->shares_controls = true;
        note_new_controls(context);
    }
}

ringlet_status ringlet_locate(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    locate(context, arguments);
    return leave(context, RINGLET_OK);
}

static ringlet_status locate_state(ringlet_context *context, const char *name, ringlet_tensor *value,
                                   ringlet_error *error) {
    int32_t index = state_named(context->entry, name, error);
    if (index < 0) return RINGLET_BAD_ARGUMENT;
    if (!value) return fail(error, RINGLET_BAD_ARGUMENT, "`value` is NULL; pass the tensor to fill in");
    if (context->entry->single.arguments[index].rank < 0)
        return fail(error, RINGLET_BAD_ARGUMENT,
                    "'%s' is split into rings that no one view can show; copy it with ringlet_get_state", name);
    if (!bring_home(context)) return report_fault(context, RINGLET_FAULT_DEVICE, error);
    *value = present_state(context, index);
    return RINGLET_OK;
}

ringlet_status ringlet_locate_state(ringlet_context *context, const char *name, ringlet_tensor *value,
                                    ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    return status ? status : leave(context, locate_state(context, name, value, error));
}

ringlet_status check_nothing_waits(const ringlet_context *context, ringlet_error *error) {
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        if (context->filled[index])
            return fail(
                error, RINGLET_BAD_ORDER,
                "%lld frames of '%s' are waiting for the rest of their hop; push those, or reset, before a step",
                (long long)context->filled[index], argument_at(context, index)->name);
    }
    return RINGLET_OK;
}

static ringlet_status check_step(ringlet_context *context, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    ringlet_status status = check_length(context, 1, error);
    if (!status && entry->max_length && !context->now.is_flushed)
        status = check_max_length(context, frames_per_step(entry, first_input(entry)), error);
    if (status || context->is_ready) return status;
    status = check_open(context, error);
    if (status) return status;
    status = check_controls(context, NULL, error);
    if (status) return status;
    status = check_nothing_waits(context, error);
    if (status) return status;
    context->is_ready = true;
    return RINGLET_OK;
}

ringlet_status plan_step(ringlet_context *context, ringlet_error *error) {
    set_plan(context, NULL, 1, SIGNAL_GOES_ON);
    ringlet_status status = check_step(context, error);
    return status ? status : run_dry(context, error);
}

ringlet_status execute_stream(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_status status = plan_step(context, error);
    if (status) return status;
    take_step(context, NULL, 0);
    locate(context, arguments);
    return finish_steps(context, error);
}

ringlet_status ringlet_reset(ringlet_context *context, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    rewind_stream(context);
    return leave(context, RINGLET_OK);
}
