/* A saved stream: a header, the counts of frames waiting, the inputs, the backlog, and the remembered tensors. */
#include "checksum.h"
#include "entries.h"
#include "states.h"
#include "steps.h"
#include "tensors.h"

#define SAVED_VERSION 1

static const char MAGIC[8] = {'\x89', 'R', 'L', 'S', 'T', 'A', 'T', 'E'};

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* of everything after this field */
    char identity[40];
    progress now;
} saved_header;

typedef struct {
    size_t filled, inputs, backlog, remembered, end;
    size_t step_bytes; /* of the inputs and controls of one step */
} offsets;

static bool is_given(const ringlet_entry *entry, int32_t argument) {
    int32_t role = entry->signature.arguments[argument].role;
    return role == RINGLET_INPUT || role == RINGLET_CONTROL;
}

static offsets offsets_in(const ringlet_entry *entry) {
    offsets at = {.filled = sizeof(saved_header)};
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        if (!is_given(entry, index)) continue;
        const ringlet_argument *argument = &entry->signature.arguments[index];
        ringlet_tensor hop = ringlet_dense(argument, NULL, argument->time_axis < 0 ? 0 : frames_per_step(entry, index));
        at.step_bytes += ringlet_dense_bytes(&hop);
    }
    at.inputs = at.filled + (size_t)entry->signature.argument_count * sizeof(int64_t);
    at.backlog = at.inputs + at.step_bytes;
    at.remembered = at.backlog + (size_t)greatest(backlog_steps(entry) - 1, 0) * at.step_bytes;
    at.end = at.remembered + remembered_bytes(entry);
    return at;
}

/* The inputs and controls of a step, to or from dense bytes. With `filled`, only what it counts is copied. */
static void transfer_step(const ringlet_entry *entry, char *inputs, char *controls, const int64_t *filled, char *bytes,
                          bool is_packing) {
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        if (!is_given(entry, index)) continue;
        int32_t axis = entry->signature.arguments[index].time_axis;
        ringlet_tensor own = input_in(entry, index, axis < 0 ? controls : inputs);
        ringlet_tensor packed = own;
        make_dense(&packed, bytes);
        bytes += ringlet_dense_bytes(&packed);
        if (filled && axis >= 0) own.shape[axis] = packed.shape[axis] = filled[index];
        if (!filled || filled[index]) copy_tensor(is_packing ? &packed : &own, is_packing ? &own : &packed);
    }
}

/* The waiting frames, the controls, and the backlog until the stream has started. */
static void transfer_inputs(ringlet_context *context, char *saved, offsets at, bool is_packing) {
    const ringlet_entry *entry = context->entry;
    transfer_step(entry, context->pending, context->single.memory, context->filled, saved + at.inputs, is_packing);
    for (int64_t step = 0; context->now.step < backlog_steps(entry) && step < context->now.step; step++) {
        char *own = context->backlog + step * entry->single.input_bytes;
        transfer_step(entry, own, own, NULL, saved + at.backlog + (size_t)step * at.step_bytes, is_packing);
    }
}

static uint32_t checksum_of(const char *bytes, size_t size) {
    return checksum(bytes + offsetof(saved_header, identity), size - offsetof(saved_header, identity));
}

size_t ringlet_saved_size(const ringlet_context *context) {
    return context && context->entry->signature.kind == RINGLET_STREAMING ? offsets_in(context->entry).end : 0;
}

ringlet_status ringlet_save(ringlet_context *context, void *bytes, size_t size, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    offsets at = offsets_in(context->entry);
    if (!bytes || size < at.end)
        return leave(context, fail(error, RINGLET_BAD_ARGUMENT, "saving this stream takes %zu bytes", at.end));
    if (context->has_failed)
        return leave(context, fail(error, RINGLET_BAD_ORDER, "the stream has failed; reset or restore it"));
    if (!bring_home(context)) return leave(context, report_fault(context, RINGLET_FAULT_DEVICE, error));
    char *saved = bytes;
    saved_header header = {.version = SAVED_VERSION, .now = context->now};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    memcpy(header.identity, context->entry->identity, sizeof header.identity);
    memcpy(saved, &header, sizeof header);
    memcpy(saved + at.filled, context->filled, at.inputs - at.filled);
    memset(saved + at.inputs, 0,
           at.remembered - at.inputs); /* old frames are no business of whoever gets these bytes */
    transfer_inputs(context, saved, at, true);
    pack_remembered(context, saved + at.remembered);
    header.checksum = checksum_of(saved, at.end);
    memcpy(saved, &header, sizeof header);
    return leave(context, RINGLET_OK);
}

/* Whether a stream can have got to this point. */
static bool is_reachable(const ringlet_entry *entry, progress now, const char *counts) {
    bool has_room = now.is_flushed;
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        int32_t role = entry->signature.arguments[index].role;
        int64_t most = 0;
        if (role == RINGLET_INPUT) most = frames_per_step(entry, index);
        if (role == RINGLET_CONTROL) most = 1;
        int64_t filled;
        memcpy(&filled, counts + (size_t)index * sizeof filled, sizeof filled);
        if (filled < 0 || filled > most) return false;
        has_room |= role == RINGLET_INPUT && filled < most;
    }
    bool may_be_cold = is_late(entry) && now.step < greatest(backlog_steps(entry), 1);
    return has_room && (now.is_warm || may_be_cold) && now.step >= 0 &&
           (now.is_flushed || now.step <= LONGEST_SIGNAL / entry->hop) &&
           now.step < RINGLET_UNKNOWN_LENGTH / entry->hop && (uint64_t)(now.is_warm | now.is_flushed) <= 1;
}

static ringlet_status check_saved(const ringlet_entry *entry, const char *saved, size_t size, saved_header *header,
                                  ringlet_error *error) {
    if (saved && size >= sizeof *header) memcpy(header, saved, sizeof *header);
    if (memcmp(header->magic, MAGIC, sizeof MAGIC))
        return fail(error, RINGLET_BAD_ARGUMENT, "these bytes are not a saved stream; pass what `save` gave");
    if (header->version > SAVED_VERSION)
        return fail(error, RINGLET_BAD_ARGUMENT, "the stream was saved by a newer Ringlet; use that version");
    offsets at = offsets_in(entry);
    bool is_same = !memcmp(header->identity, entry->identity, sizeof header->identity);
    bool is_sound = header->version && (!is_same || size == at.end) && checksum_of(saved, size) == header->checksum;
    if (is_sound && !is_same)
        return fail(error, RINGLET_BAD_ARGUMENT, "the stream was saved from another program; restore it into that one");
    if (is_sound && is_reachable(entry, header->now, saved + at.filled)) return RINGLET_OK;
    return fail(error, RINGLET_BAD_ARGUMENT, "the saved stream is cut short or damaged; pass all that `save` gave");
}

ringlet_status ringlet_restore(ringlet_context *context, const void *bytes, size_t size, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    const char *saved = bytes;
    saved_header header = {0};
    status = check_saved(context->entry, saved, size, &header, error);
    if (status) return leave(context, status);
    offsets at = offsets_in(context->entry);
    rewind_stream(context);
    context->now = header.now;
    memcpy(context->filled, saved + at.filled, at.inputs - at.filled);
    transfer_inputs(context, (char *)saved, at, false);
    unpack_remembered(context, saved + at.remembered);
    set_states_aside(context);
    return leave(context, RINGLET_OK);
}
