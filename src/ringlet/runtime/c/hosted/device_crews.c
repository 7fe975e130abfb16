#include "device_crews.h"

#include <stdlib.h>

#include "running.h"

typedef struct {
    runner *runner;
    resident *residents[];
} device_crew;

static void step_on_device(crew *self) {
    device_crew *own = self->device;
    int64_t count = 0;
    for (int64_t place = 0; place < self->member_count; place++) {
        hosted_context *member = (hosted_context *)self->members[place];
        if (member->runner)
            own->residents[count++] = &member->resident;
        else /* it was made with `cpu_only` */
            run_code(&member->core, &self->entry->single, &member->core.single);
    }
    ringlet_error error;
    system_lock(&own->runner->mutex);
    bool is_sound = !count || run_whole(own->runner, own->residents, count, NULL, &error);
    system_unlock(&own->runner->mutex);
    for (int64_t place = 0; !is_sound && place < self->member_count; place++) {
        hosted_context *member = (hosted_context *)self->members[place];
        if (!member->runner) continue;
        member->device_error = error;
        member->core.single.fault = RINGLET_FAULT_DEVICE;
    }
}

bool start_device_crew(ringlet_program *program, crew *self, ringlet_error *error) {
    const ringlet_entry *entry = self->entry;
    if (!runs_whole(&entry->group)) return true;
    device_crew *own = calloc(1, sizeof *own + (size_t)entry->group_size * sizeof *own->residents);
    if (!own) return !fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a group");
    ringlet_error cause;
    own->runner = make_runner(&program->devices, entry, &entry->group, &cause);
    if (!own->runner) {
        if (error) *error = cause;
        free(own);
        return false;
    }
    join_slots(slots_of(program, entry), own->runner);
    self->device = own;
    self->step_on_device = step_on_device;
    return true;
}

void stop_device_crew(ringlet_program *program, crew *self) {
    device_crew *own = self->device;
    if (!own) return;
    leave_slots(slots_of(program, self->entry), own->runner);
    destroy_runner(own->runner);
    free(own);
}
