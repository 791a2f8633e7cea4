"""Validates and benchmarks OpenCL GEMM kernels.

PYTEST_DONT_REWRITE: pytest would warn that this is imported before it could rewrite its asserts.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gemmref import reference
    from gemmref.api import gemm
    from gemmref.oracle.assertion import assert_gemm_close

__version__ = "0.2.0"
__all__ = ["assert_gemm_close", "gemm", "reference"]
_HOMES = {"gemm": "gemmref.api", "assert_gemm_close": "gemmref.oracle.assertion"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without numpy and pyopencl."""
    if name not in __all__:
        raise AttributeError(f"module 'gemmref' has no attribute {name!r}")
    value = (
        getattr(importlib.import_module(_HOMES[name]), name)
        if name in _HOMES
        else importlib.import_module(f"gemmref.{name}")
    )
    globals()[name] = value
    return value
