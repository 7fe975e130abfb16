/* Settings from the environment. */
#ifndef SETTING_H
#define SETTING_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* NULL if the variable is unset or empty. */
static inline const char *text_setting(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

/* Leaves `value` alone if the variable is unset. False unless it is a whole number from 1 to `most`. */
static inline bool number_setting(const char *name, uint64_t most, uint64_t *value) {
    const char *text = text_setting(name);
    if (!text) return true;
    char *end;
    errno = 0;
    unsigned long long number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || !number || number > most) return false;
    *value = number;
    return true;
}

#endif
