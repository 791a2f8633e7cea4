"""Libraries outside OpenCL that `gemmref bench` times beside the subjects."""

import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Array, DType
from gemmref.runner.discovery import list_devices


class Contestant(NamedTuple):
    call: Callable[[], object]  # starts one GEMM
    wait: Callable[[], object]
    result: Callable[[], Array]


def _numpy(a: Array, b: Array) -> Contestant:
    out = np.empty((len(a), a.shape[1], b.shape[2]), a.dtype)
    return Contestant(lambda: np.matmul(a, b, out=out), lambda: None, lambda: out)


def _plain(values: Any) -> Any:
    """Without a batch axis of 1, which would send the library down its batched path."""
    return values[0] if len(values) == 1 else values


def _cublas_by_torch(a: Array, b: Array) -> Contestant:
    import torch

    settings = torch.backends.cuda.matmul  # sums in f32, as ours are
    settings.allow_tf32 = settings.allow_fp16_reduced_precision_reduction = False
    settings.allow_bf16_reduced_precision_reduction = False
    x, y = (_plain(torch.from_numpy(z.view(np.uint8)).view(getattr(torch, a.dtype.name)).cuda()) for z in (a, b))
    out = x @ y
    return Contestant(
        lambda: torch.matmul(x, y, out=out),
        torch.cuda.synchronize,
        lambda: out.view(torch.uint8).cpu().numpy().view(a.dtype),
    )


def _cublas_by_cupy(a: Array, b: Array) -> Contestant:
    import cupy

    x, y = _plain(cupy.asarray(a)), _plain(cupy.asarray(b))
    out = x @ y
    return Contestant(lambda: cupy.matmul(x, y, out=out), cupy.cuda.Device().synchronize, out.get)


def peer_obstacle(name: str, device: DeviceInfo, dtype: DType) -> str | None:
    if name == "numpy":
        return None if dtype in (DType.F32, DType.F64) else f"numpy has no BLAS routine for {dtype}"
    if not (device.compute_capability and dtype.is_float):
        return "cuBLAS needs an NVIDIA GPU and a floating-point type"
    if sum(bool(each.compute_capability) for each in list_devices()) > 1:
        return "cuBLAS might run on another of the GPUs; name one in CUDA_VISIBLE_DEVICES"
    if importlib.util.find_spec("torch") or (importlib.util.find_spec("cupy") and dtype is not DType.BF16):
        return None
    return "cuBLAS needs torch or CuPy"


def open_peer(name: str, a: Array, b: Array) -> Contestant:
    if name == "numpy":
        return _numpy(a, b)
    return _cublas_by_torch(a, b) if importlib.util.find_spec("torch") else _cublas_by_cupy(a, b)


PEERS = ("numpy", "cublas")
