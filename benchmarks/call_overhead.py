"""Host time of `gemmref.gemm` on pyopencl arrays: python benchmarks/call_overhead.py [DEVICE]"""

import statistics
import sys
import time

import numpy as np
import pyopencl.array as cl_array

import gemmref
from gemmref.opencl.devices import choose_device
from gemmref.opencl.runtime import Runtime

runtime = Runtime.open(choose_device(sys.argv[1] if len(sys.argv) > 1 else None))
print(runtime.device)
rng = np.random.default_rng(0)
for m, n, k in ((64, 64, 64), (64, 64, 16384), (1000, 1001, 1003)):
    a, b = (cl_array.to_device(runtime.queue, rng.random(size, np.float32)) for size in ((m, k), (k, n)))
    gemmref.assert_gemm_close(gemmref.gemm(a, b), a, b)
    times = []
    for _ in range(200):
        start = time.perf_counter()
        result = gemmref.gemm(a, b)
        times.append(time.perf_counter() - start)
        result.finish()
    print(f"{m}x{n}x{k}: median {statistics.median(times) * 1e6:.1f} us on the host")
