/* Tells the exporter the sizes that only the core knows. A 64-bit host needs at least as many bytes as any target. */
#include "exported.h"

extern const ringlet_module ringlet_generated_module;

__attribute__((visibility("default"))) void ringlet_probe(uint64_t *room_bytes, uint64_t *saved_bytes,
                                                          uint64_t *max_length) {
    const ringlet_entry *entry = ringlet_generated_module.entries;
    *max_length = (uint64_t)entry->max_length;
    *room_bytes = exported_room_bytes(entry);
    *saved_bytes = entry->signature.kind == RINGLET_STREAMING ? exported_saved_bytes(entry) : 0;
}
