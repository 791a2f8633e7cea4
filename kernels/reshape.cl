// Reshapes either operand: the RHS reshape is the LHS reshape of the transpose. A work-item moves one tile.
// Elements are moved as bits (T and ACC are unsigned integers), and places that receive none become 0.
//
// WIDTH, K0                      the tile: m0 or n0, and k0
// FROM_ALONG_K, TO_ALONG_K       which way the runs lie in the source and in the result
#include "panel.cl"

INLINE void write_run(const T *run, global T *to, const int length)
{
#define WRITE_VECTOR(width) case width: VSTORE(ACC, width, VLOAD(ACC, width, run), to); return;
    switch (length) { FOR_VECTOR_WIDTHS(WRITE_VECTOR) }
    UNROLL for (int i = 0; i < length; i++)
        to[i] = run[i];
}

#define READ_SOURCE(run, index, length) read_run(run, source + (index), length)

// gemm.a is the source, of gemm.m lines and gemm.k elements in each; gemm.d is the result.
kernel void reshape(const Gemm gemm, const int count, const int panel_step, const int run_step,
                    global const T *restrict source, global T *restrict result)
{
    const Form from = {WIDTH, FROM_ALONG_K, 0, 0, 0}, to = {WIDTH, TO_ALONG_K, count, panel_step, run_step};
    // Neighbouring work-items read neighbouring memory.
    const int tile = get_global_id(FROM_ALONG_K ? 0 : 1), panel = get_global_id(FROM_ALONG_K ? 1 : 0);
    const int batch = get_global_id(2);
    if (tile * K0 >= gemm.k || panel >= CEIL_DIV(gemm.m, WIDTH * count) * count)
        return;

    long starts[WIDTH];
    UNROLL for (int line = 0; line < WIDTH; line++)
        starts[line] = line_start(from, gemm.a, batch, panel, line, gemm.m);
    const int lines = gemm.m - panel * WIDTH, depth = gemm.k - tile * K0;

    if (lines < WIDTH || depth < K0) {
        NO_UNROLL for (int line = 0; line < WIDTH; line++) {
            const long start = line_start(from, gemm.a, batch, panel, line, gemm.m);
            global T *target = result + line_start(to, gemm.d, batch, panel, line, 0);
            NO_UNROLL for (int k = 0; k < K0; k++)
                target[along_line(to, gemm.d, tile, k)] =
                    line < lines && k < depth ? source[start + along_line(from, gemm.a, tile, k)] : 0;
        }
        return;
    }

    T values[K0][WIDTH];
    READ_TILE(values, from, gemm.a, starts, tile, READ_SOURCE)
    global T *target = result + line_start(to, gemm.d, batch, panel, 0, 0) + along_line(to, gemm.d, tile, 0);
#if TO_ALONG_K
    UNROLL for (int line = 0; line < WIDTH; line++) {
        T run[K0];
        UNROLL for (int k = 0; k < K0; k++)
            run[k] = values[k][line];
        write_run(run, target + line * run_step, K0);
    }
#else
    UNROLL for (int k = 0; k < K0; k++)
        write_run(values[k], target + k * run_step, WIDTH);
#endif
}
