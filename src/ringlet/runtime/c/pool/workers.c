#include "workers.h"

#include "../core/errors.h"
#include "../core/float_mode.h"
#include "queues.h"
#include "residence.h"

#define SPIN_TIME 60000 /* nanoseconds that an idle worker stays awake, about what waking it again would cost */
#define LONGEST_BACKOFF 128
#define POLL_TIME 50000000 /* between questions to `should_stop` */

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

/* It is held for well under a microsecond, which is less than a sleeping lock takes to change hands. Backing off lets
 * the holder keep the queues in its own cache while tasks are short. */
void lock_pool(pool *pool) {
    for (unsigned pauses = 8; atomic_exchange_explicit(&pool->lock, true, memory_order_acquire);) {
        do {
            for (unsigned count = 0; count < pauses; count++) relax();
            if (pauses < LONGEST_BACKOFF)
                pauses *= 2;
            else
                system_yield();
        } while (atomic_load_explicit(&pool->lock, memory_order_relaxed));
    }
}

void unlock_pool(pool *pool) { atomic_store_explicit(&pool->lock, false, memory_order_release); }

void wake_sleepers(pool *pool) {
    if (!atomic_load(&pool->sleepers)) return;
    system_lock(&pool->sleep_mutex);
    system_wake_all(&pool->wake);
    system_unlock(&pool->sleep_mutex);
}

/* The caller wakes up now and then, to see whether it should stop. */
static void await_news(pool *pool, unsigned seen, bool is_caller) {
    for (int64_t end = system_nanoseconds() + SPIN_TIME; pool->may_spin && system_nanoseconds() < end; relax())
        if (atomic_load_explicit(&pool->news, memory_order_acquire) != seen) return;
    int64_t deadline = system_nanoseconds() + POLL_TIME;
    system_lock(&pool->sleep_mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->news) == seen) {
        if (!is_caller)
            system_wait(&pool->wake, &pool->sleep_mutex);
        else if (!system_wait_until(&pool->wake, &pool->sleep_mutex, deadline))
            break;
    }
    atomic_fetch_sub(&pool->sleepers, 1);
    system_unlock(&pool->sleep_mutex);
}

/* Gives the fault, if any. Tasks that follow each other on a device are launched without a wait in between. */
static int32_t launch(worker *worker, int32_t task) {
    pool *pool = worker->pool;
    place *own = &pool->places[worker->place];
    void *queue = worker->queues[worker->place];
    const ringlet_call *call = &pool->call;
    ringlet_launch launch = {.task = task,
                             .memory = own->memory,
                             .weights = own->weights,
                             .step = call->step,
                             .phase = call->phase,
                             .length = call->length,
                             .edge = call->edge,
                             .kernels = own->kernels,
                             .slots = own->memory};
    bool is_sound = own->table->launch(queue, &launch, &worker->error);
    if (is_sound && is_followed_in_place(pool, task, worker->place)) return 0;
    if (is_sound && stays_in_queue(pool, task, worker->place)) {
        own->unfinished = worker;
        return 0;
    }
    if (own->workers == 1) own->unfinished = NULL;
    return finish_queue(worker, worker->place, is_sound) ? 0 : RINGLET_FAULT_DEVICE;
}

/* After a run, when the devices' own workers are idle. */
static bool wait_for_devices(pool *pool, ringlet_error *error) {
    bool is_sound = true;
    for (int32_t number = 1; number < pool->place_count; number++) {
        worker *owner = pool->places[number].unfinished;
        pool->places[number].unfinished = NULL;
        if (!owner || (use_queue(owner, number) && finish_queue(owner, number, true))) continue;
        *error = owner->error;
        is_sound = false;
    }
    return is_sound;
}

bool is_told_to_stop(const ringlet_options *options, int64_t *next_poll) {
    if (!options->should_stop) return false;
    int64_t time = system_coarse_nanoseconds();
    if (*next_poll && time < *next_poll) return false;
    bool is_due = *next_poll;
    *next_poll = time + POLL_TIME;
    return is_due && options->should_stop(options->stop_argument);
}

typedef struct {
    worker *worker;
    int64_t next_poll;
} task_watcher;

/* Only the caller asks. The others learn of the answer as of any fault. A trial's zeros might never end a loop. */
static int RINGLET_CODE must_end_task(void *watcher) {
    task_watcher *self = watcher;
    pool *pool = self->worker->pool;
    if (pool->is_trial) return true;
    if (self->worker == pool->workers) return is_told_to_stop(&pool->options, &self->next_poll);
    lock_pool(pool);
    bool has_failed = pool->fault;
    unlock_pool(pool);
    return has_failed;
}

