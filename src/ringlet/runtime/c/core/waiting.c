#include "waiting.h"

#include "copies.h"
#include "entries.h"

size_t frame_bytes(const ringlet_entry *entry, int32_t argument) {
    ringlet_tensor frame = ringlet_dense(&entry->signature.arguments[argument], NULL, 1);
    return ringlet_dense_bytes(&frame);
}

ringlet_status make_waiting_room(ringlet_context *context, int32_t argument, int64_t frames, ringlet_error *error) {
    int64_t capacity = context->queues[argument].capacity;
    const char *name = context->entry->signature.arguments[argument].name;
    if (frames <= capacity) return RINGLET_OK;
    if (!context->grow_queue)
        return fail(error, RINGLET_BAD_ARGUMENT,
                    "'%s' would be %lld frames ahead of the other inputs, and there is room for %lld; push them "
                    "together, or make the context with a larger `hops_ahead`",
                    name, (long long)frames, (long long)capacity);
    if (context->grow_queue(context, argument, greatest(frames, 2 * capacity))) return RINGLET_OK;
    return fail(error, RINGLET_NO_MEMORY,
                "there is not enough memory for '%s' to be %lld frames ahead of the other inputs; push them together",
                name, (long long)frames);
}

void move_waiting(ringlet_context *context, int32_t argument, char *memory, int64_t capacity) {
    ringlet_tensor moved = ringlet_dense(&context->entry->signature.arguments[argument], memory, capacity);
    read_waiting(context, argument, 0, context->filled[argument], &moved, 0);
    context->queues[argument] = (frame_queue){.memory = memory, .capacity = capacity};
}

/* Some frames of a queue: those up to its end, and then those that have wrapped round to its start. */
typedef struct {
    ringlet_tensor whole;
    int32_t axis;
    int64_t start, unwrapped, wrapped;
} queue_span;

static queue_span span_of(const ringlet_context *context, int32_t argument, int64_t first, int64_t count) {
    const ringlet_argument *described = &context->entry->signature.arguments[argument];
    const frame_queue *queue = &context->queues[argument];
    int64_t start = queue->oldest + first;
    if (start >= queue->capacity) start -= queue->capacity;
    int64_t unwrapped = least(count, queue->capacity - start);
    return (queue_span){ringlet_dense(described, queue->memory, queue->capacity), described->time_axis, start,
                        unwrapped, count - unwrapped};
}

void read_waiting(const ringlet_context *context, int32_t argument, int64_t first, int64_t count,
                  const ringlet_tensor *to, int64_t to_start) {
    if (count < 1) return;
    queue_span span = span_of(context, argument, first, count);
    copy_frames(to, to_start, &span.whole, span.start, span.axis, span.unwrapped);
    copy_frames(to, to_start + span.unwrapped, &span.whole, 0, span.axis, span.wrapped);
}

void read_planned_frames(const ringlet_context *context, int32_t argument, int64_t step, const ringlet_tensor *to) {
    const push_plan *plan = &context->plan;
    int32_t axis = argument_at(context, argument)->time_axis;
    int64_t first = (step - plan->first_step) * frames_per_step(context->entry, argument);
    int64_t count = to->shape[axis];
    int64_t waiting = context->filled[argument];
    int64_t queued = greatest(least(waiting - first, count), 0);
    read_waiting(context, argument, first, queued, to, 0);
    if (queued == count) return;
    if (is_flush(context)) {
        ringlet_tensor padding = frames_of(*to, axis, queued, count - queued);
        clear_tensor(&padding);
        return;
    }
    int64_t start = first + queued - waiting;
    int64_t given = least(count - queued, frames_given(context, plan->arguments, argument) - start);
    if (given > 0) copy_frames(to, queued, plan->arguments[argument], start, axis, given);
}

void add_waiting(ringlet_context *context, int32_t argument, const ringlet_tensor *from, int64_t from_start,
                 int64_t count) {
    if (count < 1) return;
    queue_span span = span_of(context, argument, context->filled[argument], count);
    copy_frames(&span.whole, span.start, from, from_start, span.axis, span.unwrapped);
    copy_frames(&span.whole, 0, from, from_start + span.unwrapped, span.axis, span.wrapped);
    context->filled[argument] += count;
}

void drop_waiting(ringlet_context *context, int32_t argument, int64_t count) {
    if (count < 1) return;
    frame_queue *queue = &context->queues[argument];
    context->filled[argument] -= count;
    queue->oldest = context->filled[argument] ? (queue->oldest + count) % queue->capacity : 0;
}
