/* LIL-32b: 48 records of a lane's index and its four bytes, in rising order, padded with zeros. */
#ifndef LIL_H
#define LIL_H

#include <stdbool.h>

#include "sparsr.h"

#define LIL_RECORD_BYTES 5u

uint32_t lil_occupied_lanes(const uint8_t *vector);

/* The vector has at most SPARSR_LIL_MAX_LANES occupied lanes, and does not overlap the records. */
void lil_encode(const uint8_t *vector, uint8_t *records);

/* False if a record names a lane that does not exist or is already filled; `vector` is then unspecified. */
bool lil_decode(const uint8_t *records, uint8_t *vector);

static inline uint32_t lil_lane(const uint8_t *bytes) {
    uint32_t value;
    __builtin_memcpy(&value, bytes, 4);
    return value;
}

#endif
