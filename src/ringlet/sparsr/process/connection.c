#include "connection.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "location.h"
#include "setting.h"

#define DEFAULT_TIMEOUT_MILLISECONDS 10000

static int channel = -1;
static pid_t owner;      /* the process that opened the link; a fork of it must leave the link alone */
static pid_t vm_process; /* 0 unless the owner started it */
static uint64_t timeout_milliseconds;
static char held[32768];
static size_t held_size;

bool connection_is_open(void) { return channel >= 0 && owner == getpid(); }

static void disconnect(void) {
    if (channel >= 0) close(channel);
    /* If the application has reaped the child already, its number may be another process's by now. */
    if (vm_process && owner == getpid() && waitpid(vm_process, NULL, WNOHANG) == 0) {
        kill(vm_process, SIGKILL);
        while (waitpid(vm_process, NULL, 0) < 0 && errno == EINTR) continue;
    }
    channel = -1;
    vm_process = 0;
    held_size = 0;
}

sparsr_failure connection_fail(const char *format, ...) {
    static char message[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    disconnect();
    return message;
}

/* An application that closed a standard stream must not write into the link by accident. */
static int above_standard_streams(int descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

static sparsr_failure join(const char *endpoint) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(endpoint) >= sizeof address.sun_path)
        return connection_fail("SPARSR_VM_ENDPOINT is too long for a socket's path; use a shorter one");
    strcpy(address.sun_path, endpoint);
    channel = above_standard_streams(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (channel >= 0 && connect(channel, (struct sockaddr *)&address, sizeof address) == 0) return NULL;
    return connection_fail("cannot connect to SPARSR_VM_ENDPOINT, %s: %s; start `sparsr-vm --listen` on that path",
                           endpoint, strerror(errno));
}

/* The VM's standard input is the link. In a group of its own, it outlives a Ctrl-C that the application handles. */
static int spawn(const char *program, int far_end) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    char *arguments[] = {(char *)program, NULL};
    pid_t started;
    int error = posix_spawn_file_actions_adddup2(&actions, far_end, STDIN_FILENO);
    if (!error) error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    if (!error) error = posix_spawn(&started, program, &actions, &attributes, arguments, environ);
    if (!error) vm_process = started;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static sparsr_failure launch(void) {
    char beside[PATH_MAX + 32];
    snprintf(beside, sizeof beside, "%s/../bin/sparsr-vm", library_folder());
    const char *program = text_setting("SPARSR_VM_BINARY");
    if (!program) program = beside;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return connection_fail("cannot make a socket: %s; check the limit on open files", strerror(errno));
    channel = above_standard_streams(ends[0]);
    int far_end = above_standard_streams(ends[1]);
    int error = channel < 0 || far_end < 0 ? EMFILE : spawn(program, far_end);
    if (far_end >= 0) close(far_end);
    if (!error) return NULL;
    return connection_fail("cannot start %s: %s; set SPARSR_VM_BINARY to the path of sparsr-vm", program,
                           strerror(error));
}

sparsr_failure connection_open(void) {
    disconnect();
    owner = getpid();
    timeout_milliseconds = DEFAULT_TIMEOUT_MILLISECONDS;
    if (!number_setting("SPARSR_VM_TIMEOUT_MS", INT_MAX, &timeout_milliseconds))
        return "SPARSR_VM_TIMEOUT_MS is not a positive whole number; correct it or unset it";
    const char *endpoint = text_setting("SPARSR_VM_ENDPOINT");
    return endpoint ? join(endpoint) : launch();
}

static int64_t milliseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static sparsr_failure exchange(char *bytes, size_t size, bool is_sending) {
    if (!connection_is_open()) return connection_fail("this is a fork, and the VM process belongs to its parent");
    int64_t deadline = 0;
    while (size) {
        ssize_t count = is_sending ? send(channel, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                   : recv(channel, bytes, size, MSG_DONTWAIT);
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
            deadline = 0;
            continue;
        }
        if (!count || (errno != EAGAIN && errno != EINTR)) return connection_fail("the VM process has ended");
        int64_t now = milliseconds_now();
        if (!deadline) deadline = now + (int64_t)timeout_milliseconds;
        if (now >= deadline)
            return connection_fail("the VM process was silent for %u ms, the limit that SPARSR_VM_TIMEOUT_MS sets",
                                   (unsigned)timeout_milliseconds);
        poll(&(struct pollfd){.fd = channel, .events = is_sending ? POLLOUT : POLLIN}, 1, (int)(deadline - now));
    }
    return NULL;
}

sparsr_failure connection_flush(void) {
    size_t size = held_size;
    held_size = 0;
    return exchange(held, size, true);
}

sparsr_failure connection_send(const void *bytes, size_t size) {
    if (size > sizeof held - held_size) {
        sparsr_failure failure = connection_flush();
        if (failure) return failure;
        if (size > sizeof held) return exchange((char *)bytes, size, true);
    }
    if (size) memcpy(held + held_size, bytes, size);
    held_size += size;
    return NULL;
}

sparsr_failure connection_receive(void *bytes, size_t size) {
    sparsr_failure failure = connection_flush();
    return failure ? failure : exchange(bytes, size, false);
}
