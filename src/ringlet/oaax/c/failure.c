/* The last failure. A thread sees its own first, so that threads do not read each other's messages. */
#include <stdarg.h>
#include <stdio.h>

#include "shim.h"
#include "system/system.h"

static system_mutex mutex;
static oaax_message latest;
static _Thread_local oaax_message own, shown;

static void prepare(void) { system_init_mutex(&mutex); }

static void lock(void) {
    static oaax_once prepared;
    oaax_do_once(&prepared, prepare);
    system_lock(&mutex);
}

RuntimeStatus oaax_fail(RuntimeStatus status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(own.text, sizeof own.text, format, values);
    va_end(values);
    lock();
    latest = own;
    system_unlock(&mutex);
    return status;
}

RuntimeStatus oaax_out_of_memory(void) {
    return oaax_fail(RUNTIME_STATUS_OUT_OF_MEMORY, "there is not enough memory; free some, or send less at a time");
}

RuntimeStatus oaax_status(int32_t status, RuntimeStatus otherwise) {
    return status == RINGLET_OK              ? OAAX_OK
           : status == RINGLET_NO_MEMORY     ? RUNTIME_STATUS_OUT_OF_MEMORY
           : status == RINGLET_DEVICE_FAILED ? RUNTIME_STATUS_DEVICE_ERROR
                                             : otherwise;
}

void oaax_clear_failure(void) {
    lock();
    latest.text[0] = own.text[0] = 0;
    system_unlock(&mutex);
}

const char *oaax_last_failure(void) {
    lock();
    shown = own.text[0] && latest.text[0] ? own : latest;
    system_unlock(&mutex);
    own.text[0] = 0;
    return shown.text[0] ? shown.text : NULL;
}
