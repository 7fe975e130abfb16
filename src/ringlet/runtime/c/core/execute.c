/* Runs a plain call, or one step of a stream. */
#include "checks.h"
#include "context.h"
#include "stream.h"

static ringlet_status execute_plain(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    const ringlet_signature *signature = &context->entry->signature;
    for (int32_t index = 0; index < signature->argument_count; index++) {
        const ringlet_argument *argument = &signature->arguments[index];
        const ringlet_tensor *tensor = arguments ? arguments[index] : NULL;
        ringlet_tensor roomy;
        if (tensor && argument->varying_axis >= 0) { /* it may still have the size that the last call gave it */
            roomy = *tensor;
            roomy.shape[argument->varying_axis] = argument->shape[argument->varying_axis];
            tensor = &roomy;
        }
        ringlet_status status = check_tensor(argument, tensor, error);
        if (status) return status;
        status = check_dense(argument->name, tensor, error);
        if (status) return status;
        context->pointers[index] = arguments[index]->data;
    }
    context->single.fault = 0;
    run_code(context, &context->entry->single, &context->single);
    if (context->single.fault) return report_fault(context, context->single.fault, error);
    for (int32_t index = 0; index < signature->argument_count; index++) {
        int32_t axis = signature->arguments[index].varying_axis;
        if (axis < 0) continue;
        const char *count = context->single.memory + context->entry->single.arguments[index].offset;
        memcpy(&arguments[index]->shape[axis], count, sizeof(int64_t));
    }
    return RINGLET_OK;
}

ringlet_status ringlet_execute(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_kind kind = context ? (ringlet_kind)context->entry->signature.kind : RINGLET_PLAIN;
    ringlet_status status = enter(context, kind, error);
    if (status) return status;
    if (kind == RINGLET_PLAIN) return leave(context, execute_plain(context, arguments, error));
    return leave(context, execute_stream(context, arguments, error));
}
