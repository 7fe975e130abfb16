/* sparsr-vm: the VM in a process of its own. It serves the socket that is its standard input, or listens on a path
 * and gives each client a machine. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lil.h"
#include "machine.h"
#include "vm.h"
#include "wire.h"

static bool take(void *bytes, size_t size) { return fread(bytes, 1, size, stdin) == size; }

static bool give(const void *bytes, size_t size) {
    for (size_t sent = 0; sent < size;) {
        ssize_t count = send(STDIN_FILENO, (const char *)bytes + sent, size - sent, MSG_NOSIGNAL);
        if (count > 0) sent += (size_t)count;
        else if (errno != EINTR) return false;
    }
    return true;
}

static bool greet(uint32_t version) {
    wire_greeting greeting = {.version = WIRE_VERSION};
    sparsr_failure failure = vm_backend.reset();
    if (failure) snprintf(greeting.failure, sizeof greeting.failure, "%s", failure);
    return give(&greeting, sizeof greeting) && !failure && version == WIRE_VERSION;
}

/* False if the request is malformed or the client has gone. */
static bool answer(wire_request request) {
    static uint32_t words[SPARSR_IMEM_WORDS + SPARSR_DMEM_WORDS];
    uint8_t row[SPARSR_WIDE_BYTES], records[SPARSR_LIL_BYTES];
    sparsr_batch_state state = {0};
    const uint32_t address = request.address, count = request.count;
    const size_t size = 4 * (size_t)count;
    const bool in_imem = range_fits(address, count, SPARSR_IMEM_WORDS);
    const bool in_dmem = range_fits(address, count, SPARSR_DMEM_WORDS), in_wmem = address < SPARSR_WMEM_SLOT_COUNT;
    switch (request.kind) {
    case WIRE_RESET: return greet(address);
    case WIRE_WRITE_CODE: return in_imem && take(words, size) && !vm_backend.write_code(words, address, count);
    case WIRE_START: return in_imem && !vm_backend.start(address);
    case WIRE_POLL: return !vm_backend.poll(&state) && give(&state, sizeof state);
    case WIRE_WRITE_WORDS: return in_dmem && take(words, size) && !vm_backend.write_words(words, address, count);
    case WIRE_READ_WORDS: return in_dmem && !vm_backend.read_words(words, address, count) && give(words, size);
    case WIRE_WRITE_SPARSE_ROW:
        return in_wmem && take(records, sizeof records) && lil_decode(records, row) &&
               !vm_backend.write_sparse_row(row, address);
    case WIRE_WRITE_ROW: return in_wmem && take(row, sizeof row) && !vm_backend.write_row(row, address);
    case WIRE_READ_ROW: return in_wmem && !vm_backend.read_row(row, address) && give(row, sizeof row);
    default: return false;
    }
}

static int serve(void) {
    static char input[65536];
    setvbuf(stdin, input, _IOFBF, sizeof input);
    wire_request request;
    for (bool is_first = true; take(&request, sizeof request); is_first = false)
        if ((is_first && request.kind != WIRE_RESET) || !answer(request)) return 1;
    return 0;
}

/* Files that the application left open, such as the end of a pipe, must not be kept open by this process. */
static void close_inherited_files(void) {
    long most = sysconf(_SC_OPEN_MAX);
    for (int descriptor = STDERR_FILENO + 1; descriptor < most && descriptor < 4096; descriptor++) close(descriptor);
    close(STDOUT_FILENO);
}

static struct sockaddr_un endpoint = {.sun_family = AF_UNIX};

static void stop_listening(int signal_number) {
    (void)signal_number;
    unlink(endpoint.sun_path);
    _exit(0);
}

static int complain(const char *action, const char *path, int error) {
    fprintf(stderr, "sparsr-vm: cannot %s %s: %s; choose a short path that is not in use\n", action, path,
            strerror(error));
    return 1;
}

static int serve_in_child(int listener, int client, pid_t parent) {
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(listener);
    return getppid() == parent && dup2(client, STDIN_FILENO) == STDIN_FILENO ? serve() : 1;
}

static int listen_on(const char *path) {
    if (!*path || strlen(path) >= sizeof endpoint.sun_path) return complain("listen on", path, EINVAL);
    strcpy(endpoint.sun_path, path);
    umask(0077); /* only this user may connect */
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&endpoint, sizeof endpoint) || listen(listener, SOMAXCONN))
        return complain("listen on", path, errno);
    signal(SIGINT, stop_listening);
    signal(SIGTERM, stop_listening);
    signal(SIGCHLD, SIG_IGN);
    printf("listening on %s\n", path);
    fflush(stdout);
    for (pid_t parent = getpid();;) {
        int client = accept(listener, NULL, NULL);
        if (client < 0 && (errno == EINTR || errno == ECONNABORTED)) continue;
        if (client < 0) break;
        if (fork() == 0) return serve_in_child(listener, client, parent);
        close(client);
    }
    int error = errno;
    unlink(path);
    return complain("accept clients on", path, error);
}

int main(int count, char **arguments) {
    if (count == 3 && !strcmp(arguments[1], "--listen")) return listen_on(arguments[2]);
    struct stat input;
    if (count == 1 && fstat(STDIN_FILENO, &input) == 0 && S_ISSOCK(input.st_mode)) {
        close_inherited_files();
        return serve();
    }
    bool wants_help = count == 2 && !strcmp(arguments[1], "--help");
    fputs("usage: sparsr-vm --listen PATH\n"
          "Serves the Sparsr VM on a Unix socket. Clients set SPARSR_BACKEND=vmproc and SPARSR_VM_ENDPOINT=PATH.\n",
          wants_help ? stdout : stderr);
    return wants_help ? 0 : 2;
}
