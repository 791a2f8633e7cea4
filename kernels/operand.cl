// An operand read in place, as lines along K: the rows of A, or the columns of B.
//
// A_ALONG_K, B_ALONG_K   1 where adjacent elements lie along K, as in a plain A or a transposed B
// A_ALIGNED, B_ALIGNED   1 if every run is aligned, and none straddles the last line
#pragma once
#include "epilogue.cl"

typedef struct {
    global const T *data;
    Matrix matrix;
    int batch, lines, along_k, aligned;
} Operand;

#define LHS(gemm, a, batch) {a, gemm.a, batch, gemm.m, A_ALONG_K, A_ALIGNED}
#define RHS(gemm, b, batch) {b, gemm.b, batch, gemm.n, B_ALONG_K, B_ALIGNED}

INLINE global const T *element(const Operand x, const int line, const int k)
{
    return x.data + (x.along_k ? row_start(x.matrix, x.batch, line) + k : row_start(x.matrix, x.batch, k) + line);
}

// How many adjacent elements from (line, k) on belong to the operand. It can be negative.
INLINE int adjacent(const Operand x, const int line, const int k, const int k_end)
{
    return x.along_k ? (line < x.lines ? k_end - k : 0) : (k < k_end ? x.lines - line : 0);
}

// RUN adjacent elements from (line, k) on, with zeros for those outside the operand.
INLINE Sums read_run(const Operand x, const int line, const int k, const int k_end)
{
    const int count = adjacent(x, line, k, k_end);
    return x.aligned || RUN > 4 ? load_some(element(x, line, k), count) : load_each(element(x, line, k), count);
}

#ifdef PACKED
// The same where K does not end within the run, which leaves no branch in a loop. Sums of lines past the last are
// dropped, so those may read any line.
INLINE Sums read_inner_run(const Operand x, const int line, const int k)
{
    global const T *from = element(x, line < x.lines ? line : 0, k);
    return x.aligned ? load_aligned(from) : load_each(from, x.along_k ? RUN : x.lines - line);
}
#endif

#define READ_RUN(inner, x, line, k, k_end) ((inner) ? read_inner_run(x, line, k) : read_run(x, line, k, k_end))
