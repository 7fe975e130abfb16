/* Makes and destroys groups. */
#include <stdlib.h>

#include "../core/group.h"
#include "program.h"

typedef struct {
    ringlet_group core; /* first, so that a pointer to either is a pointer to both */
    ringlet_program *program;
    char *block;
    uint64_t block_bytes;
} hosted_group;

static hosted_group *allocate_group(ringlet_program *program, const ringlet_entry *entry) {
    hosted_group *group = calloc(1, sizeof *group);
    if (!group) return NULL;
    group->block_bytes = group_bytes(entry);
    group->block = system_map(group->block_bytes);
    if (!group->block) {
        free(group);
        return NULL;
    }
    group->program = hold_program(program);
    place_group(&group->core, entry, program->weights, group->block);
    /* Touched now, so that the first step has no page faults. The arena of the empty places is never used. */
    const char *used_end = group->core.nobody.memory + entry->single.persistent_bytes;
    memset(group->block, 0, (size_t)(used_end - group->block));
    return group;
}

ringlet_group *ringlet_make_group(ringlet_program *program, const char *function, ringlet_error *error) {
    const ringlet_entry *entry = (const ringlet_entry *)ringlet_describe(program, function, RINGLET_STREAMING, error);
    if (!entry) return NULL;
    if (!entry->group_size) {
        fail(error, RINGLET_BAD_ARGUMENT,
             "the program cannot step streams together; compile it with `group` (--group), the most streams in a step");
        return NULL;
    }
    hosted_group *group = allocate_group(program, entry);
    if (group) return &group->core;
    fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a group; compile with a smaller `group`");
    return NULL;
}

void ringlet_destroy_group(ringlet_group *core) {
    hosted_group *group = (hosted_group *)core;
    if (!group) return;
    system_unmap(group->block, group->block_bytes);
    ringlet_close(group->program);
    free(group);
}
