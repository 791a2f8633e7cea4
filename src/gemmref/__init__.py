"""Validates and benchmarks OpenCL GEMM kernels."""
