#include "image.h"

#include <errno.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

long long setting(const char *name, long long otherwise) {
    const char *text = getenv(name);
    return text ? atoll(text) : otherwise;
}

static unsigned long long hash_of(const char *text) {
    uint64_t hash = 14695981039346656037u; /* FNV-1a */
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 1099511628211u;
    return hash;
}

static bool run_compiler(FILE *source, FILE *log, char *path) {
    char *command[] = {getenv("CUDA_STANDIN_PYTHON"), getenv("CUDA_STANDIN_COMPILER"), path, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(source), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(log), STDERR_FILENO);
    pid_t child;
    if (!posix_spawn(&child, command[0], &actions, NULL, command, environ))
        while (waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    posix_spawn_file_actions_destroy(&actions);
    return !access(path, R_OK);
}

bool build_for_host(const char *source, host_library *library) {
    library->log[0] = 0;
    snprintf(library->path, sizeof library->path, "%s/%016llx.so", getenv("CUDA_STANDIN_KERNELS"), hash_of(source));
    if (!access(library->path, R_OK)) return true;
    FILE *input = tmpfile(), *log = tmpfile();
    if (!input || !log) abort();
    fputs(source, input);
    rewind(input);
    bool is_built = run_compiler(input, log, library->path);
    rewind(log);
    library->log[fread(library->log, 1, sizeof library->log - 1, log)] = 0;
    fclose(input);
    fclose(log);
    return is_built;
}
