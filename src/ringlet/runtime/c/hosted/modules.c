#include "modules.h"

#include <stdlib.h>

#include "../core/basics.h"

/* Format 1 ends an entry with its identity, and a module with its entries. */
static size_t stored_entry_bytes(const ringlet_module *stored, uint32_t format_version) {
    return format_version == 1 ? offsetof(ringlet_entry, extent_count) : (size_t)stored->entry_bytes;
}

static const ringlet_entry *stored_entry(const ringlet_module *stored, size_t entry_bytes, int64_t number) {
    return (const ringlet_entry *)((const char *)stored->entries + (size_t)number * entry_bytes);
}

/* Format 1 has only `varying_axis`, and says where its count lies in the procedure's `arguments`. */
static void list_extents(ringlet_entry *entry, ringlet_extent *extents) {
    entry->extents = extents;
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        int32_t axis = entry->signature.arguments[index].varying_axis;
        if (axis < 0) continue;
        extents[entry->extent_count++] =
            (ringlet_extent){.argument = index, .axis = axis, .offset = entry->single.arguments[index].offset};
    }
}

static void copy_entries(ringlet_entry *entries, const ringlet_module *stored, uint32_t format_version) {
    size_t entry_bytes = stored_entry_bytes(stored, format_version);
    size_t known_bytes = entry_bytes < sizeof *entries ? entry_bytes : sizeof *entries;
    for (int64_t number = 0; number < stored->entry_count; number++)
        memcpy(&entries[number], stored_entry(stored, entry_bytes, number), known_bytes);
}

ringlet_module *read_module(const ringlet_module *stored, const ringlet_module *added, uint32_t format_version) {
    int64_t entry_count = stored->entry_count + (added ? added->entry_count : 0);
    size_t entry_bytes = stored_entry_bytes(stored, format_version);
    size_t most_extents = 0;
    for (int64_t number = 0; format_version == 1 && number < stored->entry_count; number++)
        most_extents += (size_t)stored_entry(stored, entry_bytes, number)->signature.argument_count;
    size_t entries_bytes = (size_t)entry_count * sizeof(ringlet_entry);
    ringlet_module *module = calloc(1, sizeof *module + entries_bytes + most_extents * sizeof(ringlet_extent));
    if (!module) return NULL;

    ringlet_entry *entries = (ringlet_entry *)(module + 1);
    ringlet_extent *extents = (ringlet_extent *)(entries + entry_count);
    *module = (ringlet_module){.entry_count = entry_count, .entries = entries, .entry_bytes = sizeof *entries};
    copy_entries(entries, stored, format_version);
    if (added) copy_entries(entries + stored->entry_count, added, format_version);
    for (int64_t number = 0; format_version == 1 && number < stored->entry_count; number++) {
        list_extents(&entries[number], extents);
        extents += entries[number].extent_count;
    }
    return module;
}
