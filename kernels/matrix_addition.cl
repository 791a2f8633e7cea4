// The legacy pipeline's second stage, D += beta * C, in place. gemm.alpha is 1. A work-item does RUN columns.
#include "epilogue.cl"

kernel void add(const Gemm gemm, global const C_T *c, global D_T *d)
{
    const int column = get_global_id(0) * RUN, row = get_global_id(1), batch = get_global_id(2);
    if (column >= gemm.n || row >= gemm.m)
        return;
    const Sums product = load_some(d + row_start(gemm.d, batch, row) + column, gemm.n - column);
    store_result(gemm, c, d, batch, row, column, product);
}
