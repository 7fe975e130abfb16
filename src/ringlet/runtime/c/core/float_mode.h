/* Denormal numbers are flushed to zero while generated code runs, since they are many times slower. */
#ifndef RINGLET_CORE_FLOAT_MODE_H
#define RINGLET_CORE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__GNUC__) && defined(__x86_64__)
typedef uint32_t float_mode;
#define FLUSH_DENORMALS 0x8040u
#define ROUNDING_AND_TRAPS(mode) (((mode) & ~0x6000u) | 0x1f80u)
static inline float_mode get_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_mode(float_mode mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__GNUC__) && defined(__ARM_FP)
typedef uintptr_t float_mode;
#define FLUSH_DENORMALS (1u << 24)
#define ROUNDING_AND_TRAPS(mode) ((mode) & ~(float_mode)0x6c89f00u)
#if defined(__aarch64__)
#define READ_MODE "mrs %0, fpcr"
#define WRITE_MODE "msr fpcr, %0"
#else
#define READ_MODE "vmrs %0, fpscr"
#define WRITE_MODE "vmsr fpscr, %0"
#endif
static inline float_mode get_float_mode(void) {
    float_mode mode;
    __asm__ volatile(READ_MODE : "=r"(mode));
    return mode;
}
static inline void set_float_mode(float_mode mode) { __asm__ volatile(WRITE_MODE : : "r"(mode) : "memory"); }
#else /* there is no mode, or no way to reach it */
typedef uint32_t float_mode;
#define FLUSH_DENORMALS 0u
#define ROUNDING_AND_TRAPS(mode) (mode)
static inline float_mode get_float_mode(void) { return 0; }
static inline void set_float_mode(float_mode mode) { (void)mode; }
#endif

/* Sets rounding to nearest and no traps, and gives the caller's mode. */
static inline float_mode enter_float_mode(void) {
    float_mode mode = get_float_mode();
    set_float_mode(ROUNDING_AND_TRAPS(mode) | FLUSH_DENORMALS);
    return mode;
}

#endif
