/* Axes whose sizes vary. An argument is laid out for its capacity, and a count says how much of it is real. */
#ifndef RINGLET_CORE_EXTENTS_H
#define RINGLET_CORE_EXTENTS_H

#include "../module.h"
#include "basics.h"

#define EACH_EXTENT(entry, extent)                        \
    for (const ringlet_extent *extent = (entry)->extents; \
         extent != NULL && extent < (entry)->extents + (entry)->extent_count; extent++)

/* NULL if the size is fixed. */
const ringlet_extent *find_extent(const ringlet_entry *entry, int32_t argument, int32_t axis);
bool has_extents(const ringlet_entry *entry, int32_t argument);

/* `memory` is laid out like that of the single procedure. */
int64_t read_count(const ringlet_entry *entry, const ringlet_extent *extent, const char *memory);
void write_count(const ringlet_extent *extent, char *memory, int64_t count);
/* Gives each size the least value that it may have, for runs that come before any input. */
void start_sizes(const ringlet_entry *entry, char *memory);
/* Notes the sizes of a tensor that was given for an argument. */
void note_sizes(const ringlet_entry *entry, int32_t argument, const ringlet_tensor *given, char *memory);
/* Gives a tensor the argument's real sizes. Its strides stay. */
void cut_to_counts(const ringlet_entry *entry, int32_t argument, ringlet_tensor *tensor, const char *memory);

/* The type and the shape of a tensor for an argument, with each size in its range. An output's sizes are its room. */
ringlet_status check_sized(const ringlet_entry *entry, int32_t argument, const ringlet_tensor *tensor,
                           ringlet_error *error);
/* That the axes which share a size have the same. Arguments that are NULL keep the sizes in `memory`, if that is not
 * NULL and `is_set` is not 0 for them. */
ringlet_status check_agreement(const ringlet_entry *entry, ringlet_tensor *const *arguments, const char *memory,
                               const int64_t *is_set, ringlet_error *error);

/* Before a run, since one that ends early leaves some conditions uncomputed. */
void presume_conditions(const ringlet_entry *entry, char *memory);

#endif
