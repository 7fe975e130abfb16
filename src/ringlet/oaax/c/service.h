/* The state of the process, which OAAX's calls have no handle for. One lock guards it, and is never held while a model
 * runs. */
#ifndef OAAX_SERVICE_H
#define OAAX_SERVICE_H

#include <pthread.h>
#include <time.h>

#include "shim.h"

typedef enum { SLOT_IDLE, SLOT_RUNNING, SLOT_HELD } oaax_slot_state;

typedef struct {
    oaax_executor executor;
    oaax_request *request; /* of a blocking call */
    oaax_slot_state state;
    pthread_t holder, worker;
} oaax_slot;

/* A model with its executors and its requests, which are answered in the order of their arrival. */
typedef struct {
    oaax_model model;
    oaax_settings settings;
    oaax_slot *slots;
    int slot_count, worker_count, in_flight;
    struct oaax_job *oldest, *next_to_run, *newest;
    pthread_cond_t has_work;
} oaax_lane;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* a request ended, an executor came free, a visitor left, or the service is stopping */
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
struct timespec oaax_deadline(int milliseconds);
oaax_slot *oaax_idle_slot(oaax_lane *lane);
/* Ends the workers of a service that is stopping, and frees the requests and replies. The lock must not be held. */
void oaax_drain(oaax_lane *lane);

#endif
