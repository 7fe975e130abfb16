#include "push.h"

#include "checks.h"
#include "copies.h"
#include "dry_run.h"
#include "entries.h"
#include "extents.h"
#include "settling.h"
#include "states.h"
#include "steps.h"
#include "stream.h"
#include "waiting.h"

/* Planning. An outline has the steps of a plan, and has not looked at the data. */

static ringlet_status check_arguments(const ringlet_context *context, ringlet_tensor *const *arguments,
                                      ringlet_error *error) {
    if (!arguments) return fail(error, RINGLET_BAD_ARGUMENT, "`arguments` is NULL; pass a pointer for each argument");
    return check_open(context, error);
}

static ringlet_status outline_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    ringlet_status status = check_arguments(context, arguments, error);
    for (int32_t index = 0; !status && index < entry->signature.argument_count; index++)
        if (arguments[index] && is_given(entry, index)) status = check_sized(entry, index, arguments[index], error);
    if (!status) status = check_agreement(entry, arguments, context->single.memory, context->filled, error);
    if (!status && entry->max_length) {
        int32_t first = first_input(entry);
        status = check_max_length(context, frames_at_hand(context, arguments, first), error);
    }
    if (status) return status;

    int64_t steps = INT64_MAX;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        steps = least(steps, frames_at_hand(context, arguments, index) / frames_per_step(entry, index));
    }
    status = check_length(context, steps, error);
    if (!status && steps) status = check_controls(context, arguments, error);
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        int64_t left_over = frames_at_hand(context, arguments, index) - steps * frames_per_step(entry, index);
        if (!status) status = make_waiting_room(context, index, left_over, error);
    }
    set_plan(context, arguments, steps, SIGNAL_GOES_ON);
    context->plan.ends_provisionally =
        entry->settling && may_step_provisionally(context) && !check_controls(context, arguments, NULL);
    return status;
}

/* Gives the length that the signal would have if it ended here. */
static ringlet_status check_signal_end(const ringlet_context *context, int64_t *length, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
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
    if (entry->output_length(first, *length) <= first_frames) return RINGLET_OK;
    int64_t unit = first_frames / *length;
    long long accepted[3];
    for (int64_t number = 0, from = *length; number < 3; number++) {
        accepted[number] = entry->output_length(first, from);
        from = accepted[number] / unit + 1;
    }
    return fail(error, RINGLET_BAD_ORDER,
                "the signal has %lld frames, and the model's strides let it end only at lengths such as %lld, %lld and "
                "%lld; push %lld more first, zeros if need be",
                (long long)first_frames, accepted[0], accepted[1], accepted[2], accepted[0] - (long long)first_frames);
}

static ringlet_status outline_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    int64_t length = 0;
    ringlet_status status = check_arguments(context, arguments, error);
    if (!status) status = check_signal_end(context, &length, error);
    if (status) return status;
    int64_t end_step = length ? greatest(entry->last_step(length) + 1, backlog_steps(entry)) : 0;
    set_plan(context, arguments, greatest(end_step - context->now.step, 0), length);
    return length > context->lead_in_steps * entry->hop ? check_controls(context, NULL, error) : RINGLET_OK;
}

ringlet_status plan_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_status status = outline_push(context, arguments, error);
    return status ? status : run_dry(context, error);
}

ringlet_status plan_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_status status = outline_flush(context, arguments, error);
    return status ? status : run_dry(context, error);
}

bool is_due(const ringlet_context *context, int32_t output) {
    return is_flush(context) || argument_at(context, output)->time_axis >= 0;
}

int64_t frames_due(const ringlet_context *context, int32_t output) {
    const ringlet_entry *entry = context->entry;
    const push_plan *plan = &context->plan;
    int64_t total =
        is_flush(context) ? entry->output_length(output, plan->length) : frames_emitted(entry, output, plan->end_step);
    if (plan->ends_provisionally) total += early_frames(context, output);
    return greatest(total - frames_handed_out(context, output, plan->first_step), 0);
}

ringlet_tensor planned_output(const ringlet_context *context, int32_t output, void *data) {
    const ringlet_argument *argument = argument_at(context, output);
    return ringlet_dense(argument, data, argument->time_axis < 0 ? 0 : frames_due(context, output));
}

ringlet_status check_outputs(const ringlet_context *context, ringlet_error *error) {
    EACH_ARGUMENT (context->entry, index, RINGLET_OUTPUT) {
        const ringlet_argument *argument = argument_at(context, index);
        const ringlet_tensor *output = context->plan.arguments[index];
        if (!output || !is_due(context, index)) continue;
        ringlet_status status = check_tensor(argument, output, error);
        if (status) return status;
        if (argument->time_axis < 0) continue;
        int64_t room = output->shape[argument->time_axis];
        int64_t needed = frames_due(context, index);
        if (room < needed)
            return fail(error, RINGLET_BAD_ARGUMENT, "'%s' has room for %lld frames and needs %lld; measure it first",
                        argument->name, (long long)room, (long long)needed);
    }
    return RINGLET_OK;
}

