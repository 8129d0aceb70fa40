// What the kernels need from OpenCL C 1.2.

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef long i64;
typedef ulong u64;

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local
#define SHARED_POINTER __local

#define LOCAL_ID ((int)get_local_id(0))
#define GROUP_ID ((i64)get_group_id(0))
#define GROUPS ((i64)get_num_groups(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

#define float_of_bits(x) as_float((uint)(x))
#define bits_of_float(x) as_uint(x)
#define double_of_bits(x) as_double((ulong)(x))
#define bits_of_double(x) as_ulong(x)

// These two need no cl_khr_fp16.
FUNCTION float float_of_half(ushort bits) { return vload_half(0, (const half *)&bits); }

FUNCTION ushort half_of_float(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return bits;
}
