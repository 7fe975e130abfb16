/* What grid kernels stand on. It is compiled as OpenCL C or as CUDA, never for the host. */
#ifdef __CUDACC__
#define KERNEL(items) extern "C" __global__ __launch_bounds__(items)
#define INLINE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED(name, words) __shared__ __align__(16) float name[words]
#define GROUP blockIdx.x
#define ITEM threadIdx.x
#define BARRIER() __syncthreads()
#define restrict __restrict__
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define count_bits __popcll
#define HAS_FUSED_MULTIPLY_ADD
#define intptr_t int
typedef long long i64;
typedef unsigned long long u64;
#else
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL(items) __kernel __attribute__((reqd_work_group_size(items, 1, 1)))
#define INLINE static inline
#define GLOBAL __global
#define LOCAL __local
#define SHARED(name, words) __local float name[words] __attribute__((aligned(16)))
#define GROUP ((u32)get_group_id(0))
#define ITEM ((u32)get_local_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define count_bits popcount
typedef long i64;
typedef unsigned long u64;
#endif

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef float f32;

enum { RINGLET_FAULT_HIDDEN_ROW = -3, RINGLET_FAULT_INDEX = 1, RINGLET_FAULT_DIVISION = 2 };

/* As in device.h. */
typedef struct {
    i32 fault, edge, count, unused;
    i64 step, phase, length, slot;
} ringlet_member;
#define ringlet_call GLOBAL ringlet_member

/* The OpenCL context defines this if the device has the instruction. Emulating it would cost many. */
#ifdef HAS_FUSED_MULTIPLY_ADD
#define multiply_add fma
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

INLINE u32 least(u32 a, u32 b) { return a < b ? a : b; }

INLINE f32 sigmoid(f32 x) { return 1.0f / (1.0f + exp(-x)); }

INLINE f32 float_modulo(f32 a, f32 b) {
    f32 left = fmod(a, b);
    return left == 0.0f ? copysign(0.0f, b) : (left < 0.0f) != (b < 0.0f) ? left + b : left;
}
