// What the kernels need from CUDA C++, as NVRTC compiles it with no headers.

typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ __launch_bounds__(GROUP) void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define SHARED_POINTER

#define LOCAL_ID ((int)threadIdx.x)
#define GROUP_ID ((i64)blockIdx.x)
#define GROUPS ((i64)gridDim.x)
#define BARRIER() __syncthreads()

#define float_of_bits(x) __uint_as_float((unsigned int)(x))
#define bits_of_float(x) __float_as_uint(x)
#define double_of_bits(x) __longlong_as_double((i64)(x))
#define bits_of_double(x) ((u64)__double_as_longlong(x))

// NVRTC's wheel has no cuda_fp16.h.
FUNCTION float float_of_half(unsigned short bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

FUNCTION unsigned short half_of_float(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
