#include "residence.h"

#include <stdlib.h>

#include "../core/errors.h"

#define PROBE_BYTES (1 << 20)
#define STAGING_BYTES (1 << 20)

static bool blame(const place *place, ringlet_error *error) { return blame_device(place->name, error); }

bool use_queue(worker *worker, int32_t number) {
    const place *place = &worker->pool->places[number];
    return !number || !place->table->bind || place->table->bind(worker->queues[number], &worker->error) ||
           blame(place, &worker->error);
}

bool finish_queue(worker *worker, int32_t number, bool is_sound) {
    const place *place = &worker->pool->places[number];
    is_sound = place->table->wait(worker->queues[number], is_sound ? &worker->error : &(ringlet_error){0}) && is_sound;
    worker->stagings[number].used = 0;
    return is_sound || blame(place, &worker->error);
}

/* NULL if there is no room. The driver then copies from pageable memory, which costs a large block little more. */
static char *reserve_staging(staging *staging, size_t bytes) {
    if (bytes > staging->capacity - staging->used) return NULL;
    char *reserved = staging->memory + staging->used;
    staging->used += bytes;
    return reserved;
}

static void record_copy(const worker *worker, int32_t number, int64_t bytes, int64_t start) {
    record(worker->pool->trace,
           (ringlet_event){NO_TASK, worker->number, number, bytes, start, system_nanoseconds() - start});
}

/* A device's own worker does not wait, since its launch follows in the same queue. */
static bool send_bytes(worker *worker, int32_t number, void *memory, size_t offset, const void *host, size_t bytes) {
    pool *pool = worker->pool;
    if (!bytes) return true;
    int64_t start = pool->trace ? system_nanoseconds() : 0;
    if (!use_queue(worker, number)) return false;
    char *staged = reserve_staging(&worker->stagings[number], bytes);
    if (staged) memcpy(staged, host, bytes);
    bool is_sound = pool->places[number].table->upload(worker->queues[number], memory, offset, staged ? staged : host,
                                                       bytes, &worker->error);
    bool is_measured = pool->is_timed || pool->trace;
    if (is_sound && staged && worker->place == number && !is_measured) {
        pool->places[number].unfinished = worker;
        return true;
    }
    is_sound = finish_queue(worker, number, is_sound);
    if (pool->trace) record_copy(worker, number, (int64_t)bytes, start);
    return is_sound;
}

/* Done when it returns. */
static bool receive_bytes(worker *worker, int32_t number, void *memory, size_t offset, void *host, size_t bytes) {
    const pool *pool = worker->pool;
    if (!bytes) return true;
    int64_t start = pool->trace ? system_nanoseconds() : 0;
    if (!use_queue(worker, number)) return false;
    char *staged = reserve_staging(&worker->stagings[number], bytes);
    bool is_sound = pool->places[number].table->download(worker->queues[number], memory, offset, staged ? staged : host,
                                                         bytes, &worker->error);
    is_sound = finish_queue(worker, number, is_sound);
    if (is_sound && staged) memcpy(host, staged, bytes);
    if (pool->trace) record_copy(worker, number, -(int64_t)bytes, start);
    return is_sound;
}

static bool measure_copies(pool *pool, int32_t number, char *zeros) {
    place *place = &pool->places[number];
    size_t sizes[] = {ALIGNMENT, (size_t)least(pool->graph->device_bytes, PROBE_BYTES)};
    int64_t best[] = {INT64_MAX, INT64_MAX};
    for (int round = 0; round < 6; round++) {
        int64_t start = system_nanoseconds();
        if (!send_bytes(pool->workers, number, place->memory, 0, zeros, sizes[round % 2])) return false;
        best[round % 2] = least(best[round % 2], system_nanoseconds() - start);
    }
    place->copy_time = (double)best[0];
    place->byte_time = (double)greatest(best[1] - best[0], 0) / (double)sizes[1];
    return true;
}

static bool start_device(place *place, const ringlet_attachment *attachment, device_set *devices,
                         ringlet_error *error) {
    if (place->table->version == 1) {
        place->device = place->table->start(attachment->code, devices->weights, error);
        return place->device || blame(place, error);
    }
    if (place->table->version != 2)
        return !fail(error, RINGLET_DEVICE_FAILED, "device '%s' needs a newer Ringlet", place->name);
    loaded_code loaded;
    if (!load_on_device(devices, attachment, &loaded, error)) return false;
    place->device = loaded.device;
    place->weights = loaded.weights;
    place->kernels = loaded.kernels;
    return true;
}

