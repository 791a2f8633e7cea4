// An operand read in place, as lines along K: the rows of A, or the columns of B.
//
// A_ALONG_K, B_ALONG_K   1 where adjacent elements lie along K, as in a plain A or a transposed B
#pragma once
#include "epilogue.cl"

typedef struct {
    global const T *data;
    Matrix matrix;
    int batch, lines, along_k;
} Operand;

#define LHS(gemm, a, batch) {a, gemm.a, batch, gemm.m, A_ALONG_K}
#define RHS(gemm, b, batch) {b, gemm.b, batch, gemm.n, B_ALONG_K}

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
    return load_some(element(x, line, k), adjacent(x, line, k, k_end));
}

#ifdef PACKED
// Whether read_whole_run serves for the lines before `lines_end`.
INLINE bool has_whole_runs(const Operand x, const int lines_end)
{
    const bool aligned = (size_t)element(x, 0, 0) % sizeof(Packed) == 0 && (x.matrix.ld | x.matrix.plane_pad) % RUN == 0;
    return aligned && (x.along_k || lines_end <= x.lines || x.lines % RUN == 0);
}

// Without tests along K. A run past the last line repeats the first; its sums are dropped.
INLINE Sums read_whole_run(const Operand x, const int line, const int k)
{
    return load_aligned(element(x, line < x.lines ? line : 0, k));
}
#endif

#define READ_RUN(whole, x, line, k, k_end) ((whole) ? read_whole_run(x, line, k) : read_run(x, line, k, k_end))
