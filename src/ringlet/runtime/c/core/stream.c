#include "stream.h"

#include "checks.h"
#include "entries.h"
#include "states.h"
#include "steps.h"
#include "tensors.h"

static const ringlet_argument *argument_at(const ringlet_context *context, int32_t index) {
    return &context->entry->signature.arguments[index];
}

static ringlet_tensor own_tensor(ringlet_context *context, int32_t index, int64_t phase) {
    return buffer_tensor(&context->entry->single.arguments[index], &context->single, phase);
}

static ringlet_status check_open(const ringlet_context *context, ringlet_error *error) {
    if (context->has_failed) return fail(error, RINGLET_BAD_ORDER, "the stream has failed; reset or restore it");
    if (context->now.is_flushed) return fail(error, RINGLET_BAD_ORDER, "the stream was flushed; reset it to go on");
    return RINGLET_OK;
}

static ringlet_status check_length(const ringlet_context *context, int64_t steps, ringlet_error *error) {
    if ((context->now.step + steps) * context->entry->hop <= LONGEST_SIGNAL) return RINGLET_OK;
    return fail(error, RINGLET_BAD_ORDER, "a signal can have at most %lld frames; flush or reset the stream",
                (long long)LONGEST_SIGNAL);
}

static ringlet_status check_controls(const ringlet_context *context, ringlet_tensor *const *given,
                                     ringlet_error *error) {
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
    if (!fault) return RINGLET_OK;
    context->has_failed = true;
    context->is_ready = false;
    return report_fault(context, fault, error);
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
        else
            *arguments[index] = own_tensor(context, index, context->single.phase);
        if (argument->role == RINGLET_CONTROL) context->filled[index] = true;
    }
}

ringlet_status ringlet_locate(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    locate(context, arguments);
    return leave(context, RINGLET_OK);
}

ringlet_status check_step(ringlet_context *context, ringlet_error *error) {
    ringlet_status status = check_length(context, 1, error);
    if (status || context->is_ready) return status;
    status = check_open(context, error);
    if (status) return status;
    status = check_controls(context, NULL, error);
    if (status) return status;
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        if (context->filled[index])
            return fail(
                error, RINGLET_BAD_ORDER,
                "%lld frames of '%s' are waiting for the rest of their hop; push those, or reset, before a step",
                (long long)context->filled[index], argument_at(context, index)->name);
    }
    context->is_ready = true;
    return RINGLET_OK;
}

ringlet_status execute_stream(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_status status = check_step(context, error);
    if (status) return status;
    take_step(context, NULL, 0);
    locate(context, arguments);
    return finish_steps(context, error);
}

static int64_t frames_given(const ringlet_context *context, ringlet_tensor *const *arguments, int32_t index) {
    return arguments[index] ? arguments[index]->shape[argument_at(context, index)->time_axis] : 0;
}

/* Checks the inputs of a push, and counts the steps that they complete. */
static ringlet_status plan_push(const ringlet_context *context, ringlet_tensor *const *arguments, int64_t *steps,
                                ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    ringlet_status status = check_open(context, error);
    for (int32_t index = 0; !status && index < entry->signature.argument_count; index++) {
        int32_t role = argument_at(context, index)->role;
        if (arguments[index] && (role == RINGLET_INPUT || role == RINGLET_CONTROL))
            status = check_tensor(argument_at(context, index), arguments[index], error);
    }
    if (status) return status;
    *steps = INT64_MAX;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        *steps = least(
            *steps, (context->filled[index] + frames_given(context, arguments, index)) / frames_per_step(entry, index));
    }
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        if (context->filled[index] + frames_given(context, arguments, index) >
            (*steps + 1) * frames_per_step(entry, index))
            return fail(error, RINGLET_BAD_ARGUMENT,
                        "'%s' would be more than a hop ahead of the other inputs; push them together",
                        argument_at(context, index)->name);
    }
    status = check_length(context, *steps, error);
    if (status) return status;
    return *steps ? check_controls(context, arguments, error) : RINGLET_OK;
}

