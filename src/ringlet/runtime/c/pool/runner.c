#include "runner.h"

#include <stdlib.h>

#include "../core/basics.h"
#include "../core/errors.h"

#define OUTBOX_ALIGNMENT 8

/* Staging holds the members' records, then each given block, then the results. */

#define EACH_BLOCK(graph, block, flag)                                                                          \
    for (const ringlet_block *block = (graph)->blocks; block < (graph)->blocks + (graph)->block_count; block++) \
        if (block->flags & (flag))

static int64_t padded(int64_t bytes, int64_t alignment) { return (bytes + alignment - 1) / alignment * alignment; }

static bool is_stream(const runner *self) { return self->entry->signature.kind == RINGLET_STREAMING; }

_Static_assert(sizeof(ringlet_member) == 48, "_MEMBER_BYTES in emit/procedures.py places the outbox after these");

static int64_t capacity_of(const runner *self) {
    return self->procedure == &self->entry->group ? self->entry->group_size : 1;
}

static int64_t given_start(const runner *self) {
    return padded(capacity_of(self) * (int64_t)sizeof(ringlet_member), ALIGNMENT);
}

static int64_t results_start(const runner *self) {
    int64_t offset = given_start(self);
    EACH_BLOCK(self->procedure->graph, block, RINGLET_BLOCK_GIVEN) offset += padded(block->bytes, ALIGNMENT);
    return offset;
}

/* For one member. */
static int64_t result_bytes(const runner *self) {
    int64_t bytes = 0;
    EACH_BLOCK(self->entry->single.graph, block, RINGLET_BLOCK_RESULT) bytes += padded(block->bytes, OUTBOX_ALIGNMENT);
    return bytes;
}

bool runs_whole(const ringlet_procedure *procedure) {
    const ringlet_graph *graph = procedure->graph;
    return graph && graph->device_count == 1 && graph->devices->table->version == 2 && graph->runs_whole;
}

void use_slots(runner *self, void *slots) {
    for (int edge = 0; edge < 2; edge++) {
        for (int shares = 0; shares <= RECORDED_SIZES; shares++) {
            void **recording = &self->recordings[edge][shares];
            if (*recording) self->code.table->forget(self->code.device, *recording);
            *recording = NULL;
        }
    }
    self->slots = slots;
}

void destroy_runner(runner *self) {
    if (self && self->process == system_process_id()) {
        const ringlet_device_2 *table = self->code.table;
        use_slots(self, NULL);
        if (self->staging) table->release_host(self->code.device, self->staging);
        if (self->memory) table->base.release(self->code.device, self->memory);
        if (self->queue) table->base.close_queue(self->queue);
    }
    free(self);
}

static bool start_runner(runner *self, ringlet_error *error) {
    const ringlet_device_2 *table = self->code.table;
    void *device = self->code.device;
    size_t staging_bytes = (size_t)(results_start(self) + capacity_of(self) * result_bytes(self));
    self->queue = table->base.open_queue(device, error);
    if (self->queue) self->memory = table->base.allocate(device, (size_t)self->procedure->graph->device_bytes, error);
    if (self->memory) self->staging = table->allocate_host(device, staging_bytes, error);
    if (!self->staging) return blame_device(self->code.name, error);
    memset(self->staging, 0, staging_bytes);
    return true;
}

runner *make_runner(device_set *devices, const ringlet_entry *entry, const ringlet_procedure *procedure,
                    ringlet_error *error) {
    loaded_code code;
    if (!load_on_device(devices, procedure->graph->devices, &code, error)) return NULL;
    runner *self = calloc(1, sizeof *self);
    if (!self) {
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory to start a device");
        return NULL;
    }
    *self = (runner){.entry = entry, .procedure = procedure, .code = code, .process = system_process_id()};
    system_init_mutex(&self->mutex);
    if (start_runner(self, error)) return self;
    destroy_runner(self);
    return NULL;
}

