// f32 activations times f16 weights that lie in an image: pixel (x, y) holds columns 4x to 4x + 3 of B's row y.
kernel void image_weights(int n, int k, global const float *a, read_only image2d_t b, global float *d)
{
    const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
    const int pixel = get_global_id(0);
    const long row = get_global_id(1);
    float4 sums = 0;
    for (int y = 0; y < k; y++)
        sums += a[row * k + y] * read_imagef(b, nearest, (int2)(pixel, y));

    float results[4];
    vstore4(sums, 0, results);
    for (int i = 0; i < min(4, n - 4 * pixel); i++)
        d[row * n + 4 * pixel + i] = results[i];
}
