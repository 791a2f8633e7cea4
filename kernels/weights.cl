// Quantised weights: blocks of 32 codes along K in one buffer, and each block's f16 scale in another.
//
// TYPE_Q8_0   a code is a signed byte
// TYPE_Q4_0   a block's low nibbles are its elements 0 to 15, and the high ones 16 to 31; a code is the nibble less 8
#pragma once
#include "types.cl"

#define BLOCK 32
#define HALF_BLOCK 16
#ifdef TYPE_Q4_0
#define CODE_BYTES 16
#else
#define CODE_BYTES 32
#endif

// The four fields at bits `shift`, `shift + 8` and so on, less `offset`. Each is masked into the mantissa of a float
// in which its lowest bit counts 1, since a GPU converts integers far more slowly than it masks and subtracts.
INLINE float4 fields_of(const uint word, const uint shift, const uint mask, const float offset)
{
    const uint4 at = (uint4)(0, 8, 0, 8) + shift, exponent = (127 + 23 - at) << 23;
    const uint4 words = (uint4)(word, word, word >> 16, word >> 16);
    return as_float4((words & (uint4)mask << at) | exponent) - (as_float4(exponent) + offset);
}

// The codes of LANES elements of a block's lower or upper half, from number `first` of that half on.
#define CODES(lanes) WIDE(codes, lanes)

INLINE float4 codes4(global const uchar *codes, const long block, const int upper, const int first)
{
#ifdef TYPE_Q4_0
    return fields_of(*(global const uint *)(codes + block * CODE_BYTES + first), 4 * upper, 15, 8);
#else
    const uint word = *(global const uint *)(codes + block * CODE_BYTES + upper * HALF_BLOCK + first);
    return fields_of(word ^ 0x80808080, 0, 255, 128);
#endif
}

INLINE float16 codes16(global const uchar *codes, const long block, const int upper, const int first)
{
#ifdef TYPE_Q4_0
    return convert_float16((VLOAD(int, 16, codes + block * CODE_BYTES) >> 4 * upper & 15) - 8);
#else
    return VLOAD(float, 16, (global const char *)codes + block * CODE_BYTES + upper * HALF_BLOCK);
#endif
}

// Widened by hand: PoCL's vload_half is a call. The product with 2^112 mends the exponent's bias, and subnormals.
INLINE float scale_of(global const half *scales, const long block)
{
#if defined(POCL_DEVICE_ADDRESS_BITS) && defined(__x86_64__)
    const int bits = ((global const short *)scales)[block] << 13 & 0x8FFFFFFF;
    return (bits & 0x0F800000) == 0x0F800000 ? as_float(bits | 0x7F800000) : as_float(bits) * 0x1p112f;
#else
    return vload_half(block, scales);
#endif
}
