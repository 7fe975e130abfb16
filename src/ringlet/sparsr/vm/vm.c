/* Most batches are over sooner than a thread can start, so `start` runs the first slice itself. A worker thread runs
 * the rest, and gives way to the host's transfers between slices. */
#include "vm.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "machine.h"
#include "setting.h"

#define SLICE_INSTRUCTIONS 20000u
#define DEFAULT_INSTRUCTION_LIMIT 1000000000u

static machine processor;
static uint64_t instruction_limit;
static pthread_t worker;
static bool has_worker; /* while false, the host's calls have the machine to themselves */
static pthread_mutex_t machine_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool worker_has_finished;
static atomic_uint_least64_t turns_wanted, turns_taken;

static void *work(void *unused) {
    for (bool done = false; !done;) {
        /* A mutex is not fair: without this, the worker could take it back for ever. */
        for (uint64_t wanted = turns_wanted; turns_taken < wanted;) sched_yield();
        pthread_mutex_lock(&machine_lock);
        done = machine_run(&processor, SLICE_INSTRUCTIONS);
        pthread_mutex_unlock(&machine_lock);
    }
    worker_has_finished = true;
    return unused;
}

static void take_machine(void) {
    if (!has_worker) return;
    turns_wanted++;
    pthread_mutex_lock(&machine_lock);
    turns_taken++;
}

static void release_machine(void) {
    if (has_worker) pthread_mutex_unlock(&machine_lock);
}

static void join_worker(void) {
    if (has_worker) pthread_join(worker, NULL);
    has_worker = false;
}

/* If there is no thread to be had, `poll` comes here again, so the batch still ends. */
static void advance(void) {
    if (machine_run(&processor, SLICE_INSTRUCTIONS)) return;
    sigset_t all, before; /* the application's signals are not the worker's to handle */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    worker_has_finished = false;
    has_worker = pthread_create(&worker, NULL, work, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void forget_worker(void) {
    release_machine();
    has_worker = false;
}

/* Registered before the host library's handlers, so that a fork takes that library's lock first. */
__attribute__((constructor(101))) static void prepare_for_forks(void) {
    pthread_atfork(take_machine, release_machine, forget_worker);
}

static sparsr_failure reset(void) {
    take_machine();
    processor.state.done = 1;
    release_machine();
    join_worker();
    instruction_limit = DEFAULT_INSTRUCTION_LIMIT;
    if (!number_setting("SPARSR_VM_INSTRUCTION_LIMIT", UINT64_MAX, &instruction_limit))
        return "SPARSR_VM_INSTRUCTION_LIMIT is not a positive whole number; correct it or unset it";
    const char *dense_store = text_setting("SPARSR_VM_DENSE_STORE");
    bool refuses_dense_stores = dense_store && !strcmp(dense_store, "fault");
    if (dense_store && !refuses_dense_stores && strcmp(dense_store, "allow"))
        return "SPARSR_VM_DENSE_STORE has an unknown value; set it to allow or fault";
    machine_reset(&processor, fastest_wide_unit(), refuses_dense_stores);
    return NULL;
}

static sparsr_failure write_code(const uint32_t *words, uint32_t address, uint32_t count) {
    join_worker();
    machine_load(&processor, words, address, count);
    return NULL;
}

static sparsr_failure start(uint32_t address) {
    join_worker();
    machine_start(&processor, address, instruction_limit);
    advance();
    return NULL;
}

static sparsr_failure poll_batch(sparsr_batch_state *state) {
    if (!has_worker) advance();
    if (has_worker && worker_has_finished) join_worker();
    if (!has_worker) *state = processor.state;
    return NULL;
}

static sparsr_failure transfer(void *destination, const void *source, size_t size) {
    take_machine();
    memcpy(destination, source, size);
    release_machine();
    return NULL;
}

static sparsr_failure write_words(const uint32_t *words, uint32_t address, uint32_t count) {
    return transfer(processor.data + 4 * address, words, 4 * (size_t)count);
}

static sparsr_failure read_words(uint32_t *words, uint32_t address, uint32_t count) {
    return transfer(words, processor.data + 4 * address, 4 * (size_t)count);
}

static sparsr_failure write_row(const uint8_t *bytes, uint32_t row) {
    return transfer(&processor.rows[row], bytes, SPARSR_WIDE_BYTES);
}

static sparsr_failure read_row(uint8_t *bytes, uint32_t row) {
    return transfer(bytes, &processor.rows[row], SPARSR_WIDE_BYTES);
}

const sparsr_backend vm_backend = {
    .imem_words = SPARSR_IMEM_WORDS,
    .dmem_words = SPARSR_DMEM_WORDS,
    .wmem_rows = SPARSR_WMEM_SLOT_COUNT,
    .reset = reset,
    .write_code = write_code,
    .start = start,
    .poll = poll_batch,
    .write_words = write_words,
    .read_words = read_words,
    .write_sparse_row = write_row,
    .write_row = write_row,
    .read_row = read_row,
};
