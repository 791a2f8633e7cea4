// Quantised weights: blocks of 32 codes along K in one buffer, and each block's f16 scale in another.
//
// TYPE_Q8_0   a code is a signed byte
// TYPE_Q4_0   a block's low nibbles are its elements 0 to 15, and the high ones 16 to 31; a code is the nibble less 8
#pragma once
#include "types.cl"

#define BLOCK 32
#define HALF_BLOCK 16
#ifdef TYPE_Q4_0
#define CODE_BITS 4
#else
#define CODE_BITS 8
#endif
#define CODE_BYTES (BLOCK * CODE_BITS / 8)

INLINE uint masked_into(const uint word, const uint mask, const uint bits)
{
#ifdef NVIDIA  // its compiler would spend two instructions
    uint result;
    asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
    return result;
#else
    return (word & mask) | bits;
#endif
}

// The stored code at bit `at`, as a signed one. It is masked into the mantissa of a float in which that bit counts 1,
// since a GPU converts integers far more slowly than it masks and subtracts.
INLINE float code_at(const uint word, const uint at)
{
    const uint exponent = (127 + 23 - at) << 23;
    const uint mask = ((1 << CODE_BITS) - 1) << at, offset = 1 << (CODE_BITS - 1);
    return as_float(masked_into(word, mask, exponent)) - (as_float(exponent) + offset);
}

// One code from each byte of the word.
INLINE float4 codes_in(uint word, const int upper)
{
    const uint at = CODE_BITS == 4 ? 4 * upper : 0;
    if (CODE_BITS == 8)
        word ^= 0x80808080;
    return (float4)(code_at(word, at), code_at(word, at + 8), code_at(word >> 16, at), code_at(word >> 16, at + 8));
}

// Where a block's lower or upper half starts.
INLINE global const uchar *half_block(global const uchar *codes, const long block, const int upper)
{
    return codes + block * CODE_BYTES + (CODE_BITS == 8 ? upper * HALF_BLOCK : 0);
}

// So many adjacent codes of a block's lower or upper half.
#define CODES(lanes) WIDE(codes, lanes)

INLINE float4 codes4(global const uchar *from, const int upper)
{
    return codes_in(*(global const uint *)from, upper);
}

INLINE float8 codes8(global const uchar *from, const int upper)
{
    const uint2 words = *(global const uint2 *)from;
    return (float8)(codes_in(words.x, upper), codes_in(words.y, upper));
}

INLINE float16 codes16(global const uchar *from, const int upper)
{
    if (CODE_BITS == 8)
        return VLOAD(float, 16, (global const char *)from);
    return convert_float16((VLOAD(int, 16, from) >> 4 * upper & 15) - 8);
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
