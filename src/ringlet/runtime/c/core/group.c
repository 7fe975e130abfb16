#include "group.h"

#include "push.h"
#include "stream.h"

static void carve_group(ringlet_group *group, const char *weights, carver *memory) {
    group->crews = carve(memory, (uint64_t)group->crew_count * sizeof *group->crews);
    for (int32_t number = 0; number < group->crew_count; number++) {
        crew unplaced;
        crew *placed = carve(memory, sizeof *placed); /* so that no two threads write to one cache line */
        carve_crew(placed ? placed : &unplaced, group->entry, weights, memory);
        if (placed) group->crews[number] = placed;
    }
}

uint64_t group_bytes(const ringlet_entry *entry, int32_t threads) {
    ringlet_group unplaced = {.entry = entry, .crew_count = threads};
    carver counter = {NULL, 0};
    carve_group(&unplaced, NULL, &counter);
    return counter.used;
}

void place_group(ringlet_group *group, const ringlet_entry *entry, const char *weights, int32_t threads, char *block) {
    *group = (ringlet_group){.entry = entry, .crew_count = threads};
    carver memory = {block, 0};
    carve_group(group, weights, &memory);
}

ringlet_status enter_member(const ringlet_group *group, ringlet_context *const *streams, size_t position,
                            ringlet_error *error) {
    ringlet_context *stream = streams[position];
    if (stream && stream->entry != group->entry)
        return fail(error, RINGLET_BAD_ARGUMENT, "it belongs to another program or function");
    ringlet_status status = enter(stream, RINGLET_STREAMING, error);
    for (size_t earlier = 0; status == RINGLET_BUSY && earlier < position; earlier++)
        if (streams[earlier] == stream) return fail(error, RINGLET_BAD_ARGUMENT, "it is listed twice");
    return status;
}

static void run_on_one_thread(ringlet_group *group, ringlet_context *const *streams, size_t count) {
    crew *only = group->crews[0];
    only->streams = streams;
    only->stream_count = count;
    push_crew(only);
}

/* Each crew gets a stretch of the list with about as many steps as the others. */
static void divide_streams(ringlet_group *group, ringlet_context *const *streams, size_t count, int64_t steps) {
    size_t next = 0;
    for (int32_t number = 0; number < group->crew_count; number++) {
        int32_t crews_left = group->crew_count - number;
        int64_t share = (steps + crews_left - 1) / crews_left;
        int64_t taken = 0;
        size_t first = next;
        for (; next < count && (taken < share || crews_left == 1); next++) taken += steps_left(streams[next]);
        group->crews[number]->streams = streams + first;
        group->crews[number]->stream_count = next - first;
        steps -= taken;
    }
}

static void run_on_all_threads(ringlet_group *group, ringlet_context *const *streams, size_t count, int64_t steps) {
    divide_streams(group, streams, count, steps);
    for (size_t position = 0; position < count; position++) streams[position]->is_confined = true;
    group->run_crews(group);
    for (size_t position = 0; position < count; position++) streams[position]->is_confined = false;
}

static int32_t logarithm_of(int64_t number) {
    int32_t logarithm = 0;
    while (number >>= 1) logarithm++;
    return logarithm;
}

static void run_fastest_way(ringlet_group *group, ringlet_context *const *streams, size_t count) {
    int64_t steps = 0;
    int64_t longest = 0;
    for (size_t position = 0; group->crew_count > 1 && position < count; position++) {
        steps += steps_left(streams[position]);
        longest = greatest(longest, steps_left(streams[position]));
    }
    bool is_mostly_one_stream = 2 * longest > steps; /* which is better served by threads within each of its steps */
    if (!steps || is_mostly_one_stream) {
        run_on_one_thread(group, streams, count);
        return;
    }
    int32_t size = logarithm_of(steps);
    uint64_t start = read_ticks();
    if (size >= TRIED_SIZES) {
        run_on_all_threads(group, streams, count, steps);
    } else if (takes_preferred(&group->on_all_threads[size], &group->on_one_thread[size])) {
        run_on_all_threads(group, streams, count, steps);
        note_trial(&group->on_all_threads[size], start, steps);
    } else {
        run_on_one_thread(group, streams, count);
        note_trial(&group->on_one_thread[size], start, steps);
    }
}

ringlet_status run_plans(ringlet_group *group, ringlet_context *const *streams, size_t count, ringlet_error *error) {
    run_fastest_way(group, streams, count);
    ringlet_status first_failure = RINGLET_OK;
    for (size_t position = 0; position < count; position++) {
        ringlet_error cause;
        ringlet_status status = finish_steps(streams[position], &cause);
        if (status && !first_failure) first_failure = fail(error, status, "stream %zu: %s", position, cause.message);
    }
    return first_failure;
}

/* The public calls. Without `arguments`, each stream takes one step in place. */

static ringlet_status plan_member(ringlet_context *stream, ringlet_tensor *const *const *arguments, size_t position,
                                  ringlet_error *error) {
    if (!arguments) return plan_step(stream, error);
    ringlet_status status = plan_push(stream, arguments[position], error);
    return status ? status : check_outputs(stream, error);
}

/* Enters every stream or none. */
static ringlet_status plan_members(const ringlet_group *group, ringlet_context *const *streams,
                                   ringlet_tensor *const *const *arguments, size_t count, ringlet_error *error) {
    for (size_t position = 0; position < count; position++) {
        ringlet_error cause;
        ringlet_status status = enter_member(group, streams, position, &cause);
        size_t entered = status ? position : position + 1;
        if (!status) status = plan_member(streams[position], arguments, position, &cause);
        if (!status) continue;
        for (size_t earlier = 0; earlier < entered; earlier++) leave(streams[earlier], RINGLET_OK);
        if (status == RINGLET_BAD_DATA) status = RINGLET_BAD_ORDER; /* the former tells a caller that all have moved */
        return fail(error, status, "stream %zu: %s", position, cause.message);
    }
    return RINGLET_OK;
}

static ringlet_status advance_group(ringlet_group *group, ringlet_context *const *streams,
                                    ringlet_tensor *const *const *arguments, size_t count, ringlet_error *error) {
    if (!group || (count && !streams)) return fail(error, RINGLET_BAD_ARGUMENT, "the group or `streams` is NULL");
    if (!take_flag(&group->is_busy))
        return fail(error, RINGLET_BUSY, "another thread is using this group; give each thread its own");
    ringlet_status status = plan_members(group, streams, arguments, count, error);
    if (!status) {
        for (size_t position = 0; arguments && position < count; position++) cut_outputs(streams[position]);
        status = run_plans(group, streams, count, error);
        for (size_t position = 0; position < count; position++) leave(streams[position], RINGLET_OK);
    }
    release_flag(&group->is_busy);
    return status;
}

ringlet_status ringlet_execute_group(ringlet_group *group, ringlet_context *const *streams, size_t count,
                                     ringlet_error *error) {
    return advance_group(group, streams, NULL, count, error);
}

ringlet_status ringlet_push_group(ringlet_group *group, ringlet_context *const *streams,
                                  ringlet_tensor *const *const *arguments, size_t count, ringlet_error *error) {
    if (count && !arguments)
        return fail(error, RINGLET_BAD_ARGUMENT, "`arguments` is NULL; pass an array of pointers for each stream");
    return advance_group(group, streams, arguments, count, error);
}
