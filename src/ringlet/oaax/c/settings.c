/* The keys and values that a host initialises the runtime with. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

RuntimeStatus oaax_check_count(const char *name, long value, long most) {
    if (value >= 1 && value <= most) return OAAX_OK;
    return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "`%s` is %ld; give a number from 1 to %ld", name, value, most);
}

static RuntimeStatus read_count(const char *key, const void *value, bool is_text, long most, int *count) {
    char *end = NULL;
    long number = is_text ? strtol(value, &end, 10) : *(const int *)value;
    if (is_text && (end == value || *end))
        return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "`%s` is '%.80s'; give a whole number", key,
                         (const char *)value);
    bool is_left_to_program = number == 0 && strstr(key, "threads");
    RuntimeStatus status = is_left_to_program ? OAAX_OK : oaax_check_count(key, number, most);
    if (!status) *count = (int)number;
    return status;
}

static bool names_the_cpu(const char *text) {
    for (size_t at = 0; at < sizeof "cpu"; at++)
        if (text[at] != "cpu"[at] && text[at] != "CPU"[at]) return false;
    return true;
}

RuntimeStatus oaax_read_settings(oaax_settings *settings, int length, const char *const *keys,
                                 const void *const *values, bool is_all_text) {
    if (length < 0 || (length && (!keys || !values)))
        return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT,
                         "the settings have a negative length or a NULL array; give as many keys as values");
    RuntimeStatus status = OAAX_OK;
    for (int index = 0; !status && index < length; index++) {
        const char *key = keys[index];
        const void *value = values[index];
        if (!key) return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "the key of setting %d is NULL; name it", index);
        bool is_text = !strcmp(key, "num_threads"), is_device = !strcmp(key, "device_type");
        bool is_function = is_all_text && !strcmp(key, "function");
        int *count = is_text || !strcmp(key, "n_threads_per_duplicate") ? &settings->threads
                     : !strcmp(key, "n_duplicates")                     ? &settings->executors
                     : !strcmp(key, "queue_capacity")                   ? &settings->capacity
                                                                        : NULL;
        if (!count && !is_device && !is_function) continue;
        if (!value) return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "the value of `%s` is NULL; give one", key);
        if (is_device) settings->acceleration = !names_the_cpu(value);
        if (is_function) settings->function = value;
        long most = count == &settings->capacity ? INT_MAX : OAAX_MOST_THREADS;
        if (count) status = read_count(key, value, is_text || is_all_text, most, count);
    }
    return status;
}
