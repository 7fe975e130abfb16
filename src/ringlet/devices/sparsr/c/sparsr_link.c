#define _GNU_SOURCE
#include "sparsr_link.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_SECONDS 60
#define WORD_OF(field) ((uint32_t)(offsetof(sparsr_batch, field) / sizeof(uint32_t)))

#define FIND(name)                                        \
    if (!(*(void **)&link->name = dlsym(library, #name))) \
        return SPARSR_COMPLAIN(error, "the host library lacks %s; set RINGLET_SPARSR_LIBRARY to a newer one", #name);

/* The library is never unloaded, because other contexts share its state. */
bool sparsr_link_open(sparsr_link *link, ringlet_error *error) {
    const char *path = getenv("RINGLET_SPARSR_LIBRARY");
    if (!path || !*path) path = access(link->code->library, R_OK) ? "libsparsr_host.so" : link->code->library;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return SPARSR_COMPLAIN(error,
                               "cannot load the host library (%s); set RINGLET_SPARSR_LIBRARY to the path of a "
                               "libsparsr_host.so, such as the one that `ringlet sparsr sdk` writes",
                               dlerror());
    SPARSR_CALLS(FIND)
    *(void **)&link->ringlet_sparsr_capture_errors = dlsym(library, "ringlet_sparsr_capture_errors");
    return true;
}

bool sparsr_link_fail(const sparsr_link *link, const char *what, ringlet_error *error) {
    if (*link->refusal) return SPARSR_COMPLAIN(error, "%s", link->refusal);
    return SPARSR_COMPLAIN(error, "%s; check SPARSR_BACKEND, and the library's messages on standard error", what);
}

static bool initialise(sparsr_link *link, ringlet_error *error) {
    link->sparsr_kernel_init();
    return link->sparsr_wide_bytes() == SPARSR_WIDE_BYTES ||
           sparsr_link_fail(link, "no device answers with rows of 512 bytes", error);
}

/* Every program has its own copy of this file, so a mutex here would not keep two programs apart. What they all share,
 * and no other process does, is the process's folder. Gives the descriptor that holds its lock, or -1. */
static int lock_process(void) {
    int folder = open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (folder >= 0 && flock(folder, LOCK_EX)) {
        if (errno == EINTR) continue;
        close(folder);
        return -1;
    }
    return folder;
}

bool sparsr_link_take_turn(sparsr_link *link, sparsr_work *work, const ringlet_launch *launch, ringlet_error *error) {
    int lock = lock_process();
    if (lock < 0)
        return SPARSR_COMPLAIN(error, "cannot lock /proc/self to take a turn: %s; mount /proc, or close some files",
                               strerror(errno));
    *link->refusal = 0;
    if (link->ringlet_sparsr_capture_errors) link->ringlet_sparsr_capture_errors(link->refusal, sizeof link->refusal);
    link->is_ready = (link->is_ready || initialise(link, error)) && (!work || work(link, launch, error));
    if (link->ringlet_sparsr_capture_errors) link->ringlet_sparsr_capture_errors(NULL, 0);
    flock(lock, LOCK_UN); /* a forked child may have a copy of the descriptor */
    close(lock);
    return link->is_ready;
}

static time_t seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

bool sparsr_link_run(sparsr_link *link, sparsr_batch *batch, uint32_t counts, ringlet_error *error) {
    link->sparsr_write_data_dmem((const uint32_t *)batch, 0, WORD_OF(counts));
    if (*link->refusal) return sparsr_link_fail(link, "a transfer failed", error);
    link->sparsr_execute_batch(0);
    uint32_t status;
    for (time_t start = seconds_now(); !(status = link->sparsr_read_status());)
        if (seconds_now() - start > PATIENCE_SECONDS) return sparsr_link_fail(link, "a batch does not end", error);
    const uint32_t *words = link->sparsr_read_data_dmem(WORD_OF(is_complete), 1 + counts);
    if (SPARSR_STATUS_FAULT(status) || *link->refusal || !words || words[0] != 1)
        return sparsr_link_fail(link, "a batch ended in a fault", error);
    memcpy(batch->counts, words + 1, counts * sizeof *words);
    return true;
}
