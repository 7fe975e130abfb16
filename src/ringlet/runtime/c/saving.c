/* A saved stream: a header, the counts of frames waiting, the inputs, the backlog, and the kept tensors. */
#include <string.h>

#include "internal.h"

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
    size_t filled, inputs, backlog, kept, end;
} offsets;

static offsets offsets_in(const ringlet_entry *entry) {
    offsets at = {.filled = sizeof(saved_header)};
    at.inputs = at.filled + (size_t)entry->signature.argument_count * sizeof(int64_t);
    at.backlog = at.inputs + (size_t)entry->single.input_bytes;
    at.kept = at.backlog + (size_t)(backlog_steps(entry) * entry->single.input_bytes);
    at.end = at.kept + kept_bytes(entry);
    return at;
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
    if (!gather(context, true)) return leave(context, report_fault(context, RINGLET_FAULT_DEVICE, error));
    char *saved = bytes;
    saved_header header = {.version = SAVED_VERSION, .now = context->now};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    memcpy(header.identity, context->entry->identity, sizeof header.identity);
    memcpy(saved, &header, sizeof header);
    memcpy(saved + at.filled, context->filled, at.inputs - at.filled);
    memcpy(saved + at.inputs, context->single.memory, at.backlog - at.inputs);
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) { /* old frames would make equal streams save differently */
        ringlet_tensor hop = input_in(context->entry, index, saved + at.inputs);
        clear_tensor(&hop);
    }
    copy_pending(context, saved + at.inputs);
    if (context->backlog) memcpy(saved + at.backlog, context->backlog, at.kept - at.backlog);
    pack_kept(context, saved + at.kept);
    header.checksum = checksum_of(saved, at.end);
    memcpy(saved, &header, sizeof header);
    return leave(context, RINGLET_OK);
}

/* Whether a stream can have got to this point. */
static bool is_reachable(const ringlet_entry *entry, progress now, const char *counts) {
    bool has_room = now.is_flushed;
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        int32_t role = entry->signature.arguments[index].role;
        int64_t filled, most = role == RINGLET_INPUT ? frames_per_step(entry, index) : role == RINGLET_CONTROL;
        memcpy(&filled, counts + (size_t)index * sizeof filled, sizeof filled);
        if (filled < 0 || filled > most) return false;
        has_room |= role == RINGLET_INPUT && filled < most;
    }
    return has_room && now.step >= 0 && (now.is_flushed || now.step <= LONGEST_SIGNAL / entry->hop) &&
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
    if ((status = check_saved(context->entry, saved, size, &header, error))) return leave(context, status);
    offsets at = offsets_in(context->entry);
    rewind_stream(context);
    context->now = header.now;
    memcpy(context->filled, saved + at.filled, at.inputs - at.filled);
    memcpy(context->single.memory, saved + at.inputs, at.backlog - at.inputs);
    memcpy(context->pending, saved + at.inputs, at.backlog - at.inputs);
    if (context->backlog) memcpy(context->backlog, saved + at.backlog, at.kept - at.backlog);
    unpack_kept(context, saved + at.kept);
    transfer_states(context, context->set_aside, false);
    return leave(context, RINGLET_OK);
}