/* A device of version 1 is started for each context, and so needs its own copy. */
static bool upload_own_weights(pool *pool, int32_t number, const device_set *devices) {
    place *place = &pool->places[number];
    place->weights = place->table->allocate(place->device, devices->weight_bytes + ALIGNMENT, &pool->workers->error);
    if (!place->weights) return blame(place, &pool->workers->error);
    return send_bytes(pool->workers, number, place->weights, 0, devices->weights, devices->weight_bytes);
}

static bool open_queue(worker *worker, int32_t number, ringlet_error *error) {
    const place *place = &worker->pool->places[number];
    worker->queues[number] = place->table->open_queue(place->device, error);
    if (!worker->queues[number]) return false;
    if (place->table->version == 1) return true;
    staging *staging = &worker->stagings[number];
    staging->capacity = (size_t)least(worker->pool->graph->device_bytes, STAGING_BYTES);
    staging->memory = ((const ringlet_device_2 *)place->table)->allocate_host(place->device, staging->capacity, error);
    return staging->memory != NULL;
}

static void close_queue(worker *worker, int32_t number) {
    const place *place = &worker->pool->places[number];
    char *staged = worker->stagings[number].memory;
    if (staged) ((const ringlet_device_2 *)place->table)->release_host(place->device, staged);
    if (worker->queues[number]) place->table->close_queue(worker->queues[number]);
}

static bool start_place(pool *pool, int32_t number, device_set *devices, char *zeros) {
    place *place = &pool->places[number];
    const ringlet_device *table = place->table;
    ringlet_error *error = &pool->workers->error;
    if (!start_device(place, &pool->graph->devices[number - 1], devices, error)) return false;
    for (worker *member = pool->workers; member < pool->workers + pool->worker_count; member++)
        if ((!member->place || member->place == number || pool->place_count > 2) && !open_queue(member, number, error))
            return blame(place, error);
    if (!use_queue(pool->workers, number)) return false;
    place->memory = table->allocate(place->device, (size_t)pool->graph->device_bytes, error);
    if (!place->memory) return blame(place, error);
    for (int64_t offset = 0; offset < pool->graph->device_bytes; offset += PROBE_BYTES)
        if (!send_bytes(pool->workers, number, place->memory, (size_t)offset, zeros,
                        (size_t)least(pool->graph->device_bytes - offset, PROBE_BYTES)))
            return false;
    return (place->weights || upload_own_weights(pool, number, devices)) && measure_copies(pool, number, zeros);
}

bool start_places(pool *pool, device_set *devices, ringlet_error *error) {
    char *zeros = calloc(PROBE_BYTES, 1);
    bool is_sound =
        zeros || !fail(&pool->workers->error, RINGLET_NO_MEMORY, "there is not enough memory to start a device");
    for (int32_t number = 1; is_sound && number < pool->place_count; number++)
        is_sound = start_place(pool, number, devices, zeros);
    free(zeros);
    if (!is_sound && error) *error = pool->workers->error;
    return is_sound;
}

void stop_places(pool *pool) {
    for (int32_t number = 1; number < pool->place_count; number++) {
        place *place = &pool->places[number];
        if (!place->device) continue;
        if (pool->workers->queues[number]) use_queue(pool->workers, number);
        if (place->memory) place->table->release(place->device, place->memory);
        if (place->weights && !place->kernels) place->table->release(place->device, place->weights);
        for (worker *member = pool->workers; member < pool->workers + pool->worker_count; member++)
            close_queue(member, number);
        if (!place->kernels) place->table->stop(place->device);
    }
}

/* At the start of a run only what the caller gives, and what is persistent, has contents. */
void forget_transients(pool *pool) {
    for (int32_t number = 1; number < pool->place_count; number++) pool->places[number].has_member = false;
    for (int64_t number = 0; number < pool->graph->block_count; number++) {
        int32_t flags = pool->graph->blocks[number].flags;
        if (!(flags & RINGLET_BLOCK_PERSISTENT)) pool->residences[number].valid = flags & RINGLET_BLOCK_GIVEN ? 1 : 0;
    }
}

