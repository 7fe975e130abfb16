/* The original generation, and the getters that it shares with the next two. */
#include "oaax_original.h"
#include "shim.h"

const char *runtime_name(void) { return OAAX_NAME; }

const char *runtime_version(void) { return OAAX_VERSION; }

const char *runtime_error_message(void) {
    const char *message = oaax_last_failure();
    return message ? message : "";
}

int runtime_core_runtime_init(int acceleration, int runtime_count) {
    if (acceleration != 0 && acceleration != 1)
        return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT,
                         "`acceleration` is %d; give 0 for the CPU alone, or 1 for the program's accelerator",
                         acceleration);
    RuntimeStatus status = oaax_check_count("runtime_count", runtime_count, OAAX_MOST_THREADS);
    oaax_settings settings = OAAX_DEFAULT_SETTINGS;
    settings.acceleration = acceleration;
    settings.executors = runtime_count;
    return status ? status : oaax_start(&settings);
}

int runtime_core_model_read(const char *file_path) { return oaax_load(1, &(ModelConfig){.file_path = file_path}); }

static bool pack_reply(oaax_executor *executor, void *destination) {
    oaax_buffer *reply = destination;
    if (!oaax_pack(executor, &reply->capacity)) return false;
    reply->data = executor->reply.data;
    return true;
}

int runtime_core_exec(const char *in, size_t in_len, char **out, size_t *out_len) {
    oaax_packed packed;
    oaax_source source;
    oaax_buffer reply = {0};
    RuntimeStatus status =
        in && out && out_len ? oaax_unpack(in, in_len, &packed, &source)
                             : oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT,
                                         "a pointer is NULL; give the message, and places for the reply and its size");
    status = status ? oaax_refuse_call(status) : oaax_call(&source, pack_reply, &reply, "runtime_core_free");
    if (out) *out = reply.data;
    if (out_len) *out_len = reply.capacity;
    return status;
}

int runtime_core_free(void) { return oaax_release(); }

int runtime_core_finalize(void) { return oaax_stop(); }
