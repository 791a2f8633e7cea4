// B is transposed, so both operands are read along K in vectors. Each work-item makes four elements of a row of C.
kernel void vectors(int m, int n, int k, float alpha, global const float *a, int lda,
                    global const float *b, int ldb, float beta, global float *c, int ldc)
{
    const long column = get_global_id(0) * 4, row = get_global_id(1);
    if (row >= m)
        return;
    a += row * lda;
    b += column * ldb;
    c += row * ldc + column;

    if (column + 4 <= n) {
        global const float *b1 = b + ldb, *b2 = b1 + ldb, *b3 = b2 + ldb;
        float4 sums = 0;
        int p = 0;
        for (; p < k - k % 4; p += 4) {
            const float4 four = vload4(0, a + p);
            sums.x += dot(four, vload4(0, b + p));
            sums.y += dot(four, vload4(0, b1 + p));
            sums.z += dot(four, vload4(0, b2 + p));
            sums.w += dot(four, vload4(0, b3 + p));
        }
        for (; p < k; p++)
            sums += a[p] * (float4)(b[p], b1[p], b2[p], b3[p]);
        sums *= alpha;
        if (beta != 0)
            sums += beta * vload4(0, c);
        vstore4(sums, 0, c);
        return;
    }

    // The last one to three columns.
    for (int j = 0; j < n - column; j++, b += ldb) {
        float sum = 0;
        for (int i = 0; i < k / 4; i++)
            sum += dot(vload4(i, a), vload4(i, b));
        for (int p = k & ~3; p < k; p++)
            sum += a[p] * b[p];
        c[j] = alpha * sum + (beta == 0 ? 0 : beta * c[j]);
    }
}
