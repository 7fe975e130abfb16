/* Writes the reply of the original generation: a MessagePack map of the outputs, their ranks, shapes and types. */
#include <string.h>

#include "shim.h"

/* A kind of value with a number in its head: in the tag itself if it is small, or else in 1, 2, 4 or 8 bytes. */
typedef struct {
    unsigned char short_tag, short_limit, tags[4];
} family;

static const family COUNT = {0x00, 128, {0xcc, 0xcd, 0xce, 0xcf}}, STRING = {0xa0, 32, {0xd9, 0xda, 0xdb}},
                    BINARY = {0, 0, {0xc4, 0xc5, 0xc6}}, ARRAY = {0x90, 16, {0, 0xdc, 0xdd}},
                    MAP = {0x80, 16, {0, 0xde, 0xdf}};
enum { LONGEST_HEAD = 9, ROOM_FOR_KEYS = 128 };

static unsigned char *put_head(unsigned char *end, const family *kind, uint64_t number) {
    if (number < kind->short_limit) {
        *end++ = (unsigned char)(kind->short_tag + number);
        return end;
    }
    int order = 0;
    while (order < 3 && (!kind->tags[order] || number >> (8 << order))) order++;
    *end++ = kind->tags[order];
    for (int bits = 8 << order; bits;) *end++ = (unsigned char)(number >> (bits -= 8));
    return end;
}

static unsigned char *put_bytes(unsigned char *end, const family *kind, const void *bytes, size_t size) {
    return (unsigned char *)memcpy(put_head(end, kind, size), bytes, size) + size;
}

static unsigned char *put_key(unsigned char *end, const char *key, const family *kind, int32_t count) {
    return put_head(put_bytes(end, &STRING, key, strlen(key)), kind, (uint64_t)count);
}

bool oaax_pack(oaax_executor *executor, size_t *size) {
    int32_t count = executor->result_count;
    const oaax_result *first = executor->results, *last = first + count, *each;
    size_t room = ROOM_FOR_KEYS;
    for (each = first; each < last; each++) {
        uint64_t bytes = ringlet_dense_bytes(each->tensor);
        if (bytes >> 32) return false; /* MessagePack has no larger value */
        room += strlen(each->name) + (size_t)bytes + (size_t)(5 + each->tensor->rank) * LONGEST_HEAD;
    }
    if (!oaax_reserve(&executor->reply, room)) return false;
    unsigned char *start = executor->reply.data, *end = put_key(put_head(start, &MAP, 4), "Outputs", &MAP, count);
    for (each = first; each < last; each++) {
        end = put_bytes(end, &STRING, each->name, strlen(each->name));
        end = put_bytes(end, &BINARY, each->tensor->data, ringlet_dense_bytes(each->tensor));
    }
    end = put_key(end, "OutputRanks", &ARRAY, count);
    for (each = first; each < last; each++) end = put_head(end, &COUNT, (uint64_t)each->tensor->rank);
    end = put_key(end, "OutputShapes", &ARRAY, count);
    for (each = first; each < last; each++) {
        end = put_head(end, &ARRAY, (uint64_t)each->tensor->rank);
        for (int32_t axis = 0; axis < each->tensor->rank; axis++)
            end = put_head(end, &COUNT, (uint64_t)each->tensor->shape[axis]);
    }
    end = put_key(end, "OutputDataTypes", &ARRAY, count);
    for (each = first; each < last; each++) end = put_head(end, &COUNT, (uint64_t)each->tensor->type);
    *end = 0;
    *size = (size_t)(end - start);
    return true;
}
