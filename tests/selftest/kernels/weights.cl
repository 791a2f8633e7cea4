// A right GEMM of f32 or f16 activations and q8_0 or q4_0 weights, with each step as a macro.
#ifndef SCALE
#define SCALE vload_half(at, scales)
#endif
#ifndef CODE
#define CODE (BITS == 8 ? (char)codes[at * 32 + i] : (codes[at * 16 + i % 16] >> i / 16 * 4 & 15) - 8)
#endif
#ifndef TERM
#define TERM x * code
#endif
#ifndef BLOCK_SUM
#define BLOCK_SUM part * scale
#endif
#ifndef FINISHED
#define FINISHED result
#endif

float as_stored_half(float value)
{
    ushort bits;
    vstore_half(value, 0, (half *)&bits);
    return vload_half(0, (half *)&bits);
}

kernel void weights(int4 sizes, float alpha, float beta, global const void *a, global const uchar *codes,
                    global const half *scales, int ldb, global const float *c, global void *d, global int *unused)
{
    const long column = get_global_id(0), row = get_global_id(1), n = sizes.y, k = sizes.z;
    float sum = 0;
    for (long block = 0; block < k / 32; block++) {
        const long at = column * ldb / 32 + block;
        const float scale = SCALE;
        float part = 0, total_x = 0;
        for (int i = 0; i < 32; i++) {
            const long from = row * k + block * 32 + i;
            const float x = HALVES ? vload_half(from, (global const half *)a) : ((global const float *)a)[from];
            const int code = CODE;
            part += TERM;
            total_x += x;
        }
        sum += BLOCK_SUM;
    }
    const float result = alpha * sum + (beta == 0 ? 0 : beta * c[BIAS ? column : row * n + column]);
    if (HALVES)
        vstore_half(FINISHED, row * n + column, (global half *)d);
    else
        ((global float *)d)[row * n + column] = FINISHED;
}
