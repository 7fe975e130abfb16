/* Counts allocations and system calls, which making a thread or waiting for a lock needs too, from the first step on.
 * Nothing can be printed once calls are trapped, so the exit status tells what happened. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host.h"

enum { ALLOCATED = 2, CALLED_THE_SYSTEM = 4, FAILED = 8, COUNTERS_ARE_BLIND = 16 };
enum { MOST_HOPS = 100, GROUP_STREAMS = 7, HOPS_AHEAD = 9 };

static volatile int allocations, system_calls;

#define COUNTED(name, parameters, arguments)                       \
    void *__libc_##name parameters;                                \
    __attribute__((visibility("default"))) void *name parameters { \
        allocations++;                                             \
        return __libc_##name arguments;                            \
    }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *old, size_t size), (old, size))
COUNTED(memalign, (size_t alignment, size_t size), (alignment, size))

static void count_call(int signal) { system_calls += signal == SIGSYS; }

static void trap_system_calls(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    CHECK(!sigaction(SIGSYS, &(struct sigaction){.sa_handler = count_call}, NULL));
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

static void set_frames(host *self, int role, int64_t hops, int64_t divisor) {
    EACH_ARGUMENT (self, index, role) {
        const ringlet_argument *argument = &self->signature->arguments[index];
        self->tensors[index] = ringlet_dense(argument, self->tensors[index].data, hops * hop_of(argument) / divisor);
    }
}

static int use_stream(host *self, char *saved, size_t size) {
    ringlet_tensor views[MOST_ARGUMENTS], *located[MOST_ARGUMENTS];
    for (int index = 0; index < MOST_ARGUMENTS; index++) located[index] = &views[index];
    int failed = ringlet_locate(self->context, located, &error);
    for (int step = 0; step < 20; step++) failed |= ringlet_execute(self->context, located, &error);
    failed |= ringlet_reset(self->context, &error);
    for (int64_t halves = 1; halves < 2 * MOST_HOPS; halves *= 3) {
        set_frames(self, RINGLET_INPUT, halves, 2);
        set_frames(self, RINGLET_OUTPUT, MOST_HOPS, 1);
        failed |= ringlet_push(self->context, self->arguments, &error);
    }
    EACH_ARGUMENT (self, index, RINGLET_STATE) {
        const char *name = self->signature->arguments[index].name;
        failed |= ringlet_get_state(self->context, name, &self->tensors[index], &error);
        failed |= ringlet_set_state(self->context, name, &self->tensors[index], &error);
    }
    failed |= ringlet_save(self->context, saved, size, &error);
    failed |= ringlet_restore(self->context, saved, size, &error);
    set_frames(self, RINGLET_OUTPUT, MOST_HOPS, 1);
    failed |= ringlet_flush(self->context, self->arguments, &error);
    return failed || ringlet_execute(self->context, NULL, &error) != RINGLET_BAD_ORDER;
}

static int use_group(host *self, ringlet_group *group, ringlet_context **streams) {
    ringlet_tensor views[MOST_ARGUMENTS], *located[MOST_ARGUMENTS];
    for (int index = 0; index < MOST_ARGUMENTS; index++) located[index] = &views[index];
    int failed = 0;
    for (int number = 0; number < GROUP_STREAMS; number++) failed |= ringlet_locate(streams[number], located, &error);
    for (int step = 0; step < 20; step++) failed |= ringlet_execute_group(group, streams, GROUP_STREAMS, &error);
    ringlet_tensor *const *arguments[GROUP_STREAMS];
    ringlet_tensor *inputs[MOST_ARGUMENTS] = {0};
    EACH_ARGUMENT (self, index, RINGLET_INPUT) inputs[index] = &self->tensors[index];
    for (int number = 0; number < GROUP_STREAMS; number++) arguments[number] = inputs;
    for (int64_t halves = 1; halves < 2 * MOST_HOPS; halves *= 3) {
        set_frames(self, RINGLET_INPUT, halves, 2);
        failed |= ringlet_push_group(group, streams, arguments, GROUP_STREAMS, &error);
    }
    return failed;
}

/* The first input runs as far ahead as the options allow and no further. */
static int run_ahead(host *self, ringlet_context *stream) {
    ringlet_tensor *first[MOST_ARGUMENTS] = {self->arguments[0]};
    ringlet_tensor *second[MOST_ARGUMENTS] = {NULL, self->arguments[1]};
    set_frames(self, RINGLET_INPUT, HOPS_AHEAD, 2);
    int failed = 0;
    for (int round = 0; round < 3; round++) {
        failed |= ringlet_push(stream, first, &error) || ringlet_push(stream, first, &error);
        failed |= ringlet_push(stream, first, &error) != RINGLET_BAD_ARGUMENT;
        failed |= ringlet_push(stream, second, &error) || ringlet_push(stream, second, &error);
    }
    return failed || ringlet_flush(stream, (ringlet_tensor *[MOST_ARGUMENTS]){0}, &error);
}

int main(int count, char **words) {
    host self;
    CHECK(count == 3);
    int is_plain = !strcmp(words[2], "plain");
    open_host(&self, words[1], is_plain ? RINGLET_PLAIN : RINGLET_STREAMING, MOST_HOPS);
    size_t size = ringlet_saved_size(self.context);
    char *saved = malloc(size);
    ringlet_group *group = strcmp(words[2], "group") ? NULL : ringlet_make_group(self.program, NULL, &error);
    ringlet_context *streams[GROUP_STREAMS];
    CHECK(group || strcmp(words[2], "group"));
    for (int number = 0; group && number < GROUP_STREAMS; number++)
        streams[number] = ringlet_streaming_context(self.program, NULL, NULL, 0, &error);
    ringlet_options options = {.size = sizeof options, .hops_ahead = HOPS_AHEAD};
    ringlet_context *ahead = strcmp(words[2], "ahead")
                                 ? NULL
                                 : ringlet_make_context(self.program, NULL, RINGLET_STREAMING, &options, &error);
    CHECK(ahead || strcmp(words[2], "ahead"));
    allocations = 0;
    ringlet_destroy(ringlet_streaming_context(self.program, NULL, NULL, 0, &error));
    int sees_the_library = allocations;
    trap_system_calls();
    allocations = 0;
    int failed = is_plain ? (int)ringlet_execute(self.context, self.arguments, &error)
                 : group  ? use_group(&self, group, streams)
                 : ahead  ? run_ahead(&self, ahead)
                          : use_stream(&self, saved, size);
    int status = (allocations ? ALLOCATED : 0) | (system_calls ? CALLED_THE_SYSTEM : 0) | (failed ? FAILED : 0);
    getppid();
    _exit(status | (sees_the_library && system_calls ? 0 : COUNTERS_ARE_BLIND));
}
