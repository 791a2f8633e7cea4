// GEMM for CPUs. A work-group is one work-item, on one core. For each stretch of K it packs a slab of B that stays in
// the L2 cache, and sweeps it with M0 rows of A that stay in L1. Packing converts to ACC and pads with zeros, so the
// inner loop is the same for every type, transpose and edge. Between stretches the sums wait in `partials`.
//
// M0, N0           the sums kept in registers; N0 is a multiple of RUN
// PACK_A, PACK_B   0 reads that operand in place where it can, which pays when each element is used only a few times
// MAX_DEPTH        the longest stretch
// PREFETCH         if defined, the compiler's prefetch instruction is used
// SHORT_FINISH     1 if finishing a sum is little code
#define RUN 16
#include "operand.cl"
#include "split_k.cl"

#define RUNS (N0 / RUN)
#define A_IN_PLACE (!PACK_A && A_ALONG_K)
#define B_IN_PLACE (!PACK_B && !B_ALONG_K)
#define A_PITCH (MAX_DEPTH / RUN + 1)  // the spare run keeps the rows in different cache sets

#define LONG_STRETCH 64  // it leaves a prefetch time to arrive

#ifdef PREFETCH
#define WANT(address) UNROLL for (int byte = 0; byte < sizeof(T) * RUN; byte += 64) \
                          __builtin_prefetch((const char *)(size_t)(address) + byte, 0, 2)
#else
#define WANT(address)
#endif

// To [panel][k][run]. B is read as it lies.
INLINE void pack_slab(local Sums *slab, const Operand b, const int column, const int panels, const int k,
                      const int depth)
{
#if B_ALONG_K
    for (int line = 0; line < panels * N0; line++)
        for (int i = 0; i < depth; i += RUN) {
            ACC values[RUN];
            VSTORE(ACC, RUN, read_run(b, column + line, k + i, k + depth), values);
            local ACC *to = (local ACC *)(slab + (line / N0 * depth + i) * RUNS) + line % N0;
            UNROLL for (int step = 0; step < RUN; step++)
                if (i + step < depth)
                    to[step * N0] = values[step];
        }
#else
    for (int i = 0; i < depth; i++)
        for (int panel = 0; panel < panels; panel++)
            UNROLL for (int j = 0; j < RUNS; j++) {
                const int at = column + panel * N0 + j * RUN;
                WANT(element(b, at, k + i + 4));
                slab[(panel * depth + i) * RUNS + j] = read_run(b, at, k + i, k + depth);
            }
#endif
}

// A keeps its orientation: to [row][k], or to [k][row]. There each k's run covers some of the next one's place.
#define PACKED_A(row, k) (A_ALONG_K ? (row) * A_PITCH * RUN + (k) : (k) * M0 + (row))

INLINE void pack_rows(local ACC *rows, const Operand a, const int row, const int k, const int depth)
{
#if A_ALONG_K
    NO_UNROLL for (int i = 0; i < M0; i++)
        for (int step = 0; step < depth; step += RUN) {
            WANT(element(a, row + M0 + i, k + step));
            *(local Sums *)(rows + PACKED_A(i, step)) = read_run(a, row + i, k + step, k + depth);
        }
#else
    for (int step = 0; step < depth; step++) {
        WANT(element(a, row + RUN, k + step));
        VSTORE(ACC, RUN, read_run(a, row, k + step, k + depth), rows + PACKED_A(0, step));
    }
#endif
}

// Where the inner loop finds its operands: packed, or in place.
typedef struct {
    local const ACC *packed_rows;
    local const Sums *packed_panel;
    global const T *rows[M0], *panel;
    long panel_ld;
} Sources;

#define FOR_SUMS(i, j) UNROLL for (int i = 0; i < M0; i++) UNROLL for (int j = 0; j < RUNS; j++)

// With many rows, the compiler loads two steps' values of A at once, and spills sums to make room.
#if M0 <= 6
#define STEP_LOOP _Pragma("unroll 2")
#else
#define STEP_LOOP NO_UNROLL
#endif

// `sums` stays in registers as long as it is never indexed by a variable.
INLINE void multiply_panel(const Gemm gemm, Sums sums[M0][RUNS], const Sources *from, const bool b_in_place,
                           const int depth)
{
    STEP_LOOP for (long k = 0; k < depth; k++) {
        Sums b[RUNS];
        UNROLL for (int j = 0; j < RUNS; j++)
            b[j] = b_in_place ? LOAD(RUN, from->panel + k * from->panel_ld + j * RUN)
                : from->packed_panel[k * RUNS + j];
        UNROLL for (int i = 0; i < M0; i++) {
            const ACC a = A_IN_PLACE ? LOAD(1, from->rows[i] + k) : from->packed_rows[PACKED_A(i, k)];
            UNROLL for (int j = 0; j < RUNS; j++)
                sums[i][j] = multiply_add(gemm, a, b[j], sums[i][j]);
        }
    }
}

// M0 x N0 of the result, during one stretch of K.
typedef struct {
    int row, column, height;
    bool is_first, is_last;
    global Sums *kept;  // its sums of the earlier stretches
} Patch;

