/* Makes and destroys groups, and gives their crews threads. */
#include <stdlib.h>

#include "../core/entries.h"
#include "../core/group.h"
#include "../pool/pool.h"
#include "../pool/workers.h"
#include "device_crews.h"
#include "program.h"

typedef struct {
    ringlet_group core; /* first, so that a pointer to either is a pointer to both */
    ringlet_program *program;
    char *block;
    uint64_t block_bytes;
    /* The pool sees the crews as the parts of a procedure's only task. */
    pool *pool;
    ringlet_task task;
    ringlet_graph graph;
    ringlet_procedure procedure;
} hosted_group;

static RINGLET_CODE void push_crews(ringlet_call *call, intptr_t part, intptr_t parts) {
    ringlet_group *group = (ringlet_group *)call->memory;
    for (intptr_t number = part; number < group->crew_count; number += parts) push_crew(group->crews[number]);
}

static void run_crews(ringlet_group *core) {
    ringlet_call call = {.memory = (char *)core};
    ringlet_error unused; /* only a device would set it */
    run_pool(((hosted_group *)core)->pool, &call, &unused);
}

static bool start_threads(hosted_group *group, ringlet_error *error) {
    int32_t threads = group->core.crew_count;
    if (threads == 1) return true;
    group->task = (ringlet_task){.run = push_crews, .when = RINGLET_WHEN_ALWAYS, .parts = threads, .places = 1};
    group->graph = (ringlet_graph){.threads = threads, .policy = RINGLET_FIRST_COME};
    group->procedure = (ringlet_procedure){.graph = &group->graph, .tasks = &group->task, .task_count = 1};
    group->pool = make_pool(&group->procedure, &(ringlet_options){0}, NULL, NULL, error);
    group->core.run_crews = run_crews;
    return group->pool != NULL;
}

static bool start_devices(hosted_group *group, ringlet_error *error) {
    for (int32_t number = 0; number < group->core.crew_count; number++)
        if (!start_device_crew(group->program, group->core.crews[number], error)) return false;
    return true;
}

/* Streams whose tasks are shared with an accelerator go one after another, each on its own pool. */
static int32_t thread_count(const ringlet_entry *entry) {
    bool uses_devices = entry->single.graph && entry->single.graph->device_count && !runs_whole(&entry->single);
    return entry->group.graph && !uses_devices ? entry->group.graph->threads : 1;
}

/* So that the first step has no page faults. */
static void touch_memory(const crew *crew) {
    if (!crew->entry->group.run || !uses_all_memory(crew->entry)) return;
    memset(crew->call.memory, 0, (size_t)crew->entry->group.memory_bytes);
    memset(crew->nobody.memory, 0, (size_t)crew->entry->single.persistent_bytes);
}

static hosted_group *allocate_group(ringlet_program *program, const ringlet_entry *entry) {
    hosted_group *group = calloc(1, sizeof *group);
    if (!group) return NULL;
    int32_t threads = thread_count(entry);
    group->block_bytes = group_bytes(entry, threads);
    group->block = system_map(group->block_bytes);
    if (!group->block) {
        free(group);
        return NULL;
    }
    group->program = hold_program(program);
    place_group(&group->core, entry, program->weights, threads, group->block);
    for (int32_t number = 0; number < threads; number++) touch_memory(group->core.crews[number]);
    return group;
}

ringlet_group *ringlet_make_group(ringlet_program *program, const char *function, ringlet_error *error) {
    const ringlet_entry *entry = (const ringlet_entry *)ringlet_describe(program, function, RINGLET_STREAMING, error);
    if (!entry) return NULL;
    hosted_group *group = allocate_group(program, entry);
    if (!group) {
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a group; compile with a smaller `group`");
        return NULL;
    }
    if (start_devices(group, error) && start_threads(group, error)) return &group->core;
    ringlet_destroy_group(&group->core);
    return NULL;
}

void ringlet_destroy_group(ringlet_group *core) {
    hosted_group *group = (hosted_group *)core;
    if (!group) return;
    destroy_pool(group->pool);
    for (int32_t number = 0; number < core->crew_count; number++) stop_device_crew(group->program, core->crews[number]);
    system_unmap(group->block, group->block_bytes);
    ringlet_close(group->program);
    free(group);
}
