/* Opens program files: checks them, picks the code that this processor can run, and loads it. */
#ifndef RINGLET_HOSTED_PROGRAM_H
#define RINGLET_HOSTED_PROGRAM_H

#include <stdatomic.h>

#include "../module.h"
#include "../pool/slots.h"
#include "../system/system.h"

struct ringlet_program {
    atomic_long users; /* the opener, and each context and group */
    char *file;
    size_t file_size;
    const char *weights, *report;
    size_t weight_bytes, report_size;
    _Atomic(uint8_t *) *placements; /* per entry: where its streams run each task, once that is settled */
    device_set devices;
    slot_store *slots; /* per entry */
    system_code code, added_code;
    ringlet_module *module; /* a copy, in the present layout */
};

/* Keeps the program open until one more ringlet_close. */
ringlet_program *hold_program(ringlet_program *program);

static inline slot_store *slots_of(const ringlet_program *program, const ringlet_entry *entry) {
    return &program->slots[entry - program->module->entries];
}

#endif
