/* The inner loops of a copy between two layouts, in vector code where the processor and the C compiler have it. */
#ifndef RINGLET_CORE_TRANSPOSES_H
#define RINGLET_CORE_TRANSPOSES_H

#include "basics.h"

#define WORD 4 /* bytes, as of a float32 */

/* So many turns, each of which moves the target and the source by so many bytes. */
typedef struct {
    int64_t count, to, from;
} copy_loop;

static inline void copy_pieces(char *to, const char *from, copy_loop loop, size_t size) {
    for (int64_t index = 0; index < loop.count; index++) memmove(to + index * loop.to, from + index * loop.from, size);
}

/* The source is dense along `rows`, and the target along `columns`. They do not overlap. */
void transpose_words(char *to, const char *from, copy_loop rows, copy_loop columns);

#endif
