// GEMM on a matrix unit, for f16 and bf16 with f32 sums. Tiles stream through a ring of STAGES buffers in local memory.
// Each warp (32 work-items) sums a WARP_M x WARP_N part of the block, in fragments of 16 x 8.
//
// BLOCK_M, BLOCK_N   a work-group's block; BLOCK_K is 64
// WARP_M, WARP_N     a warp's part of it
// STAGES             buffers in the ring
//
// Operands must start, and have every row start, at a multiple of 16 bytes. The hardware is behind matrix_unit.cl.
#define RUN 8
#include "operand.cl"
#include "split_k.cl"

#define BLOCK_K 64
#define ITEMS (32 * (BLOCK_M / WARP_M) * (BLOCK_N / WARP_N))
#define FRAGMENTS_DOWN (WARP_M / 16)
#define FRAGMENTS_ACROSS (WARP_N / 8)
#define A_BYTES (BLOCK_M * BLOCK_K * 2)
#define STAGE_BYTES (A_BYTES + BLOCK_N * BLOCK_K * 2)

// A tile keeps its operand's orientation, in slabs of 64 x 64 elements. In each 128-byte row of a slab, the 16-byte
// chunks are permuted by the row's number, so that eight rows' chunks fall in different banks.
#define SLAB_BYTES (64 * 128)

INLINE uint tile_offset(const bool along_k, const uint line, const uint k)
{
    const uint row = along_k ? line : line / 64 * 64 + k, column = along_k ? k : line % 64;
    return row * 128 + (column / 8 ^ row % 8) * 16 + column % 8 * 2;
}

// The (row, column) in its warp's part of sum number `index` of a work-item's fragment (i, j).
INLINE int2 sum_place(const int i, const int j, const int index)
{
    const int lane = get_local_id(0) % 32;
    return (int2)(i * 16 + lane / 4 + index / 2 * 8, j * 8 + lane % 4 * 2 + index % 2);
}

typedef float Fragments[FRAGMENTS_DOWN][FRAGMENTS_ACROSS][4];

#include "matrix_unit.cl"

// Copies start this many tiles ahead: a buffer is free only once no multiply is still reading it.
#define AHEAD (STAGES - 1 - MULTIPLIES_IN_FLIGHT)
// On their way out the sums pass through local memory, which turns fragments into whole runs of a row.
#define OUT_PITCH (BLOCK_N / RUN + 1)
#define OUT_BYTES (BLOCK_M * OUT_PITCH * RUN * 4)
#define RING_BYTES (STAGES * STAGE_BYTES)

// A work-item copies the same 16-byte chunk of every few stored rows. A `whole` tile needs no edge tests.
INLINE void start_tile_copy(local uchar *tile, const bool whole, const Operand x, const uint lines,
                            const int first_line, const int k, const int k_end)
{
    const uint chunks_in_row = (x.along_k ? BLOCK_K : lines) / RUN, chunks = lines * BLOCK_K / RUN;
    const uint rows_apart = ITEMS / chunks_in_row;
    const uint column = get_local_id(0) % chunks_in_row * RUN, first_row = get_local_id(0) % ITEMS / chunks_in_row;
    const int2 first = x.along_k ? (int2)(first_row, column) : (int2)(column, first_row);
    global const T *from = element(x, first_line + first.x, k + first.y);
    UNROLL for (uint i = 0; i < CEIL_DIV(chunks, ITEMS); i++) {
        const int2 place = first + (x.along_k ? (int2)(i * rows_apart, 0) : (int2)(0, i * rows_apart));
        const int line = first_line + place.x, step = k + place.y;
        // The permutation repeats every 8 rows.
        local uchar *to = tile + (rows_apart % 8 ? tile_offset(x.along_k, place.x, place.y)
                                                 : tile_offset(x.along_k, first.x, first.y) + i * rows_apart * 128);
        if (chunks % ITEMS && (first_row + i * rows_apart) * chunks_in_row >= chunks)
            break;
        if (whole)
            start_copy(to, from + i * rows_apart * x.matrix.ld, RUN);
        else
            start_copy(to, element(x, line, step), clamp(adjacent(x, line, step, k_end), 0, RUN));
    }
}

