/* An exported function: a context in one piece of the caller's memory, its `room`, with dense arrays for arguments.
 *
 * `data`, `frames` and `shapes` have an element for each argument of the signature. A shape is given, or written for an
 * output, only where sizes vary. Each call gives a count that is not negative, or a negated ringlet_status. */
#ifndef RINGLET_EXPORTED_H
#define RINGLET_EXPORTED_H

#include "core/context.h"

/* Of a room, which is aligned as uint64_t is. */
uint64_t exported_room_bytes(const ringlet_entry *entry);
/* The most that `exported_write` writes. */
uint64_t exported_saved_bytes(const ringlet_entry *entry);
/* Why the last call failed. */
const char *exported_message(const void *room);

/* The room may hold anything. An output whose sizes vary needs room for the largest, and comes back dense. */
int exported_call(void *room, size_t size, const ringlet_entry *entry, const char *weights, void *const *data,
                  size_t *const *shapes);

/* The room may hold anything. */
int exported_start(void *room, size_t size, const ringlet_entry *entry, const char *weights);
/* Takes one hop, and gives how many whole steps of every output it wrote. */
int exported_advance_step(void *room, void *const *data, size_t *const *shapes);
/* `frames` has the length of each input and the room of each output, and gets the frames that the output has. */
int exported_advance(void *room, void *const *data, size_t *const *shapes, size_t *frames, bool is_flush);
int exported_copy_state(void *room, int32_t state, void *data, bool is_writing);
/* Where a control's value lies, which counts as setting it. */
void *exported_control(void *room, int32_t control);
/* `size` has the room for the bytes, and gets their number. */
int exported_write(void *room, void *bytes, size_t *size);
int exported_read(void *room, const void *bytes, size_t size);

#endif
