/* Finds functions and their arguments by name. */
#include <string.h>

#include "internal.h"

const ringlet_signature *ringlet_signature_at(const ringlet_program *program, int32_t index) {
    if (!program || index < 0 || index >= program->module->entry_count) return NULL;
    return &program->module->entries[index].signature;
}

const ringlet_signature *ringlet_describe(const ringlet_program *program, const char *function, ringlet_kind kind,
                                          ringlet_error *error) {
    const ringlet_signature *first = ringlet_signature_at(program, 0), *each, *found = NULL;
    if (!first) {
        fail(error, RINGLET_BAD_ARGUMENT, "the program is NULL");
        return NULL;
    }
    bool exists = false;
    for (int32_t index = 0; (each = ringlet_signature_at(program, index)); index++) {
        bool matches = !strcmp(each->function, function ? function : first->function);
        if (!function && !matches) {
            fail(error, RINGLET_BAD_ARGUMENT, "the program has several functions; name one, such as '%s' or '%s'",
                 first->function, each->function);
            return NULL;
        }
        exists |= matches;
        if (matches && each->kind == (int32_t)kind) found = each;
    }
    if (!exists)
        fail(error, RINGLET_BAD_ARGUMENT, "the program has no function '%s'; it has '%s'%s", function, first->function,
             program->module->entry_count > 1 ? " and perhaps others" : "");
    else if (!found && kind == RINGLET_STREAMING)
        fail(error, RINGLET_BAD_ARGUMENT,
             "the program was not compiled for streaming; compile it again with `time` or `hop` (--time, --hop)");
    else if (!found)
        fail(error, RINGLET_BAD_ARGUMENT, "the program takes signals of any length, and so runs only as a stream");
    return found;
}

int32_t ringlet_argument_index(const ringlet_signature *signature, const char *name) {
    for (int32_t index = 0; signature && name && index < signature->argument_count; index++)
        if (!strcmp(signature->arguments[index].name, name)) return index;
    return -1;
}
