#include "exported.h"

#include "core/checksum.h"
#include "core/copies.h"
#include "core/entries.h"
#include "core/extents.h"
#include "core/push.h"
#include "core/saving.h"
#include "core/setup.h"
#include "core/stream.h"

/* A step hands out whole steps of all outputs together. Where an output's delay is no whole number of steps, or not
 * that of the others, its frames are *held* until then. A push or a flush hands out the held frames first. */
typedef struct {
    const void *home; /* the room that it was started in; it holds pointers into itself, and so cannot be moved */
    ringlet_error error;
    ringlet_context context;
    ringlet_tensor *tensors, **pointers;
    int64_t held_steps; /* that each output has room to hold; 0 if none ever needs to */
    int64_t *held_counts;
    char **held_frames;
    size_t held_bytes; /* of the counts and the frames, which follow each other */
} exported;

#define EACH_STREAMED_OUTPUT(entry, index)       \
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) \
        if ((entry)->signature.arguments[index].time_axis >= 0)

static int64_t most_steps_at_once(const ringlet_entry *entry) { return greatest(backlog_steps(entry), 1); }

static int64_t steps_to_hold(const ringlet_entry *entry) {
    int64_t lag = 0;
    EACH_STREAMED_OUTPUT (entry, index) {
        int64_t frames = frames_per_step(entry, index);
        lag = greatest(lag, (entry->delays[index] + frames - 1) / frames);
    }
    EACH_STREAMED_OUTPUT (entry, index) {
        if (entry->delays[index] != lag * frames_per_step(entry, index)) return lag + most_steps_at_once(entry);
    }
    return 0;
}

static void carve_held(exported *self, const ringlet_entry *entry, carver *memory) {
    uint64_t count = (uint64_t)entry->signature.argument_count;
    self->held_frames = carve(memory, count * sizeof *self->held_frames);
    uint64_t start = memory->used;
    self->held_counts = carve(memory, count * sizeof *self->held_counts);
    EACH_STREAMED_OUTPUT (entry, index) {
        int64_t capacity = self->held_steps * frames_per_step(entry, index);
        ringlet_tensor all = ringlet_dense(&entry->signature.arguments[index], NULL, capacity);
        char *frames = carve(memory, ringlet_dense_bytes(&all));
        if (memory->block) self->held_frames[index] = frames;
    }
    self->held_bytes = (size_t)(memory->used - start);
}

/* Gives the context's block. */
static char *carve_exported(exported *self, const ringlet_entry *entry, carver *memory) {
    uint64_t count = (uint64_t)entry->signature.argument_count;
    self->tensors = carve(memory, count * sizeof *self->tensors);
    self->pointers = carve(memory, count * sizeof *self->pointers);
    self->held_steps = entry->signature.kind == RINGLET_STREAMING ? steps_to_hold(entry) : 0;
    if (self->held_steps) carve_held(self, entry, memory);
    return carve(memory, context_bytes(entry, false));
}

uint64_t exported_room_bytes(const ringlet_entry *entry) {
    exported unplaced;
    carver counter = {NULL, 0};
    carve_exported(&unplaced, entry, &counter);
    return sizeof unplaced + ALIGNMENT + counter.used;
}

const char *exported_message(const void *room) {
    return room ? ((const exported *)room)->error.message : "the first argument is NULL";
}

/* Writes no more than the tables, so a plain call does not pay for clearing its memory. */
static ringlet_status place_exported(exported *self, size_t size, const ringlet_entry *entry, const char *weights) {
    self->error.message[0] = 0;
    if (size < exported_room_bytes(entry))
        return fail(&self->error, RINGLET_NO_MEMORY, "the header is not the one that was exported with this source");
    char *after = (char *)(self + 1);
    carver memory = {after + (0 - (uintptr_t)after) % ALIGNMENT, 0};
    place_context(&self->context, entry, weights, false, carve_exported(self, entry, &memory));
    return RINGLET_OK;
}

