// D = alpha * A @ B + bias, in the Arm Compute Library's conventions: six arguments for a tensor, strides in bytes,
// alpha and the last block's width compiled in, and rows of B that may be read up to a whole vector.
#define TENSOR(name) global uchar *name##_ptr, uint name##_stride_x, uint name##_step_x, uint name##_stride_y, \
                     uint name##_step_y, uint name##_offset_first_element_in_bytes
#define ROW(name, y) ((global float *)(name##_ptr + name##_offset_first_element_in_bytes + (size_t)(y) * name##_stride_y))

kernel void acl_style(TENSOR(lhs), TENSOR(rhs), TENSOR(bias), TENSOR(dst), int N, int K)
{
    const int column = get_global_id(0) * 4, row = get_global_id(1);
    float4 sums = 0;
    for (int k = 0; k < K; k++)
        sums += ROW(lhs, row)[k] * vload4(0, ROW(rhs, k) + column);

    float results[4];
    vstore4(ALPHA * sums, 0, results);
    const int width = column + 4 > N ? PARTIAL_STORE_N0 : 4;
    for (int i = 0; i < width; i++)
        ROW(dst, row)[column + i] = results[i] + ROW(bias, 0)[column + i];
}