static bool upload(runner *self, void *memory, int64_t offset, const char *host, int64_t bytes, ringlet_error *error) {
    return !bytes || self->code.table->base.upload(self->queue, memory, (size_t)offset, host, (size_t)bytes, error);
}

static bool download(runner *self, void *memory, int64_t offset, char *host, int64_t bytes, ringlet_error *error) {
    return !bytes || self->code.table->base.download(self->queue, memory, (size_t)offset, host, (size_t)bytes, error);
}

/* Also after a failure, whose message it then leaves as it is. */
static bool finish(runner *self, bool is_sound, ringlet_error *error) {
    ringlet_error ignored;
    is_sound = self->code.table->base.wait(self->queue, is_sound ? error : &ignored) && is_sound;
    return is_sound || blame_device(self->code.name, error);
}

static char *on_host(const ringlet_block *block, const ringlet_call *call) {
    return block->argument < 0 ? call->memory + block->offset : call->arguments[block->argument];
}

static void stage(runner *self, const resident *member, int64_t position, int64_t count) {
    const ringlet_call *call = member->call;
    ((ringlet_member *)self->staging)[position] =
        (ringlet_member){.edge = self->procedure == &self->entry->single && call->edge,
                         .count = (int32_t)count,
                         .step = call->step,
                         .phase = call->phase,
                         .length = call->length,
                         .slot = member->slot};
    char *staged = self->staging + given_start(self);
    EACH_BLOCK(self->entry->single.graph, block, RINGLET_BLOCK_GIVEN) {
        if (block->bytes) memcpy(staged + position * block->bytes, on_host(block, call), (size_t)block->bytes);
        staged += padded(capacity_of(self) * block->bytes, ALIGNMENT);
    }
}

static const char *unstage(const runner *self, ringlet_call *call, const char *results) {
    EACH_BLOCK(self->entry->single.graph, block, RINGLET_BLOCK_RESULT) {
        if (block->bytes) memcpy(on_host(block, call), results, (size_t)block->bytes);
        results += padded(block->bytes, OUTBOX_ALIGNMENT);
    }
    return results;
}

static bool send_inputs(runner *self, int64_t members, ringlet_error *error) {
    const ringlet_graph *graph = self->procedure->graph;
    int64_t record_bytes = members * (int64_t)sizeof(ringlet_member);
    if (!upload(self, self->memory, graph->fault_offset, self->staging, record_bytes, error)) return false;
    const char *staged = self->staging + given_start(self);
    EACH_BLOCK(graph, block, RINGLET_BLOCK_GIVEN) {
        if (!upload(self, self->memory, block->offset, staged, block->bytes / capacity_of(self) * members, error))
            return false;
        staged += padded(block->bytes, ALIGNMENT);
    }
    return true;
}

static bool receive_results(runner *self, int64_t members, ringlet_error *error) {
    const ringlet_graph *graph = self->procedure->graph;
    int64_t record_bytes = graph->can_fail ? members * (int64_t)sizeof(ringlet_member) : 0;
    if (!download(self, self->memory, graph->fault_offset, self->staging, record_bytes, error)) return false;
    char *staged = self->staging + results_start(self);
    if (is_stream(self))
        return download(self, self->memory, graph->outbox_offset, staged, members * graph->outbox_bytes, error);
    EACH_BLOCK(graph, block, RINGLET_BLOCK_RESULT) {
        if (!download(self, self->memory, block->offset, staged, block->bytes, error)) return false;
        staged += padded(block->bytes, OUTBOX_ALIGNMENT);
    }
    return true;
}

/* A trace waits for each copy and each task, to time it. */
static bool note(runner *self, tracer *trace, int32_t task, int64_t bytes, int64_t *start, ringlet_error *error) {
    if (!trace) return true;
    if (!self->code.table->base.wait(self->queue, error)) return false;
    int64_t end = system_nanoseconds();
    record(trace, (ringlet_event){task, .worker = 1, .place = 1, bytes, *start, end - *start});
    *start = end;
    return true;
}

