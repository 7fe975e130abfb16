#include "group.h"

#include "steps.h"
#include "stream.h"

static void carve_group(ringlet_group *group, carver *memory) {
    const ringlet_entry *entry = group->entry;
    group->call.memory = carve(memory, (uint64_t)entry->group.memory_bytes);
    group->waiting = carve(memory, (uint64_t)entry->group_size * sizeof *group->waiting);
    group->members = carve(memory, (uint64_t)entry->group_size * sizeof *group->members);
    group->nobody.memory = carve(memory, (uint64_t)entry->single.memory_bytes);
}

uint64_t group_bytes(const ringlet_entry *entry) {
    ringlet_group unplaced = {.entry = entry};
    carver counter = {NULL, 0};
    carve_group(&unplaced, &counter);
    return counter.used;
}

void place_group(ringlet_group *group, const ringlet_entry *entry, const char *weights, char *block) {
    *group = (ringlet_group){.entry = entry};
    carver memory = {block, 0};
    carve_group(group, &memory);
    group->call.weights = weights;
    group->call.length = RINGLET_UNKNOWN_LENGTH;
    group->call.members = group->members;
}

static void step_waiting(ringlet_group *group, int64_t count) {
    const ringlet_entry *entry = group->entry;
    if (count < entry->smallest_group) {
        for (int64_t index = 0; index < count; index++) take_step(group->waiting[index], NULL, 0);
        return;
    }
    for (int64_t index = 0; index < entry->group_size; index++)
        group->members[index] = index < count ? &group->waiting[index]->single : &group->nobody;
    for (int64_t index = 0; index < count; index++) {
        ringlet_context *stream = group->waiting[index];
        stream->single.step = stream->now.step + entry->warm_up_steps;
        stream->now.step++;
        stream->shows = SHOWS_LAST_STEP;
    }
    group->call.member_count = count;
    float_mode mode = enter_float_mode();
    entry->group.run(&group->call);
    set_float_mode(mode);
    for (int64_t index = 0; index < count; index++) group->members[index]->phase++;
}

static void step_all(ringlet_group *group, ringlet_context *const *streams, size_t count) {
    int64_t waiting = 0;
    for (size_t index = 0; index < count; index++) {
        if (!is_steady(streams[index])) {
            take_step(streams[index], NULL, 0);
            continue;
        }
        group->waiting[waiting++] = streams[index];
        if (waiting == group->entry->group_size) {
            step_waiting(group, waiting);
            waiting = 0;
        }
    }
    step_waiting(group, waiting);
}

/* Enters the stream, if it can step in this group. */
static ringlet_status admit(const ringlet_group *group, ringlet_context *const *streams, size_t index,
                            ringlet_error *error) {
    ringlet_context *stream = streams[index];
    if (stream && stream->entry != group->entry)
        return fail(error, RINGLET_BAD_ARGUMENT, "it belongs to another program or function");
    ringlet_status status = enter(stream, RINGLET_STREAMING, error);
    for (size_t earlier = 0; status == RINGLET_BUSY && earlier < index; earlier++)
        if (streams[earlier] == stream) return fail(error, RINGLET_BAD_ARGUMENT, "it is listed twice");
    if (status) return status;
    status = check_step(stream, error);
    return status ? leave(stream, status) : RINGLET_OK;
}

/* Enters every stream or none. */
static ringlet_status admit_all(const ringlet_group *group, ringlet_context *const *streams, size_t count,
                                ringlet_error *error) {
    for (size_t index = 0; index < count; index++) {
        ringlet_error cause;
        ringlet_status status = admit(group, streams, index, &cause);
        if (!status) continue;
        for (size_t earlier = 0; earlier < index; earlier++) leave(streams[earlier], RINGLET_OK);
        return fail(error, status, "stream %zu: %s", index, cause.message);
    }
    return RINGLET_OK;
}

/* Leaves every stream, and reports the first that failed. */
static ringlet_status finish_all(ringlet_context *const *streams, size_t count, ringlet_error *error) {
    ringlet_status first_failure = RINGLET_OK;
    for (size_t index = 0; index < count; index++) {
        ringlet_error cause;
        ringlet_status status = leave(streams[index], finish_steps(streams[index], &cause));
        if (status && !first_failure) first_failure = fail(error, status, "stream %zu: %s", index, cause.message);
    }
    return first_failure;
}

ringlet_status ringlet_execute_group(ringlet_group *group, ringlet_context *const *streams, size_t count,
                                     ringlet_error *error) {
    if (!group || (count && !streams)) return fail(error, RINGLET_BAD_ARGUMENT, "the group or `streams` is NULL");
    if (!take_flag(&group->is_busy))
        return fail(error, RINGLET_BUSY, "another thread is using this group; give each thread its own");
    ringlet_status status = admit_all(group, streams, count, error);
    if (!status) {
        step_all(group, streams, count);
        status = finish_all(streams, count, error);
    }
    release_flag(&group->is_busy);
    return status;
}
