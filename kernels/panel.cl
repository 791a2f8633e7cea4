// Addresses within an operand of ACL's strategies, plain or reshaped.
//
// Either operand is seen as lines along K: the rows of A, or the columns of B. A panel is the `width` lines that one
// work-item multiplies, and a tile is K0 elements of each. A reshaped row holds `count` panels, tile by tile:
//
//     | tile 0 of panel 0 | tile 0 of panel 1 | tile 1 of panel 0 | tile 1 of panel 1 | ...     (count 2)
//
// Interleaving alternates the runs of neighbouring tiles; it only changes the two steps.
#pragma once
#include "problem.cl"

typedef struct {
    int width;
    int along_k;     // 1: a run of adjacent elements lies along K; 0: across the lines
    int count;       // 0 for an operand that is not reshaped
    int panel_step;  // from a tile to that of the next panel in its row
    int run_step;    // from a run to the next in its tile
} Form;

// The index of a line's first element. Lines past the last of a plain operand repeat it; their sums are dropped.
INLINE long line_start(const Form form, const Matrix matrix, const int batch, const int panel, const int line,
                       const int lines)
{
    if (form.count)
        return row_start(matrix, batch, panel / form.count) + panel % form.count * form.panel_step
             + line * (form.along_k ? form.run_step : 1);
    const int index = min(panel * form.width + line, lines - 1);
    return form.along_k ? row_start(matrix, batch, index) : row_start(matrix, batch, 0) + index;
}

// From a line's first element to its element `k` of tile `tile`.
INLINE long along_line(const Form form, const Matrix matrix, const long tile, const int k)
{
    if (form.count)
        return tile * form.count * (form.width * K0) + k * (form.along_k ? 1 : form.run_step);
    return (tile * K0 + k) * (form.along_k ? 1 : matrix.ld);
}

// Whether runs can be read whole without leaving the operand.
INLINE bool has_whole_runs(const Form form, const int panel, const int lines)
{
    return form.count || form.along_k || (panel + 1) * form.width <= lines;
}

// Copies a tile to `values[k][line]`, where `read(run, index, length)` fills `run` with adjacent elements.
#define READ_TILE(values, form, matrix, starts, tile, read)                                \
    if (form.along_k) {                                                                    \
        UNROLL for (int line = 0; line < form.width; line++) {                             \
            ACC run[K0];                                                                   \
            read(run, starts[line] + along_line(form, matrix, tile, 0), K0);               \
            UNROLL for (int k = 0; k < K0; k++)                                            \
                values[k][line] = run[k];                                                  \
        }                                                                                  \
    } else {                                                                               \
        UNROLL for (int k = 0; k < K0; k++)                                                \
            read(values[k], starts[0] + along_line(form, matrix, tile, k), form.width);    \
    }

INLINE void read_run(ACC *run, global const T *from, const int length)
{
#define READ_VECTOR(width) case width: VSTORE(ACC, width, LOAD(width, from), run); return;
    switch (length) { FOR_VECTOR_WIDTHS(READ_VECTOR) }
    UNROLL for (int i = 0; i < length; i++)
        run[i] = LOAD(1, from + i);
}
