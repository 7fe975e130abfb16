/* The routines that a C compiler calls for what RV32I lacks. They are weak, so a kernel may bring its own.
 * Compile with -ffreestanding, or the loops below may be turned into calls of themselves. */
#include <stddef.h>
#include <stdint.h>

#define ROUTINE __attribute__((weak))

/* Division by zero gives what the M extension defines: a quotient of all ones, and the dividend as remainder. */
#define ARITHMETIC(mode, unsigned_type, signed_type, bits)                                                             \
    ROUTINE unsigned_type __mul##mode##3(unsigned_type left, unsigned_type right) {                                    \
        unsigned_type product = 0;                                                                                     \
        for (; right; right >>= 1, left <<= 1)                                                                         \
            if (right & 1) product += left;                                                                            \
        return product;                                                                                                \
    }                                                                                                                  \
    static unsigned_type divide_##mode(unsigned_type dividend, unsigned_type divisor, int wants_remainder) {           \
        if (!divisor) return wants_remainder ? dividend : ~(unsigned_type)0;                                           \
        unsigned_type quotient = 0, bit = 1;                                                                           \
        for (; divisor < dividend && !(divisor >> (bits - 1)); divisor <<= 1) bit <<= 1;                               \
        for (; bit; bit >>= 1, divisor >>= 1)                                                                          \
            if (dividend >= divisor) dividend -= divisor, quotient |= bit;                                             \
        return wants_remainder ? dividend : quotient;                                                                  \
    }                                                                                                                  \
    static unsigned_type negate_##mode(unsigned_type value, int condition) { return condition ? -value : value; }      \
    ROUTINE unsigned_type __udiv##mode##3(unsigned_type left, unsigned_type right) {                                   \
        return divide_##mode(left, right, 0);                                                                          \
    }                                                                                                                  \
    ROUTINE unsigned_type __umod##mode##3(unsigned_type left, unsigned_type right) {                                   \
        return divide_##mode(left, right, 1);                                                                          \
    }                                                                                                                  \
    ROUTINE signed_type __div##mode##3(signed_type left, signed_type right) {                                          \
        unsigned_type quotient = divide_##mode(negate_##mode(left, left < 0), negate_##mode(right, right < 0), 0);     \
        return negate_##mode(quotient, right && (left < 0) != (right < 0));                                            \
    }                                                                                                                  \
    ROUTINE signed_type __mod##mode##3(signed_type left, signed_type right) {                                          \
        unsigned_type remainder = divide_##mode(negate_##mode(left, left < 0), negate_##mode(right, right < 0), 1);    \
        return negate_##mode(remainder, left < 0);                                                                     \
    }

ARITHMETIC(si, uint32_t, int32_t, 32)
ARITHMETIC(di, uint64_t, int64_t, 64)

ROUTINE uint64_t __ashldi3(uint64_t value, int count) {
    while (count-- > 0) value <<= 1;
    return value;
}

ROUTINE uint64_t __lshrdi3(uint64_t value, int count) {
    while (count-- > 0) value >>= 1;
    return value;
}

ROUTINE int64_t __ashrdi3(int64_t value, int count) {
    while (count-- > 0) value >>= 1;
    return value;
}

ROUTINE void *memset(void *destination, int value, size_t size) {
    for (uint8_t *to = destination; size--;) *to++ = (uint8_t)value;
    return destination;
}

ROUTINE void *memcpy(void *destination, const void *source, size_t size) {
    const uint8_t *from = source;
    for (uint8_t *to = destination; size--;) *to++ = *from++;
    return destination;
}

ROUTINE void *memmove(void *destination, const void *source, size_t size) {
    uint8_t *to = destination;
    const uint8_t *from = source;
    if ((uintptr_t)to <= (uintptr_t)from) {
        while (size--) *to++ = *from++;
    } else {
        while (size--) to[size] = from[size];
    }
    return destination;
}

ROUTINE int memcmp(const void *left, const void *right, size_t size) {
    for (const uint8_t *first = left, *second = right; size--; first++, second++)
        if (*first != *second) return *first - *second;
    return 0;
}
