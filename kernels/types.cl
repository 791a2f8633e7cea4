// Storage and accumulator types, and loads and stores between them at any vector width.
//
// T, C_T, D_T   storage types of A and B, of C, and of D
// ACC           type of the sums
// TYPE_F16 ...  one of these is defined; HALF_SUMS too where ACC is half
#pragma once

#ifdef TYPE_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef HALF_SUMS
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#if defined(cl_nv_pragma_unroll) || defined(__NV_CL_C_VERSION)
#define NVIDIA
#endif

#ifdef POCL_DEVICE_ADDRESS_BITS  // PoCL 7 ignores -w, and prints a count of its warnings
#pragma clang diagnostic ignored "-Wpsabi"
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define INLINE static inline __attribute__((always_inline))
// A GPU needs such a function inline, to keep values in registers. PoCL would only compile for longer.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define OUT_OF_LINE static __attribute__((noinline))
#else
#define OUT_OF_LINE INLINE
#endif
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define CEIL_DIV(value, divisor) (((value) + (divisor) - 1) / (divisor))

#define PASTE(left, right) left##right
#define JOIN(left, right) PASTE(left, right)

// WIDE(float, 4) is float4 and WIDE(vload, 4) is vload4. At width 1 they are the scalar forms.
#define WIDE(name, width) JOIN(name, JOIN(SUFFIX_, width))
#define SUFFIX_1
#define SUFFIX_2 2
#define SUFFIX_3 3
#define SUFFIX_4 4
#define SUFFIX_8 8
#define SUFFIX_16 16
#define CONVERT(type, width, values) JOIN(convert_, WIDE(type, width))(values)

// VLOAD gives a vector of `type`, converting if it must.
#ifdef POCL_DEVICE_ADDRESS_BITS
// PoCL's vloadn and vstoren move a wide vector in pieces. Plain elements, its compiler joins into one move.
#define VLOAD(type, width, from) ((WIDE(type, width))(PASTE(ELEMENTS_, width)(type, (from))))
#define ELEMENTS_1(type, from) (type)(from)[0]
#define ELEMENTS_2(type, from) ELEMENTS_1(type, from), ELEMENTS_1(type, from + 1)
#define ELEMENTS_3(type, from) ELEMENTS_2(type, from), ELEMENTS_1(type, from + 2)
#define ELEMENTS_4(type, from) ELEMENTS_2(type, from), ELEMENTS_2(type, from + 2)
#define ELEMENTS_8(type, from) ELEMENTS_4(type, from), ELEMENTS_4(type, from + 4)
#define ELEMENTS_16(type, from) ELEMENTS_8(type, from), ELEMENTS_8(type, from + 8)
#define VSTORE(type, width, values, to)                                       \
    do {                                                                      \
        const union { WIDE(type, width) vector; type each[width]; } stored = {values}; \
        UNROLL for (int lane = 0; lane < width; lane++)                       \
            (to)[lane] = stored.each[lane];                                   \
    } while (0)
#else
#define VLOAD(type, width, from) CONVERT(type, width, PASTE(vload, width)(0, from))
#define VSTORE(type, width, values, to) PASTE(vstore, width)(values, 0, to)
#define vload1(offset, from) (*(from))
#define vstore1(value, offset, to) (*(to) = (value))
#endif

// A bf16 is the upper half of a float. Ties round to even; a NaN must not round up into another kind.
#define BITS(width, values) WIDE(as_uint, width)(values)
#define ROUNDED(width, values) ((BITS(width, values) + 0x7FFFu + (BITS(width, values) >> 16 & 1u)) >> 16)
#define NEAREST_BF16(width, values) \
    CONVERT(ushort, width, isnan(values) ? (WIDE(uint, width))0x7FC0 : ROUNDED(width, values))

#if defined(TYPE_F16) && !defined(HALF_SUMS)
// These two need no cl_khr_fp16.
#define LOAD(width, from) WIDE(vload_half, width)(0, from)
#define STORE(width, values, to) WIDE(vstore_half, width)(values, 0, to)
#elif defined(TYPE_BF16)
#define LOAD(width, from) WIDE(as_float, width)(VLOAD(uint, width, from) << 16)
#define STORE(width, values, to) VSTORE(ushort, width, NEAREST_BF16(width, values), to)
#else
#define LOAD(width, from) VLOAD(ACC, width, from)
#define STORE(width, values, to) VSTORE(D_T, width, CONVERT(D_T, width, values), to)
#endif

// Expands `action(n)` as a switch case for each vector width. The switch folds away, since widths are constants.
#define FOR_VECTOR_WIDTHS(action) action(2) action(3) action(4) action(8) action(16)
