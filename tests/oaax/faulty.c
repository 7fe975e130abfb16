/* A vendor's library, of v1 and v2, that gives its input back. The first byte of that input says how it misbehaves. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "oaax_v1.h"
#include "oaax_v2.h"

enum { ECHO, HANG, CRASH, EXIT, DROP, WRONG_ID, SHORT_DATA };
static void *pending;

static int accept_request(void *request, int behaviour) {
    while (behaviour == HANG) pause();
    if (behaviour == CRASH) raise(SIGSEGV);
    if (behaviour == EXIT) exit(3);
    pending = behaviour == DROP ? NULL : request;
    return 0;
}

static void *take(void) {
    void *reply = pending;
    pending = NULL;
    return reply;
}

static int load(const char *path) {
    puts("loading"), fflush(stdout);
    fclose(fopen("runtime.log", "w"));
    return accept_request(NULL, strstr(path, "hangs.bin") ? HANG : ECHO);
}

const char *runtime_error_message(void) { return "the device is busy"; }
int runtime_initialization(void) { return 0; }
int runtime_model_loading(const char *path) { return load(path); }
int send_input(tensors_struct *in) { return accept_request(in, *(char *)in->data[0]); }
int receive_output(tensors_struct **out) { return (*out = take()) ? 0 : -1; }
int runtime_destruction(void) { return 0; }

const char *runtime_get_error(void) { return "the device is busy"; }
RuntimeStatus runtime_init(Config config) { return config.length; }
RuntimeStatus runtime_load_models(int count, const ModelConfig *models) { return load(models[count - 1].file_path); }
RuntimeStatus runtime_cleanup(void) { return 0; }

RuntimeStatus runtime_enqueue_input(int model, Tensors *in) {
    int behaviour = *(char *)in->tensors[model].data;
    in->id += behaviour == WRONG_ID;
    in->tensors->data_size -= behaviour == SHORT_DATA;
    return accept_request(in, behaviour);
}

RuntimeStatus runtime_retrieve_output(int *model, Tensors **out, int timeout) {
    *model = 0;
    if ((*out = take())) return RUNTIME_STATUS_SUCCESS;
    usleep(1000 * (unsigned)timeout);
    return RUNTIME_STATUS_NO_OUTPUT_AVAILABLE;
}
