/* What grid kernels stand on. It is compiled as OpenCL C or as CUDA, never for the host. */
#ifdef __CUDACC__
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE)
#define INLINE static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define GROUP ((intptr_t)blockIdx.x)
#define ITEM ((intptr_t)threadIdx.x)
#define BARRIER() __syncthreads()
#define restrict __restrict__
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define count_bits __popcll
typedef long long i64, intptr_t;
typedef unsigned long long u64;
#else
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define INLINE static inline
#define GLOBAL __global
#define SHARED __local
#define GROUP ((intptr_t)get_group_id(0))
#define ITEM ((intptr_t)get_local_id(0))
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

enum { RINGLET_FAULT_INDEX = 1, RINGLET_FAULT_DIVISION = 2 };

typedef struct {
    i64 step, phase, length;
    i32 fault;
} ringlet_call;

#define multiply_add fma

INLINE f32 sigmoid(f32 x) { return 1.0f / (1.0f + exp(-x)); }

INLINE f32 float_modulo(f32 a, f32 b) {
    f32 left = fmod(a, b);
    return left == 0.0f ? copysign(0.0f, b) : (left < 0.0f) != (b < 0.0f) ? left + b : left;
}