// Straight from the registers, where that takes little code. Returns whether it did.
INLINE bool put_whole(const Gemm gemm, global D_T *d, const Block block, const Patch patch, Sums sums[M0][RUNS])
{
    const bool is_result = patch.is_last && block.splits == 1;
    if (patch.height < M0 || patch.column + N0 > gemm.n || (is_result && !(SHORT_FINISH && gemm.beta == 0)))
        return false;
    const long kept_ld = CEIL_DIV(gemm.n, RUN);
    if (!patch.is_first)
        FOR_SUMS(i, j)
            sums[i][j] += patch.kept[i * kept_ld + j];
    if (SHORT_FINISH && is_result)
        FOR_SUMS(i, j)
            STORE(RUN, finish(gemm, sums[i][j], 0),
                  d + row_start(gemm.d, block.batch, patch.row + i) + patch.column + j * RUN);
    else
        FOR_SUMS(i, j)
            patch.kept[i * kept_ld + j] = sums[i][j];
    return true;
}

INLINE void put_any(const Gemm gemm, global const C_T *c, global D_T *d, const Block block, const Patch patch,
                    Sums sums[M0][RUNS])
{
    Sums copy[M0][RUNS];
    FOR_SUMS(i, j)
        copy[i][j] = sums[i][j];
    NO_UNROLL for (int j = 0; j < min(RUNS, CEIL_DIV(gemm.n - patch.column, RUN)); j++)
        NO_UNROLL for (int i = 0; i < patch.height; i++) {
            global Sums *kept = patch.kept + (long)i * CEIL_DIV(gemm.n, RUN) + j;
            const Sums total = patch.is_first ? copy[i][j] : copy[i][j] + *kept;
            if (patch.is_last && block.splits == 1)
                store_result(gemm, c, d, block.batch, patch.row + i, patch.column + j * RUN, total);
            else
                *kept = total;
        }
}

// The panels are dealt evenly to the work-groups across the result, so that no core is left with much less to do.
INLINE int first_panel(const Gemm gemm, const int group, const int groups)
{
    return (long)CEIL_DIV(gemm.n, N0) * group / groups;
}

// `cut` is a work-group's rows, the work-groups across, and the length of a stretch. `slab` holds a stretch of a
// work-group's panels.
kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void multiply(const Gemm gemm, const Grid grid, global const T *restrict a, RHS_PARAMETERS(b),
              global const C_T *c, global D_T *d, global Sums *partials, global uint *arrivals,
              const int4 cut, local Sums *slab)
{
    local Sums rows[M0 * A_PITCH];
    // Row by row: a runtime gives a core neighbouring work-groups, and so wide and narrow ones alike.
    const int down = (uint)get_group_id(0) / cut.y, across = (uint)get_group_id(0) % cut.y;
    const int panels = first_panel(gemm, across + 1, cut.y) - first_panel(gemm, across, cut.y);
    Block block = block_of_group(gemm, grid, 0, 0);
    block.row = down * cut.x, block.column = first_panel(gemm, across, cut.y) * N0;
    const Operand lhs = LHS(gemm, a, block.batch), rhs = RHS(gemm, b, block.batch);
    const int row_end = min(block.row + cut.x, gemm.m);
    const int panels_in_place = B_IN_PLACE ? min(panels, (gemm.n - block.column) / N0) : 0;  // a ragged one is packed

    int k = block.k_begin;
    do {  // once even where K is 0
        const int depth = min(cut.z, block.k_end - k);
        const bool first = k == block.k_begin, last = k + depth == block.k_end;
        pack_slab(slab, rhs, block.column + panels_in_place * N0, panels - panels_in_place, k, depth);
        for (int row = block.row; row < row_end; row += M0) {
            Sources from = {(local const ACC *)rows};
            UNROLL for (int i = 0; i < M0; i++)
                from.rows[i] = element(lhs, min(row + i, gemm.m - 1), k);
            if (!A_IN_PLACE)
                pack_rows((local ACC *)rows, lhs, row, k, depth);
            for (int panel = 0; panel < panels; panel++) {
                const int column = block.column + panel * N0;
                const Patch patch = {row, column, min(M0, row_end - row), first, last,
                                     partials + partial_index(gemm, block.split, block.batch, row, column)};
                if (depth >= LONG_STRETCH)
                    FOR_SUMS(i, j) {
                        if (!(first && last))
                            WANT(patch.kept + (long)i * CEIL_DIV(gemm.n, RUN) + j);
                        if (last)
                            WANT(d + row_start(gemm.d, block.batch, row + i) + column + j * RUN);
                    }
                Sums sums[M0][RUNS];
                FOR_SUMS(i, j)
                    sums[i][j] = 0;
                from.panel = element(rhs, column, k), from.panel_ld = gemm.b.ld;
                from.packed_panel = slab + (panel - panels_in_place) * depth * RUNS;
                if (panel < panels_in_place)
                    multiply_panel(gemm, sums, &from, true, depth);
                else
                    multiply_panel(gemm, sums, &from, false, depth);
                if (!put_whole(gemm, d, block, patch, sums))
                    put_any(gemm, c, d, block, patch, sums);
            }
        }
        k += depth;
    } while (k < block.k_end);
}
