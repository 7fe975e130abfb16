/* Starts the service, loads its models and stops it. */
#define _GNU_SOURCE
#include "service.h"

#include <stdio.h>
#include <stdlib.h>

oaax_service service = {.lock = PTHREAD_MUTEX_INITIALIZER};

static RuntimeStatus unlock(RuntimeStatus status) {
    pthread_mutex_unlock(&service.lock);
    return status;
}

/* Deadlines must not move when the date is set. */
static void make_condition(void) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&service.changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

struct timespec oaax_deadline(int milliseconds) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    long nanoseconds = time.tv_nsec + milliseconds % 1000 * 1000000L;
    return (struct timespec){.tv_sec = time.tv_sec + milliseconds / 1000 + nanoseconds / 1000000000,
                             .tv_nsec = nanoseconds % 1000000000};
}

static void lock_when_not_stopping(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_condition);
    pthread_mutex_lock(&service.lock);
    while (service.stage == SERVICE_STOPPING) pthread_cond_wait(&service.changed, &service.lock);
}

RuntimeStatus oaax_refuse_unstarted(void) {
    return oaax_fail(RUNTIME_STATUS_NOT_INITIALIZED, "the runtime is not initialised; initialise it first");
}

RuntimeStatus oaax_check_started(void) { return service.stage == SERVICE_STARTED ? OAAX_OK : oaax_refuse_unstarted(); }

RuntimeStatus oaax_visit(void) {
    pthread_mutex_lock(&service.lock);
    RuntimeStatus status = oaax_check_started();
    if (status) return unlock(status);
    if (!service.lane_count)
        return unlock(oaax_fail(RUNTIME_STATUS_MODEL_NOT_LOADED, "no model is loaded; load one first"));
    service.visitors++;
    return OAAX_OK;
}

RuntimeStatus oaax_leave(RuntimeStatus status) {
    if (--service.visitors == 0 && service.stage == SERVICE_STOPPING) pthread_cond_broadcast(&service.changed);
    return unlock(status);
}

oaax_slot *oaax_idle_slot(oaax_lane *lane) {
    for (int index = 0; index < lane->slot_count; index++)
        if (lane->slots[index].state == SLOT_IDLE) return &lane->slots[index];
    return NULL;
}

RuntimeStatus oaax_start(const oaax_settings *settings) {
    lock_when_not_stopping();
    if (service.stage == SERVICE_STARTED)
        return unlock(oaax_fail(RUNTIME_STATUS_ALREADY_INITIALIZED,
                                "the runtime is initialised already; shut it down before initialising it again"));
    service.settings = *settings;
    service.settings.function = NULL;
    service.stage = SERVICE_STARTED;
    oaax_clear_failure();
    return unlock(OAAX_OK);
}

static RuntimeStatus open_lane(oaax_lane *lane, const ModelConfig *source) {
    pthread_cond_init(&lane->has_work, NULL);
    lane->settings = service.settings;
    const Config *config = &source->config;
    RuntimeStatus status =
        oaax_read_settings(&lane->settings, config->length, config->keys, (const void *const *)config->values, true);
    if (status || (status = oaax_open_model(&lane->model, source, lane->settings.function))) return status;
    lane->settings.function = NULL;
    int count = oaax_streams(&lane->model) ? 1 : lane->settings.executors; /* a stream has one state */
    if (!(lane->slots = calloc((size_t)count, sizeof *lane->slots))) return oaax_out_of_memory();
    while (!status && lane->slot_count < count) {
        oaax_slot *slot = &lane->slots[lane->slot_count++];
        if (!(slot->request = oaax_new_request(&lane->model))) return oaax_out_of_memory();
        status = oaax_open_executor(&slot->executor, &lane->model, &lane->settings);
    }
    return status;
}

static void close_lanes(void) {
    while (service.lane_count) {
        oaax_lane *lane = &service.lanes[--service.lane_count];
        for (int index = 0; index < lane->slot_count; index++) {
            oaax_close_executor(&lane->slots[index].executor);
            free(lane->slots[index].request);
        }
        free(lane->slots);
        oaax_close_model(&lane->model);
        pthread_cond_destroy(&lane->has_work);
    }
    free(service.lanes);
    service.lanes = NULL;
}

RuntimeStatus oaax_load(int count, const ModelConfig *sources) {
    pthread_mutex_lock(&service.lock);
    RuntimeStatus status = oaax_check_started();
    if (status) return unlock(status);
    if (service.lane_count)
        return unlock(oaax_fail(RUNTIME_STATUS_ALREADY_INITIALIZED,
                                "a model is loaded already; shut the runtime down and initialise it to load another"));
    if (count < 1 || !sources)
        return unlock(oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "there are no models to load; give at least one"));
    if (!(service.lanes = calloc((size_t)count, sizeof *service.lanes))) return unlock(oaax_out_of_memory());
    for (int index = 0; !status && index < count; index++) {
        service.lane_count++;
        status = open_lane(&service.lanes[index], &sources[index]);
    }
    if (status) close_lanes();
    return unlock(status);
}

RuntimeStatus oaax_stop(void) {
    lock_when_not_stopping();
    service.stage = SERVICE_STOPPING;
    pthread_cond_broadcast(&service.changed);
    while (service.visitors) pthread_cond_wait(&service.changed, &service.lock);
    pthread_mutex_unlock(&service.lock);
    for (int index = 0; index < service.lane_count; index++) oaax_drain(&service.lanes[index]);
    pthread_mutex_lock(&service.lock);
    close_lanes();
    service.stage = SERVICE_STOPPED;
    oaax_clear_failure();
    pthread_cond_broadcast(&service.changed);
    return unlock(OAAX_OK);
}

bool oaax_take_census(oaax_census *census) {
    pthread_mutex_lock(&service.lock);
    bool is_started = service.stage == SERVICE_STARTED;
    *census = (oaax_census){.models = service.lane_count, .device = "cpu"};
    for (int index = service.lane_count - 1; is_started && index >= 0; index--) {
        const oaax_lane *lane = &service.lanes[index];
        const char *device = lane->settings.acceleration ? ringlet_device_at(lane->model.signature, 0) : NULL;
        if (device) snprintf(census->device, sizeof census->device, "%s", device);
        census->in_flight += lane->in_flight;
        census->executors += lane->slot_count;
    }
    pthread_mutex_unlock(&service.lock);
    return is_started;
}
