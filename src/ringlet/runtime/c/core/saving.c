/* A saved stream: a header, the counts of frames waiting, the inputs, the backlog, the remembered tensors, and the
 * frames that wait beyond their input's first hop. */
#include "saving.h"

#include "checksum.h"
#include "copies.h"
#include "entries.h"
#include "extents.h"
#include "states.h"
#include "steps.h"
#include "waiting.h"

/* A stream is saved with the lowest version that can hold it. */
enum { PLAIN_VERSION = 1, AHEAD_VERSION = 2, NEWEST_VERSION = AHEAD_VERSION };

static const char MAGIC[8] = {'\x89', 'R', 'L', 'S', 'T', 'A', 'T', 'E'};

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* of everything after this field */
    char identity[40];
    progress now;
} saved_header;

typedef struct {
    size_t filled, inputs, backlog, remembered, ahead;
    size_t step_bytes; /* of the inputs and controls of one step */
} offsets;

/* A control's varying sizes precede its value, which is laid out for its capacity. */
static size_t sizes_bytes(const ringlet_entry *entry, int32_t argument) {
    size_t bytes = 0;
    EACH_EXTENT (entry, extent) {
        if (extent->argument == argument) bytes += sizeof(int64_t);
    }
    return bytes;
}

static offsets offsets_in(const ringlet_entry *entry, int64_t steps) {
    offsets at = {.filled = sizeof(saved_header)};
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        if (!is_given(entry, index)) continue;
        const ringlet_argument *argument = &entry->signature.arguments[index];
        ringlet_tensor hop = ringlet_dense(argument, NULL, argument->time_axis < 0 ? 0 : frames_per_step(entry, index));
        at.step_bytes += sizes_bytes(entry, index) + ringlet_dense_bytes(&hop);
    }
    at.inputs = at.filled + (size_t)entry->signature.argument_count * sizeof(int64_t);
    at.backlog = at.inputs + at.step_bytes;
    at.remembered = at.backlog + (size_t)greatest(backlog_steps(entry) - 1, 0) * at.step_bytes;
    at.ahead = at.remembered + remembered_bytes(entry, steps);
    return at;
}

size_t most_saved_bytes(const ringlet_entry *entry) { return offsets_in(entry, MOST_STEPS).ahead; }

/* `counts` are those of `filled`, and need not be aligned. */
static int64_t count_at(const void *counts, int32_t argument) {
    int64_t count;
    memcpy(&count, (const char *)counts + (size_t)argument * sizeof count, sizeof count);
    return count;
}

static int64_t frames_ahead(const ringlet_entry *entry, const void *counts, int32_t input) {
    return greatest(count_at(counts, input), frames_per_step(entry, input)) - frames_per_step(entry, input);
}

/* Gives SIZE_MAX for counts that no memory could hold. */
static size_t saved_bytes(const ringlet_entry *entry, int64_t steps, const void *counts) {
    size_t total = offsets_in(entry, steps).ahead;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        uint64_t frames = (uint64_t)frames_ahead(entry, counts, index);
        size_t frame = frame_bytes(entry, index);
        if (frame && frames > (SIZE_MAX - total) / frame) return SIZE_MAX;
        total += (size_t)frames * frame;
    }
    return total;
}

/* Describes the dense tensor that comes next in some bytes, and moves past it. */
static ringlet_tensor next_packed(const ringlet_entry *entry, int32_t argument, int64_t frames, char **bytes) {
    ringlet_tensor packed = ringlet_dense(&entry->signature.arguments[argument], *bytes, frames);
    *bytes += ringlet_dense_bytes(&packed);
    return packed;
}

