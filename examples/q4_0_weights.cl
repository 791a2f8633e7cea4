// f32 activations times 4-bit weights. Each column of B is a row of blocks.
typedef struct {
    ushort scale;     // an f16
    uchar pairs[16];  // element i in the low nibble, and i + 16 in the high one
} block_q4_0;

kernel void q4_0_weights(int n, int k, global const float *a, global const block_q4_0 *b, global float *d)
{
    const long column = get_global_id(0), row = get_global_id(1);
    a += row * k;
    b += column * (k / 32);
    float sum = 0;
    for (int block = 0; block < k / 32; block++, a += 32) {
        float part = 0;
        for (int i = 0; i < 16; i++)
            part += a[i] * ((b[block].pairs[i] & 15) - 8) + a[i + 16] * ((b[block].pairs[i] >> 4) - 8);
        sum += part * vload_half(0, (global const half *)&b[block].scale);
    }
    d[row * n + column] = sum;
}
