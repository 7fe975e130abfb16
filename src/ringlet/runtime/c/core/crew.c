#include "crew.h"

#include "push.h"
#include "steps.h"

static int64_t places_in(const ringlet_entry *entry) { return greatest(entry->group_size, 1); }

void carve_crew(crew *self, const ringlet_entry *entry, const char *weights, carver *memory) {
    uint64_t places = (uint64_t)places_in(entry);
    *self = (crew){.entry = entry};
    self->members = carve(memory, places * sizeof *self->members);
    if (!entry->group_size) return;
    self->member_calls = carve(memory, places * sizeof *self->member_calls);
    self->together = carve(memory, (places + 1) * sizeof *self->together);
    self->call = (ringlet_call){.weights = weights, .length = RINGLET_UNKNOWN_LENGTH, .members = self->member_calls};
    if (!entry->group.run) return;
    self->call.memory = carve(memory, (uint64_t)entry->group.memory_bytes);
    self->nobody.memory = carve(memory, (uint64_t)entry->single.memory_bytes);
}

static void step_on_cpu(crew *self) {
    for (int64_t place = self->member_count; place < self->entry->group_size; place++)
        self->member_calls[place] = &self->nobody;
    self->call.member_count = self->member_count;
    float_mode mode = enter_float_mode();
    self->entry->group.run(&self->call);
    set_float_mode(mode);
}

static void step_together(crew *self) {
    for (int64_t place = 0; place < self->member_count; place++) {
        ringlet_context *member = self->members[place];
        feed_step(member);
        begin_shared_step(member);
        self->member_calls[place] = &member->single;
    }
    if (self->step_on_device)
        self->step_on_device(self);
    else
        step_on_cpu(self);
    for (int64_t place = 0; place < self->member_count; place++) {
        ringlet_context *member = self->members[place];
        end_shared_step(member, member->plan.arguments, member->plan.first_step);
    }
}

/* Each goes to the end of its push, while its memory is in the cache. Gives the number of steps. */
static int64_t step_alone(crew *self) {
    int64_t steps = 0;
    for (int64_t place = 0; place < self->member_count; place++) {
        steps += steps_left(self->members[place]);
        take_remaining_steps(self->members[place]);
    }
    return steps;
}

static void step_members(crew *self) {
    const ringlet_entry *entry = self->entry;
    if (!entry->group_size || self->member_count < entry->smallest_group) {
        step_alone(self);
        return;
    }
    if (self->step_on_device) { /* where a step costs its launch, however many take it */
        step_together(self);
        return;
    }
    trial_record *together = &self->together[self->member_count];
    uint64_t start = read_ticks();
    if (takes_preferred(together, &self->alone)) {
        step_together(self);
        note_trial(together, start, self->member_count);
    } else {
        note_trial(&self->alone, start, step_alone(self));
    }
}

static void keep_or_dismiss(crew *self, ringlet_context *stream) {
    if (steps_left(stream))
        self->members[self->member_count++] = stream;
    else
        end_push(stream);
}

/* A member that has taken its last step makes room for the next stream, so that ragged pushes still fill the places. */
void push_crew(crew *self) {
    size_t next = 0;
    while (next < self->stream_count || self->member_count) {
        for (; next < self->stream_count && self->member_count < places_in(self->entry); next++) {
            begin_push(self->streams[next]);
            keep_or_dismiss(self, self->streams[next]);
        }
        step_members(self);
        int64_t stepped = self->member_count;
        self->member_count = 0;
        for (int64_t place = 0; place < stepped; place++) keep_or_dismiss(self, self->members[place]);
    }
}
