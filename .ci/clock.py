"""Verifies that a run used the host's clock if the device's own events last 1 ns, and the device's if not."""

import sys
from pathlib import Path

import pyopencl as cl

from gemmref.core.record import load_run
from gemmref.core.result import Clock

(run,) = load_run(Path(sys.argv[1])).devices
(device,) = (d for p in cl.get_platforms() for d in p.get_devices() if d.driver_version.strip() == run.info.driver)
context = cl.Context([device])
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
kernel = cl.Program(context, "kernel void fill(global int *out) { out[get_global_id(0)] = 1; }").build().fill
event = kernel(queue, (1 << 20,), None, cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4 << 20))
event.wait()
nanoseconds = event.profile.end - event.profile.start

expected = Clock.HOST if nanoseconds <= 1 else Clock.DEVICE
clocks = {samples.clock for result in run.benchmarks for samples in result.times}
print(f"{run.info}: filling 4 MiB takes {nanoseconds} ns by its clock; the run used: {', '.join(clocks)}")
sys.exit(not run.probes or clocks | {run.probes.clock} != {expected})
