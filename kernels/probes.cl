// Small kernels that show what a device does, whatever it says of itself.
//
// VECTOR, CHAINS   the independent sums that hide each other's latency
// USE_FMA          1 calls fma() in place of plain arithmetic

kernel void multiply_add(global float *result, const float factor, const int steps)
{
    VECTOR sums[CHAINS];
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = (VECTOR)(get_global_id(0) + chain);
#pragma unroll 8
    for (int step = 0; step < steps; step++)
#pragma unroll
        for (int chain = 0; chain < CHAINS; chain++)
#if USE_FMA
            sums[chain] = fma(sums[chain], (VECTOR)factor, (VECTOR)factor);
#else
            sums[chain] = sums[chain] * factor + factor;
#endif
    VECTOR total = 0;
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        total += sums[chain];
    if (total.x < 0)  // never, but the compiler cannot know
        *(global VECTOR *)result = total;
}

kernel void square_less_one(global float *result, const float x)
{
    *result = x * x - 1;
}

kernel void count(global int *result, const int turns)
{
    int done = 0;
    for (volatile int turn = 0; turn < turns; turn++)
        done++;
    *result = done;
}

kernel void copy(global const float4 *from, global float4 *to)
{
    to[get_global_id(0)] = from[get_global_id(0)];
}

kernel void address(global ulong *result, global const char *buffer)
{
    *result = (size_t)buffer;
}
