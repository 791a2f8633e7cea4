// Stored in half and summed in float. A work-group makes COLUMNS elements of a row of C, and LANES work-items
// share each sum. LANES is a power of two.
kernel void reduction(int m, int n, int k, float alpha, float beta,
                      global const half *a, int lda, long stride_a,
                      global const half *b, int ldb, long stride_b,
                      global half *c, int ldc, long stride_c)
{
    local float partial[LANES][COLUMNS];
    const int x = get_local_id(0), y = get_local_id(1);
    const long column = get_global_id(0), row = get_group_id(1), batch = get_group_id(2);
    a += batch * stride_a + row * lda;
    b += batch * stride_b + column;
    c += batch * stride_c + row * ldc;

    // Each lane takes two neighbouring terms at a time, and the lane that reaches an odd last term takes it too.
    float sum = 0;
    if (column < n) {
        long p = 2 * y;
        for (; p + 1 < k; p += 2 * LANES) {
            const float2 pair = vload_half2(0, a + p);
            sum += pair.x * vload_half(p * ldb, b) + pair.y * vload_half((p + 1) * ldb, b);
        }
        if (p < k)
            sum += vload_half(p, a) * vload_half(p * ldb, b);
    }
    partial[y][x] = sum;

    for (int active = LANES / 2; active > 0; active >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (y < active)
            partial[y][x] += partial[y + active][x];
    }

    if (y == 0 && column < n) {
        float result = alpha * partial[0][x];
        if (beta != 0)
            result += beta * vload_half(column, c);
        vstore_half(result, column, c);
    }
}
