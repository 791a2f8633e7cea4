// An operand's offset, leading dimension and batch stride travel together, as x, y and z.
#define AT(place, batch, row, column) ((place).x + (batch) * (place).z + (row) * (place).y + (column))

// Makes each column of B contiguous.
kernel void pack_b(global const float *b, long4 b_place, global float *packed)
{
    const long p = get_global_id(0), column = get_global_id(1), batch = get_global_id(2);
    packed[(batch * get_global_size(1) + column) * get_global_size(0) + p] = b[AT(b_place, batch, p, column)];
}

kernel void multiply(int k, float alpha, global const float *a, long4 a_place, global const float *packed,
                     float beta, global float *c, long4 c_place)
{
    const long column = get_global_id(0), row = get_global_id(1), batch = get_global_id(2);
    float sum = 0;
    for (int p = 0; p < k; p++)
        sum += a[AT(a_place, batch, row, p)] * packed[(batch * get_global_size(0) + column) * k + p];
    global float *out = c + AT(c_place, batch, row, column);
    *out = beta == 0 ? alpha * sum : alpha * sum + beta * *out;
}
