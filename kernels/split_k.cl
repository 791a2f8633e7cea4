// Sharing out K without atomics, so that the order of summation is fixed.
//
// Within a work-group, slices of the work-items each sum a part and then add up through local memory. Across
// work-groups, each split of K stores its partial sums, and the kernel add_splits finishes them.
#pragma once
#include "epilogue.cl"

// The range is (tiles, splits, batches) work-groups. A split sums `depth` products.
typedef struct {
    int batch, split, row, column, k_begin, k_end;
} Block;

// Neighbouring work-groups run together. They take a band of rows column by column, to share operands in the cache.
#define BAND 8

INLINE Block block_of_group(const Gemm gemm, const int rows, const int columns, const int depth)
{
    const uint down = CEIL_DIV(gemm.m, rows), across = CEIL_DIV(gemm.n, columns), tile = get_group_id(0);
    const uint band_top = tile / across / BAND * BAND, height = min(down - band_top, (uint)BAND);
    const uint in_band = tile - band_top * across;
    const int split = get_group_id(1), k_begin = split * depth;
    const Block block = {get_group_id(2), split, (band_top + in_band % height) * rows, in_band / height * columns,
                         k_begin, k_begin + min(depth, gemm.k - k_begin)};
    return block;
}

// Partial sums lie as [split][batch][row][column / RUN].
INLINE long partial_index(const Gemm gemm, const int split, const int batch, const int row, const int column)
{
    return (((long)split * gemm.batch + batch) * gemm.m + row) * CEIL_DIV(gemm.n, RUN) + column / RUN;
}

INLINE void store_sums(const Gemm gemm, global const C_T *c, global D_T *d, global Sums *partials, const Block block,
                       const int row, const int column, const Sums sums)
{
    if (get_num_groups(1) == 1)
        store_result(gemm, c, d, block.batch, row, column, sums);
    else if (row < gemm.m && column < gemm.n)
        partials[partial_index(gemm, block.split, block.batch, row, column)] = sums;
}

// Leaves the total of all slices in slice 0. `exchange` holds slices / 2 * count * items values.
INLINE void add_slices(Sums *sums, const int count, local Sums *exchange, const int slice, const int slices,
                       const int item, const int items)
{
    for (int lower = slices / 2; lower > 0; lower /= 2) {
        if (slice >= lower && slice < 2 * lower)
            UNROLL for (int i = 0; i < count; i++)
                exchange[((slice - lower) * count + i) * items + item] = sums[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice < lower)
            UNROLL for (int i = 0; i < count; i++)
                sums[i] += exchange[(slice * count + i) * items + item];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

// A work-group is (runs, slices) work-items, at most 256.
kernel void add_splits(const Gemm gemm, const int splits, global const Sums *restrict partials, global const C_T *c,
                       global D_T *d)
{
    local Sums exchange[128];
    const uint runs = CEIL_DIV(gemm.n, RUN), run = get_global_id(0);
    const int row = run / runs, column = run % runs * RUN, batch = get_global_id(2), slice = get_local_id(1);
    Sums sums = 0;
    if (row < gemm.m)
        _Pragma("unroll 4") for (int split = slice; split < splits; split += get_local_size(1))
            sums += partials[partial_index(gemm, split, batch, row, column)];
    add_slices(&sums, 1, exchange, slice, get_local_size(1), get_local_id(0), get_local_size(0));
    if (slice == 0)
        store_result(gemm, c, d, batch, row, column, sums);
}