INLINE void start_stage_copy(local uchar *stage, const Operand lhs, const Operand rhs, const Block block, const int k)
{
#define COPY_TILE(tile, x, size, first)                                                   \
    if (k + BLOCK_K <= block.k_end && first + size <= x.lines && !x.matrix.plane_pad)     \
        start_tile_copy(tile, true, x, size, first, k, block.k_end);                      \
    else if (k < block.k_end)                                                             \
        start_tile_copy(tile, false, x, size, first, k, block.k_end);
    COPY_TILE(stage, lhs, BLOCK_M, block.row)
    COPY_TILE(stage + A_BYTES, rhs, BLOCK_N, block.column)
    end_copy_batch();
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void multiply(const Gemm gemm, const int depth, global const T *restrict a, global const T *restrict b,
              global const C_T *c, global D_T *d, global Sums *partials)
{
    local Sums memory[((RING_BYTES > OUT_BYTES ? RING_BYTES : OUT_BYTES) + TILE_ALIGNMENT) / sizeof(Sums)];
    local uchar *ring = (local uchar *)memory + -(uint)(size_t)memory % TILE_ALIGNMENT;
    const Block block = block_of_group(gemm, BLOCK_M, BLOCK_N, depth);
    const Operand lhs = LHS(gemm, a, block.batch), rhs = RHS(gemm, b, block.batch);
    const int warp = get_local_id(0) / 32;
    const int2 corner = (int2)(warp % (BLOCK_M / WARP_M) * WARP_M, warp / (BLOCK_M / WARP_M) * WARP_N);

#define FOR_FRAGMENTS(i, j) UNROLL for (int i = 0; i < FRAGMENTS_DOWN; i++) UNROLL for (int j = 0; j < FRAGMENTS_ACROSS; j++)
    Fragments sums;
    FOR_FRAGMENTS(i, j)
        sums[i][j][0] = sums[i][j][1] = sums[i][j][2] = sums[i][j][3] = 0;

    NO_UNROLL for (int stage = 0; stage < AHEAD; stage++)
        start_stage_copy(ring + stage * STAGE_BYTES, lhs, rhs, block, block.k_begin + stage * BLOCK_K);
    uint reading = 0, writing = AHEAD;
    NO_UNROLL for (int k = block.k_begin; k < block.k_end; k += BLOCK_K) {
        AWAIT_COPIES(AHEAD - 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        start_stage_copy(ring + writing * STAGE_BYTES, lhs, rhs, block, k + AHEAD * BLOCK_K);
        start_multiply(sums, ring + reading * STAGE_BYTES, ring + reading * STAGE_BYTES + A_BYTES, corner);
        AWAIT_MULTIPLIES(sums, MULTIPLIES_IN_FLIGHT);
        reading = reading + 1 == STAGES ? 0 : reading + 1;
        writing = writing + 1 == STAGES ? 0 : writing + 1;
    }
    AWAIT_MULTIPLIES(sums, 0);
    barrier(CLK_LOCAL_MEM_FENCE);

    FOR_FRAGMENTS(i, j)
        UNROLL for (int index = 0; index < 4; index += 2) {
            const int2 place = corner + sum_place(i, j, index);
            ((local float2 *)memory)[(place.x * OUT_PITCH * RUN + place.y) / 2] = vload2(0, sums[i][j] + index);
        }
    barrier(CLK_LOCAL_MEM_FENCE);
    _Pragma("unroll 2") for (uint run = get_local_id(0); run < BLOCK_M * BLOCK_N / RUN; run += ITEMS) {
        const int row = run / (BLOCK_N / RUN), across = run % (BLOCK_N / RUN);
        store_sums(gemm, c, d, partials, block, block.row + row, block.column + across * RUN, memory[row * OUT_PITCH + across]);
    }
}