static void transfer_sizes(const ringlet_entry *entry, int32_t argument, char *memory, char **bytes, bool is_packing) {
    EACH_EXTENT (entry, extent) {
        if (extent->argument != argument) continue;
        int64_t size = is_packing ? read_count(entry, extent, memory) : count_at(*bytes, 0);
        int64_t most = entry->signature.arguments[argument].shape[extent->axis];
        if (is_packing)
            memcpy(*bytes, &size, sizeof size);
        else /* the code trusts it, and a checksum can be forged */
            write_count(extent, memory, least(greatest(size, extent->least), most));
        *bytes += sizeof size;
    }
}

/* A control, or one hop of an input, in memory that is laid out like that of a single step. */
static void transfer_given(const ringlet_entry *entry, int32_t argument, char *memory, char **bytes, bool is_packing) {
    bool is_control = entry->signature.arguments[argument].role == RINGLET_CONTROL;
    transfer_sizes(entry, argument, memory, bytes, is_packing);
    ringlet_tensor packed = next_packed(entry, argument, is_control ? 0 : frames_per_step(entry, argument), bytes);
    ringlet_tensor own = input_in(entry, argument, memory);
    cut_to_counts(entry, argument, &packed, memory);
    cut_to_counts(entry, argument, &own, memory);
    copy_tensor(is_packing ? &packed : &own, is_packing ? &own : &packed);
}

static void transfer_waiting(ringlet_context *context, int32_t input, const void *counts, char **first_hop,
                             char **ahead, bool is_packing) {
    const ringlet_entry *entry = context->entry;
    int64_t later_count = frames_ahead(entry, counts, input);
    int64_t first_count = count_at(counts, input) - later_count;
    ringlet_tensor first = next_packed(entry, input, frames_per_step(entry, input), first_hop);
    ringlet_tensor later = next_packed(entry, input, later_count, ahead);
    if (is_packing) {
        read_waiting(context, input, 0, first_count, &first, 0);
        read_waiting(context, input, first_count, later_count, &later, 0);
    } else {
        add_waiting(context, input, &first, 0, first_count);
        add_waiting(context, input, &later, 0, later_count);
    }
}

/* The waiting frames, the controls that are set, and the backlog until the stream has started. */
static void transfer_inputs(ringlet_context *context, char *saved, offsets at, bool is_packing) {
    const ringlet_entry *entry = context->entry;
    const char *counts = saved + at.filled;
    char *next = saved + at.inputs;
    char *ahead = saved + at.ahead;
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        int32_t role = entry->signature.arguments[index].role;
        if (role == RINGLET_INPUT) transfer_waiting(context, index, counts, &next, &ahead, is_packing);
        if (role == RINGLET_OUTPUT) context->filled[index] = count_at(counts, index);
        if (role != RINGLET_CONTROL) continue;
        context->filled[index] = count_at(counts, index);
        if (context->filled[index]) {
            transfer_given(entry, index, context->single.memory, &next, is_packing);
        } else {
            next += sizes_bytes(entry, index);
            next_packed(entry, index, 0, &next);
        }
    }
    for (int64_t step = 0; context->now.step < backlog_steps(entry) && step < context->now.step; step++) {
        char *memory = context->backlog + step * entry->single.input_bytes;
        for (int32_t index = 0; index < entry->signature.argument_count; index++)
            if (is_given(entry, index)) transfer_given(entry, index, memory, &next, is_packing);
    }
}

static uint32_t checksum_of(const char *bytes, size_t size) {
    return checksum(bytes + offsetof(saved_header, identity), size - offsetof(saved_header, identity));
}

size_t ringlet_saved_size(const ringlet_context *context) {
    if (!context || context->entry->signature.kind != RINGLET_STREAMING) return 0;
    return saved_bytes(context->entry, context->now.step, context->filled);
}

