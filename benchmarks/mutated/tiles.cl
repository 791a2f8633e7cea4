// Batched, with tiles of A and B in local memory. Each work-item holds ROWS x COLUMNS sums in registers.
kernel void tiles(int m, int n, int k, float alpha, float beta,
                  global const float *a, long offset_a, int lda, long stride_a,
                  global const float *b, long offset_b, int ldb, long stride_b,
                  global float *c, long offset_c, int ldc, long stride_c)
{
    local float a_tile[TILE_M][TILE_K], b_tile[TILE_K][TILE_N];
    const int x = get_local_id(0), y = get_local_id(1);
    const int width = TILE_N / COLUMNS, height = TILE_M / ROWS;
    const long left = get_group_id(0) * TILE_N, top = get_group_id(1) * TILE_M, batch = get_group_id(2);
    a += offset_a + batch * stride_a;
    b += offset_b + batch * stride_b;
    c += offset_c + batch * stride_c;

    float sums[ROWS][COLUMNS] = {{0}};
    for (long first = 0; first < k; first += TILE_K) {
        const int depth = min(k - first, (long)TILE_K);
        // Rows past the edge repeat the last one. Their sums are never stored.
        for (int i = y; i < TILE_M; i += height)
            for (int p = x; p < depth; p += width)
                a_tile[i][p] = a[min(top + i, m - 1L) * lda + first + p];
        for (int p = y; p < depth; p += height)
            for (int j = x; j < TILE_N; j += width)
                b_tile[p][j] = left + j < n ? b[(first + p) * ldb + left + j] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int p = 0; p < depth; p++)
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COLUMNS; j++)
                    sums[i][j] += a_tile[y + i * height][p] * b_tile[p][x + j * width];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) {
            const long row = top + y + i * height, column = left + x + j * width;
            if (row < m && column < n) {
                global float *out = c + row * ldc + column;
                *out = alpha * sums[i][j] + (beta == 0 ? 0 : beta * *out);
            }
        }
}
