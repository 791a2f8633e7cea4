// The two roofs of a roofline: multiply-adds with no memory traffic, and a copy with no arithmetic.
// CHAINS independent sums of type VECTOR hide the latency of each.

kernel void multiply_add(global float *result, const float factor)
{
    VECTOR sums[CHAINS];
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = (VECTOR)(get_global_id(0) + chain);
#pragma unroll 8
    for (int step = 0; step < STEPS; step++)
#pragma unroll
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = sums[chain] * factor + factor;
    VECTOR total = 0;
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        total += sums[chain];
    ((global VECTOR *)result)[get_global_id(0)] = total;
}

kernel void copy(global const float4 *from, global float4 *to)
{
    to[get_global_id(0)] = from[get_global_id(0)];
}
