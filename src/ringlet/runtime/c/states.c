/* Copies what a stream remembers: between procedures, to and from bytes, and as the model's own states. */
#include "internal.h"

size_t kept_bytes(const ringlet_entry *entry) {
    size_t total = 0;
    for (int64_t index = 0; index < entry->kept_count; index++) {
        const ringlet_buffer *kept = &entry->single.kept[index];
        size_t bytes = type_bytes(kept->type);
        for (int32_t axis = 0; axis < kept->rank; axis++) bytes *= (size_t)kept->shape[axis];
        total += bytes;
    }
    return total;
}

/* Packed tensors are dense and in their logical order of axes, so they do not depend on the target. */
static void transfer_kept(const ringlet_context *context, char *bytes, bool is_packing) {
    for (int64_t index = 0; index < context->entry->kept_count; index++) {
        ringlet_tensor own =
            buffer_tensor(&context->entry->single.kept[index], &context->single, context->single.phase);
        ringlet_tensor packed = own;
        make_dense(&packed, bytes);
        copy_tensor(is_packing ? &packed : &own, is_packing ? &own : &packed);
        bytes += ringlet_dense_bytes(&packed);
    }
}

void pack_kept(ringlet_context *context, char *bytes) {
    gather(context, true);
    transfer_kept(context, bytes, true);
}

void unpack_kept(ringlet_context *context, const char *bytes) {
    context->single.phase = 0;
    transfer_kept(context, (char *)bytes, false);
}

static void move_buffer(const ringlet_buffer *to, const ringlet_call *to_call, const ringlet_buffer *from,
                        const ringlet_call *from_call) {
    ringlet_tensor target = buffer_tensor(to, to_call, 0), source = buffer_tensor(from, from_call, from_call->phase);
    copy_tensor(&target, &source);
}

void move_kept(const ringlet_entry *entry, const ringlet_procedure *to, ringlet_call *to_call,
               const ringlet_procedure *from, const ringlet_call *from_call) {
    to_call->phase = 0;
    for (int64_t index = 0; index < entry->kept_count; index++)
        move_buffer(&to->kept[index], to_call, &from->kept[index], from_call);
    EACH_ARGUMENT (entry, index, RINGLET_CONTROL) {
        move_buffer(&to->arguments[index], to_call, &from->arguments[index], from_call);
    }
}

static void transfer_piece(ringlet_context *context, const ringlet_piece *piece, char *dense, bool is_writing) {
    const ringlet_buffer *buffer = &context->entry->single.kept[piece->kept];
    ringlet_tensor history = buffer_tensor(buffer, &context->single, context->single.phase);
    int64_t older = history.shape[0] - piece->history, item = (int64_t)type_bytes(history.type);
    ringlet_tensor own = frames_of(history, 0, older, piece->history), part = own;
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
    gather(context, true);
    for (int64_t index = 0; index < context->entry->piece_count; index++)
        if (context->entry->pieces[index].argument == argument)
            transfer_piece(context, &context->entry->pieces[index], dense, is_writing);
}

void write_state(ringlet_context *context, int32_t argument, const char *dense) {
    transfer_state(context, argument, (char *)dense, true);
}

/* All states, one after another. Gives their size, and without `dense` does nothing else. */
size_t transfer_states(ringlet_context *context, char *dense, bool is_writing) {
    size_t size = 0;
    EACH_ARGUMENT (context->entry, index, RINGLET_STATE) {
        ringlet_tensor state = ringlet_dense(&context->entry->signature.arguments[index], NULL, 0);
        if (dense) transfer_state(context, index, dense + size, is_writing);
        size += ringlet_dense_bytes(&state);
    }
    return size;
}

int32_t find_state(const ringlet_entry *entry, const char *name, const ringlet_tensor *value, ringlet_error *error) {
    int32_t index = ringlet_argument_index(&entry->signature, name);
    if (index < 0 || entry->signature.arguments[index].role != RINGLET_STATE) {
        fail(error, RINGLET_BAD_ARGUMENT, "the stream has no state '%s'; its signature lists them", name ? name : "");
        return -1;
    }
    return check_tensor(&entry->signature.arguments[index], value, error) ? -1 : index;
}

static ringlet_status access_state(ringlet_context *context, const char *name, const ringlet_tensor *value,
                                   bool is_writing, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    int32_t index = find_state(context->entry, name, value, error);
    if (index < 0) return leave(context, RINGLET_BAD_ARGUMENT);
    if ((status = check_dense(name, value, error))) return leave(context, status);
    if (is_writing && (!context->now.is_warm || context->now.step < backlog_steps(context->entry)))
        return leave(context, fail(error, RINGLET_BAD_ORDER,
                                   "this stream has not started; give '%s' as an initial state", name));
    if (!gather(context, true)) return leave(context, report_fault(context, RINGLET_FAULT_DEVICE, error));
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
