// Four paths, chosen by size. The manifest makes the same choice, to launch as many work-groups as the path needs.
void store(global float *out, float alpha, float sum, float beta)
{
    *out = alpha * sum + (beta == 0 ? 0 : beta * *out);
}

kernel void paths(int m, int n, int k, float alpha, global const float *a, int lda,
                  global const float *b, int ldb, float beta, global float *c, int ldc)
{
    local float partial[FEW_ROWS][LANES];
    const int lane = get_local_id(0);
    const long group = get_group_id(0), item = get_global_id(0);

    if (n == 1 && k >= LANES) {
        // Matrix times vector: a work-group for each row.
        float sum = 0;
        for (long p = lane; p < k; p += LANES)
            sum += a[group * lda + p] * b[p * ldb];
        partial[0][lane] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane == 0) {
            for (int i = 1; i < LANES; i++)
                sum += partial[0][i];
            store(c + group * ldc, alpha, sum, beta);
        }
    } else if (m <= FEW_ROWS && k >= LONG_K) {
        // Too few rows to fill the device, so K is cut in FEW_ROWS slices. Slice i then adds up row i.
        const int width = LANES / FEW_ROWS, x = lane % width, slice = lane / width;
        const long column = group * width + x, length = (k - 1) / FEW_ROWS + 1;
        float sums[FEW_ROWS] = {0};
        if (column < n)
            for (long p = slice * length; p < min((slice + 1) * length, (long)k); p++)
                for (long row = 0; row < m; row++)
                    sums[row] += a[row * lda + p] * b[p * ldb + column];
        for (int i = 0; i < m; i++)
            partial[i][lane] = sums[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice < m && column < n) {
            float sum = 0;
            for (int i = x; i < LANES; i += width)
                sum += partial[slice][i];
            store(c + (long)slice * ldc + column, alpha, sum, beta);
        }
    } else if (m % 2 == 0 && n % 4 == 0 && ldb % 4 == 0) {
        // Whole blocks of 2 x 4, and rows of B that are aligned for vectors.
        const long row = item % (m / 2) * 2, column = item / (m / 2) * 4;
        if (column < n) {
            float4 upper = 0, lower = 0;
            for (long p = 0; p < k; p++) {
                const float4 four = *(global const float4 *)(b + p * ldb + column);
                upper += a[row * lda + p] * four;
                lower += a[(row + 1) * lda + p] * four;
            }
            c += row * ldc + column;
            vstore4(alpha * upper + (beta == 0 ? 0 : beta * vload4(0, c)), 0, c);
            vstore4(alpha * lower + (beta == 0 ? 0 : beta * vload4(0, c + ldc)), 0, c + ldc);
        }
    } else {
        const long row = item / n, column = item % n;
        if (row < m) {
            float sum = 0;
            for (long p = 0; p < k; p++)
                sum += a[row * lda + p] * b[p * ldb + column];
            store(c + row * ldc + column, alpha, sum, beta);
        }
    }
}
