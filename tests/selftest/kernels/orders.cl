// Right kernels that sum in other orders, and take their operands in other ways.

kernel void pairwise(int m, int n, int k, float alpha, float beta,
                     global const float *a, global const float *b, global float *c)
{
    const int j = get_global_id(0), i = get_global_id(1);
    float pending[32];  // entry l is a sum of 2**l products
    for (int p = 0; p < k; p++) {
        float sum = a[i * k + p] * b[p * n + j];
        int level = 0;
        for (; p >> level & 1; level++)
            sum += pending[level];
        pending[level] = sum;
    }
    float sum = 0;
    for (int level = 0; level < 31; level++)
        if (k >> level & 1)
            sum += pending[level];
    c[i * n + j] = beta == 0 ? alpha * sum : alpha * sum + beta * c[i * n + j];
}

// Starts from beta * C, and writes a separate result. Its batches are dense.
kernel void reversed(uint m, uint n, uint k, float alpha, float beta, global const float *a, global const float *b,
                     global const float *c, long ldc, global float *d, long ldd, long offset_d)
{
    const long j = get_global_id(0), i = get_global_id(1), z = get_global_id(2);
    float sum = beta == 0 ? 0 : beta * c[(z * m + i) * ldc + j];
    for (long p = (long)k - 1; p >= 0; p--)
        sum += alpha * a[(z * m + i) * k + p] * b[(z * k + p) * n + j];
    d[offset_d + (z * m + i) * ldd + j] = sum;
}

// C += A @ B. The third axis cuts K into slices, which add to C in any order.
kernel void split_k(int n, int k, global const float *a, global const float *b, volatile global uint *c)
{
    const int j = get_global_id(0), i = get_global_id(1), first = get_global_id(2) * 32;
    float sum = 0;
    for (int p = first; p < min(first + 32, k); p++)
        sum += a[i * k + p] * b[p * n + j];
    uint seen = 0, expected;
    do {
        expected = seen;
        seen = atomic_cmpxchg(c + i * n + j, expected, as_uint(as_float(expected) + sum));
    } while (seen != expected);
}

// One work-group for each element, with a tree of partial sums in local memory.
kernel void column_major(int k, global const float *a, int lda, global const float *b, int ldb,
                         global float *c, int ldc, local float *partial)
{
    const long i = get_group_id(0), j = get_group_id(1), lane = get_local_id(0);
    float sum = 0;
    for (long p = lane; p < k; p += get_local_size(0))
        sum += a[p * lda + i] * b[j * ldb + p];
    partial[lane] = sum;
    for (int width = get_local_size(0) / 2; width; width /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < width)
            partial[lane] += partial[lane + width];
    }
    if (lane == 0)
        c[j * ldc + i] = partial[0];
}

// B is transposed, and every size that addresses A or B counts vectors.
kernel void vectorised(int vectors, global const float4 *a, int lda, int offset_a, global const float4 *b, int ldb,
                       global float *c, int ldc)
{
    const long j = get_global_id(0), i = get_global_id(1);
    float4 sum = 0;
    for (int p = 0; p < vectors; p++)
        sum += a[offset_a + i * lda + p] * b[j * ldb + p];
    c[i * ldc + j] = (sum.x + sum.y) + (sum.z + sum.w);
}
