/* Starts the service, loads its models and stops it. */
#include "service.h"

#include <stdio.h>
#include <stdlib.h>

oaax_service service;

static RuntimeStatus unlock(RuntimeStatus status) {
    system_unlock(&service.lock);
    return status;
}

static void prepare(void) {
    system_init_mutex(&service.lock);
    system_init_condition(&service.changed);
}

/* Any call may be the first. */
static void lock(void) {
    static oaax_once prepared;
    oaax_do_once(&prepared, prepare);
    system_lock(&service.lock);
}

int64_t oaax_deadline(int milliseconds) { return system_nanoseconds() + milliseconds * INT64_C(1000000); }

static void lock_when_not_stopping(void) {
    lock();
    while (service.stage == SERVICE_STOPPING) system_wait(&service.changed, &service.lock);
}

RuntimeStatus oaax_refuse_unstarted(void) {
    return oaax_fail(RUNTIME_STATUS_NOT_INITIALIZED, "the runtime is not initialised; initialise it first");
}

RuntimeStatus oaax_check_started(void) { return service.stage == SERVICE_STARTED ? OAAX_OK : oaax_refuse_unstarted(); }

RuntimeStatus oaax_visit(void) {
    lock();
    RuntimeStatus status = oaax_check_started();
    if (status) return unlock(status);
    if (!service.lane_count)
        return unlock(oaax_fail(RUNTIME_STATUS_MODEL_NOT_LOADED, "no model is loaded; load one first"));
    service.visitors++;
    return OAAX_OK;
}

RuntimeStatus oaax_leave(RuntimeStatus status) {
    if (--service.visitors == 0 && service.stage == SERVICE_STOPPING) system_wake_all(&service.changed);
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
    system_init_condition(&lane->has_work);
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
    }
    free(service.lanes);
    service.lanes = NULL;
}

RuntimeStatus oaax_load(int count, const ModelConfig *sources) {
    lock();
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
    system_wake_all(&service.changed);
    while (service.visitors) system_wait(&service.changed, &service.lock);
    system_unlock(&service.lock);
    for (int index = 0; index < service.lane_count; index++) oaax_drain(&service.lanes[index]);
    lock();
    close_lanes();
    service.stage = SERVICE_STOPPED;
    oaax_clear_failure();
    system_wake_all(&service.changed);
    return unlock(OAAX_OK);
}

bool oaax_take_census(oaax_census *census) {
    lock();
    bool is_started = service.stage == SERVICE_STARTED;
    *census = (oaax_census){.models = service.lane_count, .device = "cpu"};
    for (int index = service.lane_count - 1; is_started && index >= 0; index--) {
        const oaax_lane *lane = &service.lanes[index];
        const char *device = lane->settings.acceleration ? ringlet_device_at(lane->model.signature, 0) : NULL;
        if (device) snprintf(census->device, sizeof census->device, "%s", device);
        census->in_flight += lane->in_flight;
        census->executors += lane->slot_count;
    }
    system_unlock(&service.lock);
    return is_started;
}
