#include "queues.h"

#include "residence.h"

#define LOOKED_AT 32 /* of the shared queue, by a worker that picks its best task */
#define MASK_PARTS 64 /* the bits of `taken` */

static int64_t time_at(const pool *pool, int32_t task, int32_t place) {
    return pool->is_timed ? pool->times[task * pool->place_count + place] : 0;
}

/* A bit for each place that may run the task now. */
static uint32_t places_for(const pool *pool, int32_t task) {
    uint32_t able = pool->procedure->tasks[task].places;
    if (pool->place_count == 1) return 1;
    if (pool->is_trial && pool->trial_place >= 0)
        return able >> pool->trial_place & 1 ? 1u << pool->trial_place : able & -able;
    return pool->placement ? 1u << pool->placement[task] : able;
}

/* A trial runs on junk, so it leaves out what only the CPU can run, which may call a user's code. */
static bool is_skipped(const pool *pool, int32_t number) {
    const ringlet_task *task = &pool->procedure->tasks[number];
    if (pool->is_trial && task->places == 1) return true;
    if (pool->is_trial && pool->trial_place >= 0) return false;
    return task->when == (pool->call.edge ? RINGLET_WHEN_STEADY : RINGLET_WHEN_EDGE);
}

static void count_shared(pool *pool, int32_t task, int64_t sign) {
    for (int32_t place = 0; place < pool->place_count; place++)
        pool->places[place].shared_time += sign * time_at(pool, task, place);
}

static void enqueue(pool *pool, int32_t task) {
    uint32_t places = places_for(pool, task);
    task_queue *queue = &pool->shared;
    if (is_skipped(pool, task)) {
        queue = &pool->skipped;
    } else if (places & (places - 1)) {
        count_shared(pool, task, 1);
    } else {
        int32_t place = __builtin_ctz(places);
        queue = &pool->places[place].queue;
        pool->places[place].own_time += time_at(pool, task, place);
    }
    queue->tasks[queue->end++] = task;
}

static void release_successors(pool *pool, int32_t number) {
    const ringlet_task *task = &pool->procedure->tasks[number];
    for (int32_t index = 0; index < task->successor_count; index++)
        if (!--pool->progress[task->successors[index]].waiting) enqueue(pool, task->successors[index]);
    pool->unfinished--;
}

static void pass_over_skipped(pool *pool) {
    while (pool->skipped.first < pool->skipped.end)
        release_successors(pool, pool->skipped.tasks[pool->skipped.first++]);
}

static void empty_queue(task_queue *queue) {
    queue->first = 0;
    queue->end = 0;
}

void begin_run(pool *pool) {
    empty_queue(&pool->shared);
    empty_queue(&pool->open);
    empty_queue(&pool->skipped);
    for (int32_t place = 0; place < pool->place_count; place++) {
        empty_queue(&pool->places[place].queue);
        pool->places[place].own_time = 0;
        pool->places[place].shared_time = 0;
    }
    pool->fault = 0;
    pool->unfinished = (int32_t)pool->procedure->task_count;
    for (int32_t task = 0; task < pool->procedure->task_count; task++) {
        pool->progress[task] = (task_progress){.waiting = pool->procedure->tasks[task].predecessor_count, .place = -1};
        if (!pool->progress[task].waiting) enqueue(pool, task);
    }
    pass_over_skipped(pool);
}

bool has_ready_tasks(const pool *pool) {
    bool found = pool->open.end || pool->shared.first < pool->shared.end;
    for (int32_t place = 0; place < pool->place_count; place++)
        found |= pool->places[place].queue.first < pool->places[place].queue.end;
    return found && !pool->fault;
}

/* An accelerator's workers share one piece of hardware. A CPU task with parts has all of the CPU's. */
static int64_t backlog_at(const pool *pool, int32_t place, int32_t task, int64_t now) {
    int64_t work = pool->places[place].own_time + pool->places[place].shared_time - time_at(pool, task, place);
    for (const worker *member = pool->workers; member < pool->workers + pool->worker_count; member++)
        if (member->place == place) work += greatest(member->busy_until - now, 0);
    return place ? work : work / pool->places[0].workers;
}

static int64_t duration_at(const pool *pool, int32_t task, int32_t place) {
    int64_t sharers = place ? 1 : least(pool->procedure->tasks[task].parts, pool->places[0].workers);
    return time_at(pool, task, place) / sharers + transfer_time(pool, task, place);
}

/* A worker takes a shared task if no other place would finish it sooner, were that place to run all that waits for it
 * first. Of those it takes the one that it is relatively best at. The fastest place never declines when all is idle. */
