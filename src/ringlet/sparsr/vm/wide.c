#include "wide.h"

#include <stdbool.h>

typedef uint64_t block __attribute__((vector_size(32), may_alias));
#define BLOCK(vector) (((block *)(vector)->words)[index])
#define FOR_EACH_BLOCK _Pragma("GCC unroll 16") for (size_t index = 0; index < sizeof(wide) / sizeof(block); index++)

#define OPERATION(unit, attributes, name, expression)                                                                  \
    attributes static void unit##_##name(wide *result, const wide *left, const wide *right) {                          \
        FOR_EACH_BLOCK {                                                                                               \
            block first = BLOCK(left), second = BLOCK(right);                                                          \
            BLOCK(result) = expression;                                                                                \
        }                                                                                                              \
    }                                                                                                                  \
    attributes static uint32_t unit##_count_##name(const wide *left, const wide *right) {                              \
        uint64_t total = 0;                                                                                            \
        for (size_t index = 0; index < sizeof(wide) / 8; index++) {                                                    \
            uint64_t first = left->words[index], second = right->words[index];                                         \
            total += (uint64_t)__builtin_popcountll(expression);                                                       \
        }                                                                                                              \
        return (uint32_t)total;                                                                                        \
    }                                                                                                                  \
    attributes static uint32_t unit##_any_##name(const wide *left, const wide *right) {                                \
        block seen = {0};                                                                                              \
        FOR_EACH_BLOCK {                                                                                               \
            block first = BLOCK(left), second = BLOCK(right);                                                          \
            seen |= expression;                                                                                        \
        }                                                                                                              \
        return (seen[0] | seen[1] | seen[2] | seen[3]) != 0;                                                           \
    }

#define UNIT(unit, attributes)                                                                                         \
    OPERATION(unit, attributes, and, (first & second))                                                                 \
    OPERATION(unit, attributes, or, (first | second))                                                                  \
    OPERATION(unit, attributes, xor, (first ^ second))                                                                 \
    OPERATION(unit, attributes, nor, ~(first | second))                                                                \
    attributes static void unit##_half_add(wide *sum, wide *carry, const wide *left, const wide *right) {              \
        FOR_EACH_BLOCK {                                                                                               \
            block first = BLOCK(left), second = BLOCK(right);                                                          \
            BLOCK(sum) = first ^ second;                                                                               \
            BLOCK(carry) = first & second;                                                                             \
        }                                                                                                              \
    }                                                                                                                  \
    attributes static void unit##_copy(wide *result, const wide *source) {                                             \
        FOR_EACH_BLOCK BLOCK(result) = BLOCK(source);                                                                  \
    }                                                                                                                  \
    const wide_unit unit##_wide_unit = {                                                                               \
        {unit##_and, unit##_or, unit##_xor, unit##_nor},                                                               \
        {unit##_count_and, unit##_count_or, unit##_count_xor, unit##_count_nor},                                       \
        {unit##_any_and, unit##_any_or, unit##_any_xor, unit##_any_nor},                                               \
        unit##_half_add,                                                                                               \
        unit##_copy,                                                                                                   \
    };

UNIT(portable, )

#ifdef __x86_64__
#include <cpuid.h>

UNIT(avx2, __attribute__((target("avx2,popcnt"))))

static bool has_avx2(void) {
    const unsigned needed = bit_OSXSAVE | bit_AVX | bit_POPCNT, vector_state = 6;
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & needed) != needed) return false;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    if ((eax & vector_state) != vector_state) return false;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_AVX2);
}
#endif

const wide_unit *fastest_wide_unit(void) {
#ifdef __x86_64__
    if (has_avx2()) return &avx2_wide_unit;
#endif
    return &portable_wide_unit;
}
