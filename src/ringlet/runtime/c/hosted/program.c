#include "program.h"

#include <stdlib.h>

#include "../core/checksum.h"
#include "../core/errors.h"
#include "modules.h"
#include "processor.h"

#define FORMAT_VERSION 2

static const char MAGIC[8] = {'\x89', 'R', 'I', 'N', 'G', 'L', 'E', 'T'};
enum { SECTION_CODE = 1, SECTION_WEIGHTS, SECTION_REPORT, SECTION_ADDED_CODE };

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* of everything after this field */
    uint64_t file_size, section_count;
} file_header;

typedef struct {
    uint32_t kind, target;
    uint64_t offset, size;
} section;

static ringlet_program *new_program(uint64_t size, ringlet_error *error) {
    ringlet_program *program = calloc(1, sizeof *program);
    if (program) program->file = system_map_constants(size);
    if (!program || !program->file) {
        free(program);
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a program of %lld bytes", (long long)size);
        return NULL;
    }
    program->file_size = (size_t)size;
    atomic_init(&program->users, 1);
    return program;
}

ringlet_program *hold_program(ringlet_program *program) {
    atomic_fetch_add(&program->users, 1);
    return program;
}

void ringlet_close(ringlet_program *program) {
    if (!program || atomic_fetch_sub(&program->users, 1) > 1) return;
    for (int64_t entry = 0; program->placements && entry < program->module->entry_count; entry++)
        free(program->placements[entry]);
    free(program->placements);
    for (int64_t entry = 0; program->slots && entry < program->module->entry_count; entry++)
        destroy_slots(&program->slots[entry]);
    free(program->slots);
    stop_devices(&program->devices);
    free(program->module);
    system_unload_code(&program->added_code);
    system_unload_code(&program->code);
    system_unmap_constants(program->file, program->file_size);
    free(program);
}

static ringlet_status check_header(const char *bytes, size_t available, uint64_t size, const char *name,
                                   ringlet_error *error) {
    file_header header = {0};
    memcpy(&header, bytes, available < sizeof header ? available : sizeof header);
    if (memcmp(header.magic, MAGIC, sizeof MAGIC))
        return fail(error, RINGLET_BAD_FILE,
                    "%s is not a Ringlet program; make one from an ONNX model with `ringlet compile MODEL -o FILE`",
                    name);
    if (header.version > FORMAT_VERSION)
        return fail(error, RINGLET_BAD_FILE,
                    "%s has format version %u, and this runtime reads up to %d; use a newer Ringlet", name,
                    (unsigned)header.version, FORMAT_VERSION);
    if (size < sizeof header || header.version == 0 || header.file_size != size ||
        header.section_count > (size - sizeof header) / sizeof(section))
        return fail(error, RINGLET_BAD_FILE, "%s is cut short or damaged; copy or compile it again", name);
    return RINGLET_OK;
}

/* Among the sections of one kind of code. */
typedef struct {
    const section *runnable; /* the first that this processor can run */
    uint32_t plainest;       /* the last one's target, or 0 if there is none */
} code_choice;

static void consider_code(code_choice *choice, const section *part) {
    choice->plainest = part->target;
    if (!choice->runnable && can_run(part->target)) choice->runnable = part;
}

/* Notes where the weights and the report are, and chooses the code. */
static ringlet_status read_sections(ringlet_program *program, code_choice *code, code_choice *added_code,
                                    const char *name, ringlet_error *error) {
    const file_header *header = (const file_header *)program->file;
    const section *sections = (const section *)(header + 1);
    for (const section *part = sections; part < sections + header->section_count; part++) {
        bool is_inside = part->offset <= program->file_size && part->size <= program->file_size - part->offset;
        if (!is_inside || part->offset % ALIGNMENT)
            return fail(error, RINGLET_BAD_FILE, "%s is damaged: a section lies outside it; compile it again", name);
        if (part->kind == SECTION_WEIGHTS) {
            program->weights = program->file + part->offset;
            program->weight_bytes = (size_t)part->size;
        } else if (part->kind == SECTION_REPORT) {
            program->report = program->file + part->offset;
            program->report_size = (size_t)part->size;
        } else if (part->kind == SECTION_CODE) {
            consider_code(code, part);
        } else if (part->kind == SECTION_ADDED_CODE && header->version > 1) {
            consider_code(added_code, part);
        }
    }
    if (!code->plainest || !program->weights || !program->report)
        return fail(error, RINGLET_BAD_FILE, "%s is damaged: a section is missing; compile it again", name);
    return RINGLET_OK;
}

