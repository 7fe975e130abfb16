/* The state of the process, which OAAX's calls have no handle for. One lock guards it, and is never held while a model
 * runs. */
#ifndef OAAX_SERVICE_H
#define OAAX_SERVICE_H

#include "shim.h"
#include "system/system.h"

typedef enum { SLOT_IDLE, SLOT_RUNNING, SLOT_HELD } oaax_slot_state;

typedef struct {
    oaax_executor executor;
    oaax_request *request; /* of a blocking call */
    oaax_slot_state state;
    uintptr_t holder; /* a thread's id */
    system_thread worker;
} oaax_slot;

/* A model with its executors and its requests, which are answered in the order of their arrival. */
typedef struct {
    oaax_model model;
    oaax_settings settings;
    oaax_slot *slots;
    int slot_count, worker_count, in_flight;
    struct oaax_job *oldest, *next_to_run, *newest;
    system_condition has_work;
} oaax_lane;

typedef struct {
    system_mutex lock;
    system_condition changed; /* a request ended, an executor came free, a visitor left, or the service is stopping */
    enum { SERVICE_STOPPED, SERVICE_STARTED, SERVICE_STOPPING } stage;
    oaax_settings settings;
    oaax_lane *lanes;
    int lane_count;
    int visitors; /* the host's threads that are inside a call and may have let go of the lock */
} oaax_service;

extern oaax_service service;

/* Takes the lock, and keeps the models from being freed. If none is loaded it fails, and there is nothing to leave. */
RuntimeStatus oaax_visit(void);
RuntimeStatus oaax_leave(RuntimeStatus status);
RuntimeStatus oaax_check_started(void);
int64_t oaax_deadline(int milliseconds);
oaax_slot *oaax_idle_slot(oaax_lane *lane);
/* Ends the workers of a service that is stopping, and frees the requests and replies. The lock must not be held. */
void oaax_drain(oaax_lane *lane);

#endif
