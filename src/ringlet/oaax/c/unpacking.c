/* Reads the request of the original generation: MessagePack values in sequence, with no array around them. */
#include "shim.h"

enum { FIXED_STRING = 0xa0, FALSE = 0xc2, TRUE = 0xc3, BINARY = 0xc4, UNSIGNED = 0xcc, SIGNED = 0xd0, STRING = 0xd9 };

static bool read_big_endian(oaax_cursor *cursor, size_t width, uint64_t *value) {
    if ((size_t)(cursor->end - cursor->next) < width) return false;
    for (*value = 0; width; width--) *value = *value << 8 | *cursor->next++;
    return true;
}

/* An integer of any width that is not negative. */
static bool read_count(oaax_cursor *cursor, uint64_t *value) {
    if (!read_big_endian(cursor, 1, value)) return false;
    uint64_t tag = *value;
    if (tag < UNSIGNED || tag >= SIGNED + 4) return tag < 0x80;
    size_t width = (size_t)1 << (tag - UNSIGNED) % 4;
    return read_big_endian(cursor, width, value) && (tag < SIGNED || !(*value >> (8 * width - 1)));
}

/* A BINARY or a STRING. */
static bool read_bytes(oaax_cursor *cursor, uint64_t kind, const void **data, size_t *size) {
    uint64_t tag, length;
    if (!read_big_endian(cursor, 1, &tag)) return false;
    if (kind == STRING && tag >= FIXED_STRING && tag < FIXED_STRING + 32)
        length = tag - FIXED_STRING;
    else if (tag < kind || tag > kind + 2 || !read_big_endian(cursor, (size_t)1 << (tag - kind), &length))
        return false;
    if (length > (size_t)(cursor->end - cursor->next)) return false;
    *data = cursor->next;
    *size = (size_t)length;
    cursor->next += length;
    return true;
}

static RuntimeStatus malformed(const char *wanted) {
    return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT,
                     "the message is malformed or cut short where it should have %s; send, in MessagePack, the number "
                     "of tensors, a bin for each, a str, true, the ranks and then the sizes",
                     wanted);
}

static RuntimeStatus read_tensor(void *tensors, size_t position, oaax_given *given) {
    (void)position;
    oaax_packed *packed = tensors;
    given->has_size = read_bytes(&packed->data, BINARY, &given->data, &given->size);
    given->has_shape = packed->has_shapes && read_count(&packed->ranks, &given->rank);
    for (uint64_t axis = 0, size = 0; axis < given->rank; axis++)
        if (read_count(&packed->sizes, &size) && axis < RINGLET_MAX_RANK) given->shape[axis] = (int64_t)size;
    return OAAX_OK;
}

RuntimeStatus oaax_unpack(const char *bytes, size_t size, oaax_packed *packed, oaax_source *source) {
    oaax_cursor cursor = {(const unsigned char *)bytes, (const unsigned char *)bytes + size};
    uint64_t count, flag, rank, extent;
    const void *data;
    size_t length;
    if (!read_count(&cursor, &count)) return malformed("the number of tensors");
    packed->data = cursor;
    for (uint64_t index = 0; index < count; index++)
        if (!read_bytes(&cursor, BINARY, &data, &length)) return malformed("the data of a tensor");
    if (!read_bytes(&cursor, STRING, &data, &length)) return malformed("the kind of output");
    if (!read_big_endian(&cursor, 1, &flag) || (flag != FALSE && flag != TRUE))
        return malformed("whether shapes follow");
    packed->has_shapes = flag == TRUE;
    oaax_cursor ranks = packed->ranks = cursor;
    for (uint64_t index = 0; packed->has_shapes && index < count; index++)
        if (!read_count(&cursor, &rank)) return malformed("a rank");
    packed->sizes = cursor;
    for (uint64_t index = 0; packed->has_shapes && index < count && read_count(&ranks, &rank); index++)
        for (; rank; rank--)
            if (!read_count(&cursor, &extent)) return malformed("the size of an axis");
    *source = (oaax_source){.count = (size_t)count, .read = read_tensor, .tensors = packed};
    return OAAX_OK;
}
