/* Opens program files: checks them, picks the code that this processor can run, and loads it. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "internal.h"

#define FORMAT_VERSION 1
#define HUGE_PAGE ((size_t)2 << 20)

static const char MAGIC[8] = {'\x89', 'R', 'I', 'N', 'G', 'L', 'E', 'T'};
enum { SECTION_CODE = 1, SECTION_WEIGHTS, SECTION_REPORT };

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

static size_t mapped_size(size_t size) {
    size_t unit = size > HUGE_PAGE / 4 ? HUGE_PAGE : (size_t)sysconf(_SC_PAGESIZE);
    return (size + unit) / unit * unit;
}

/* Weights are read in every step, so they go on huge pages where there are any: those need few address translations
 * and spread evenly over the caches. */
static ringlet_program *new_program(size_t size, ringlet_error *error) {
    ringlet_program *program = calloc(1, sizeof *program);
    size_t length = mapped_size(size);
    char *start = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!program || start == MAP_FAILED) {
        if (start != MAP_FAILED) munmap(start, length + HUGE_PAGE);
        free(program);
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a program of %zu bytes", size);
        return NULL;
    }
    size_t skipped = -(uintptr_t)start % HUGE_PAGE;
    if (skipped) munmap(start, skipped);
    munmap(start + skipped + length, HUGE_PAGE - skipped);
    program->file = start + skipped;
    program->file_size = size;
    atomic_init(&program->users, 1);
    madvise(program->file, length, MADV_HUGEPAGE);
    return program;
}

void ringlet_close(ringlet_program *program) {
    if (!program || atomic_fetch_sub(&program->users, 1) > 1) return;
    for (int64_t entry = 0; program->placements && entry < program->module->entry_count; entry++)
        free(program->placements[entry]);
    free(program->placements);
    if (program->library) dlclose(program->library);
    munmap(program->file, mapped_size(program->file_size));
    free(program);
}

static ringlet_status check_header(const char *bytes, size_t available, size_t size, const char *name,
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
                    header.version, FORMAT_VERSION);
    if (size < sizeof header || header.version == 0 || header.file_size != size ||
        header.section_count > (size - sizeof header) / sizeof(section))
        return fail(error, RINGLET_BAD_FILE, "%s is cut short or damaged; copy or compile it again", name);
    return RINGLET_OK;
}

typedef struct {
    char text[sizeof "/proc/self/fd/" + 2 * 64 + 12];
} library_path;

/* The dynamic loader knows a library by its path, and descriptors are used again once they are closed. So the path
 * spells out a tag in steps that lead nowhere, and one is taken that no loaded library has. */
static library_path unused_path(int descriptor, uint64_t tag) {
    for (;; tag++) {
        library_path path;
        char *end = stpcpy(path.text, "/proc/self/fd/");
        for (uint64_t bits = tag; bits; bits >>= 1) end = stpcpy(end, bits & 1 ? "./" : "/");
        sprintf(end, "%d", descriptor);
        void *taken = dlopen(path.text, RTLD_NOW | RTLD_NOLOAD);
        if (!taken) return path;
        dlclose(taken);
    }
}

static ringlet_status load_code(ringlet_program *program, const section *code, const char *name, ringlet_error *error) {
    int descriptor = (int)syscall(SYS_memfd_create, "ringlet", 1u /* close on exec */);
    if (descriptor < 0) descriptor = open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0700);
    if (descriptor < 0 || write(descriptor, program->file + code->offset, (size_t)code->size) != (ssize_t)code->size) {
        fail(error, RINGLET_NO_MEMORY, "cannot make room for the code of %s: %s", name, strerror(errno));
        if (descriptor >= 0) close(descriptor);
        return RINGLET_NO_MEMORY;
    }
    program->library = dlopen(unused_path(descriptor, (uintptr_t)program).text, RTLD_NOW | RTLD_LOCAL);
    close(descriptor);
    program->module = program->library ? dlsym(program->library, "ringlet_generated_module") : NULL;
    if (!program->module)
        return fail(error, RINGLET_BAD_FILE,
                    "cannot load the code of %s; check that /proc is mounted, or compile it again (%s)", name,
                    dlerror());
    if (!(program->placements = calloc((size_t)program->module->entry_count + 1, sizeof *program->placements)))
        return fail(error, RINGLET_NO_MEMORY, "there is not enough memory to open %s", name);
    return RINGLET_OK;
}

