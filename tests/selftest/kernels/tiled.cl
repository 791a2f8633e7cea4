// A right tiled GEMM. Each step is a macro, so that a manifest's defines can plant a fault in it.
#include "storage.cl"

#ifndef ON_ENTRY
#define ON_ENTRY
#endif
#ifndef START_A
#define START_A offset_a + z * stride_a
#endif
#ifndef START_B
#define START_B offset_b + z * stride_b
#endif
#ifndef START_C
#define START_C offset_c + z * stride_c
#endif
#ifndef AT_A
#define AT_A i * lda + p
#endif
#ifndef AT_B
#define AT_B p * ldb + j
#endif
#ifndef AT_C
#define AT_C i * ldc + j
#endif
#ifndef READ_A
#define READ_A i < m && p < k ? GET(a, AT_A) : 0
#endif
#ifndef READ_B
#define READ_B j < n && p < k ? GET(b, AT_B) : 0
#endif
#ifndef FILL_A
#define FILL_A panel_a[y][x] = USE_A(value)
#endif
#ifndef USE_A
#define USE_A(v) v
#endif
#ifndef USE_B
#define USE_B(v) v
#endif
#ifndef USE_C
#define USE_C(v) v
#endif
#ifndef FIRST_SUM
#define FIRST_SUM = 0
#endif
#ifndef K_END
#define K_END k
#endif
#ifndef ADD
#define ADD(u, v) fma(u, v, sum)
#endif
#ifndef AFTER_FILL
#define AFTER_FILL barrier(CLK_LOCAL_MEM_FENCE)
#endif
#ifndef AFTER_USE
#define AFTER_USE barrier(CLK_LOCAL_MEM_FENCE)
#endif
#ifndef INSIDE
#define INSIDE i < m && j < n
#endif
#ifndef SCALED
#define SCALED alpha * sum
#endif
#ifndef READS_C
#define READS_C beta != 0
#endif
#ifndef WITH_C
#define WITH_C result + beta * USE_C(GET(c, AT_C))
#endif
#ifndef FINISHED
#define FINISHED result
#endif
#ifndef ON_EXIT
#define ON_EXIT
#endif

kernel void tiled(int m, int n, int k, SUM alpha, SUM beta,
                  global T *a, int offset_a, int lda, int stride_a,
                  global T *b, int offset_b, int ldb, int stride_b,
                  global T *c, int offset_c, int ldc, int stride_c)
{
    local SUM panel_a[SIDE][SIDE], panel_b[SIDE][SIDE];
    const int x = get_local_id(0), y = get_local_id(1);
    const long j = get_global_id(0), i = get_global_id(1), z = get_global_id(2);
    ON_ENTRY;
    a += START_A;
    b += START_B;
    c += START_C;

    SUM sum FIRST_SUM;
    for (long step = 0; step < (K_END); step += SIDE) {
        long p = step + x;
        SUM value = READ_A;
        FILL_A;
        p = step + y;
        value = READ_B;
        panel_b[y][x] = USE_B(value);
        AFTER_FILL;
        for (int q = 0; q < SIDE; q++)
            sum = ADD(panel_a[y][q], panel_b[q][x]);
        AFTER_USE;
    }
    if (INSIDE) {
        SUM result = SCALED;
        if (READS_C)
            result = WITH_C;
        result = FINISHED;
        PUT(c, AT_C, result);
        ON_EXIT;
    }
}
