#include "device.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "report.h"
#include "selection.h"
#include "vm.h"

/* Clients give up after a number of polls, not after a time. With this pause, a million polls last 100 s at least. */
#define POLL_PAUSE_NANOSECONDS 100000
#define QUEUE_CAPACITY 4096

static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static const sparsr_backend *backend;
static uint32_t absence = SPARSR_STATUS_FAULT_NOT_INITIALISED; /* why calls are refused; 0 if they are not */
static char problem[MESSAGE_BYTES];
static bool batch_is_pending; /* started, and not yet seen to have ended */

/* The addresses of the batches that wait their turn. It is empty unless a batch is pending. */
static struct {
    uint32_t addresses[QUEUE_CAPACITY], first, count;
    bool has_thread;
    sparsr_batch_state unreported; /* the first fault that the queue's thread saw */
} queue;
static caller queue_thread = {"sparsr_execute_batch", false};

static void lock(void) { pthread_mutex_lock(&device_lock); }

static void unlock(void) { pthread_mutex_unlock(&device_lock); }

static void unlock_in_child(void) {
    queue.has_thread = false;
    unlock();
}

__attribute__((constructor(102))) static void prepare_for_forks(void) { pthread_atfork(lock, unlock, unlock_in_child); }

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
    queue.count = 0;
    queue.unreported.fault = 0;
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

static sparsr_failure start_first_in_queue(void) {
    uint32_t address = queue.addresses[queue.first];
    queue.first = (queue.first + 1) % QUEUE_CAPACITY;
    queue.count--;
    batch_is_pending = true;
    return backend->start(address);
}

/* Starts each queued batch whose turn has come, so the state is done only when all are. A fault is reported once, by
 * the first of the client's calls to see it, whose thread may be capturing its errors. */
static sparsr_failure poll_batch(caller *from, sparsr_batch_state *state) {
    if (from != &queue_thread && queue.unreported.fault) {
        report_fault(from->name, &queue.unreported);
        queue.unreported.fault = 0;
    }
    for (;;) {
        *state = (sparsr_batch_state){0};
        sparsr_failure failure = backend->poll(state);
        if (failure || !state->done) return failure;
        if (batch_is_pending && state->fault) {
            if (from != &queue_thread) report_fault(from->name, state);
            else if (!queue.unreported.fault) queue.unreported = *state;
        }
        batch_is_pending = false;
        if (!queue.count) return NULL;
        if ((failure = start_first_in_queue())) return failure;
    }
}

static bool is_idle(void) { return !batch_is_pending; }

static bool has_room(void) { return queue.count < QUEUE_CAPACITY; }

static bool is_queue_empty(void) { return !queue.count; }

static sparsr_failure wait_until(caller *from, bool (*condition)(void)) {
    while (!condition()) {
        sparsr_failure failure = poll_batch(from, &(sparsr_batch_state){0});
        if (failure || condition()) return failure;
        unlock();
        pause_briefly();
        lock();
        if (absence) return problem;
    }
    return NULL;
}

sparsr_failure device_wait_for_batch(caller *from) { return wait_until(from, is_idle); }

static void *serve_queue(void *unused) {
    lock();
    sparsr_failure failure = absence ? NULL : wait_until(&queue_thread, is_queue_empty);
    queue.has_thread = false;
    device_leave(&queue_thread, absence ? NULL : failure);
    return unused;
}

/* If there is no thread to be had, reading the status moves the queue on. */
static void start_serving_queue(void) {
    sigset_t all, before; /* the application's signals are not this thread's to handle */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    queue.has_thread = pthread_create(&thread, NULL, serve_queue, NULL) == 0;
    if (queue.has_thread) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

sparsr_failure device_start(caller *from, uint32_t address) {
    sparsr_failure failure = wait_until(from, has_room);
    if (failure) return failure;
    queue.addresses[(queue.first + queue.count++) % QUEUE_CAPACITY] = address;
    if (!batch_is_pending) return start_first_in_queue();
    failure = poll_batch(from, &(sparsr_batch_state){0});
    if (!failure && queue.count && !queue.has_thread) start_serving_queue();
    return failure;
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
