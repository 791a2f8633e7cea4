"""GEMM on the CPU, in numpy alone. It shares no code with the kernels."""

from gemmref.reference.floating import add, gemm, multiply
from gemmref.reference.layouts import interleave_4x4, reshape_lhs, reshape_rhs, transpose_1xw

__all__ = ["add", "gemm", "interleave_4x4", "multiply", "reshape_lhs", "reshape_rhs", "transpose_1xw"]