/* Without a shape, each size that varies is the largest. */
static void describe_given(exported *self, int32_t index, void *data, const size_t *shape, int64_t frames) {
    ringlet_tensor *tensor = &self->tensors[index];
    *tensor = ringlet_dense(argument_at(&self->context, index), data, frames);
    self->pointers[index] = tensor;
    if (!shape) return;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = (int64_t)(shape[axis] < INT32_MAX ? shape[axis] : INT32_MAX);
    make_dense(tensor, data);
}

/* Closes the gaps in an output that did not fill its room. Each element moves towards the start. */
static void compact_output(const ringlet_tensor *written, size_t *shape) {
    ringlet_tensor dense = *written;
    make_dense(&dense, written->data);
    copy_tensor(&dense, written);
    for (int32_t axis = 0; shape && axis < dense.rank; axis++) shape[axis] = (size_t)dense.shape[axis];
}

int exported_call(void *room, size_t size, const ringlet_entry *entry, const char *weights, void *const *data,
                  size_t *const *shapes) {
    exported *self = room;
    if (!self) return -RINGLET_BAD_ARGUMENT;
    ringlet_status status = place_exported(self, size, entry, weights);
    if (status) return -(int)status;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) describe_given(self, index, data[index], shapes[index], 0);
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) describe_given(self, index, data[index], NULL, 0);
    status = ringlet_execute(&self->context, self->pointers, &self->error);
    EACH_ARGUMENT (entry, index, RINGLET_OUTPUT) {
        if (!status && has_extents(entry, index)) compact_output(&self->tensors[index], shapes[index]);
    }
    return -(int)status;
}

int exported_start(void *room, size_t size, const ringlet_entry *entry, const char *weights) {
    exported *self = room;
    if (!self) return -RINGLET_BAD_ARGUMENT;
    memset(room, 0, size);
    ringlet_status status = place_exported(self, size, entry, weights);
    if (!status) status = start_stream(&self->context, NULL, 0, &self->error);
    if (!status) self->home = room;
    return -(int)status;
}

static ringlet_status check_started(exported *self) {
    if (!self) return RINGLET_BAD_ARGUMENT;
    if (self->home == self) return RINGLET_OK;
    return fail(&self->error, RINGLET_BAD_ORDER, "the stream was never reset, or has been moved or copied; reset it");
}

/* Pushes */

/* Without `frames`, each input has one hop. */
static ringlet_status plan_exported_push(exported *self, void *const *data, size_t *const *shapes,
                                         const size_t *frames) {
    const ringlet_entry *entry = self->context.entry;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        describe_given(self, index, data[index], NULL, frames ? (int64_t)frames[index] : frames_per_step(entry, index));
    }
    EACH_ARGUMENT (entry, index, RINGLET_CONTROL) {
        self->pointers[index] = NULL;
        if (data[index]) describe_given(self, index, data[index], shapes[index], 0);
    }
    return plan_push(&self->context, self->pointers, &self->error);
}

static int64_t held_count(const exported *self, int32_t output) {
    return self->held_steps ? self->held_counts[output] : 0;
}

static ringlet_tensor held_tensor(const exported *self, int32_t output) {
    int64_t capacity = self->held_steps * frames_per_step(self->context.entry, output);
    return ringlet_dense(argument_at(&self->context, output), self->held_frames[output], capacity);
}

/* Moves the oldest held frames to the start of a tensor, or drops them if that has no data. */
static void hand_out_held(exported *self, int32_t output, const ringlet_tensor *to, int64_t count) {
    int32_t axis = argument_at(&self->context, output)->time_axis;
    ringlet_tensor held = held_tensor(self, output);
    self->held_counts[output] -= count;
    if (to->data) copy_frames(to, 0, &held, 0, axis, count);
    copy_frames(&held, 0, &held, count, axis, self->held_counts[output]);
}

static ringlet_status run_exported_plan(exported *self) {
    run_plan(&self->context);
    return finish_steps(&self->context, &self->error);
}