static bool enqueue(runner *self, int32_t edge, int64_t members, tracer *trace, ringlet_error *error) {
    const ringlet_procedure *procedure = self->procedure;
    const ringlet_device *table = &self->code.table->base;
    ringlet_launch launch = {.memory = self->memory,
                             .weights = self->code.weights,
                             .kernels = self->code.kernels,
                             .slots = is_stream(self) ? self->slots : self->memory};
    int64_t start = system_nanoseconds();
    int64_t given_bytes = results_start(self) - given_start(self);
    if (!send_inputs(self, members, error) || !note(self, trace, NO_TASK, given_bytes, &start, error)) return false;
    for (int32_t task = 0; task < procedure->task_count; task++) {
        if (procedure->tasks[task].when == (edge ? RINGLET_WHEN_STEADY : RINGLET_WHEN_EDGE)) continue;
        launch.task = task;
        if (!table->launch(self->queue, &launch, error) || !note(self, trace, task, 0, &start, error)) return false;
    }
    launch.task = procedure->task_count;
    if (is_stream(self) && !table->launch(self->queue, &launch, error)) return false;
    return receive_results(self, members, error) && note(self, trace, NO_TASK, -result_bytes(self), &start, error);
}

static bool replay(runner *self, int32_t edge, int64_t count, ringlet_error *error) {
    const ringlet_device_2 *table = self->code.table;
    int64_t share = (capacity_of(self) + RECORDED_SIZES - 1) / RECORDED_SIZES;
    int64_t shares = (count + share - 1) / share;
    void **recording = &self->recordings[edge][shares];
    if (!*recording) {
        if (!table->begin_recording(self->queue, error)) return false;
        bool is_sound = enqueue(self, edge, least(shares * share, capacity_of(self)), NULL, error);
        ringlet_error ignored;
        void *made = table->end_recording(self->queue, is_sound ? error : &ignored);
        if (made && !is_sound) table->forget(self->code.device, made);
        if (!made || !is_sound) return false;
        *recording = made;
    }
    return table->replay(self->queue, *recording, error);
}

static bool fill_slot(runner *self, resident *stream, ringlet_error *error) {
    const ringlet_procedure *single = &self->entry->single;
    stream->is_on_device =
        upload(self, self->slots, stream->slot + single->input_bytes, stream->call->memory + single->input_bytes,
               single->persistent_bytes - single->input_bytes, error);
    return stream->is_on_device;
}

bool fetch_slot(runner *self, const resident *stream, ringlet_error *error) {
    if (self->process != system_process_id()) return refuse_after_fork(error);
    const ringlet_procedure *single = &self->entry->single;
    bool is_sound =
        download(self, self->slots, stream->slot + single->input_bytes, stream->call->memory + single->input_bytes,
                 single->persistent_bytes - single->input_bytes, error);
    return finish(self, is_sound, error);
}

bool run_whole(runner *self, resident *const *members, int64_t count, tracer *trace, ringlet_error *error) {
    if (self->process != system_process_id()) return refuse_after_fork(error);
    bool is_sound = true;
    for (int64_t position = 0; is_sound && position < count; position++) {
        if (is_stream(self) && !members[position]->is_on_device) is_sound = fill_slot(self, members[position], error);
        stage(self, members[position], position, count);
    }
    const ringlet_member *records = (const ringlet_member *)self->staging;
    if (is_sound && self->code.table->replay && !trace)
        is_sound = replay(self, records->edge, count, error);
    else if (is_sound)
        is_sound = enqueue(self, records->edge, count, trace, error);
    if (!finish(self, is_sound, error)) return false;
    const char *results = self->staging + results_start(self);
    for (int64_t position = 0; position < count; position++) {
        results = unstage(self, members[position]->call, results);
        if (records[position].fault) members[position]->call->fault = records[position].fault;
    }
    return true;
}
