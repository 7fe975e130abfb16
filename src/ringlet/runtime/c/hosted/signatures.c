/* Finds functions by name, and describes them. */
#include <string.h>

#include "../core/errors.h"
#include "program.h"

const ringlet_signature *ringlet_signature_at(const ringlet_program *program, int32_t index) {
    if (!program || index < 0 || index >= program->module->entry_count) return NULL;
    return &program->module->entries[index].signature;
}

const ringlet_signature *ringlet_describe(const ringlet_program *program, const char *function, ringlet_kind kind,
                                          ringlet_error *error) {
    const ringlet_signature *first = ringlet_signature_at(program, 0);
    if (!first) {
        fail(error, RINGLET_BAD_ARGUMENT, "the program is NULL");
        return NULL;
    }
    const ringlet_signature *found = NULL;
    bool exists = false;
    for (int32_t index = 0; index < program->module->entry_count; index++) {
        const ringlet_signature *candidate = ringlet_signature_at(program, index);
        bool matches = !strcmp(candidate->function, function ? function : first->function);
        if (!function && !matches) {
            fail(error, RINGLET_BAD_ARGUMENT, "the program has several functions; name one, such as '%s' or '%s'",
                 first->function, candidate->function);
            return NULL;
        }
        exists |= matches;
        if (matches && candidate->kind == (int32_t)kind) found = candidate;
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

const char *ringlet_device_at(const ringlet_signature *signature, int32_t index) {
    const ringlet_graph *graph = signature ? ((const ringlet_entry *)signature)->single.graph : NULL;
    return graph && index >= 0 && index < graph->device_count ? graph->devices[index].name : NULL;
}