ringlet_status ringlet_save(ringlet_context *context, void *bytes, size_t size, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    offsets at = offsets_in(context->entry, context->now.step);
    size_t needed = saved_bytes(context->entry, context->now.step, context->filled);
    if (!bytes || size < needed)
        return leave(context, fail(error, RINGLET_BAD_ARGUMENT, "saving this stream takes %zu bytes", needed));
    if (context->has_failed)
        return leave(context, fail(error, RINGLET_BAD_ORDER, "the stream has failed; reset or restore it"));
    if (!bring_home(context)) return leave(context, report_fault(context, RINGLET_FAULT_DEVICE, error));
    char *saved = bytes;
    saved_header header = {.version = needed > at.ahead ? AHEAD_VERSION : PLAIN_VERSION, .now = context->now};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    memcpy(header.identity, context->entry->identity, sizeof header.identity);
    memcpy(saved, &header, sizeof header);
    memcpy(saved + at.filled, context->filled, at.inputs - at.filled);
    memset(saved + at.inputs, 0,
           at.remembered - at.inputs); /* old frames are no business of whoever gets these bytes */
    transfer_inputs(context, saved, at, true);
    pack_remembered(context, saved + at.remembered);
    header.checksum = checksum_of(saved, needed);
    memcpy(saved, &header, sizeof header);
    return leave(context, RINGLET_OK);
}

/* Whether a stream can have got to this point. */
static bool is_reachable(const ringlet_entry *entry, progress now, const char *counts) {
    bool has_room = now.is_flushed;
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        int32_t role = entry->signature.arguments[index].role;
        int64_t most = 0;
        if (role == RINGLET_INPUT) most = RINGLET_UNKNOWN_LENGTH;
        if (role == RINGLET_CONTROL) most = 1;
        if (role == RINGLET_OUTPUT && entry->settling && entry->signature.arguments[index].time_axis >= 0)
            most = greatest(backlog_steps(entry), 1) * frames_per_step(entry, index);
        int64_t filled = count_at(counts, index);
        if (filled < 0 || filled > most) return false;
        has_room |= role == RINGLET_INPUT && filled < frames_per_step(entry, index);
    }
    if (entry->max_length && !now.is_flushed) {
        int32_t first = first_input(entry);
        int64_t room = entry->max_length - count_at(counts, first);
        if (room < 0 || now.step > room / frames_per_step(entry, first)) return false;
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
    if (header->version > NEWEST_VERSION)
        return fail(error, RINGLET_BAD_ARGUMENT, "the stream was saved by a newer Ringlet; use that version");
    int64_t steps = least(greatest(header->now.step, 0), MOST_STEPS);
    offsets at = offsets_in(entry, steps);
    bool is_same = !memcmp(header->identity, entry->identity, sizeof header->identity);
    bool is_sound = header->version && checksum_of(saved, size) == header->checksum;
    if (is_sound && !is_same)
        return fail(error, RINGLET_BAD_ARGUMENT, "the stream was saved from another program; restore it into that one");
    bool is_whole = is_sound && size >= at.ahead && size == saved_bytes(entry, steps, saved + at.filled);
    bool fits_version = (header->version == AHEAD_VERSION) == (size > at.ahead);
    if (is_whole && fits_version && is_reachable(entry, header->now, saved + at.filled)) return RINGLET_OK;
    return fail(error, RINGLET_BAD_ARGUMENT, "the saved stream is cut short or damaged; pass all that `save` gave");
}

ringlet_status ringlet_restore(ringlet_context *context, const void *bytes, size_t size, ringlet_error *error) {
    ringlet_status status = enter(context, RINGLET_STREAMING, error);
    if (status) return status;
    const char *saved = bytes;
    saved_header header = {0};
    status = check_saved(context->entry, saved, size, &header, error);
    if (status) return leave(context, status);
    offsets at = offsets_in(context->entry, header.now.step);
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        status = make_waiting_room(context, index, count_at(saved + at.filled, index), error);
        if (status) return leave(context, status);
    }
    rewind_stream(context);
    context->now = header.now;
    transfer_inputs(context, (char *)saved, at, false);
    unpack_remembered(context, saved + at.remembered);
    set_states_aside(context);
    return leave(context, RINGLET_OK);
}
