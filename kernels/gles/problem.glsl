// The problem's sizes and scalars, and where its operands lie. All are run-time values.
#pragma once
#include "types.glsl"

// A work-group covers GROUP_X by GROUP_Y places. It is declared as a row, since llvmpipe fills vectors only along x.
#define GROUP_Y (GROUP_ITEMS / GROUP_X)
layout(local_size_x = GROUP_ITEMS) in;

// In elements. A step of 0 repeats a row or a batch, and a transposed operand has its steps swapped.
struct Matrix {
    int offset;
    int row_step;
    int column_step;
    int batch_step;
};

layout(std140, binding = 0) uniform Gemm {
    Matrix a;
    Matrix b;
    Matrix c;
    Matrix d;
    ivec3 origin;  // of this dispatch: a range of more work-groups than the device allows takes several
    int m;
    int n;
    int k;
    float alpha;
    float beta;
};

ivec3 invocation()
{
    int item = int(gl_LocalInvocationID.x);
    return origin + ivec3(gl_WorkGroupID) * ivec3(GROUP_X, GROUP_Y, 1) + ivec3(item % GROUP_X, item / GROUP_X, 0);
}

int place(Matrix matrix, int batch, int row, int column)
{
    return matrix.offset + batch * matrix.batch_step + row * matrix.row_step + column * matrix.column_step;
}

// Four adjacent columns. Past the edge they repeat the last one, so nothing outside the matrix is read.
ivec4 places(Matrix matrix, int batch, int row, int column, int columns)
{
    return place(matrix, batch, row, 0) + min(column + ivec4(0, 1, 2, 3), columns - 1) * matrix.column_step;
}
