#include "dry_run.h"

#include "copies.h"
#include "entries.h"
#include "extents.h"
#include "steps.h"
#include "waiting.h"

static void copy_remembered(const ringlet_context *context, const ringlet_call *call) {
    const ringlet_entry *entry = context->entry;
    for (int64_t index = 0; index < entry->remembered_count; index++) {
        if (entry->dry_run.remembered[index].rank < 0) continue;
        ringlet_tensor copy = buffer_tensor(&entry->dry_run.remembered[index], call, 0);
        ringlet_tensor own = buffer_tensor(&entry->single.remembered[index], &context->single, context->single.phase);
        copy_tensor(&copy, &own);
    }
}

/* The value that the plan's steps will see. */
static ringlet_tensor planned_control(const ringlet_context *context, int32_t index) {
    if (context->plan.arguments && !is_flush(context) && context->plan.arguments[index])
        return *context->plan.arguments[index];
    ringlet_tensor value = own_tensor(context, index, 0);
    cut_to_counts(context->entry, index, &value, context->single.memory);
    return value;
}

static void copy_controls(const ringlet_context *context, const ringlet_call *call) {
    const ringlet_entry *entry = context->entry;
    EACH_ARGUMENT (entry, index, RINGLET_CONTROL) {
        ringlet_tensor value = planned_control(context, index);
        EACH_EXTENT (entry, extent) {
            if (extent->argument == index)
                memcpy(call->memory + extent->dry_run_offset, &value.shape[extent->axis], sizeof(int64_t));
        }
        if (entry->dry_run.arguments[index].rank < 0) continue;
        ringlet_tensor copy = buffer_tensor(&entry->dry_run.arguments[index], call, 0);
        copy_tensor(&copy, &value);
    }
}

static void copy_inputs(const ringlet_context *context, const ringlet_call *call, int64_t step) {
    const ringlet_entry *entry = context->entry;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        if (entry->dry_run.arguments[index].rank < 0) continue;
        ringlet_tensor copy = buffer_tensor(&entry->dry_run.arguments[index], call, call->phase);
        if (context->plan.arguments) {
            read_planned_frames(context, index, step, &copy);
        } else {
            ringlet_tensor in_place = own_tensor(context, index, context->single.phase);
            copy_tensor(&copy, &in_place);
        }
    }
}

static ringlet_status check_step_dry(const ringlet_entry *entry, const ringlet_call *call, ringlet_error *error) {
    for (int64_t number = 0; number < entry->condition_count; number++) {
        const ringlet_condition *condition = &entry->conditions[number];
        if (!call->memory[condition->dry_run_offset]) return fail(error, RINGLET_BAD_SIZE, "%s", condition->message);
    }
    if (call->fault != RINGLET_FAULT_INDEX) return RINGLET_OK;
    return fail(error, RINGLET_BAD_DATA,
                "an index is out of range: a cache is full, or a position lies past a table. The stream is as it was; "
                "reset it, or give positions that fit");
}

ringlet_status run_dry(ringlet_context *context, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    const push_plan *plan = &context->plan;
    bool has_started = context->now.is_warm && context->now.step >= backlog_steps(entry);
    if (!entry->dry_run.steps || plan->end_step == plan->first_step || !has_started) return RINGLET_OK;
    ringlet_call call = {.memory = context->dry_run_memory, .weights = context->single.weights};
    call.length = is_flush(context) ? plan->length : RINGLET_UNKNOWN_LENGTH;
    copy_remembered(context, &call);
    copy_controls(context, &call);
    ringlet_status status = RINGLET_OK;
    float_mode mode = enter_float_mode();
    for (int64_t step = plan->first_step; !status && !call.fault && step < plan->end_step; step++) {
        copy_inputs(context, &call, step);
        set_step(entry, &call, step);
        entry->dry_run.run(&call);
        call.phase++;
        status = check_step_dry(entry, &call, error);
    }
    set_float_mode(mode);
    return status;
}