static int32_t best_shared(const worker *taker, int64_t now) {
    const pool *pool = taker->pool;
    int64_t wait = 0;
    for (const worker *member = pool->workers; taker->place && member < pool->workers + pool->worker_count; member++)
        if (member->place == taker->place) wait += greatest(member->busy_until - now, 0);
    int32_t best = NO_TASK;
    double best_ratio = 0;
    for (int32_t at = pool->shared.first, looked = 0; at < pool->shared.end && looked < LOOKED_AT; at++) {
        int32_t task = pool->shared.tasks[at];
        uint32_t places = places_for(pool, task);
        if (!(places >> taker->place & 1)) continue;
        if (pool->options.policy == RINGLET_FIRST_COME) return at;
        looked++;
        int64_t mine = duration_at(pool, task, taker->place);
        int64_t soonest = INT64_MAX;
        int64_t quickest = INT64_MAX;
        for (int32_t other = 0; other < pool->place_count; other++) {
            if (other == taker->place || !(places >> other & 1)) continue;
            int64_t theirs = duration_at(pool, task, other);
            quickest = least(quickest, theirs);
            soonest = least(soonest, backlog_at(pool, other, task, now) + theirs);
        }
        double ratio = (double)(quickest + 1) / (double)(mine + 1);
        if (wait + mine <= soonest && ratio > 1.1 * best_ratio) {
            best = at;
            best_ratio = ratio;
        }
    }
    return best;
}

static int32_t next_task(worker *worker, int64_t now) {
    pool *pool = worker->pool;
    place *own = &pool->places[worker->place];
    if (own->queue.first < own->queue.end) {
        int32_t task = own->queue.tasks[own->queue.first++];
        own->own_time -= time_at(pool, task, worker->place);
        return task;
    }
    int32_t at = pool->shared.first < pool->shared.end ? best_shared(worker, now) : NO_TASK;
    if (at == NO_TASK) return NO_TASK;
    int32_t task = pool->shared.tasks[at];
    for (; at > pool->shared.first; at--) pool->shared.tasks[at] = pool->shared.tasks[at - 1];
    pool->shared.first++;
    count_shared(pool, task, -1);
    return task;
}

/* A worker starts at its own share of the parts, since it made the like share of what the task reads. */
static int32_t claim_part(const worker *worker, task_progress *progress) {
    int32_t first = progress->claimed / MASK_PARTS * MASK_PARTS;
    int32_t count = (int32_t)least(progress->parts - first, MASK_PARTS);
    if (progress->claimed++ == first) progress->taken = 0;
    int32_t at = worker->place ? 0 : worker->number * count / worker->pool->places[0].workers;
    while (progress->taken >> at & 1) at = (at + 1) % count;
    progress->taken |= (uint64_t)1 << at;
    return first + at;
}

bool claim(worker *worker, job *job) {
    pool *pool = worker->pool;
    if (pool->fault || !pool->unfinished) return false;
    int64_t now = pool->is_timed ? system_nanoseconds() : 0;
    bool joins = !worker->place && pool->open.end;
    int32_t task = joins ? pool->open.tasks[--pool->open.end] : next_task(worker, now);
    if (task == NO_TASK) return false;
    task_progress *progress = &pool->progress[task];
    if (!joins) {
        progress->place = worker->place;
        progress->parts = worker->place || pool->places[0].workers == 1 ? 1 : pool->procedure->tasks[task].parts;
    }
    job->task = task;
    job->part = claim_part(worker, progress);
    job->parts = progress->parts;
    if (progress->claimed < progress->parts) pool->open.tasks[pool->open.end++] = task;
    if (pool->is_timed)
        worker->busy_until =
            now + time_at(pool, task, worker->place) / job->parts + transfer_time(pool, task, worker->place);
    pool->running++;
    return true;
}

void complete(worker *worker, job job, int64_t elapsed) {
    pool *pool = worker->pool;
    task_progress *progress = &pool->progress[job.task];
    pool->running--;
    worker->busy_until = 0;
    if (pool->is_timed && worker->place) { /* leaves out the wait for the device's other worker */
        int64_t end = worker->started + elapsed;
        int64_t *last_end = &pool->places[worker->place].last_end;
        elapsed = end > *last_end ? least(elapsed, end - *last_end) : elapsed;
        *last_end = greatest(*last_end, end);
    }
    progress->elapsed += elapsed;
    if (++progress->finished < progress->parts) return;
    if (pool->is_timed) {
        /* A time may include being held up, so falls count at once and rises slowly. */
        int64_t *time = &pool->times[job.task * pool->place_count + worker->place];
        *time = !*time || progress->elapsed < *time ? progress->elapsed
                                                    : *time + least(progress->elapsed - *time, *time) / 16;
    }
    release_successors(pool, job.task);
    pass_over_skipped(pool);
}

bool stays_in_queue(const pool *pool, int32_t number, int32_t place) {
    if (pool->is_timed || pool->trace || pool->places[place].workers > 1) return false;
    const ringlet_task *task = &pool->procedure->tasks[number];
    for (const int32_t *next = task->successors; next < task->successors + task->successor_count; next++) {
        if (is_skipped(pool, *next) ? !stays_in_queue(pool, *next, place) : places_for(pool, *next) != 1u << place)
            return false;
    }
    return true;
}

/* Whether the task's only successor is sure to run in the same place, with nothing else to wait for. */
bool is_followed_in_place(const pool *pool, int32_t number, int32_t place) {
    const ringlet_task *task = &pool->procedure->tasks[number];
    if (pool->is_timed || pool->trace || pool->places[place].workers == 1 || task->successor_count != 1) return false;
    int32_t next = task->successors[0];
    return pool->procedure->tasks[next].predecessor_count == 1 && places_for(pool, next) == 1u << place &&
           !is_skipped(pool, next);
}
