#include <stdlib.h>
#include <string.h>

#include "shim.h"
#include "system/system.h"

enum { NOT_BEGUN, BEGUN, DONE };

char *oaax_copy_text(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void oaax_do_once(oaax_once *flag, void (*work)(void)) {
    int stage = atomic_load(flag);
    if (stage == NOT_BEGUN && atomic_compare_exchange_strong(flag, &stage, BEGUN)) {
        work();
        atomic_store(flag, DONE);
    }
    while (atomic_load(flag) != DONE) system_yield();
}
