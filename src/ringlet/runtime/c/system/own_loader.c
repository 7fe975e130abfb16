/* Maps a program's code, so that one program file serves every system on a kind of processor.
 *
 * The code is trusted and its checksum has been checked. So this refuses what it cannot do, and does not look for
 * tables that were made to mislead it. */
#include "system.h"

#ifdef SYSTEM_MAPS_CODE
#include <string.h>

#include "../core/errors.h"
#include "../device.h"
#include "elf.h"
#include "imports.h"

/* Code that has this symbol leaves alone the registers and the part of the stack that some systems keep. */
#define PORTABILITY_MARK "ringlet_suits_every_system"
#define ONLY_ON_GLIBC "so it runs only on Linux with glibc"

typedef struct {
    const char *file, *name;
    const elf_header *header;
    const elf_segment *segments;
    const elf_section *sections;
    const elf_symbol *symbols;
    size_t symbol_count;
    const char *symbol_names;
    char *memory;
    ringlet_error *error;
} library;

static bool is_inside(uintptr_t offset, uintptr_t bytes, size_t size) {
    return offset <= size && bytes <= size - offset;
}

static bool read_tables(library *code, size_t size) {
    const elf_header *header = code->header = (const elf_header *)code->file;
    if (size < sizeof *header || memcmp(header->identity, "\177ELF", 4) || header->machine != MACHINE ||
        !is_inside(header->segments, header->segment_count * sizeof(elf_segment), size) ||
        !is_inside(header->sections, header->section_count * sizeof(elf_section), size))
        return false;
    code->segments = (const elf_segment *)(code->file + header->segments);
    code->sections = (const elf_section *)(code->file + header->sections);
    for (const elf_segment *part = code->segments; part < code->segments + header->segment_count; part++)
        if (!is_inside(part->offset, part->file_size, size)) return false;
    for (const elf_section *part = code->sections; part < code->sections + header->section_count; part++) {
        if (part->type != SECTION_SYMBOLS || part->link >= header->section_count) continue;
        code->symbols = (const elf_symbol *)(code->file + part->offset);
        code->symbol_count = part->size / sizeof(elf_symbol);
        code->symbol_names = code->file + code->sections[part->link].offset;
    }
    return code->symbols;
}

static const elf_symbol *definition_of(const library *code, const char *name) {
    for (const elf_symbol *symbol = code->symbols; symbol < code->symbols + code->symbol_count; symbol++)
        if (symbol->section && !strcmp(code->symbol_names + symbol->name, name)) return symbol;
    return NULL;
}

static bool cannot_load(const library *code, const char *reason) {
    fail(code->error, RINGLET_BAD_FILE, "%s %s", code->name, reason);
    return false;
}

static bool map_segments(library *code, system_code *loaded) {
    const elf_segment *end = code->segments + code->header->segment_count;
    for (const elf_segment *part = code->segments; part < end; part++) {
        if (part->type == SEGMENT_THREAD_LOCAL) return cannot_load(code, "has thread-local variables, " ONLY_ON_GLIBC);
        if (part->type == SEGMENT_LOADED) loaded->size = part->address + part->size; /* they come in order */
    }
    if (!(loaded->handle = code->memory = system_map(loaded->size))) {
        fail(code->error, RINGLET_NO_MEMORY, "there is not enough memory for the code of %s", code->name);
        return false;
    }
    for (const elf_segment *part = code->segments; part < end; part++)
        if (part->type == SEGMENT_LOADED)
            memcpy(code->memory + part->address, code->file + part->offset, part->file_size);
    return true;
}

static bool find_address(const library *code, const elf_symbol *symbol, uintptr_t *address) {
    const char *name = code->symbol_names + symbol->name;
    *address = symbol->section ? (uintptr_t)code->memory + symbol->value : imported_function(name);
    if (*address || symbol->info >> 4 == SYMBOL_IS_WEAK) return true;
    fail(code->error, RINGLET_BAD_FILE,
         "%s needs `%s` from the system, " ONLY_ON_GLIBC
         "; compile it without the device or the C function that calls that",
         code->name, name);
    return false;
}