/* A block goes from one accelerator to another by way of the host. */
static bool bring(worker *worker, int32_t number, int32_t destination, bool is_written) {
    pool *pool = worker->pool;
    const ringlet_block *block = &pool->graph->blocks[number];
    residence *residence = &pool->residences[number];
    char *host = block->argument < 0 ? pool->call.memory + block->offset : pool->call.arguments[block->argument];
    system_lock(&residence->mutex);
    uint32_t valid = residence->valid, here = 1u << destination;
    bool is_sound = true;
    if (valid && !(valid & (here | 1))) {
        int32_t source = __builtin_ctz(valid);
        is_sound = receive_bytes(worker, source, pool->places[source].memory, (size_t)block->offset, host,
                                 (size_t)block->bytes);
        valid |= 1;
    }
    if (is_sound && valid && !(valid & here))
        is_sound = send_bytes(worker, destination, pool->places[destination].memory, (size_t)block->offset, host,
                              (size_t)block->bytes);
    if (is_sound) residence->valid = is_written ? here : valid ? valid | here : 0;
    system_unlock(&residence->mutex);
    return is_sound;
}

/* Tells the kernels of a device of version 2 about the run, once. */
static bool send_member(worker *worker) {
    pool *pool = worker->pool;
    place *own = &pool->places[worker->place];
    if (!own->kernels || own->has_member) return true;
    const ringlet_call *call = &pool->call;
    own->has_member = true;
    ringlet_member member = {
        .edge = call->edge, .count = 1, .step = call->step, .phase = call->phase, .length = call->length};
    return send_bytes(worker, worker->place, own->memory, (size_t)pool->graph->fault_offset, &member, sizeof member);
}

bool bring_operands(worker *worker, int32_t number) {
    const ringlet_task *task = &worker->pool->procedure->tasks[number];
    for (const ringlet_access *access = task->accesses; access < task->accesses + task->access_count; access++)
        if (!bring(worker, access->block, worker->place, access->is_written)) return false;
    return send_member(worker);
}

/* What a last task wrote goes home at once, while others still run. */
bool send_results_ahead(worker *worker, int32_t number) {
    const pool *pool = worker->pool;
    const ringlet_task *task = &pool->procedure->tasks[number];
    for (int32_t index = 0; !task->successor_count && index < task->access_count; index++) {
        ringlet_access access = task->accesses[index];
        if (access.is_written && pool->graph->blocks[access.block].flags & RINGLET_BLOCK_RESULT &&
            !bring(worker, access.block, 0, false))
            return false;
    }
    return true;
}

/* Includes the way home of a result. */
int64_t transfer_time(const pool *pool, int32_t number, int32_t destination) {
    const ringlet_task *task = &pool->procedure->tasks[number];
    double total = 0;
    for (const ringlet_access *access = task->accesses; access < task->accesses + task->access_count; access++) {
        const ringlet_block *block = &pool->graph->blocks[access->block];
        uint32_t valid = atomic_load_explicit(&pool->residences[access->block].valid, memory_order_relaxed);
        const place *to = &pool->places[destination], *from = &pool->places[valid ? __builtin_ctz(valid) : 0];
        if (valid && !(valid >> destination & 1))
            total += from->copy_time + to->copy_time + (from->byte_time + to->byte_time) * (double)block->bytes;
        if (access->is_written && block->flags & RINGLET_BLOCK_RESULT)
            total += to->copy_time + to->byte_time * (double)block->bytes;
    }
    return (int64_t)total;
}

static bool bring_blocks_home(pool *pool, int32_t flag, bool will_be_written) {
    for (int32_t number = 0; number < pool->graph->block_count; number++)
        if (pool->graph->blocks[number].flags & flag && !bring(pool->workers, number, 0, will_be_written)) return false;
    return true;
}

/* Gives any fault that a device's kernels have noted. */
int32_t collect_results(pool *pool) {
    int32_t found = 0;
    for (int32_t number = 1; pool->graph->can_fail && number < pool->place_count; number++) {
        int32_t fault = 0, none = 0;
        void *memory = pool->places[number].memory;
        size_t offset = (size_t)pool->graph->fault_offset;
        if (pool->places[number].kernels && !pool->places[number].has_member) continue; /* nothing ran there */
        if (!receive_bytes(pool->workers, number, memory, offset, &fault, sizeof fault) ||
            (fault && !send_bytes(pool->workers, number, memory, offset, &none, sizeof none)))
            return RINGLET_FAULT_DEVICE;
        found = fault && !pool->is_trial ? fault : found;
    }
    return bring_blocks_home(pool, RINGLET_BLOCK_RESULT, false) ? found : RINGLET_FAULT_DEVICE;
}

bool gather_pool(pool *pool, char *memory, bool is_needed, ringlet_error *error) {
    if (pool->place_count == 1) return true;
    pool->call.memory = memory;
    for (int64_t number = 0; !is_needed && number < pool->graph->block_count; number++)
        pool->residences[number].valid = 1;
    if (bring_blocks_home(pool, RINGLET_BLOCK_PERSISTENT, true)) return true;
    *error = pool->workers->error;
    return false;
}