static int step_directly(exported *self, void *const *data) {
    const ringlet_entry *entry = self->context.entry;
    int64_t steps = 0;
    EACH_STREAMED_OUTPUT (entry, index) {
        self->tensors[index] = planned_output(&self->context, index, data[index]);
        self->pointers[index] = data[index] ? &self->tensors[index] : NULL;
        steps = frames_due(&self->context, index) / frames_per_step(entry, index);
    }
    ringlet_status status = run_exported_plan(self);
    return status ? -(int)status : (int)steps;
}

static int step_through_held(exported *self, void *const *data) {
    const ringlet_entry *entry = self->context.entry;
    EACH_STREAMED_OUTPUT (entry, index) {
        int64_t total = self->held_counts[index] + frames_due(&self->context, index);
        if (total > self->held_steps * frames_per_step(entry, index)) /* only a forged saved stream gets here */
            return -(int)fail(&self->error, RINGLET_BAD_ORDER, "too many frames are held; reset the stream");
    }
    int64_t steps = most_steps_at_once(entry);
    EACH_STREAMED_OUTPUT (entry, index) {
        int32_t axis = argument_at(&self->context, index)->time_axis;
        int64_t due = frames_due(&self->context, index);
        self->tensors[index] = frames_of(held_tensor(self, index), axis, self->held_counts[index], due);
        self->pointers[index] = &self->tensors[index];
        self->held_counts[index] += due;
        steps = least(steps, self->held_counts[index] / frames_per_step(entry, index));
    }
    ringlet_status status = run_exported_plan(self);
    if (status) return -(int)status;
    EACH_STREAMED_OUTPUT (entry, index) {
        int64_t count = steps * frames_per_step(entry, index);
        ringlet_tensor output = ringlet_dense(argument_at(&self->context, index), data[index], count);
        hand_out_held(self, index, &output, count);
    }
    return (int)steps;
}

int exported_advance_step(void *room, void *const *data, size_t *const *shapes) {
    exported *self = room;
    ringlet_status status = check_started(self);
    /* A step gives whole steps' results, and an eager push may have given a part of them. */
    if (!status && self->context.entry->settling) status = check_nothing_waits(&self->context, &self->error);
    if (!status) status = plan_exported_push(self, data, shapes, NULL);
    if (status) return -(int)status;
    return self->held_steps ? step_through_held(self, data) : step_directly(self, data);
}

/* Sets `frames` to what each output needs, whether or not there is room. */
static ringlet_status measure_outputs(exported *self, void *const *data, size_t *frames) {
    ringlet_status status = RINGLET_OK;
    EACH_STREAMED_OUTPUT (self->context.entry, index) {
        size_t needed = (size_t)(held_count(self, index) + frames_due(&self->context, index));
        if (data[index] && frames[index] < needed)
            status = fail(&self->error, RINGLET_BAD_ARGUMENT, "'%s' has room for %zu frames and needs %zu",
                          argument_at(&self->context, index)->name, frames[index], needed);
        frames[index] = needed;
    }
    return status;
}

static void describe_output(exported *self, int32_t index, void *data, int64_t frames) {
    const ringlet_argument *argument = argument_at(&self->context, index);
    self->tensors[index] = ringlet_dense(argument, data, frames);
    self->pointers[index] = data ? &self->tensors[index] : NULL;
    int64_t held = held_count(self, index);
    if (!held || argument->time_axis < 0) return;
    hand_out_held(self, index, &self->tensors[index], held);
    if (data) self->tensors[index] = frames_of(self->tensors[index], argument->time_axis, held, frames - held);
}