static int32_t perform(worker *worker, job job, int64_t *elapsed) {
    pool *pool = worker->pool;
    if (pool->place_count > 1 && !(bring_operands(worker, job.task) && use_queue(worker, worker->place)))
        return RINGLET_FAULT_DEVICE;
    int64_t start = pool->is_timed || pool->trace ? system_nanoseconds() : 0;
    worker->started = start;
    ringlet_call call = pool->call;
    task_watcher watcher = {worker, 0};
    call.must_stop = must_end_task;
    call.watcher = &watcher;
    if (worker->place)
        call.fault = launch(worker, job.task);
    else
        pool->procedure->tasks[job.task].run(&call, job.part, job.parts);
    *elapsed = start ? system_nanoseconds() - start + 1 : 0;
    if (pool->trace) record(pool->trace, (ringlet_event){job.task, worker->number, worker->place, 0, start, *elapsed});
    if (worker->place && !call.fault && !send_results_ahead(worker, job.task)) return RINGLET_FAULT_DEVICE;
    return pool->is_trial && call.fault != RINGLET_FAULT_DEVICE ? 0 : call.fault;
}

/* Takes the successor of a task that was not waited for, before the device's other workers can. */
static bool follow(worker *worker, job *job) {
    pool *pool = worker->pool;
    if (!worker->place || job->task == NO_TASK || !is_followed_in_place(pool, job->task, worker->place)) return false;
    task_queue *queue = &pool->places[worker->place].queue;
    int32_t next = queue->tasks[queue->end - 1];
    queue->tasks[queue->end - 1] = queue->tasks[queue->first];
    queue->tasks[queue->first] = next;
    return true;
}

/* Starts and ends with the lock held. The caller returns when the run is over, and the others when the pool closes. */
static void work(worker *worker) {
    pool *pool = worker->pool;
    bool is_caller = worker == pool->workers;
    int64_t next_poll = 0;
    for (job job = {.task = NO_TASK}; !pool->is_closing;) {
        bool has_completed = job.task != NO_TASK;
        bool is_in_flight = follow(worker, &job);
        if (!claim(worker, &job)) job.task = NO_TASK;
        bool is_over = !pool->running && (pool->fault || !pool->unfinished);
        if (is_over && is_caller) return;
        /* Only a change is news: workers that all decline a task must not keep waking each other. */
        bool has_news =
            pool->idle && (has_completed || job.task != NO_TASK || is_caller) && (is_over || has_ready_tasks(pool));
        unsigned seen = atomic_load_explicit(&pool->news, memory_order_relaxed) + has_news;
        pool->idle += job.task == NO_TASK;
        if (is_in_flight && job.task == NO_TASK) /* the run has failed, and must not end before the device is done */
            pool->places[worker->place].table->wait(worker->queues[worker->place], &worker->error);
        if (has_news) atomic_fetch_add(&pool->news, 1);
        unlock_pool(pool);
        if (has_news) wake_sleepers(pool);

        int64_t elapsed = 0;
        int32_t fault = 0;
        if (job.task == NO_TASK)
            await_news(pool, seen, is_caller);
        else
            fault = perform(worker, job, &elapsed);
        if (!fault && is_caller && is_told_to_stop(&pool->options, &next_poll)) fault = RINGLET_FAULT_STOPPED;

        lock_pool(pool);
        if (fault && !pool->fault) {
            pool->fault = fault;
            pool->error = worker->error;
        }
        if (job.task == NO_TASK)
            pool->idle--;
        else
            complete(worker, job, elapsed);
    }
}

void serve(void *argument) {
    worker *worker = argument;
    enter_float_mode();
    lock_pool(worker->pool);
    work(worker);
    unlock_pool(worker->pool);
}

void run_pool(pool *pool, ringlet_call *call, ringlet_error *error) {
    if (pool->place_count > 1 && pool->process != system_process_id()) {
        fail(error, RINGLET_DEVICE_FAILED, "a device cannot be used after a fork; make a new context in this process");
        call->fault = RINGLET_FAULT_DEVICE;
        return;
    }
    lock_pool(pool);
    pool->call = *call;
    pool->call.fault = 0;
    if (pool->place_count > 1) forget_transients(pool);
    begin_run(pool);
    work(pool->workers);
    int32_t fault = pool->fault;
    if (fault == RINGLET_FAULT_DEVICE) *error = pool->error;
    unlock_pool(pool);
    if (!wait_for_devices(pool, error)) fault = RINGLET_FAULT_DEVICE;
    if (pool->place_count > 1 && fault != RINGLET_FAULT_DEVICE) {
        int32_t found = collect_results(pool);
        if (found == RINGLET_FAULT_DEVICE) *error = pool->workers->error;
        fault = fault ? fault : found;
    }
    if (fault) call->fault = fault;
}
