#include "selection.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "location.h"
#include "setting.h"
#include "vm.h"

static const char *missing_call(const sparsr_backend *backend) {
#define REQUIRE(call) if (!backend->call) return #call
    REQUIRE(reset);
    REQUIRE(write_code);
    REQUIRE(start);
    REQUIRE(poll);
    REQUIRE(write_words);
    REQUIRE(read_words);
    REQUIRE(write_sparse_row);
    REQUIRE(write_row);
    REQUIRE(read_row);
#undef REQUIRE
    return NULL;
}

/* Looks beside this library, then where the dynamic loader looks. */
static const sparsr_backend *load(const char *name, bool *is_installed, char *problem) {
    char file[64], beside[PATH_MAX + sizeof file];
    snprintf(file, sizeof file, "libsparsr_backend_%s.so", name);
    snprintf(beside, sizeof beside, "%s/%s", library_folder(), file);
    bool is_beside = *library_folder() && access(beside, F_OK) == 0;
    void *library = dlopen(is_beside ? beside : file, RTLD_NOW | RTLD_LOCAL);
    *is_installed = is_beside || library;
    if (!library) {
        snprintf(problem, MESSAGE_BYTES, "the backend %s does not load (%s); install it, or set SPARSR_BACKEND=vm",
                 name, dlerror());
        return NULL;
    }
    const sparsr_backend *(*entry)(void) = (const sparsr_backend *(*)(void))dlsym(library, "sparsr_backend_v1");
    const sparsr_backend *backend = entry ? entry() : NULL;
    const char *missing = backend ? missing_call(backend) : "sparsr_backend_v1";
    if (!missing) return backend;
    snprintf(problem, MESSAGE_BYTES, "%s lacks the call %s; build it against sparsr_backend.h", file, missing);
    return NULL;
}

static const sparsr_backend *wake(const sparsr_backend *backend, char *problem) {
    sparsr_failure failure = backend ? backend->reset() : NULL;
    if (failure) snprintf(problem, MESSAGE_BYTES, "%s", failure);
    return failure ? NULL : backend;
}

const sparsr_backend *select_backend(char problem[MESSAGE_BYTES]) {
    const char *name = text_setting("SPARSR_BACKEND");
    bool is_installed;
    if (!name || !strcmp(name, "auto")) {
        const sparsr_backend *card = wake(load("fpgaf2", &is_installed, problem), problem);
        if (card) return card;
        /* This is a notice, which a caller that captures errors would take for a failure. */
        if (is_installed)
            fprintf(stderr, "sparsr_kernel_init: no F2 card answers, so the VM is used: %.*s\n",
                    (int)strcspn(problem, "\n"), problem);
        return wake(&vm_backend, problem);
    }
    if (!strcmp(name, "vm")) return wake(&vm_backend, problem);
    if (!strcmp(name, "vmproc") || !strcmp(name, "fpgasim") || !strcmp(name, "fpgaf2"))
        return wake(load(name, &is_installed, problem), problem);
    snprintf(problem, MESSAGE_BYTES, "SPARSR_BACKEND is \"%.100s\"; set it to auto, vm, vmproc, fpgasim or fpgaf2",
             name);
    return NULL;
}
