"""A queue on a device, and the programs built for it."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property

import pyopencl as cl

from gemmref.core.device import DeviceInfo
from gemmref.core.result import Check, CheckFailed
from gemmref.opencl.devices import all_devices, describe, prepare

Patch = Callable[[bytes], bytes]  # edits a program's binary, which is then built again


class Runtime:
    def __init__(self, queue: cl.CommandQueue, device: DeviceInfo | None = None) -> None:
        prepare(queue.device)
        self.queue = queue
        self.context = queue.context
        self.device = device or describe(queue.device)
        self._programs: dict[tuple[str, tuple[str, ...]], cl.Program | str] = {}  # or why it did not build
        self._kernels: dict[tuple[cl.Program, str], cl.Kernel] = {}

    @classmethod
    def open(cls, device: DeviceInfo, profiling: bool = True) -> "Runtime":
        context = cl.Context([all_devices()[device.index]])
        timed = cl.command_queue_properties.PROFILING_ENABLE
        return cls(cl.CommandQueue(context, properties=timed) if profiling else cl.CommandQueue(context), device)

    @cached_property
    def side_queue(self) -> cl.CommandQueue:
        """Reading through it shows whether an event really covers the work that it stands for."""
        return cl.CommandQueue(self.context)

    def program(self, source: str, options: Sequence[str] = (), patch: Patch | None = None) -> cl.Program:
        key = (source, tuple(options))
        if key not in self._programs:
            self._programs[key] = self._build(source, list(options), patch)
        program = self._programs[key]
        if isinstance(program, str):
            raise CheckFailed(Check.BUILD, program)
        return program

    def kernel(self, source: str, name: str, options: Sequence[str] = (), patch: Patch | None = None) -> cl.Kernel:
        program = self.program(source, options, patch)
        if (program, name) not in self._kernels:
            self._kernels[program, name] = cl.Kernel(program, name)
        return self._kernels[program, name]

    def _build(self, source: str, options: list[str], patch: Patch | None) -> cl.Program | str:
        devices = [self.queue.device]
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                program: cl.Program = cl.Program(self.context, source).build(options, devices)
                if patch:
                    program = cl.Program(self.context, devices, [patch(program.binaries[0])]).build()
        except cl.Error as error:
            log = str(error).partition(">:\n")[2].partition("\n(options:")[0].strip()
            return f"the program does not build:\n{log or error}"
        return program
