/* Drives the pool with graphs and a simulated device of its own, for the sanitizers and for benchmarks/pool.py.
 *
 * check SEED                                       random graphs must give what one thread gives; failures must end
 * runs overhead WORKERS                                 nanoseconds for each of 10,000 empty tasks mixed POLICY SPEED_A
 * SPEED_B COPY_MICROSECONDS   microseconds for tasks of two kinds, on the CPU alone if the policy is 0
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "pool/pool.h"
#include "pool/residence.h"
#include "pool/workers.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum {
    MOST = 10000,
    WORDS = 16,
    BLOCK_BYTES = WORDS * 8,
    RANDOM_TASKS = 60,
    MIXED_TASKS = 64,
    TASK_MICROSECONDS = 2000
};

static ringlet_task tasks[MOST];
static ringlet_block blocks[MOST];
static ringlet_access accesses[RANDOM_TASKS + MIXED_TASKS][3];
static int32_t successors[RANDOM_TASKS][RANDOM_TASKS];
static double speeds[2], copy_microseconds;
static atomic_int launches_left = -1, live_handles;
static pthread_mutex_t engine = PTHREAD_MUTEX_INITIALIZER;

/* The simulated device sleeps, so that it takes no core. */
static void pause_for(double microseconds) {
    int64_t end = system_nanoseconds() + (int64_t)(microseconds * 1000);
    struct timespec until = {end / 1000000000, end % 1000000000};
    if (microseconds > 0) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

/* Task n mixes two earlier blocks into its own, which it also reads, so that a stale copy anywhere shows. */
static void mix(char *memory, int64_t number, intptr_t part, intptr_t parts) {
    uint64_t *words[3];
    for (int index = 0; index < 3; index++)
        words[index] = (uint64_t *)(memory + blocks[accesses[number][index].block].offset);
    bool is_persistent = blocks[number + 1].flags & RINGLET_BLOCK_PERSISTENT;
    for (intptr_t word = WORDS * part / parts; word < WORDS * (part + 1) / parts; word++)
        words[2][word] = (is_persistent ? words[2][word] : 0) * 3 + words[0][word] * 5 + words[1][WORDS - 1 - word] +
                         (uint64_t)number;
}

#define TEN(X, tens) \
    X(tens##0) X(tens##1) X(tens##2) X(tens##3) X(tens##4) X(tens##5) X(tens##6) X(tens##7) X(tens##8) X(tens##9)
#define ALL(X) TEN(X, ) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5)
#define DEFINE_MIXER(number)                                                     \
    static void mix##number(ringlet_call *call, intptr_t part, intptr_t parts) { \
        mix(call->memory, number, part, parts);                                  \
    }
#define LIST_MIXER(number) mix##number,
ALL(DEFINE_MIXER)
static void (*const mixers[])(ringlet_call *, intptr_t, intptr_t) = {ALL(LIST_MIXER)};

static void empty(ringlet_call *call, intptr_t part, intptr_t parts) { (void)call, (void)part, (void)parts; }

static void busy(ringlet_call *call, intptr_t part, intptr_t parts) {
    (void)call, (void)part, (void)parts;
    for (int64_t end = system_nanoseconds() + TASK_MICROSECONDS * 1000; system_nanoseconds() < end;) continue;
}

static void *acquire(size_t bytes) { return (void)live_handles++, malloc(bytes); }
static void give_back(void *handle) { (void)live_handles--, free(handle); }
static void *start(const void *code, const char *weights, ringlet_error *error) {
    return (void)code, (void)weights, (void)error, acquire(1);
}
static void *allocate(void *device, size_t bytes, ringlet_error *error) {
    return (void)device, (void)error, acquire(bytes);
}
static void release(void *device, void *memory) { (void)device, give_back(memory); }
static void *open_queue(void *device, ringlet_error *error) { return (void)device, (void)error, acquire(1); }
static bool wait(void *queue, ringlet_error *error) {
    return (void)error, ++*(char *)queue, true; /* a race if two share it */
}

static bool upload(void *queue, void *memory, size_t offset, const void *host, size_t bytes, ringlet_error *error) {
    (void)queue, (void)error, pause_for(copy_microseconds);
    return memcpy((char *)memory + offset, host, bytes);
}

static bool download(void *queue, void *memory, size_t offset, void *host, size_t bytes, ringlet_error *error) {
    (void)queue, (void)error, pause_for(copy_microseconds);
    return memcpy(host, (char *)memory + offset, bytes);
}

static bool launch(void *queue, const ringlet_launch *call, ringlet_error *error) {
    (void)queue;
    if (launches_left-- == 0) return strcpy(error->message, "lost"), false;
    if (!speeds[0]) return mix(call->memory, call->task, 0, 1), true;
    pthread_mutex_lock(&engine);
    pause_for(TASK_MICROSECONDS / speeds[call->task % 2]);
    return !pthread_mutex_unlock(&engine);
}

static const ringlet_device simulated = {RINGLET_DEVICE_VERSION,
                                         2,
                                         start,
                                         give_back,
                                         allocate,
                                         release,
                                         open_queue,
                                         give_back,
                                         NULL,
                                         upload,
                                         download,
                                         launch,
                                         wait};
static const ringlet_attachment attachments[] = {{"first", &simulated, NULL}, {"second", &simulated, NULL}};
static ringlet_graph graph = {.devices = attachments, .blocks = blocks};
static ringlet_procedure procedure = {.graph = &graph, .tasks = tasks};
static ringlet_error error;

static void describe_blocks(int64_t count) {
    for (int64_t number = 0; number < count; number++)
        blocks[number] = (ringlet_block){number * BLOCK_BYTES, BLOCK_BYTES, -1, 0};
    graph.block_count = count;
    graph.device_bytes = (count + 1) * BLOCK_BYTES;
}

static void random_graph(void) {
    memset(tasks, 0, sizeof tasks);
    describe_blocks(RANDOM_TASKS + 1);
    blocks[0].flags = RINGLET_BLOCK_GIVEN;
    graph.threads = 1 + rand() % 4, graph.policy = 1 + rand() % 2, graph.device_count = rand() % 3;
    for (int32_t number = 0; number < RANDOM_TASKS; number++) {
        int32_t sources[] = {rand() % 2 ? number : rand() % (number + 1), rand() % 2 ? 0 : rand() % (number + 1)};
        tasks[number] = (ringlet_task){.run = mixers[number],
                                       .parts = 1 + rand() % 4,
                                       .access_count = 3,
                                       .accesses = accesses[number],
                                       .successors = successors[number]};
        tasks[number].places = 1 + (uint32_t)rand() % ((2u << graph.device_count) - 1);
        blocks[number + 1].flags = rand() % 3 ? rand() % 2 * RINGLET_BLOCK_PERSISTENT : RINGLET_BLOCK_RESULT;
        accesses[number][2] = (ringlet_access){number + 1, true};
        for (int index = 0; index < 2; index++) {
            accesses[number][index] = (ringlet_access){sources[index], false};
            if (!sources[index] || (index && sources[0] == sources[1])) continue;
            successors[sources[index] - 1][tasks[sources[index] - 1].successor_count++] = number;
            tasks[number].predecessor_count++;
        }
    }
    procedure.task_count = RANDOM_TASKS;
}

static void require_same(const char *memory, const char *expected, int32_t flag) {
    for (const ringlet_block *block = blocks; block < blocks + graph.block_count; block++)
        REQUIRE(!(block->flags & flag) || !memcmp(memory + block->offset, expected + block->offset, BLOCK_BYTES));
}

static void check(void) {
    _Alignas(8) char memory[(RANDOM_TASKS + 1) * BLOCK_BYTES] = {0}, expected[sizeof memory] = {0};
    _Atomic(uint8_t *) placement = NULL;
    random_graph();
    launches_left = -1;
    pool *pool = make_pool(&procedure, &(ringlet_options){0}, &(device_set){.weights = ""}, NULL, &error);
    ringlet_call call = {.memory = memory};
    REQUIRE(pool && try_out_pool(pool, call, rand() % 2 ? &placement : NULL, &error) &&
            gather_pool(pool, memory, false, &error));
    memset(memory, 0, sizeof memory);
    for (int run = 0; run < 20; run++) {
        for (int byte = 0; byte < BLOCK_BYTES; byte++) memory[byte] = expected[byte] = (char)rand();
        for (int64_t number = 0; number < RANDOM_TASKS; number++) mix(expected, number, 0, 1);
        run_pool(pool, &call, &error);
        REQUIRE(!call.fault);
        require_same(memory, expected, RINGLET_BLOCK_RESULT);
        if (run % 7 < 6) continue;
        REQUIRE(gather_pool(pool, memory, true, &error));
        require_same(memory, expected, RINGLET_BLOCK_PERSISTENT);
    }
    launches_left = rand() % 5;
    run_pool(pool, &call, &error);
    REQUIRE(launches_left >= 0 ? !call.fault : call.fault == RINGLET_FAULT_DEVICE && strstr(error.message, "': lost"));
    destroy_pool(pool);
    free(placement);
    REQUIRE(!live_handles);
}

static int compare(const void *first, const void *second) {
    return *(const int64_t *)first > *(const int64_t *)second ? 1 : -1;
}

static double median_run(const ringlet_options *options, int runs) {
    static char memory[(2 * MIXED_TASKS + 1) * BLOCK_BYTES];
    pool *pool = make_pool(&procedure, options, &(device_set){.weights = ""}, NULL, &error);
    ringlet_call call = {.memory = memory};
    REQUIRE(pool && try_out_pool(pool, call, NULL, &error));
    int64_t times[runs];
    for (int run = 0; run < runs; run++) {
        int64_t begun = system_nanoseconds();
        run_pool(pool, &call, &error);
        times[run] = system_nanoseconds() - begun;
    }
    destroy_pool(pool);
    qsort(times, (size_t)runs, sizeof *times, compare);
    return (double)times[runs / 2];
}

int main(int count, char **words) {
    prctl(PR_SET_TIMERSLACK, 1); /* so that the device sleeps for as long as it should */
    if (count == 3 && !strcmp(words[1], "check")) {
        srand((unsigned)atoi(words[2]));
        for (int round = 0; round < 30; round++) check();
        puts("checked");
    } else if (count == 3 && !strcmp(words[1], "overhead")) {
        static int32_t next[MOST][2]; /* layers of 100, each task waiting for two of the layer before */
        for (int32_t number = 0; number < MOST; number++) {
            next[number][0] = number + 100, next[number][1] = number / 100 * 100 + 100 + (number + 1) % 100;
            tasks[number] = (ringlet_task){.run = empty,
                                           .parts = 1,
                                           .places = 1,
                                           .predecessor_count = number < 100 ? 0 : 2,
                                           .successor_count = number < MOST - 100 ? 2 : 0,
                                           .successors = next[number]};
        }
        procedure.task_count = MOST;
        printf("%f\n", median_run(&(ringlet_options){.threads = atoi(words[2])}, 201) / MOST);
    } else {
        REQUIRE(count == 6 && !strcmp(words[1], "mixed"));
        speeds[0] = atof(words[3]), speeds[1] = atof(words[4]), copy_microseconds = atof(words[5]);
        describe_blocks(2 * MIXED_TASKS);
        for (int32_t number = 0; number < MIXED_TASKS; number++) {
            blocks[2 * number].flags = RINGLET_BLOCK_GIVEN, blocks[2 * number + 1].flags = RINGLET_BLOCK_RESULT;
            accesses[number][0] = (ringlet_access){2 * number, false},
            accesses[number][1] = (ringlet_access){2 * number + 1, true};
            tasks[number] =
                (ringlet_task){.run = busy, .parts = 1, .places = 3, .access_count = 2, .accesses = accesses[number]};
        }
        procedure.task_count = MIXED_TASKS, graph.device_count = 1;
        printf("%f\n",
               median_run(&(ringlet_options){.threads = 1, .policy = atoi(words[2]), .cpu_only = !atoi(words[2])}, 7) /
                   1000);
    }
    return 0;
}
