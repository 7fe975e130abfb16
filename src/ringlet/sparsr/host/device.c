#include "device.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "report.h"
#include "selection.h"
#include "vm.h"

/* Clients give up after a number of polls, not after a time. With this pause, a million polls last 100 s at least. */
#define POLL_PAUSE_NANOSECONDS 100000

static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static const sparsr_backend *backend;
static uint32_t absence = SPARSR_STATUS_FAULT_NOT_INITIALISED; /* why calls are refused; 0 if they are not */
static char problem[MESSAGE_BYTES];
static bool batch_is_pending; /* started, and not yet seen to have ended */

static void lock(void) { pthread_mutex_lock(&device_lock); }

static void unlock(void) { pthread_mutex_unlock(&device_lock); }

__attribute__((constructor(102))) static void prepare_for_forks(void) { pthread_atfork(lock, unlock, unlock); }

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = POLL_PAUSE_NANOSECONDS}, NULL); }

static void report_absence(caller *from) {
    if (absence == SPARSR_STATUS_FAULT_NOT_INITIALISED) {
        report(from->name, "the device is not initialised; call sparsr_kernel_init first");
        return;
    }
    if (!errors_are_captured()) {
        if (from->has_reported_absence) return;
        from->has_reported_absence = true;
    }
    if (absence == SPARSR_STATUS_FAULT_NO_DEVICE) report(from->name, "no device answers: %s", problem);
    else report(from->name, "the device is lost: %s; initialise it again", problem);
}

static void lose(caller *from, sparsr_failure failure) {
    if (failure != problem) snprintf(problem, sizeof problem, "%s", failure);
    absence = SPARSR_STATUS_FAULT_DEVICE_LOST;
    from->has_reported_absence = false;
    report_absence(from);
}

void device_initialise(caller *from) {
    lock();
    batch_is_pending = false;
    sparsr_failure failure = NULL;
    if (absence == SPARSR_STATUS_FAULT_NOT_INITIALISED) backend = select_backend(problem);
    else if (backend) failure = backend->reset();
    absence = backend ? 0 : SPARSR_STATUS_FAULT_NO_DEVICE;
    if (absence) report_absence(from);
    device_leave(from, failure);
}

const sparsr_backend *device_enter(caller *from) {
    lock();
    if (!absence) {
        from->has_reported_absence = false;
        return backend;
    }
    report_absence(from);
    unlock();
    return NULL;
}

bool device_leave(caller *from, sparsr_failure failure) {
    if (failure) lose(from, failure);
    unlock();
    return !failure;
}

/* A fault is reported once, by the first call to see it. */
static sparsr_failure poll_batch(caller *from, sparsr_batch_state *state) {
    *state = (sparsr_batch_state){0};
    sparsr_failure failure = backend->poll(state);
    if (failure || !state->done) return failure;
    if (batch_is_pending && state->fault) report_fault(from->name, state);
    batch_is_pending = false;
    return NULL;
}

sparsr_failure device_wait_for_batch(caller *from) {
    while (batch_is_pending) {
        sparsr_batch_state state;
        sparsr_failure failure = poll_batch(from, &state);
        if (failure || state.done) return failure;
        unlock();
        pause_briefly();
        lock();
        if (absence) return problem;
    }
    return NULL;
}

sparsr_failure device_start(uint32_t address) {
    batch_is_pending = true;
    return backend->start(address);
}

uint32_t device_status(caller *from) {
    sparsr_batch_state state = {0};
    lock();
    if (absence) {
        report_absence(from);
    } else {
        sparsr_failure failure = poll_batch(from, &state);
        if (failure) lose(from, failure);
        if (backend == &vm_backend) state.fault = 0; /* by the API's definition, `vm` reports only the done bit */
    }
    if (absence) state = (sparsr_batch_state){.done = 1, .fault = absence};
    unlock();
    if (state.done) return SPARSR_STATUS_DONE | (state.fault << SPARSR_STATUS_FAULT_SHIFT & SPARSR_STATUS_FAULT_MASK);
    pause_briefly();
    return 0;
}
