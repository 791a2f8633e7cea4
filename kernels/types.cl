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

#define INLINE static inline __attribute__((always_inline))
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
#define VLOAD(width, from) PASTE(vload, width)(0, from)
#define VSTORE(width, values, to) PASTE(vstore, width)(values, 0, to)
#define vload1(offset, from) (*(from))
#define vstore1(value, offset, to) (*(to) = (value))

#if defined(TYPE_F16) && !defined(HALF_SUMS)
// These two need no cl_khr_fp16.
#define LOAD(width, from) WIDE(vload_half, width)(0, from)
#define STORE(width, values, to) WIDE(vstore_half, width)(values, 0, to)
#elif defined(TYPE_BF16)
// A bf16 is the upper half of a float. Ties round to even; a NaN must not round up into another kind.
#define BITS(width, values) WIDE(as_uint, width)(values)
#define ROUNDED(width, values) ((BITS(width, values) + 0x7FFFu + (BITS(width, values) >> 16 & 1u)) >> 16)
#define LOAD(width, from) WIDE(as_float, width)(CONVERT(uint, width, VLOAD(width, from)) << 16)
#define STORE(width, values, to) \
    VSTORE(width, CONVERT(ushort, width, isnan(values) ? (WIDE(uint, width))0x7FC0 : ROUNDED(width, values)), to)
#else
#define LOAD(width, from) CONVERT(ACC, width, VLOAD(width, from))
#define STORE(width, values, to) VSTORE(width, CONVERT(D_T, width, values), to)
#endif

// Expands `action(n)` as a switch case for each vector width. The switch folds away, since widths are constants.
#define FOR_VECTOR_WIDTHS(action) action(2) action(3) action(4) action(8) action(16)
