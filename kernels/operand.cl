// An operand read in place, as lines along K: the rows of A, or the columns of B.
//
// A_ALONG_K, B_ALONG_K   1 where adjacent elements lie along K, as in a plain A or a transposed B
// A_ALIGNED, B_ALIGNED   1 if every run is aligned, and none straddles the last line
#pragma once
#include "epilogue.cl"

#if defined(TYPE_Q8_0) || defined(TYPE_Q4_0)
#define WEIGHTS  // B is quantised. It lies along K, and only read_run and read_inner_run can read it
#include "weights.cl"
#define RHS_PARAMETERS(b) global const uchar *restrict b, global const half *restrict b##_scales
#define RHS(gemm, b, batch) {0, gemm.b, batch, gemm.n, 1, 1, 1, b, b##_scales}
#else
#define RHS_PARAMETERS(b) global const T *restrict b
#define RHS(gemm, b, batch) {b, gemm.b, batch, gemm.n, B_ALONG_K, B_ALIGNED}
#endif
#define LHS(gemm, a, batch) {a, gemm.a, batch, gemm.m, A_ALONG_K, A_ALIGNED}

typedef struct {
    global const T *data;
    Matrix matrix;
    int batch, lines, along_k, aligned;
#ifdef WEIGHTS
    int quantised;
    global const uchar *codes;
    global const half *scales;
#endif
} Operand;

#ifdef WEIGHTS
// `k` is a multiple of RUN.
INLINE Sums dequantise_run(const Operand x, const int line, const int k)
{
    const long block = (ulong)(row_start(x.matrix, x.batch, line) + k) / BLOCK;
    const int upper = k / HALF_BLOCK & 1;
    return CODES(RUN)(half_block(x.codes, block, upper) + (k & (HALF_BLOCK - 1)), upper) * scale_of(x.scales, block);
}
#endif

INLINE global const T *element(const Operand x, const int line, const int k)
{
    return x.data + (x.along_k ? row_start(x.matrix, x.batch, line) + k : row_start(x.matrix, x.batch, k) + line);
}

// How many adjacent elements from (line, k) on belong to the operand. It can be negative.
INLINE int adjacent(const Operand x, const int line, const int k, const int k_end)
{
    return x.along_k ? (line < x.lines ? k_end - k : 0) : (k < k_end ? x.lines - line : 0);
}

#ifndef TYPE_QASYMM8  // runs are loaded as C's type, which is then not the operands'
// RUN adjacent elements from (line, k) on, with zeros for those outside the operand.
INLINE Sums read_run(const Operand x, const int line, const int k, const int k_end)
{
    const int count = adjacent(x, line, k, k_end);
#ifdef WEIGHTS
    if (x.quantised)
        return count > 0 ? dequantise_run(x, line, k) : 0;
#endif
    return x.aligned || RUN > 4 ? load_some(element(x, line, k), count) : load_each(element(x, line, k), count);
}
#endif

#ifdef PACKED
// The same where K does not end within the run, which leaves no branch in a loop. Sums of lines past the last are
// dropped, so those may read any line.
INLINE Sums read_inner_run(const Operand x, const int line, const int k)
{
#ifdef WEIGHTS
    if (x.quantised)
        return dequantise_run(x, line < x.lines ? line : 0, k);
#endif
    global const T *from = element(x, line < x.lines ? line : 0, k);
    return x.aligned ? load_aligned(from) : load_each(from, x.along_k ? RUN : x.lines - line);
}
#endif

#define READ_RUN(inner, x, line, k, k_end) ((inner) ? read_inner_run(x, line, k) : read_run(x, line, k, k_end))