static bool relocate(const library *code, const elf_relocation *entry, bool has_addend) {
    char *place = code->memory + entry->address;
    uintptr_t type = entry->info & (((uintptr_t)1 << RELOCATION_TYPE_BITS) - 1);
    uintptr_t addend = 0, address = (uintptr_t)code->memory;
    if (has_addend)
        addend = entry->addend;
    else if (type == RELOCATE_RELATIVE || type == RELOCATE_ABSOLUTE)
        memcpy(&addend, place, sizeof addend);
    if (type == RELOCATE_ABSOLUTE || type == RELOCATE_DATA || type == RELOCATE_CALL) {
        if (!find_address(code, &code->symbols[entry->info >> RELOCATION_TYPE_BITS], &address)) return false;
    } else if (type != RELOCATE_RELATIVE) {
        return cannot_load(code, "has an unusual relocation, " ONLY_ON_GLIBC);
    }
    address += addend;
    memcpy(place, &address, sizeof address);
    return true;
}

static bool relocate_all(const library *code) {
    for (const elf_section *part = code->sections; part < code->sections + code->header->section_count; part++) {
        if (part->type == SECTION_PACKED_RELOCATIONS)
            return cannot_load(code, "has packed relocations, " ONLY_ON_GLIBC);
        bool has_addend = part->type == SECTION_RELOCATIONS_WITH_ADDENDS;
        if (!has_addend && part->type != SECTION_RELOCATIONS) continue;
        size_t step = (has_addend ? 3 : 2) * sizeof(uintptr_t);
        for (size_t at = 0; at < part->size; at += step)
            if (!relocate(code, (const elf_relocation *)(code->file + part->offset + at), has_addend)) return false;
    }
    return true;
}

static bool protect_code(const library *code) {
    uintptr_t page = system_page_size(), code_end = 0;
    for (const elf_segment *part = code->segments; part < code->segments + code->header->segment_count; part++) {
        if (part->type != SEGMENT_LOADED) continue;
        if (part->flags & SEGMENT_IS_WRITABLE && part->address < code_end)
            return cannot_load(code, "was linked for smaller pages than this system has; compile it again");
        if (!(part->flags & SEGMENT_IS_EXECUTABLE)) continue;
        uintptr_t start = part->address / page * page;
        code_end = (part->address + part->size + page - 1) / page * page;
        if (!system_make_executable(code->memory + start, code_end - start))
            return cannot_load(code,
                               "cannot run, since this process may not make code executable; use `ringlet export`, or "
                               "on macOS the entitlement com.apple.security.cs.allow-unsigned-executable-memory");
    }
    return true;
}

static void run_constructors(const library *code) {
    typedef void(RINGLET_CODE * constructor)(void);
    for (const elf_section *part = code->sections; part < code->sections + code->header->section_count; part++)
        for (size_t at = 0; part->type == SECTION_CONSTRUCTORS && at < part->size; at += sizeof(constructor))
            (*(const constructor *)(code->memory + part->address + at))();
}

static bool suits_this_system(const library *code) {
#if defined(__linux__) && !defined(__ANDROID__)
    (void)code;
    return true;
#else
    return definition_of(code, PORTABILITY_MARK);
#endif
}

bool system_load_code(system_code *loaded, const char *bytes, size_t size, const char *symbol, const char *name,
                      ringlet_error *error) {
    library code = {.file = bytes, .name = name, .error = error};
    const elf_symbol *wanted = read_tables(&code, size) ? definition_of(&code, symbol) : NULL;
    if (!wanted) return cannot_load(&code, "is damaged: its code cannot be read; compile it again");
    if (!suits_this_system(&code))
        return cannot_load(&code, "was compiled by a release that ran only on Linux; compile it again");
    if (!map_segments(&code, loaded) || !relocate_all(&code) || !protect_code(&code)) {
        system_unload_code(loaded);
        return false;
    }
    run_constructors(&code);
    loaded->symbol = code.memory + wanted->value;
    return true;
}

void system_unload_code(system_code *code) {
    system_unmap(code->handle, code->size);
    code->handle = NULL;
}
#endif
