#include "lil.h"

#include <string.h>

uint32_t lil_occupied_lanes(const uint8_t *vector) {
    uint32_t count = 0;
    for (size_t lane = 0; lane < SPARSR_WIDE_LANES; lane++) count += lil_lane(vector + 4 * lane) != 0;
    return count;
}

void lil_encode(const uint8_t *vector, uint8_t *records) {
    const uint8_t *end = records + SPARSR_LIL_BYTES;
    memset(records, 0, SPARSR_LIL_BYTES);
    for (size_t lane = 0; lane < SPARSR_WIDE_LANES && records < end; lane++) {
        if (!lil_lane(vector + 4 * lane)) continue;
        records[0] = (uint8_t)lane;
        memcpy(records + 1, vector + 4 * lane, 4);
        records += LIL_RECORD_BYTES;
    }
}

bool lil_decode(const uint8_t *records, uint8_t *vector) {
    memset(vector, 0, SPARSR_WIDE_BYTES);
    for (const uint8_t *record = records; record < records + SPARSR_LIL_BYTES; record += LIL_RECORD_BYTES) {
        if (!lil_lane(record + 1)) continue;
        if (record[0] >= SPARSR_WIDE_LANES || lil_lane(vector + 4 * record[0])) return false;
        memcpy(vector + 4 * record[0], record + 1, 4);
    }
    return true;
}
