/* CRC-32, as zlib computes it, eight bytes at a time. The tables live on the stack so that there is no global state. */
#include "checksum.h"

/* A 32-bit processor may have little stack, and goes byte by byte with one table. */
enum { TABLE_COUNT = SIZE_MAX > UINT32_MAX ? 8 : 1 };

uint32_t checksum(const void *bytes, size_t size) {
    uint32_t tables[TABLE_COUNT][256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t value = byte;
        for (int bit = 0; bit < 8; bit++) value = value >> 1 ^ (value & 1 ? 0xedb88320u : 0);
        tables[0][byte] = value;
    }
    for (int table = 1; table < TABLE_COUNT; table++)
        for (int byte = 0; byte < 256; byte++)
            tables[table][byte] = tables[table - 1][byte] >> 8 ^ tables[0][tables[table - 1][byte] & 255];

    const unsigned char *next = bytes;
    uint32_t sum = ~0u;
    for (; TABLE_COUNT == 8 && size >= 8; size -= 8, next += 8) {
        uint64_t word;
        memcpy(&word, next, 8);
        word ^= sum;
        sum = 0;
        for (int byte = 0; byte < TABLE_COUNT; byte++) sum ^= tables[TABLE_COUNT - 1 - byte][word >> 8 * byte & 255];
    }
    for (; size; size--) sum = sum >> 8 ^ tables[0][(sum ^ *next++) & 255];
    return ~sum;
}
