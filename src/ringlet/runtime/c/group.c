/* Steps several streams of one function together. */
#include <stdlib.h>
#include <string.h>

#include "internal.h"

struct ringlet_group {
    ringlet_program *program;
    const ringlet_entry *entry;
    atomic_flag busy;
    ringlet_call call;
    ringlet_call nobody; /* stands in the empty places, since a tile takes a fixed number of streams */
    ringlet_context **waiting;
    ringlet_call **members;
};

void ringlet_destroy_group(ringlet_group *group) {
    if (!group) return;
    unmap_memory(&group->entry->group, group->call.memory);
    unmap_memory(&group->entry->single, group->nobody.memory);
    free(group->waiting);
    free(group->members);
    ringlet_close(group->program);
    free(group);
}

ringlet_group *ringlet_make_group(ringlet_program *program, const char *function, ringlet_error *error) {
    const ringlet_entry *entry = (const ringlet_entry *)ringlet_describe(program, function, RINGLET_STREAMING, error);
    if (!entry) return NULL;
    if (!entry->group_size) {
        fail(error, RINGLET_BAD_ARGUMENT,
             "the program cannot step streams together; compile it with `group` (--group), the most streams in a step");
        return NULL;
    }
    ringlet_group *group = calloc(1, sizeof *group);
    if (group) {
        atomic_fetch_add(&program->users, 1);
        atomic_flag_clear(&group->busy);
        group->program = program;
        group->entry = entry;
        group->waiting = calloc((size_t)entry->group_size, sizeof *group->waiting);
        group->members = calloc((size_t)entry->group_size, sizeof *group->members);
        group->call = (ringlet_call){.weights = program->weights, .length = RINGLET_UNKNOWN_LENGTH};
        group->call.members = group->members;
        group->call.memory = map_memory(&entry->group);
        group->nobody.memory = map_memory(&entry->single);
    }
    if (!group || !group->waiting || !group->members || !group->call.memory || !group->nobody.memory) {
        ringlet_destroy_group(group);
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a group; compile with a smaller `group`");
        return NULL;
    }
    /* Touched now, so that the first step has no page faults. */
    memset(group->call.memory, 0, (size_t)entry->group.memory_bytes);
    memset(group->nobody.memory, 0, (size_t)entry->single.lasting_bytes);
    return group;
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
        group->members[index]->step = group->waiting[index]->now.step++ + entry->warm_up_steps;
        group->waiting[index]->shows = SHOWS_LAST_STEP;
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
        if (waiting == group->entry->group_size) step_waiting(group, waiting), waiting = 0;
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
    return (status = check_step(stream, error)) ? leave(stream, status) : RINGLET_OK;
}

ringlet_status ringlet_execute_group(ringlet_group *group, ringlet_context *const *streams, size_t count,
                                     ringlet_error *error) {
    if (!group || (count && !streams)) return fail(error, RINGLET_BAD_ARGUMENT, "the group or `streams` is NULL");
    if (atomic_flag_test_and_set_explicit(&group->busy, memory_order_acquire))
        return fail(error, RINGLET_BUSY, "another thread is using this group; give each thread its own");
    ringlet_error cause;
    ringlet_status status = RINGLET_OK;
    size_t entered = 0;
    while (entered < count && !(status = admit(group, streams, entered, &cause))) entered++;
    size_t culprit = entered;
    if (entered == count) step_all(group, streams, count);
    for (size_t index = entered; index-- > 0;) {
        ringlet_status own =
            leave(streams[index], entered == count ? finish_steps(streams[index], &cause) : RINGLET_OK);
        if (own) status = own, culprit = index;
    }
    atomic_flag_clear_explicit(&group->busy, memory_order_release);
    return status ? fail(error, status, "stream %zu: %s", culprit, cause.message) : RINGLET_OK;
}
