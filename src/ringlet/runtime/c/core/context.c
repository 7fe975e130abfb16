#include "context.h"

static bool gather(ringlet_context *context, bool is_needed) {
    if (!context->hooks || context->hooks->gather(context, is_needed)) return true;
    context->single.fault = RINGLET_FAULT_DEVICE;
    return false;
}

bool bring_home(ringlet_context *context) { return gather(context, true); }

bool abandon_device_copies(ringlet_context *context) { return gather(context, false); }

static const char *data_fault_text(int32_t fault) {
    if (fault == RINGLET_FAULT_INDEX) return "an index is out of range";
    if (fault == RINGLET_FAULT_ROUTINE) return "a C function returned an error";
    if (fault == RINGLET_FAULT_ENDLESS) return "a loop has not ended after 2147483647 iterations, which is the limit";
    return "an integer is divided by zero";
}

ringlet_status report_fault(const ringlet_context *context, int32_t fault, ringlet_error *error) {
    if (fault == RINGLET_FAULT_DEVICE) /* only a hook gives this fault */
        return fail(error, RINGLET_DEVICE_FAILED, "%s", context->hooks->device_failure(context));
    if (fault == RINGLET_FAULT_STOPPED) return fail(error, RINGLET_STOPPED, "the caller stopped the run");
    if (fault == RINGLET_FAULT_HIDDEN_ROW)
        return fail(error, RINGLET_BAD_DATA,
                    "a padding mask hides all that a frame attends to, so the model would average over frames still to "
                    "come; leave the padding out of the stream");
    if (fault == RINGLET_FAULT_LOOP_SIZE)
        return fail(error, RINGLET_BAD_SIZE,
                    "a loop's results are past their capacity, or sizes in it do not fit together; check the inputs, "
                    "or compile with a larger `capacity` (--capacity)");
    return fail(error, RINGLET_BAD_DATA, "%s; check the values of the inputs", data_fault_text(fault));
}

ringlet_status check_run(const ringlet_context *context, int32_t fault, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    for (int64_t number = 0; fault < RINGLET_FAULT_DEVICE && number < entry->condition_count; number++) {
        const ringlet_condition *condition = &entry->conditions[number];
        if (!context->single.memory[condition->offset]) return fail(error, RINGLET_BAD_SIZE, "%s", condition->message);
    }
    return fault ? report_fault(context, fault, error) : RINGLET_OK;
}
