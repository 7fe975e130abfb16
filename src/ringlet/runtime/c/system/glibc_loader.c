/* Loads code with the system's own loader, so that it can use all of the C library, and the drivers of devices. */
#define _GNU_SOURCE
#include "system.h"

#ifndef SYSTEM_MAPS_CODE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../core/errors.h"

#define THREAD_DESCRIPTORS "/proc/thread-self/fd/"
#define PROCESS_DESCRIPTORS "/proc/self/fd/"

/* The process's folder is its main thread's, and is empty once that has exited. Linux before 3.17 has no other. */
static const char *descriptor_folder(void) {
    return access(THREAD_DESCRIPTORS, F_OK) == 0 ? THREAD_DESCRIPTORS : PROCESS_DESCRIPTORS;
}

typedef struct {
    char text[sizeof THREAD_DESCRIPTORS + 2 * 64 + 12];
} library_path;

/* The dynamic loader knows a library by its path, and descriptors are used again once they are closed. So the path
 * spells out a tag in steps that lead nowhere, and one is taken that no loaded library has. */
static library_path unused_path(int descriptor, uint64_t tag) {
    for (;; tag++) {
        library_path path;
        char *end = stpcpy(path.text, descriptor_folder());
        for (uint64_t bits = tag; bits; bits >>= 1) end = stpcpy(end, bits & 1 ? "./" : "/");
        sprintf(end, "%d", descriptor);
        void *taken = dlopen(path.text, RTLD_NOW | RTLD_NOLOAD);
        if (!taken) return path;
        dlclose(taken);
    }
}

static int open_nameless_file(void) {
    int descriptor = (int)syscall(SYS_memfd_create, "ringlet", 1u /* close on exec */);
    if (descriptor >= 0) return descriptor;
    return open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0700);
}

bool system_load_code(system_code *code, const char *bytes, size_t size, const char *symbol, const char *name,
                      ringlet_error *error) {
    int descriptor = open_nameless_file();
    if (descriptor < 0 || write(descriptor, bytes, size) != (ssize_t)size) {
        fail(error, RINGLET_NO_MEMORY, "cannot make room for the code of %s: %s", name, strerror(errno));
        if (descriptor >= 0) close(descriptor);
        return false;
    }
    library_path path = unused_path(descriptor, (uintptr_t)code);
    code->handle = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    close(descriptor);
    code->symbol = code->handle ? dlsym(code->handle, symbol) : NULL;
    if (code->symbol) return true;
    const char *cause = dlerror();
    fail(error, RINGLET_BAD_FILE, "cannot load the code of %s; check that /proc is mounted, or compile it again (%s)",
         name, cause ? cause : "the loader gives no cause");
    system_unload_code(code);
    return false;
}

void system_unload_code(system_code *code) {
    if (code->handle) dlclose(code->handle);
    code->handle = NULL;
}

#endif
