"""`gemmref.gemm`: the fastest strategy for the device, on users' own arrays."""

from gemmref.api.call import gemm

__all__ = ["gemm"]
