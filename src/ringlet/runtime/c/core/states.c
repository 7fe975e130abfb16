#include "states.h"

#include "checks.h"
#include "copies.h"
#include "entries.h"
#include "extents.h"
#include "growing.h"

static ringlet_tensor remembered_in(const ringlet_context *context, const ringlet_procedure *procedure,
                                    const ringlet_call *call, int64_t index) {
    ringlet_tensor history = buffer_tensor(&procedure->remembered[index], call, call->phase);
    return reached_part(context->entry, index, history, context->now.step);
}

/* Packed tensors are dense and in their logical order of axes, so they do not depend on the target. */
static void transfer_remembered(const ringlet_context *context, char *bytes, bool is_packing) {
    for (int64_t index = 0; index < context->entry->remembered_count; index++) {
        ringlet_tensor own = remembered_in(context, &context->entry->single, &context->single, index);
        ringlet_tensor packed = own;
        make_dense(&packed, bytes);
        copy_tensor(is_packing ? &packed : &own, is_packing ? &own : &packed);
        bytes += ringlet_dense_bytes(&packed);
    }
}

void pack_remembered(ringlet_context *context, char *bytes) {
    bring_home(context);
    transfer_remembered(context, bytes, true);
}

void unpack_remembered(ringlet_context *context, const char *bytes) {
    context->single.phase = 0;
    transfer_remembered(context, (char *)bytes, false);
}

static void move_remembered(const ringlet_context *context, const ringlet_procedure *to, ringlet_call *to_call,
                            const ringlet_procedure *from, const ringlet_call *from_call) {
    to_call->phase = 0;
    for (int64_t index = 0; index < context->entry->remembered_count; index++) {
        ringlet_tensor target = remembered_in(context, to, to_call, index);
        ringlet_tensor source = remembered_in(context, from, from_call, index);
        copy_tensor(&target, &source);
    }
}

void move_to_batch(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    move_remembered(context, &entry->batch, &context->batch, &entry->single, &context->single);
    if (context->batch.has_same_controls) return;
    EACH_ARGUMENT (entry, index, RINGLET_CONTROL) {
        ringlet_tensor target = buffer_tensor(&entry->batch.arguments[index], &context->batch, 0);
        ringlet_tensor source = own_tensor(context, index, 0);
        cut_to_counts(entry, index, &source, context->single.memory);
        copy_tensor(&target, &source);
    }
    EACH_EXTENT (entry, extent) {
        if (is_given(entry, extent->argument))
            memcpy(context->batch.memory + extent->batch_offset, context->single.memory + extent->offset,
                   sizeof(int64_t));
    }
}

void move_from_batch(ringlet_context *context) {
    move_remembered(context, &context->entry->single, &context->single, &context->entry->batch, &context->batch);
}

static size_t packed_bytes(const ringlet_entry *entry, int32_t state) {
    ringlet_tensor dense = ringlet_dense(&entry->signature.arguments[state], NULL, 0);
    return has_extents(entry, state) ? 0 : ringlet_dense_bytes(&dense);
}

size_t state_offset(const ringlet_entry *entry, int32_t argument) {
    size_t offset = 0;
    EACH_ARGUMENT (entry, index, RINGLET_STATE) {
        if (index < argument) offset += packed_bytes(entry, index);
    }
    return offset;
}

int32_t find_state(const ringlet_entry *entry, const char *name, const ringlet_tensor *value, ringlet_error *error) {
    int32_t index = state_named(entry, name, error);
    return index < 0 || check_sized(entry, index, value, error) ? -1 : index;
}

static void transfer_piece(ringlet_context *context, const ringlet_piece *piece, char *dense, bool is_writing) {
    const ringlet_buffer *buffer = &context->entry->single.remembered[piece->remembered];
    ringlet_tensor history = buffer_tensor(buffer, &context->single, context->single.phase);
    int64_t older = history.shape[0] - piece->history;
    int64_t item = (int64_t)type_bytes(history.type);
    ringlet_tensor own = frames_of(history, 0, older, piece->history);
    ringlet_tensor part = own;
    part.data = dense + piece->offset * item;
    for (int32_t axis = 0; axis < part.rank; axis++) part.strides[axis] = piece->strides[axis] * item;
    copy_tensor(is_writing ? &own : &part, is_writing ? &part : &own);
    if (!is_writing) return;
    /* Frames that will still be history when the ring wraps have a twin at its start. */
    int64_t period = buffer->cycle * piece->frames;
    int64_t first_twin = greatest(0, period - context->single.phase % buffer->cycle * piece->frames - older);
    ringlet_tensor late = frames_of(own, 0, first_twin, piece->history - first_twin);
    ringlet_tensor twins = frames_of(late, 0, -period, late.shape[0]);
    copy_tensor(&twins, &late);
}

static void transfer_state(ringlet_context *context, int32_t argument, char *dense, bool is_writing) {
    bring_home(context);
    for (int64_t index = 0; index < context->entry->piece_count; index++)
        if (context->entry->pieces[index].argument == argument)
            transfer_piece(context, &context->entry->pieces[index], dense, is_writing);
}

void write_state(ringlet_context *context, int32_t argument, const char *dense) {
    transfer_state(context, argument, (char *)dense, true);
}

static void transfer_set_aside(ringlet_context *context, bool is_writing) {
    char *dense = context->set_aside;
    if (!dense) return;
    EACH_ARGUMENT (context->entry, index, RINGLET_STATE) {
        transfer_state(context, index, dense, is_writing);
        dense += packed_bytes(context->entry, index);
    }
}

void set_states_aside(ringlet_context *context) { transfer_set_aside(context, false); }

void put_states_back(ringlet_context *context) { transfer_set_aside(context, true); }

static ringlet_status access_state(ringlet_context *context, const char *name, const ringlet_tensor *value,
                                   bool is_writing, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    int32_t index = find_state(context->entry, name, value, error);
    if (index < 0) return leave(context, RINGLET_BAD_ARGUMENT);
    status = check_dense(name, value, error);
    if (status) return leave(context, status);
    if (is_writing && (!context->now.is_warm || context->now.step < backlog_steps(context->entry)))
        return leave(context, fail(error, RINGLET_BAD_ORDER,
                                   "this stream has not started; give '%s' as an initial state", name));
    if (!bring_home(context)) return leave(context, report_fault(context, RINGLET_FAULT_DEVICE, error));
    if (has_extents(context->entry, index))
        return leave(context, transfer_growing(context, index, value, is_writing, error));
    transfer_state(context, index, value->data, is_writing);
    return leave(context, RINGLET_OK);
}

ringlet_status ringlet_get_state(ringlet_context *context, const char *name, const ringlet_tensor *value,
                                 ringlet_error *error) {
    return access_state(context, name, value, false, error);
}

ringlet_status ringlet_set_state(ringlet_context *context, const char *name, const ringlet_tensor *value,
                                 ringlet_error *error) {
    return access_state(context, name, value, true, error);
}