static bool load_code(const ringlet_program *program, system_code *loaded, code_choice choice, const char *name,
                      ringlet_error *error) {
    if (!choice.runnable) {
        fail(error, RINGLET_BAD_FILE,
             "%s has code for %s, which this processor cannot run; compile it again with another --target", name,
             target_name(choice.plainest));
        return false;
    }
    const char *bytes = program->file + choice.runnable->offset;
    return system_load_code(loaded, bytes, (size_t)choice.runnable->size, "ringlet_generated_module", name, error);
}

static ringlet_status check_file(const ringlet_program *program, const char *name, ringlet_error *error) {
    ringlet_status status = check_header(program->file, program->file_size, program->file_size, name, error);
    if (status) return status;
    const file_header *header = (const file_header *)program->file;
    size_t unchecked = offsetof(file_header, file_size);
    if (checksum(program->file + unchecked, program->file_size - unchecked) != header->checksum)
        return fail(error, RINGLET_BAD_FILE, "%s is damaged: its checksum is wrong; copy or compile it again", name);
    return RINGLET_OK;
}

static bool lack_memory(const char *name, ringlet_error *error) {
    fail(error, RINGLET_NO_MEMORY, "there is not enough memory to open %s", name);
    return false;
}

static bool load(ringlet_program *program, const char *name, ringlet_error *error) {
    if (check_file(program, name, error)) return false;
    code_choice code = {0}, added_code = {0};
    if (read_sections(program, &code, &added_code, name, error)) return false;
    system_seal_constants(program->file, program->file_size);
    if (!load_code(program, &program->code, code, name, error)) return false;
    if (added_code.plainest && !load_code(program, &program->added_code, added_code, name, error)) return false;
    uint32_t version = ((const file_header *)program->file)->version;
    program->module = read_module(program->code.symbol, program->added_code.symbol, version);
    if (!program->module) return lack_memory(name, error);
    program->placements = calloc((size_t)program->module->entry_count + 1, sizeof *program->placements);
    program->slots = calloc((size_t)program->module->entry_count + 1, sizeof *program->slots);
    for (int64_t entry = 0; program->slots && entry < program->module->entry_count; entry++)
        init_slots(&program->slots[entry]);
    init_devices(&program->devices, program->weights, program->weight_bytes);
    return (program->placements && program->slots) || lack_memory(name, error);
}

static ringlet_program *load_or_close(ringlet_program *program, const char *name, ringlet_error *error) {
    if (load(program, name, error)) return program;
    ringlet_close(program);
    return NULL;
}

ringlet_program *ringlet_open_memory(const void *bytes, size_t size, ringlet_error *error) {
    const char *name = "the program in memory";
    if (check_header(bytes ? bytes : "", bytes ? size : 0, size, name, error)) return NULL;
    ringlet_program *program = new_program(size, error);
    if (!program) return NULL;
    memcpy(program->file, bytes, size);
    return load_or_close(program, name, error);
}

/* The header is checked first, so that a large file of another kind is refused before it is read. */
static ringlet_program *read_program(const system_file *file, const char *path, ringlet_error *error) {
    char start[sizeof(file_header)];
    size_t available = system_read_file(file, start, sizeof start);
    if (check_header(start, available, file->size, path, error)) return NULL;
    ringlet_program *program = new_program(file->size, error);
    if (program) system_read_file(file, program->file, program->file_size); /* a short read fails the checksum */
    return program;
}

ringlet_program *ringlet_open(const char *path, ringlet_error *error) {
    if (!path) path = "";
    system_file file;
    if (!system_open_file(&file, path, error)) return NULL;
    ringlet_program *program = read_program(&file, path, error);
    system_close_file(&file);
    return program ? load_or_close(program, path, error) : NULL;
}
