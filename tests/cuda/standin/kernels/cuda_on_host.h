/* The part of CUDA C++ that kernels may use, for a host compiler. Like NVRTC, it includes no system header.
 * compile.py replaces __global__, __launch_bounds__ and __shared__. */
#include "kernel_interface.h"

#define __device__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

extern "C" {
__attribute__((visibility("default"))) standin_position standin_thread;
}

#define threadIdx (standin_thread.thread)
#define blockIdx (standin_thread.block)
#define blockDim (standin_thread.block_size)
#define gridDim (standin_thread.grid_size)
#define __syncthreads() standin_thread.barrier(__COUNTER__)

typedef decltype(sizeof 0) size_t;

#define STANDIN_VECTORS(name, type)                                         \
    struct __align__(2 * sizeof(type)) name##2 { type x, y; };              \
    struct __align__(4 * sizeof(type)) name##4 { type x, y, z, w; };        \
    static inline name##2 make_##name##2(type x, type y) { return {x, y}; } \
    static inline name##4 make_##name##4(type x, type y, type z, type w) { return {x, y, z, w}; }
STANDIN_VECTORS(float, float)
STANDIN_VECTORS(int, int)
STANDIN_VECTORS(uint, unsigned)

#define STANDIN_UNARY(name)                                                 \
    static inline float name##f(float x) { return __builtin_##name##f(x); } \
    static inline float name(float x) { return __builtin_##name##f(x); }    \
    static inline double name(double x) { return __builtin_##name(x); }
#define STANDIN_BINARY(name)                                                            \
    static inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
    static inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
    static inline double name(double x, double y) { return __builtin_##name(x, y); }
#define STANDIN_ORDER(type)                                          \
    static inline type min(type x, type y) { return x < y ? x : y; } \
    static inline type max(type x, type y) { return x > y ? x : y; }

// clang-format off
STANDIN_UNARY(acos) STANDIN_UNARY(acosh) STANDIN_UNARY(asin) STANDIN_UNARY(asinh) STANDIN_UNARY(atan)
STANDIN_UNARY(atanh) STANDIN_UNARY(cbrt) STANDIN_UNARY(ceil) STANDIN_UNARY(cos) STANDIN_UNARY(cosh) STANDIN_UNARY(erf)
STANDIN_UNARY(erfc) STANDIN_UNARY(exp) STANDIN_UNARY(exp2) STANDIN_UNARY(expm1) STANDIN_UNARY(fabs)
STANDIN_UNARY(floor) STANDIN_UNARY(log) STANDIN_UNARY(log10) STANDIN_UNARY(log1p) STANDIN_UNARY(log2)
STANDIN_UNARY(nearbyint) STANDIN_UNARY(rint) STANDIN_UNARY(round) STANDIN_UNARY(sin) STANDIN_UNARY(sinh)
STANDIN_UNARY(sqrt) STANDIN_UNARY(tan) STANDIN_UNARY(tanh) STANDIN_UNARY(trunc)
STANDIN_BINARY(atan2) STANDIN_BINARY(copysign) STANDIN_BINARY(fmax) STANDIN_BINARY(fmin) STANDIN_BINARY(fmod)
STANDIN_BINARY(hypot) STANDIN_BINARY(pow) STANDIN_BINARY(remainder)
STANDIN_ORDER(int) STANDIN_ORDER(unsigned) STANDIN_ORDER(long long) STANDIN_ORDER(unsigned long long)
    // clang-format on

    static inline float fmaf(float x, float y, float z) {
    return __builtin_fmaf(x, y, z);
}
static inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
static inline float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
static inline float min(float x, float y) { return __builtin_fminf(x, y); }
static inline float max(float x, float y) { return __builtin_fmaxf(x, y); }
static inline bool isnan(double x) { return __builtin_isnan(x); }
static inline bool isinf(double x) { return __builtin_isinf(x); }
static inline bool isfinite(double x) { return __builtin_isfinite(x); }
static inline bool signbit(double x) { return __builtin_signbit(x); }
static inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
static inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }

template <class Type>
static inline Type __ldg(const Type *address) {
    return *address;
}

template <auto kernel>
struct standin_signature;

template <class... Parameters, void (*kernel)(Parameters...)>
struct standin_signature<kernel> {
    static constexpr unsigned count = sizeof...(Parameters);
    static constexpr standin_parameter parameters[count + 1] = {{sizeof(Parameters), __is_pointer(Parameters)}...};
    static_assert(count <= STANDIN_MOST_PARAMETERS && ((sizeof(Parameters) <= 8) && ...),
                  "the stand-in takes at most 16 parameters of at most 8 bytes");

    standin_signature(Parameters... values) { kernel(values...); }

    /* Braces evaluate their arguments in order, which a call's brackets need not. */
    static void call(const unsigned long long *arguments) { standin_signature{*(const Parameters *)arguments++...}; }
};

/* The kernel's shared arrays are in the section shared_NAME, whose ends the linker names. */
#define STANDIN_DESCRIBE(name, most_threads, has_barrier)                                  \
    extern "C" __attribute__((weak)) char __start_shared_##name[], __stop_shared_##name[]; \
    extern "C" __attribute__((visibility("default")))                                      \
    const standin_kernel standin_kernel_##name = {standin_signature<name>::call,           \
                                                  most_threads,                            \
                                                  has_barrier,                             \
                                                  __start_shared_##name,                   \
                                                  __stop_shared_##name,                    \
                                                  standin_signature<name>::count,          \
                                                  standin_signature<name>::parameters};