/* Checks that the signal may end here, and gives its length. */
static ringlet_status plan_flush(const ringlet_context *context, int64_t *length, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    ringlet_status status = check_open(context, error);
    if (status) return status;
    int32_t first = -1;
    int64_t first_frames = 0;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        int64_t unit = frames_per_step(entry, index) / entry->hop;
        int64_t frames = context->now.step * entry->hop * unit + context->filled[index];
        if (first < 0) {
            first = index;
            first_frames = frames;
            *length = frames / unit;
        }
        if (frames != *length * unit)
            return fail(error, RINGLET_BAD_ORDER,
                        "the lengths of the inputs do not fit their rates: '%s' has %lld frames and '%s' has %lld; "
                        "push the rest first",
                        argument_at(context, first)->name, (long long)first_frames, argument_at(context, index)->name,
                        (long long)frames);
    }
    if (*length < entry->minimum_length)
        return fail(error, RINGLET_BAD_ORDER, "the signal has %lld frames and the model needs %lld; push more first",
                    (long long)first_frames, (long long)entry->signature.min_length);
    return *length ? check_controls(context, NULL, error) : RINGLET_OK;
}

/* What an output gets from so many more steps, or from the flush of a signal of some length (else -1). */
static ringlet_tensor due(const ringlet_context *context, int32_t index, void *data, int64_t steps, int64_t length) {
    const ringlet_entry *entry = context->entry;
    const ringlet_argument *argument = argument_at(context, index);
    if (argument->time_axis < 0) return ringlet_dense(argument, data, 0);
    int64_t total =
        length < 0 ? frames_emitted(entry, index, context->now.step + steps) : entry->output_length(index, length);
    return ringlet_dense(argument, data, total - frames_emitted(entry, index, context->now.step));
}

/* Checks that every output has room, and then cuts it to what it will get. */
static ringlet_status claim_outputs(const ringlet_context *context, ringlet_tensor *const *arguments, int64_t steps,
                                    int64_t length, ringlet_error *error) {
    for (int is_checked = 0; is_checked < 2; is_checked++)
        EACH_ARGUMENT (context->entry, index, RINGLET_OUTPUT) {
            const ringlet_argument *argument = argument_at(context, index);
            if (!arguments[index] || (argument->time_axis < 0 && length < 0)) continue;
            ringlet_status status = check_tensor(argument, arguments[index], error);
            if (status) return status;
            if (argument->time_axis < 0) continue;
            int64_t needed = due(context, index, NULL, steps, length).shape[argument->time_axis];
            int64_t *room = &arguments[index]->shape[argument->time_axis];
            if (*room < needed)
                return fail(error, RINGLET_BAD_ARGUMENT,
                            "'%s' has room for %lld frames and needs %lld; measure it first", argument->name,
                            (long long)*room, (long long)needed);
            if (is_checked) *room = needed;
        }
    return RINGLET_OK;
}

/* Fills a procedure's inputs, from `filled` on, with the frames of a push that belong to its step number `step`. */
static void feed(ringlet_context *context, const ringlet_procedure *procedure, const ringlet_call *call,
                 ringlet_tensor *const *arguments, int64_t step) {
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        if (!arguments[index]) continue;
        int32_t axis = argument_at(context, index)->time_axis;
        int64_t hop = frames_per_step(context->entry, index);
        int64_t first = step * hop - context->filled[index];
        int64_t start = greatest(first, 0);
        int64_t count = least(first + hop * procedure->steps, frames_given(context, arguments, index)) - start;
        ringlet_tensor from = frames_of(*arguments[index], axis, start, count);
        ringlet_tensor to = frames_of(buffer_tensor(&procedure->arguments[index], call, 0), axis, start - first, count);
        copy_tensor(&to, &from);
    }
}

static bool can_batch(const ringlet_context *context, int64_t step, int64_t steps) {
    const ringlet_entry *entry = context->entry;
    if (!entry->batch.steps || steps - step < entry->batch.steps) return false;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        if (step == 0 && context->filled[index]) return false;
    }
    return is_steady(context);
}

