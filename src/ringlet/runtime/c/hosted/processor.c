#include "processor.h"

#include "../system/system.h"

enum { X86_64 = 1, X86_64_AVX2, X86_64_AVX512, ARM64, ARM32, X86_64_AVX2_VNNI, X86_64_AVX512_VNNI, ARM64_DOTPROD };

const char *target_name(uint32_t target) {
    static const char *const names[] = {"x86-64", "x86-64-avx2",      "x86-64-avx512",      "arm64",
                                        "arm32",  "x86-64-avx2-vnni", "x86-64-avx512-vnni", "arm64-dotprod"};
    return target >= X86_64 && target <= ARM64_DOTPROD ? names[target - X86_64] : "an unknown processor";
}

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

static bool has_avx_vnni(void) {
    uint32_t unused, last_subleaf, features;
    return __get_cpuid_count(7, 0, &last_subleaf, &unused, &unused, &unused) && last_subleaf >= 1 &&
           __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && has_all(features, 1 << 4);
}

static bool has_avx512_vnni(void) {
    uint32_t unused, features;
    return __get_cpuid_count(7, 0, &unused, &unused, &features, &unused) && has_all(features, 1 << 11);
}

bool can_run(uint32_t target) {
    if (target == X86_64_AVX2_VNNI) return can_run(X86_64_AVX2) && has_avx_vnni();
    if (target == X86_64_AVX512_VNNI) return can_run(X86_64_AVX512) && has_avx512_vnni();
    if (target != X86_64_AVX2 && target != X86_64_AVX512) return target == X86_64;
    uint32_t unused, basic, structured, extended, saved_registers;
    if (!__get_cpuid(1, &unused, &unused, &basic, &unused) ||
        !has_all(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT) ||
        !__get_cpuid_count(7, 0, &unused, &structured, &unused, &unused) ||
        !__get_cpuid(0x80000001, &unused, &unused, &extended, &unused))
        return false;
    __asm__("xgetbv" : "=a"(saved_registers), "=d"(unused) : "c"(0));
    if (!has_all(structured, bit_AVX2 | bit_BMI | bit_BMI2) || !has_all(extended, bit_LZCNT) ||
        !has_all(saved_registers, 0x06))
        return false;
    return target == X86_64_AVX2 ||
           (has_all(structured, bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL) &&
            has_all(saved_registers, 0xe0));
}
#elif defined(__aarch64__)
bool can_run(uint32_t target) { return target == ARM64 || (target == ARM64_DOTPROD && system_has_dot_product()); }
#else
bool can_run(uint32_t target) { return target == ARM32 && system_has_neon(); }
#endif
