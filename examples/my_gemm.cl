// C = alpha * A @ B + beta * C, row-major, one work-item for each element of C.
kernel void my_gemm(int m, int n, int k, float alpha, global const float *a, int lda,
                    global const float *b, int ldb, float beta, global float *c, int ldc)
{
    local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    const int x = get_local_id(0), y = get_local_id(1);
    const long column = get_global_id(0), row = get_global_id(1);

    float sum = 0;
    for (long first = 0; first < k; first += TILE) {
        a_tile[y][x] = row < m && first + x < k ? a[row * lda + first + x] : 0;
        b_tile[y][x] = column < n && first + y < k ? b[(first + y) * ldb + column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < TILE; i++)
            sum += a_tile[y][i] * b_tile[i][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < m && column < n) {
        global float *out = c + row * ldc + column;
        *out = beta == 0 ? alpha * sum : alpha * sum + beta * *out;
    }
}
