/* Makes and destroys pools, and finds out by trial runs how long each task takes in each place. */
#define _GNU_SOURCE
#include "pool.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRIALS 2 /* in each place; the first often compiles or faults pages in */

static void *aligned_zeros(size_t bytes) {
    void *memory;
    return posix_memalign(&memory, ALIGNMENT, bytes) ? NULL : memset(memory, 0, bytes);
}

void destroy_pool(pool *pool) {
    if (!pool) return;
    if (pool->process == getpid()) { /* after a fork the threads and the devices are the parent's */
        lock_pool(pool);
        pool->is_closing = true;
        atomic_fetch_add(&pool->news, 1);
        unlock_pool(pool);
        wake_sleepers(pool);
        for (int32_t number = 0; pool->workers && number < pool->worker_count; number++)
            if (pool->workers[number].has_thread) pthread_join(pool->workers[number].thread, NULL);
        stop_places(pool);
    }
    free(pool->shared.tasks);
    free(pool->workers);
    free(pool->residences);
    free(pool->times);
    free(pool->progress);
    free(pool);
}

static bool allocate_tables(pool *pool) {
    size_t tasks = (size_t)pool->procedure->task_count + 1, places = (size_t)pool->place_count;
    pool->workers = aligned_zeros((size_t)pool->worker_count * sizeof *pool->workers);
    pool->residences = calloc((size_t)pool->graph->block_count + 1, sizeof *pool->residences);
    pool->times = calloc(tasks * places, sizeof *pool->times);
    pool->progress = calloc(tasks, sizeof *pool->progress);
    int32_t *slots = pool->shared.tasks = calloc(tasks * (places + 3), sizeof *slots);
    if (!pool->workers || !pool->residences || !pool->times || !pool->progress || !slots) return false;
    pool->open.tasks = slots += tasks;
    pool->skipped.tasks = slots += tasks;
    worker *next = pool->workers;
    for (int32_t place = 0; place < pool->place_count; place++) {
        pool->places[place].queue.tasks = slots += tasks;
        for (int32_t count = 0; count < pool->places[place].workers; count++, next++)
            *next = (worker){.pool = pool, .number = (int32_t)(next - pool->workers), .place = place};
    }
    for (int64_t block = 0; block < pool->graph->block_count; block++) {
        pthread_mutex_init(&pool->residences[block].mutex, NULL);
        atomic_init(&pool->residences[block].valid, 1);
    }
    return true;
}

/* The threads block every signal, so that the host's handlers run in the host's own threads. */
static bool start_threads(pool *pool) {
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool is_sound = true;
    for (worker *each = pool->workers + 1; is_sound && each < pool->workers + pool->worker_count; each++)
        is_sound = each->has_thread = !pthread_create(&each->thread, NULL, serve, each);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return is_sound;
}

pool *make_pool(const ringlet_procedure *procedure, const ringlet_options *options, const char *weights,
                size_t weight_bytes, tracer *trace, ringlet_error *error) {
    pool *pool = aligned_zeros(sizeof *pool);
    if (!pool) return fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a pool"), NULL;
    const ringlet_graph *graph = pool->graph = procedure->graph;
    pool->procedure = procedure;
    pool->options = *options;
    pool->options.policy = options->policy ? options->policy : graph->policy;
    pool->process = getpid();
    pool->place_count = 1 + (options->cpu_only ? 0 : (int32_t)least(graph->device_count, MOST_PLACES - 1));
    pool->worker_count = pool->places[0].workers = options->threads ? options->threads : graph->threads;
    for (int32_t number = 1; number < pool->place_count; number++) {
        const ringlet_attachment *device = &graph->devices[number - 1];
        pool->places[number] = (place){
            .table = device->table, .name = device->name, .workers = (int32_t)greatest(device->table->workers, 1)};
        pool->worker_count += pool->places[number].workers;
    }
    cpu_set_t cores;
    pool->may_spin = !sched_getaffinity(0, sizeof cores, &cores) && pool->worker_count <= CPU_COUNT(&cores);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->wake, &monotonic);
    pthread_mutex_init(&pool->sleep_mutex, NULL);
    bool is_sound = allocate_tables(pool) || !fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a pool");
    is_sound = is_sound && start_places(pool, weights, weight_bytes, error);
    pool->trace = trace;
    if (is_sound &&
        (start_threads(pool) || !fail(error, RINGLET_NO_MEMORY, "cannot start another thread; ask for fewer")))
        return pool;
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
    uint8_t *placement = malloc((size_t)pool->procedure->task_count), *earlier = NULL;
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
    if (placement && !call.fault && !settled && !(settled = settled_placement(pool, placement)))
        call.fault = fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a pool");
    lock_pool(pool);
    pool->trace = trace;
    pool->placement = settled;
    pool->is_timed = !settled;
    unlock_pool(pool);
    return !call.fault;
}