static void push(ringlet_context *context, ringlet_tensor *const *arguments, int64_t steps) {
    const ringlet_entry *entry = context->entry;
    EACH_ARGUMENT (entry, index, RINGLET_CONTROL) {
        ringlet_tensor value = own_tensor(context, index, 0);
        if (arguments[index]) copy_tensor(&value, arguments[index]);
        context->filled[index] |= arguments[index] != NULL;
    }
    int64_t first_step = context->now.step;
    if (steps) copy_pending(context, context->single.memory);
    for (int64_t step = 0; step < steps; step = context->now.step - first_step) {
        if (!can_batch(context, step, steps)) {
            feed(context, &entry->single, &context->single, arguments, step);
            take_step(context, arguments, first_step);
            continue;
        }
        move_remembered(entry, &entry->batch, &context->batch, &entry->single, &context->single);
        for (; steps - step >= entry->batch.steps; step += entry->batch.steps) {
            feed(context, &entry->batch, &context->batch, arguments, step);
            take_batch(context, arguments, first_step);
        }
        move_remembered(entry, &entry->single, &context->single, &entry->batch, &context->batch);
    }
    feed(context, &entry->single, &(ringlet_call){.memory = context->pending}, arguments, steps);
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        context->filled[index] += frames_given(context, arguments, index) - steps * frames_per_step(entry, index);
    }
    context->shows = SHOWS_NOTHING;
    context->is_ready = false;
}

static void flush(ringlet_context *context, ringlet_tensor *const *arguments, int64_t length) {
    const ringlet_entry *entry = context->entry;
    int64_t first_step = context->now.step;
    int64_t steps = length ? greatest(entry->last_step(length) + 1, backlog_steps(entry)) : 0;
    context->single.length = length;
    copy_pending(context, context->single.memory);
    while (context->now.step < steps) {
        EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
            int64_t filled = context->filled[index];
            int64_t left = frames_per_step(entry, index) - filled;
            ringlet_tensor rest =
                frames_of(own_tensor(context, index, 0), argument_at(context, index)->time_axis, filled, left);
            clear_tensor(&rest);
            context->filled[index] = 0;
        }
        take_step(context, arguments, first_step);
    }
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) {
        ringlet_tensor value = own_tensor(context, index, 0);
        if (arguments[index] && argument_at(context, index)->time_axis < 0) copy_tensor(arguments[index], &value);
    }
    context->now.is_flushed = true;
    context->shows = SHOWS_NOTHING;
    context->is_ready = false;
}

static ringlet_status advance(ringlet_context *context, ringlet_tensor *const *arguments, bool is_flush,
                              bool only_measure, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    if (!arguments)
        return leave(context,
                     fail(error, RINGLET_BAD_ARGUMENT, "`arguments` is NULL; pass a pointer for each argument"));
    int64_t steps = 0;
    int64_t length = -1;
    status = is_flush ? plan_flush(context, &length, error) : plan_push(context, arguments, &steps, error);
    if (status) return leave(context, status);
    if (only_measure) {
        EACH_ARGUMENT (context->entry, index, RINGLET_OUTPUT) {
            if (arguments[index]) *arguments[index] = due(context, index, arguments[index]->data, steps, length);
        }
        return leave(context, RINGLET_OK);
    }
    status = claim_outputs(context, arguments, steps, length, error);
    if (status) return leave(context, status);
    if (is_flush)
        flush(context, arguments, length);
    else
        push(context, arguments, steps);
    return leave(context, finish_steps(context, error));
}

ringlet_status ringlet_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    return advance(context, arguments, false, false, error);
}

ringlet_status ringlet_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    return advance(context, arguments, true, false, error);
}

ringlet_status ringlet_measure_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    return advance(context, arguments, false, true, error);
}

ringlet_status ringlet_measure_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    return advance(context, arguments, true, true, error);
}

ringlet_status ringlet_reset(ringlet_context *context, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    rewind_stream(context);
    return leave(context, RINGLET_OK);
}