static ringlet_status load(ringlet_program *program, const char *name, ringlet_error *error) {
    ringlet_status status = check_header(program->file, program->file_size, program->file_size, name, error);
    if (status) return status;
    const file_header *header = (const file_header *)program->file;
    size_t unchecked = offsetof(file_header, file_size);
    if (checksum(program->file + unchecked, program->file_size - unchecked) != header->checksum)
        return fail(error, RINGLET_BAD_FILE, "%s is damaged: its checksum is wrong; copy or compile it again", name);
    const section *sections = (const section *)(header + 1), *code = NULL;
    uint32_t plainest = 0;
    for (const section *each = sections; each < sections + header->section_count; each++) {
        if (each->offset > program->file_size || each->size > program->file_size - each->offset ||
            each->offset % ALIGNMENT)
            return fail(error, RINGLET_BAD_FILE, "%s is damaged: a section lies outside it; compile it again", name);
        if (each->kind == SECTION_WEIGHTS) program->weights = program->file + each->offset;
        if (each->kind == SECTION_WEIGHTS) program->weight_bytes = (size_t)each->size;
        if (each->kind == SECTION_REPORT) program->report = program->file + each->offset;
        if (each->kind == SECTION_REPORT) program->report_size = (size_t)each->size;
        if (each->kind == SECTION_CODE) plainest = each->target;
        if (each->kind == SECTION_CODE && !code && can_run(each->target)) code = each;
    }
    if (!plainest || !program->weights || !program->report)
        return fail(error, RINGLET_BAD_FILE, "%s is damaged: a section is missing; compile it again", name);
    if (!code)
        return fail(error, RINGLET_BAD_FILE,
                    "%s has code for %s, which this processor cannot run; compile it again with another --target", name,
                    target_name(plainest));
    mprotect(program->file, mapped_size(program->file_size), PROT_READ);
    return load_code(program, code, name, error);
}

static ringlet_program *loaded(ringlet_program *program, const char *name, ringlet_error *error) {
    if (load(program, name, error) == RINGLET_OK) return program;
    ringlet_close(program);
    return NULL;
}

ringlet_program *ringlet_open_memory(const void *bytes, size_t size, ringlet_error *error) {
    const char *name = "the program in memory";
    if (check_header(bytes ? bytes : "", bytes ? size : 0, size, name, error)) return NULL;
    ringlet_program *program = new_program(size, error);
    if (!program) return NULL;
    memcpy(program->file, bytes, size);
    return loaded(program, name, error);
}

static size_t read_fully(int descriptor, char *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(descriptor, bytes + done, size - done, (off_t)done);
        if (count == 0 || (count < 0 && errno != EINTR)) break;
        done += count > 0 ? (size_t)count : 0;
    }
    return done;
}

ringlet_program *ringlet_open(const char *path, ringlet_error *error) {
    path = path ? path : "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status)) {
        fail(error, RINGLET_BAD_FILE, "cannot read %s: %s; check the path", path, strerror(errno));
        if (descriptor >= 0) close(descriptor);
        return NULL;
    }
    char start[sizeof(file_header)];
    size_t size = (size_t)status.st_size, available = read_fully(descriptor, start, sizeof start);
    ringlet_program *program = check_header(start, available, size, path, error) ? NULL : new_program(size, error);
    if (program) read_fully(descriptor, program->file, size); /* a short read fails the checksum */
    close(descriptor);
    return program ? loaded(program, path, error) : NULL;
}

const char *ringlet_tool_file(const ringlet_program *program, size_t *size) {
    *size = program->file_size;
    return program->file;
}

const char *ringlet_tool_report(const ringlet_program *program, size_t *size) {
    *size = program->report_size;
    return program->report;
}
