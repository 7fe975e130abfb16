/* The part of the ELF format that mapping a library needs, for this processor. */
#ifndef RINGLET_SYSTEM_ELF_H
#define RINGLET_SYSTEM_ELF_H

#include <stdint.h>

typedef struct {
    unsigned char identity[16];
    uint16_t type, machine;
    uint32_t version;
    uintptr_t entry, segments, sections;
    uint32_t flags;
    uint16_t header_size, segment_size, segment_count, section_size, section_count, names;
} elf_header;

typedef struct {
    uint32_t name, type;
    uintptr_t flags, address, offset, size;
    uint32_t link, info;
    uintptr_t alignment, entry_size;
} elf_section;

/* The addend is present only in a section of the type SECTION_RELOCATIONS_WITH_ADDENDS. */
typedef struct {
    uintptr_t address, info, addend;
} elf_relocation;

#if UINTPTR_MAX > UINT32_MAX
typedef struct {
    uint32_t type, flags;
    uintptr_t offset, address, physical_address, file_size, size, alignment;
} elf_segment;

typedef struct {
    uint32_t name;
    unsigned char info, visibility;
    uint16_t section;
    uintptr_t value, size;
} elf_symbol;

#define RELOCATION_TYPE_BITS 32
#else
typedef struct {
    uint32_t type;
    uintptr_t offset, address, physical_address, file_size, size, flags, alignment;
} elf_segment;

typedef struct {
    uint32_t name;
    uintptr_t value, size;
    unsigned char info, visibility;
    uint16_t section;
} elf_symbol;

#define RELOCATION_TYPE_BITS 8
#endif

enum { SEGMENT_LOADED = 1, SEGMENT_THREAD_LOCAL = 7 };
enum { SEGMENT_IS_EXECUTABLE = 1, SEGMENT_IS_WRITABLE = 2 };
enum {
    SECTION_RELOCATIONS_WITH_ADDENDS = 4,
    SECTION_RELOCATIONS = 9,
    SECTION_SYMBOLS = 11,
    SECTION_CONSTRUCTORS = 14,
    SECTION_PACKED_RELOCATIONS = 19
};
enum { SYMBOL_IS_WEAK = 2 }; /* in the upper four bits of `info` */

#if defined(__x86_64__)
enum { MACHINE = 62, RELOCATE_ABSOLUTE = 1, RELOCATE_DATA = 6, RELOCATE_CALL = 7, RELOCATE_RELATIVE = 8 };
#elif defined(__aarch64__)
enum { MACHINE = 183, RELOCATE_ABSOLUTE = 257, RELOCATE_DATA = 1025, RELOCATE_CALL = 1026, RELOCATE_RELATIVE = 1027 };
#else
enum { MACHINE = 40, RELOCATE_ABSOLUTE = 2, RELOCATE_DATA = 21, RELOCATE_CALL = 22, RELOCATE_RELATIVE = 23 };
#endif

#endif
