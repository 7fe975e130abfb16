/* The LIL calls of sparsr.h. They work in a local copy, so a refusal leaves the last result as it was. */
#include <stdio.h>
#include <string.h>

#include "lil.h"
#include "report.h"

static void show(const uint8_t *records) {
    for (const uint8_t *record = records; record < records + SPARSR_LIL_BYTES; record += LIL_RECORD_BYTES)
        if (lil_lane(record + 1)) printf("lane %u: 0x%08x\n", record[0], lil_lane(record + 1));
    fflush(stdout);
}

uint8_t *sparsr_lil_comp_32b(const uint8_t *uncomp_data, uint8_t show_compression) {
    static _Alignas(64) uint8_t result[SPARSR_LIL_BYTES];
    uint8_t records[SPARSR_LIL_BYTES];
    if (!uncomp_data) {
        report(__func__, "the pointer is null; pass a vector of %u bytes", SPARSR_WIDE_BYTES);
        return NULL;
    }
    uint32_t lanes = lil_occupied_lanes(uncomp_data);
    if (lanes > SPARSR_LIL_MAX_LANES) {
        report(__func__, "the vector has %u non-zero lanes, and the compressed form holds %u; keep it raw", lanes,
               SPARSR_LIL_MAX_LANES);
        return NULL;
    }
    lil_encode(uncomp_data, records);
    if (show_compression) show(records);
    return memcpy(result, records, sizeof result);
}

uint8_t *sparsr_lil_decomp_32b(const uint8_t *comp_data, uint8_t show_compression) {
    static _Alignas(64) uint8_t result[SPARSR_WIDE_BYTES];
    uint8_t vector[SPARSR_WIDE_BYTES];
    if (!comp_data) {
        report(__func__, "the pointer is null; pass %u bytes of records", SPARSR_LIL_BYTES);
        return NULL;
    }
    if (!lil_decode(comp_data, vector)) {
        report(__func__, "a record repeats a lane or names one above %u; pass what sparsr_lil_comp_32b made",
               SPARSR_WIDE_LANES - 1);
        return NULL;
    }
    if (show_compression) show(comp_data);
    return memcpy(result, vector, sizeof result);
}
