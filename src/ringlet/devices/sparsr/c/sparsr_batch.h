/* What the context and a kernel tell each other, from word 0 of DMEM. */
#ifndef RINGLET_SPARSR_BATCH_H
#define RINGLET_SPARSR_BATCH_H

#include "sparsr.h"

/* Each tile has a row of WMEM for every operand, and they follow each other from row 0. A tile's result replaces its
 * first row, or its bits are counted, or they are added to a tally. A tally stays in wide registers from batch to
 * batch, one for each binary digit, and at its end these planes are stored from row 0. */
typedef struct {
    uint32_t tiles, starts_tally, ends_tally;
    uint32_t is_complete; /* the kernel sets it last, because not every backend reports a fault */
    uint32_t counts[SPARSR_WMEM_SLOT_COUNT];
} sparsr_batch;

#endif
