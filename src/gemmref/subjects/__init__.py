"""What is tested: the strategies, users' kernels and libraries."""