int exported_advance(void *room, void *const *data, size_t *const *shapes, size_t *frames, bool is_flush) {
    exported *self = room;
    ringlet_status status = check_started(self);
    if (!status && is_flush) status = plan_flush(&self->context, self->pointers, &self->error);
    if (!status && !is_flush) status = plan_exported_push(self, data, shapes, frames);
    if (!status) status = measure_outputs(self, data, frames);
    if (status) return -(int)status;
    EACH_ARGUMENT (self->context.entry, index, RINGLET_OUTPUT) {
        describe_output(self, index, data[index], (int64_t)frames[index]);
    }
    return -(int)run_exported_plan(self);
}

/* States */

int exported_copy_state(void *room, int32_t state, void *data, bool is_writing) {
    exported *self = room;
    ringlet_status status = check_started(self);
    if (status) return -(int)status;
    const ringlet_argument *argument = argument_at(&self->context, state);
    ringlet_tensor value = ringlet_dense(argument, data, 0);
    return -(int)(is_writing ? ringlet_set_state : ringlet_get_state)(&self->context, argument->name, &value,
                                                                      &self->error);
}

void *exported_control(void *room, int32_t control) {
    ringlet_context *context = &((exported *)room)->context;
    context->filled[control] = true;
    return own_tensor(context, control, 0).data;
}

/* Saving. If any frames are held, they and their checksum follow the core's bytes. */

static bool holds_frames(const exported *self) {
    EACH_ARGUMENT (self->context.entry, index, RINGLET_OUTPUT) {
        if (held_count(self, index)) return true;
    }
    return false;
}

static size_t trailer_bytes(const exported *self) { return self->held_steps ? self->held_bytes + sizeof(uint32_t) : 0; }

uint64_t exported_saved_bytes(const ringlet_entry *entry) {
    exported unplaced;
    carver counter = {NULL, 0};
    carve_exported(&unplaced, entry, &counter);
    return most_saved_bytes(entry) + trailer_bytes(&unplaced);
}

int exported_write(void *room, void *bytes, size_t *size) {
    exported *self = room;
    ringlet_status status = check_started(self);
    if (status) return -(int)status;
    size_t own = ringlet_saved_size(&self->context);
    size_t needed = own + (holds_frames(self) ? trailer_bytes(self) : 0);
    bool fits = bytes && size && *size >= needed;
    if (size) *size = needed;
    if (!fits) return -(int)fail(&self->error, RINGLET_BAD_ARGUMENT, "saving this stream takes %zu bytes", needed);
    status = ringlet_save(&self->context, bytes, own, &self->error);
    if (status || needed == own) return -(int)status;
    uint32_t sum = checksum(self->held_counts, self->held_bytes);
    memcpy((char *)bytes + own, self->held_counts, self->held_bytes);
    memcpy((char *)bytes + own + self->held_bytes, &sum, sizeof sum);
    return 0;
}

static bool is_sound_trailer(const exported *self, const char *trailer) {
    const ringlet_entry *entry = self->context.entry;
    uint32_t sum;
    memcpy(&sum, trailer + self->held_bytes, sizeof sum);
    bool is_sound = sum == checksum(trailer, self->held_bytes);
    EACH_STREAMED_OUTPUT (entry, index) {
        int64_t count;
        memcpy(&count, trailer + (size_t)index * sizeof count, sizeof count);
        is_sound = is_sound && count >= 0 && count <= self->held_steps * frames_per_step(entry, index);
    }
    return is_sound;
}

int exported_read(void *room, const void *bytes, size_t size) {
    exported *self = room;
    ringlet_status status = check_started(self);
    if (status) return -(int)status;
    size_t own = size - trailer_bytes(self);
    bool has_trailer = bytes && self->held_steps && size > trailer_bytes(self);
    has_trailer = has_trailer && is_sound_trailer(self, (const char *)bytes + own);
    status = ringlet_restore(&self->context, bytes, has_trailer ? own : size, &self->error);
    if (status || !self->held_steps) return -(int)status;
    if (has_trailer)
        memcpy(self->held_counts, (const char *)bytes + own, self->held_bytes);
    else
        memset(self->held_counts, 0, self->held_bytes);
    return 0;
}
