"""GEMM on the CPU, in numpy alone."""