void cut_outputs(const ringlet_context *context) {
    EACH_ARGUMENT (context->entry, index, RINGLET_OUTPUT) {
        int32_t axis = argument_at(context, index)->time_axis;
        ringlet_tensor *output = context->plan.arguments[index];
        if (output && axis >= 0) output->shape[axis] = frames_due(context, index);
    }
}

/* Running. Until its end, a push sees each input as one sequence: the frames that were waiting, then those given. */

static void feed(ringlet_context *context, const ringlet_procedure *procedure, const ringlet_call *call) {
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        ringlet_tensor own = buffer_tensor(&procedure->arguments[index], call, call->phase);
        read_planned_frames(context, index, context->now.step, &own);
    }
}

void feed_step(ringlet_context *context) {
    if (context->plan.arguments) feed(context, &context->entry->single, &context->single);
}

static void take_fed_step(ringlet_context *context) {
    feed_step(context);
    take_step(context, context->plan.arguments, context->plan.first_step);
}

void take_remaining_steps(ringlet_context *context) {
    while (steps_left(context)) take_fed_step(context);
}

static void take_batches(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    if (!entry->batch.steps || steps_left(context) < entry->batch.steps) return;
    move_to_batch(context);
    while (steps_left(context) >= entry->batch.steps) {
        feed(context, &entry->batch, &context->batch);
        take_batch(context, context->plan.arguments, context->plan.first_step);
    }
    move_from_batch(context);
}

static void set_controls(ringlet_context *context) {
    EACH_ARGUMENT (context->entry, index, RINGLET_CONTROL) {
        const ringlet_tensor *given = context->plan.arguments[index];
        if (!given) continue;
        ringlet_tensor value = own_tensor(context, index, 0);
        copy_tensor(&value, given);
        note_sizes(context->entry, index, given, context->single.memory);
        context->filled[index] = true;
        note_new_controls(context);
    }
}

void begin_push(ringlet_context *context) {
    if (context->plan.arguments) set_controls(context);
    while (steps_left(context) && !is_steady(context)) take_fed_step(context);
    take_batches(context);
}

/* Takes the next step provisionally, if that settles frames which have not been handed out. */
static void give_early_frames(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    const push_plan *plan = &context->plan;
    bool has_news = false;
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) {
        if (argument_at(context, index)->time_axis < 0) continue;
        int64_t given_before = plan->end_step == plan->first_step ? context->filled[index] : 0;
        has_news |= early_frames(context, index) > given_before;
    }
    if (has_news) {
        feed_step(context);
        take_provisional_step(context);
    }
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) {
        if (argument_at(context, index)->time_axis >= 0) context->filled[index] = early_frames(context, index);
    }
}

void end_push(ringlet_context *context) {
    const push_plan *plan = &context->plan;
    if (!plan->arguments) return;
    if (context->entry->settling) give_early_frames(context);
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        int64_t used = (plan->end_step - plan->first_step) * frames_per_step(context->entry, index);
        int64_t used_waiting = least(used, context->filled[index]);
        int64_t used_given = used - used_waiting;
        int64_t given = frames_given(context, plan->arguments, index);
        drop_waiting(context, index, used_waiting);
        add_waiting(context, index, plan->arguments[index], used_given, given - used_given);
    }
    context->shows = SHOWS_NOTHING;
    context->is_ready = false;
}

static void run_flush(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    context->single.length = context->plan.length;
    take_remaining_steps(context);
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) drop_waiting(context, index, context->filled[index]);
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) {
        const ringlet_tensor *output = context->plan.arguments[index];
        ringlet_tensor value = own_tensor(context, index, 0);
        context->filled[index] = 0;
        if (output && argument_at(context, index)->time_axis < 0) copy_tensor(output, &value);
    }
    context->now.is_flushed = true;
    context->shows = SHOWS_NOTHING;
    context->is_ready = false;
}

void run_plan(ringlet_context *context) {
    if (is_flush(context)) {
        run_flush(context);
        return;
    }
    begin_push(context);
    take_remaining_steps(context);
    end_push(context);
}

/* The public calls */

typedef ringlet_status (*planner)(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error);

static ringlet_status advance(ringlet_context *context, planner plan, ringlet_tensor *const *arguments,
                              ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    status = plan(context, arguments, error);
    if (!status) status = check_outputs(context, error);
    if (status) return leave(context, status);
    cut_outputs(context);
    run_plan(context);
    return leave(context, finish_steps(context, error));
}

static ringlet_status measure(ringlet_context *context, planner plan, ringlet_tensor *const *arguments,
                              ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    status = plan(context, arguments, error);
    if (status) return leave(context, status);
    EACH_ARGUMENT (context->entry, index, RINGLET_OUTPUT) {
        if (arguments[index]) *arguments[index] = planned_output(context, index, arguments[index]->data);
    }
    return leave(context, RINGLET_OK);
}

ringlet_status ringlet_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    return advance(context, plan_push, arguments, error);
}

ringlet_status ringlet_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    return advance(context, plan_flush, arguments, error);
}

ringlet_status ringlet_measure_push(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    return measure(context, outline_push, arguments, error);
}

ringlet_status ringlet_measure_flush(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    return measure(context, outline_flush, arguments, error);
}
