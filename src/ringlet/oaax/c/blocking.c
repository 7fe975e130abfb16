/* Requests that run on the host's own thread. A reply lies in its executor, which is held until it is released. */
#include "service.h"

#define PATIENCE_MILLISECONDS 10000

/* Hosts also release after a failure, and that must not take the reply of another thread. */
static _Thread_local bool has_just_failed;

static oaax_slot *own_slot(oaax_lane *lane) {
    for (oaax_slot *slot = lane->slots; slot < lane->slots + lane->slot_count; slot++)
        if (slot->state == SLOT_HELD && slot->holder == system_thread_id()) return slot;
    return NULL;
}

static bool is_all_held(const oaax_lane *lane) {
    for (int index = 0; index < lane->slot_count; index++)
        if (lane->slots[index].state != SLOT_HELD) return false;
    return true;
}

static RuntimeStatus wait_for_slot(oaax_lane *lane, const char *releaser, oaax_slot **slot) {
    if (lane->in_flight)
        return oaax_fail(RUNTIME_STATUS_ERROR, "queued requests are pending; receive their outputs first");
    bool is_stuck = own_slot(lane) != NULL;
    while (!is_stuck && !(*slot = oaax_idle_slot(lane))) {
        int64_t deadline = oaax_deadline(PATIENCE_MILLISECONDS);
        is_stuck = !system_wait_until(&service.changed, &service.lock, deadline) && is_all_held(lane);
        RuntimeStatus status = oaax_check_started();
        if (status) return status;
    }
    if (is_stuck) return oaax_fail(RUNTIME_STATUS_ERROR, "the last reply was not released; call %s first", releaser);
    return OAAX_OK;
}

static void set_state(oaax_lane *lane, oaax_slot *slot, oaax_slot_state state) {
    slot->state = state;
    system_wake_all(&service.changed);
    if (lane->next_to_run) system_wake_one(&lane->has_work);
}

static RuntimeStatus run(oaax_slot *slot, const oaax_source *source, oaax_describer describe, void *reply) {
    ringlet_error error;
    RuntimeStatus status = oaax_bind(slot->executor.model, source, slot->request);
    if (status) return status;
    if ((status = oaax_execute(&slot->executor, slot->request, &error))) return oaax_fail(status, "%s", error.message);
    return describe(&slot->executor, reply) ? OAAX_OK : oaax_out_of_memory();
}

RuntimeStatus oaax_call(const oaax_source *source, oaax_describer describe, void *reply, const char *releaser) {
    has_just_failed = true;
    RuntimeStatus status = oaax_visit();
    if (status) return status;
    oaax_slot *slot = NULL;
    if ((status = wait_for_slot(service.lanes, releaser, &slot))) return oaax_leave(status);
    slot->state = SLOT_RUNNING;
    system_unlock(&service.lock);
    status = run(slot, source, describe, reply);
    system_lock(&service.lock);
    slot->holder = system_thread_id();
    set_state(service.lanes, slot, status ? SLOT_IDLE : SLOT_HELD);
    has_just_failed = status != OAAX_OK;
    return oaax_leave(status);
}

RuntimeStatus oaax_refuse_call(RuntimeStatus status) {
    has_just_failed = true;
    return status;
}

RuntimeStatus oaax_release(void) {
    RuntimeStatus status = oaax_visit();
    if (status) return status;
    oaax_lane *lane = service.lanes;
    oaax_slot *slot = own_slot(lane);
    /* Where one executor was asked for there is one reply, and any thread may release it. */
    if (!slot && !has_just_failed && lane->settings.executors == 1 && is_all_held(lane)) slot = lane->slots;
    if (slot) set_state(lane, slot, SLOT_IDLE);
    has_just_failed = false;
    return oaax_leave(OAAX_OK);
}
