// The seam between mmul.cl and the hardware. A matrix unit gives:
//
// start_copy(to, from, count)        16 bytes to local memory: `count` elements, then zeros
// end_copy_batch()                   closes a batch of copies
// AWAIT_COPIES(n)                    returns when at most n of this work-item's batches are unfinished
// start_multiply(sums, a, b, corner) adds the product of two tiles to the fragments of the warp at `corner`
// AWAIT_MULTIPLIES(sums, n)          returns when at most n are unfinished
// MULTIPLIES_IN_FLIGHT               1 if multiplies run in the background, else 0
// TILE_ALIGNMENT                     in bytes
#if INSTRUCTION == 0
#include "matrix_unit_portable.cl"
#else
#include "matrix_unit_nvidia.cl"
#endif
