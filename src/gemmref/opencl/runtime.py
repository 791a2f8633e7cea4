"""A queue on a device, and the programs built for it."""

import uuid
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import pyopencl as cl

from gemmref.core.device import DeviceInfo
from gemmref.core.result import CaseStopped, Check, CheckFailed, Unchecked
from gemmref.device.compiling import compiling
from gemmref.opencl.devices import all_devices, describe
from gemmref.opencl.embedded import SKIP_HEADER, is_embedded, with_own_header
from gemmref.opencl.features import missing_feature

Patch = tuple[tuple[str, str], ...]  # texts to replace in a program's binary, which is then built again


class Recipe(NamedTuple):
    """All that makes a program."""

    source: str
    options: tuple[str, ...] = ()
    patch: Patch = ()


class Runtime:
    def __init__(self, queue: cl.CommandQueue, device: DeviceInfo | None = None, options: Sequence[str] = ()) -> None:
        """`options` are for every build."""
        self.queue = queue
        self.context = queue.context
        self.device = device or describe(queue.device)
        self.origins: dict[cl.Kernel, Recipe] = {}
        self.failed_recipe: Recipe | None = None  # the last
        self._options = list(options)
        self._programs: dict[Recipe, cl.Program | CaseStopped] = {}  # or why it did not build
        self._kernels: dict[tuple[Recipe, str], cl.Kernel] = {}

    @classmethod
    def open(cls, device: DeviceInfo) -> "Runtime":
        context = cl.Context([all_devices()[device.index]])  # on Intel's runtime a queue does not keep it alive
        return cls(cl.CommandQueue(context), device)

    def forget_programs(self) -> None:
        """Later builds get a define that no cache has seen."""
        self._programs.clear()
        self._kernels.clear()
        self._options = [f"-DGEMMREF_BUILD_{uuid.uuid4().hex}"]

    def program(self, recipe: Recipe) -> cl.Program:
        if recipe not in self._programs:
            with compiling():
                self._programs[recipe] = self._build(recipe)
        program = self._programs[recipe]
        if isinstance(program, CaseStopped):
            self.failed_recipe = recipe
            raise program.with_traceback(None)
        return program

    def kernel(self, recipe: Recipe, name: str) -> cl.Kernel:
        if (recipe, name) not in self._kernels:
            program = self.program(recipe)
            with compiling():
                kernel = self._kernels[recipe, name] = cl.Kernel(program, name)
            self.origins[kernel] = recipe
        return self._kernels[recipe, name]

    def _build(self, recipe: Recipe) -> cl.Program | CaseStopped:
        log = ""
        for options in self._option_lists(recipe.options):
            try:
                with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                    program = self._compiled(recipe.source, options)
                    return self._patched(program, recipe.patch) if recipe.patch else program
            except cl.Error as error:
                log = log or str(error).partition(">:\n")[2].partition("\n(options:")[0].strip() or str(error)
        if feature := missing_feature(log, self.device):
            return Unchecked(f"{feature}\n{log[:1000]}")
        return CheckFailed(Check.BUILD, f"the program does not build:\n{log}")

    def _compiled(self, source: str, options: list[str]) -> cl.Program:
        if is_embedded(self.queue.device):
            with suppress(cl.Error):  # the whole header may mend it, and gives the log that the user would get
                return self._built(with_own_header(source, options), [*options, SKIP_HEADER])
        return self._built(source, options)

    def _built(self, source: str, options: list[str], tries: int = 3) -> cl.Program:
        """Processes that build one program at once can collide in PoCL's cache, which fails without a cause."""
        try:
            program: cl.Program = cl.Program(self.context, source).build(options, [self.queue.device])
        except cl.Error as error:
            if tries == 1 or not self.device.is_pocl or "error" in str(error).lower():
                raise
            return self._built(source, options, tries - 1)
        return program

    def _option_lists(self, options: Sequence[str]) -> list[list[str]]:
        """The package's own runtimes stand in for others, so they take a language version that they have."""
        others = [option for option in options if not option.startswith("-cl-std=")]
        if self.device.kind == "simulator" and len(others) < len(options):  # most code that asks for 3.0 needs none
            return [[*others, f"-cl-std=CL{version}"] for version in ("1.2", "2.0")]
        if "-cl-std=CL2.0" in options and is_embedded(self.queue.device):
            return [[*others, "-cl-std=CL3.0", *self._options]]
        return [[*options, *self._options]]

    def _patched(self, program: cl.Program, patch: Patch) -> cl.Program | CaseStopped:
        binary = program.binaries[self.context.devices.index(self.queue.device)]
        for old, new in patch:
            if old.encode() not in binary:
                return CheckFailed(Check.BUILD, f"the driver's binary has no {old.strip()!r} to replace")
            binary = binary.replace(old.encode(), new.encode())
        patched: cl.Program = cl.Program(self.context, [self.queue.device], [binary]).build(self._options)
        return patched
