/* Runs a plain call, or one step of a stream. */
#include "checks.h"
#include "context.h"
#include "copies.h"
#include "entries.h"
#include "extents.h"
#include "stream.h"

/* An output with a `varying_axis` has room for its capacity, whatever size the last call gave it. */
static ringlet_tensor room_of(const ringlet_argument *argument, ringlet_tensor tensor) {
    if (argument->varying_axis >= 0) tensor.shape[argument->varying_axis] = argument->shape[argument->varying_axis];
    return tensor;
}

static bool fills_capacity(const ringlet_argument *argument, const ringlet_tensor *tensor) {
    return !memcmp(tensor->shape, argument->shape, (size_t)argument->rank * sizeof *tensor->shape);
}

static bool is_staged(const ringlet_context *context, int32_t index) {
    return context->staging && context->staging[index] && context->pointers[index] == context->staging[index];
}

/* Code may touch all of an argument's capacity, so a smaller array is stood in for by the context's own. */
static ringlet_status point_to_argument(ringlet_context *context, int32_t index, const ringlet_tensor *given,
                                        ringlet_error *error) {
    const ringlet_argument *argument = argument_at(context, index);
    if (!given) return check_tensor(argument, NULL, error);
    ringlet_tensor tensor = room_of(argument, *given);
    ringlet_status status = check_sized(context->entry, index, &tensor, error);
    if (status) return status;
    void *staging = context->staging ? context->staging[index] : NULL;
    status = check_dense(argument->name, &tensor, staging ? NULL : error);
    bool is_usable = !status && fills_capacity(argument, &tensor);
    context->pointers[index] = is_usable ? tensor.data : staging;
    return staging ? RINGLET_OK : status;
}

static void stage_inputs(ringlet_context *context, ringlet_tensor *const *arguments) {
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        note_sizes(context->entry, index, arguments[index], context->single.memory);
        if (!is_staged(context, index)) continue;
        ringlet_tensor own = ringlet_dense(argument_at(context, index), context->staging[index], 0);
        copy_tensor(&own, arguments[index]);
    }
}

static ringlet_status check_room(const ringlet_context *context, ringlet_tensor *const *arguments,
                                 ringlet_error *error) {
    EACH_EXTENT (context->entry, extent) {
        int64_t room = arguments[extent->argument]->shape[extent->axis];
        int64_t needed = read_count(context->entry, extent, context->single.memory);
        if (!is_staged(context, extent->argument) || room >= needed) continue;
        return fail(error, RINGLET_BAD_ARGUMENT, "'%s' has room for %lld along axis %d, and needs %lld",
                    argument_at(context, extent->argument)->name, (long long)room, (int)extent->axis,
                    (long long)needed);
    }
    return RINGLET_OK;
}

static void deliver_outputs(const ringlet_context *context, ringlet_tensor *const *arguments) {
    EACH_ARGUMENT (context->entry, index, RINGLET_OUTPUT) {
        cut_to_counts(context->entry, index, arguments[index], context->single.memory);
        if (!is_staged(context, index)) continue;
        ringlet_tensor own = ringlet_dense(argument_at(context, index), context->staging[index], 0);
        cut_to_counts(context->entry, index, &own, context->single.memory);
        copy_tensor(arguments[index], &own);
    }
}

static ringlet_status run_call(ringlet_context *context, ringlet_error *error) {
    ringlet_call *call = &context->single;
    call->fault = 0;
    presume_conditions(context->entry, call->memory);
    run_code(context, &context->entry->single, call);
    return check_run(context, call->fault, error);
}

static ringlet_status execute_plain(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    ringlet_status status = RINGLET_OK;
    for (int32_t index = 0; !status && index < entry->signature.argument_count; index++)
        status = point_to_argument(context, index, arguments ? arguments[index] : NULL, error);
    if (!status) status = check_agreement(entry, arguments, NULL, NULL, error);
    if (status) return status;
    stage_inputs(context, arguments);
    status = run_call(context, error);
    if (!status) status = check_room(context, arguments, error);
    if (!status) deliver_outputs(context, arguments);
    return status;
}

ringlet_status ringlet_execute(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_kind kind = context ? (ringlet_kind)context->entry->signature.kind : RINGLET_PLAIN;
    ringlet_status status = enter(context, kind, error);
    if (status) return status;
    if (kind == RINGLET_PLAIN) return leave(context, execute_plain(context, arguments, error));
    return leave(context, execute_stream(context, arguments, error));
}
