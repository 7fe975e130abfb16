/* Requests that run on workers. A model's workers start with its first request, one for each executor. */
#include <stdio.h>
#include <stdlib.h>

#include "service.h"

typedef struct oaax_job {
    struct oaax_job *later;
    const oaax_format *format;
    oaax_request *request;
    void *tensors; /* those of the request, and once it is done those of the reply */
    int id;
    bool is_done;
    RuntimeStatus status;
    ringlet_error error;
} job;

static void free_job(job *finished) {
    if (finished) free(finished->request);
    free(finished);
}

static void run(job *current, oaax_executor *executor) {
    current->status = oaax_execute(executor, current->request, &current->error);
    current->format->free_tensors(current->tensors);
    current->tensors = current->status ? NULL : current->format->make_reply(executor, current->id);
    if (current->status || current->tensors) return;
    current->status = RUNTIME_STATUS_OUT_OF_MEMORY;
    snprintf(current->error.message, sizeof current->error.message, "there is not enough memory for its reply");
}

static void work(void *argument) {
    oaax_lane *lane = argument;
    system_lock(&service.lock);
    while (service.stage == SERVICE_STARTED) {
        job *current = lane->next_to_run;
        oaax_slot *slot = current ? oaax_idle_slot(lane) : NULL;
        if (!slot) {
            system_wait(&lane->has_work, &service.lock);
            continue;
        }
        lane->next_to_run = current->later;
        slot->state = SLOT_RUNNING;
        system_unlock(&service.lock);
        run(current, &slot->executor);
        system_lock(&service.lock);
        slot->state = SLOT_IDLE;
        current->is_done = true;
        system_wake_all(&service.changed);
    }
    system_unlock(&service.lock);
}

static RuntimeStatus start_workers(oaax_lane *lane) {
    for (; lane->worker_count < lane->slot_count; lane->worker_count++)
        if (!system_start_thread(&lane->slots[lane->worker_count].worker, work, lane))
            return oaax_fail(RUNTIME_STATUS_ERROR, "cannot start a worker; lower `n_duplicates`");
    return OAAX_OK;
}

RuntimeStatus oaax_enqueue(int model, int id, const oaax_source *source, const oaax_format *format) {
    RuntimeStatus status = oaax_visit();
    if (status) return status;
    if (model < 0 || model >= service.lane_count)
        return oaax_leave(oaax_fail(RUNTIME_STATUS_INVALID_MODEL_ID, "there is no model %d; give an id from 0 to %d",
                                    model, service.lane_count - 1));
    oaax_lane *lane = &service.lanes[model];
    if (lane->in_flight >= lane->settings.capacity)
        return oaax_leave(oaax_fail(RUNTIME_STATUS_ERROR,
                                    "the queue is full with %d requests; take some outputs, or raise `queue_capacity`",
                                    lane->in_flight));
    job *added = malloc(sizeof *added);
    if (!added) return oaax_leave(oaax_out_of_memory());
    *added = (job){.format = format, .request = oaax_new_request(&lane->model), .tensors = source->tensors, .id = id};
    status = added->request ? oaax_bind(&lane->model, source, added->request) : oaax_out_of_memory();
    if (status || (status = start_workers(lane))) {
        free_job(added);
        return oaax_leave(status);
    }
    *(lane->oldest ? &lane->newest->later : &lane->oldest) = added;
    lane->newest = added;
    if (!lane->next_to_run) lane->next_to_run = added;
    lane->in_flight++;
    system_wake_one(&lane->has_work);
    return oaax_leave(OAAX_OK);
}

/* The models take turns, so that a busy one cannot keep another's replies waiting. */
static job *take_finished(int *model, const oaax_format *format) {
    static int turn;
    for (int tried = 0; tried < service.lane_count; tried++) {
        turn = (turn + 1) % service.lane_count;
        oaax_lane *lane = &service.lanes[turn];
        job *oldest = lane->oldest;
        if (!oldest || !oldest->is_done || oldest->format != format) continue;
        lane->oldest = oldest->later;
        lane->in_flight--;
        *model = turn;
        return oldest;
    }
    return NULL;
}

RuntimeStatus oaax_retrieve(int *model, void **reply, int timeout_milliseconds, const oaax_format *format) {
    RuntimeStatus status = oaax_visit();
    if (status) return status;
    int64_t deadline = oaax_deadline(timeout_milliseconds > 0 ? timeout_milliseconds : 0);
    job *finished;
    for (bool has_expired = timeout_milliseconds == 0; !(finished = take_finished(model, format));) {
        if (has_expired)
            return oaax_leave(oaax_fail(RUNTIME_STATUS_NO_OUTPUT_AVAILABLE, "no output is ready yet; ask again"));
        if (timeout_milliseconds < 0)
            system_wait(&service.changed, &service.lock);
        else
            has_expired = !system_wait_until(&service.changed, &service.lock, deadline);
        if ((status = oaax_check_started())) return oaax_leave(status);
    }
    *reply = finished->tensors;
    status = finished->status;
    if (status && format->has_ids)
        oaax_fail(status, "request %d to model %d failed: %s", finished->id, *model, finished->error.message);
    else if (status)
        oaax_fail(status, "the oldest request failed: %s", finished->error.message);
    free_job(finished);
    return oaax_leave(status);
}

void oaax_drain(oaax_lane *lane) {
    system_wake_all(&lane->has_work);
    for (int index = 0; index < lane->worker_count; index++) system_join_thread(&lane->slots[index].worker);
    for (job *dropped; (dropped = lane->oldest);) {
        lane->oldest = dropped->later;
        dropped->format->free_tensors(dropped->tensors);
        free_job(dropped);
    }
}
