#include "pool.h"

#include <stdlib.h>

#include "../core/errors.h"
#include "../core/float_mode.h"
#include "residence.h"
#include "workers.h"

#define TRIALS 2 /* in each place; the first often compiles or faults pages in */

void destroy_pool(pool *pool) {
    if (!pool) return;
    if (pool->process == system_process_id()) { /* after a fork the threads and the devices are the parent's */
        lock_pool(pool);
        pool->is_closing = true;
        atomic_fetch_add(&pool->news, 1);
        unlock_pool(pool);
        wake_sleepers(pool);
        for (int32_t number = 0; pool->workers && number < pool->worker_count; number++)
            if (pool->workers[number].has_thread) system_join_thread(&pool->workers[number].thread);
        stop_places(pool);
    }
    free(pool->shared.tasks);
    system_free_aligned(pool->workers);
    free(pool->residences);
    free(pool->times);
    free(pool->progress);
    system_free_aligned(pool);
}

static bool allocate_tables(pool *pool) {
    size_t tasks = (size_t)pool->procedure->task_count + 1;
    size_t places = (size_t)pool->place_count;
    pool->workers = system_allocate_aligned(ALIGNMENT, (size_t)pool->worker_count * sizeof *pool->workers);
    pool->residences = calloc((size_t)pool->graph->block_count + 1, sizeof *pool->residences);
    pool->times = calloc(tasks * places, sizeof *pool->times);
    pool->progress = calloc(tasks, sizeof *pool->progress);
    int32_t *slots = calloc(tasks * (places + 3), sizeof *slots); /* for every queue */
    pool->shared.tasks = slots;
    if (!pool->workers || !pool->residences || !pool->times || !pool->progress || !slots) return false;
    pool->open.tasks = slots + tasks;
    pool->skipped.tasks = slots + 2 * tasks;
    worker *next = pool->workers;
    for (int32_t place = 0; place < pool->place_count; place++) {
        pool->places[place].queue.tasks = slots + (3 + (size_t)place) * tasks;
        for (int32_t count = 0; count < pool->places[place].workers; count++, next++)
            *next = (worker){.pool = pool, .number = (int32_t)(next - pool->workers), .place = place};
    }
    for (int64_t block = 0; block < pool->graph->block_count; block++) {
        system_init_mutex(&pool->residences[block].mutex);
        atomic_init(&pool->residences[block].valid, 1);
    }
    return true;
}

static bool start_threads(pool *pool, ringlet_error *error) {
    for (int32_t number = 1; number < pool->worker_count; number++) {
        worker *started = &pool->workers[number];
        started->has_thread = system_start_thread(&started->thread, serve, started);
        if (!started->has_thread) {
            fail(error, RINGLET_NO_MEMORY, "cannot start another thread; ask for fewer");
            return false;
        }
    }
    return true;
}

/* A run sends its record once, so a device of version 2 has one queue for its tasks. */
static int32_t workers_of(const ringlet_device *table) {
    return table->version == 1 ? (int32_t)greatest(table->workers, 1) : 1;
}

static void describe_places(pool *pool) {
    const ringlet_graph *graph = pool->graph;
    int32_t device_count = pool->options.cpu_only ? 0 : (int32_t)least(graph->device_count, MOST_PLACES - 1);
    pool->place_count = 1 + device_count;
    pool->places[0].workers = pool->options.threads ? pool->options.threads : graph->threads;
    pool->worker_count = pool->places[0].workers;
    for (int32_t number = 1; number < pool->place_count; number++) {
        const ringlet_attachment *device = &graph->devices[number - 1];
        pool->places[number] =
            (place){.table = device->table, .name = device->name, .workers = workers_of(device->table)};
        pool->worker_count += pool->places[number].workers;
    }
}

static void report_no_memory(ringlet_error *error) {
    fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a pool");
}

static bool start_pool(pool *pool, device_set *devices, tracer *trace, ringlet_error *error) {
    if (!allocate_tables(pool)) {
        report_no_memory(error);
        return false;
    }
    if (!start_places(pool, devices, error)) return false;
    pool->trace = trace; /* only now, so that the copies of the start are left out */
    return start_threads(pool, error);
}

pool *make_pool(const ringlet_procedure *procedure, const ringlet_options *options, device_set *devices, tracer *trace,
                ringlet_error *error) {
    pool *pool = system_allocate_aligned(ALIGNMENT, sizeof *pool);
    if (!pool) {
        report_no_memory(error);
        return NULL;
    }
    pool->procedure = procedure;
    pool->graph = procedure->graph;
    pool->options = *options;
    if (!options->policy) pool->options.policy = pool->graph->policy;
    pool->process = system_process_id();
    describe_places(pool);
    pool->may_spin = pool->worker_count <= system_core_count();
    system_init_condition(&pool->wake);
    system_init_mutex(&pool->sleep_mutex);
    if (start_pool(pool, devices, trace, error)) return pool;
    destroy_pool(pool);
    return NULL;
}

static bool has_shared_tasks(const pool *pool) {
    for (int64_t task = 0; pool->place_count > 1 && task < pool->procedure->task_count; task++)
        if (pool->procedure->tasks[task].places & (pool->procedure->tasks[task].places - 1)) return true;
    return false;
}

static void set_trial(pool *pool, bool is_trial, int32_t place) {
    lock_pool(pool);
    pool->is_timed = true;
    pool->is_trial = is_trial;
    pool->trial_place = place;
    unlock_pool(pool);
}

/* Where the last run put each task. The first stream of a function decides for all, so that they give the same bits. */
static const uint8_t *settled_placement(const pool *pool, _Atomic(uint8_t *) *shared) {
    uint8_t *placement = malloc((size_t)pool->procedure->task_count);
    uint8_t *earlier = NULL;
    for (int64_t task = 0; placement && task < pool->procedure->task_count; task++) {
        int32_t place = pool->progress[task].place;
        placement[task] = (uint8_t)(place < 0 ? __builtin_ctz(pool->procedure->tasks[task].places) : place);
    }
    if (atomic_compare_exchange_strong(shared, &earlier, placement)) return placement;
    free(placement);
    return earlier;
}

bool try_out_pool(pool *pool, ringlet_call call, _Atomic(uint8_t *) *placement, ringlet_error *error) {
    if (!has_shared_tasks(pool)) return true;
    const uint8_t *settled = placement ? atomic_load(placement) : NULL;
    tracer *trace = pool->trace;
    float_mode mode = enter_float_mode();
    pool->trace = NULL;
    for (int32_t round = 0; !settled && !call.fault && round < (pool->place_count + (placement != NULL)) * TRIALS;
         round++) {
        set_trial(pool, true, round / TRIALS < pool->place_count ? round / TRIALS : -1);
        run_pool(pool, &call, error);
    }
    set_float_mode(mode);
    set_trial(pool, false, -1);
    if (call.fault == RINGLET_FAULT_STOPPED) fail(error, RINGLET_STOPPED, "the caller stopped the run");
    bool is_sound = !call.fault;
    if (is_sound && placement && !settled) {
        settled = settled_placement(pool, placement);
        is_sound = settled != NULL;
        if (!is_sound) report_no_memory(error);
    }
    lock_pool(pool);
    pool->trace = trace;
    pool->placement = settled;
    pool->is_timed = !settled;
    unlock_pool(pool);
    return is_sound;
}
