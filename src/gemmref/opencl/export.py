"""Describes launches as plain data, for repro.py."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from gemmref.core.errors import UsageError
from gemmref.core.result import CaseStopped
from gemmref.opencl.launch import Call, ImageCopy, Launch
from gemmref.opencl.runtime import Recipe, Runtime
from gemmref.opencl.workspace import Workspace


def describe_launches(
    runtime: Runtime, plan: Callable[[Workspace], Sequence[Launch]], folder: Path, prefix: str
) -> dict[str, Any]:
    """It also writes the programs' sources and repro.py into the folder."""
    shutil.copy(Path(__file__).with_name("repro.py"), folder)
    describer, workspace = _Describer(runtime, folder, prefix), Workspace(runtime)
    try:
        launches = [describer.launch(launch, workspace) for launch in plan(workspace)]
    except CaseStopped:
        if not runtime.failed_recipe:
            raise
        describer.program(runtime.failed_recipe)  # that it does not build is the fault to repeat
        launches = []
    return {
        "programs": describer.programs,
        "scratch": describer.scratch,
        "zeroed": [name for memory, name in describer.names.items() if memory in workspace.zeroed],
        "images": describer.images,
        "launches": launches,
    }


class _Describer:
    def __init__(self, runtime: Runtime, folder: Path, prefix: str) -> None:
        self._runtime, self._folder, self._prefix = runtime, folder, prefix
        self.names: dict[Recipe | cl.MemoryObject, str] = {}
        self.programs: dict[str, Any] = {}
        self.scratch: dict[str, int] = {}
        self.images: dict[str, Any] = {}

    def program(self, recipe: Recipe) -> str:
        if recipe not in self.names:
            file = self.names[recipe] = f"{self._prefix}program{len(self.programs) + 1}.cl"
            (self._folder / file).write_text(recipe.source, encoding="utf-8")
            self.programs[file] = {"options": recipe.options, "replace in binary": recipe.patch}
        return self.names[recipe]

    def launch(self, launch: Launch, workspace: Workspace) -> dict[str, Any]:
        if isinstance(launch, ImageCopy):
            return {"copy": self._argument(launch.buffer, workspace), "to": self._argument(launch.image, workspace)}
        if isinstance(launch, Call) or launch.kernel not in self._runtime.origins:
            raise UsageError("only launches of kernels from `workspace.kernel` can be exported, not a library's calls")
        return {
            "program": self.program(self._runtime.origins[launch.kernel]),
            "kernel": launch.kernel.function_name,
            "global": list(map(int, launch.global_size)),
            "local": launch.local_size and list(map(int, launch.local_size)),
            "arguments": [self._argument(argument, workspace) for argument in launch.arguments],
        }

    def _argument(self, value: Any, workspace: Workspace) -> Any:
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, cl.LocalMemory):
            return {"local": value.size}
        if isinstance(value, np.generic) and value.dtype.kind in "iuf":
            return {value.dtype.name: value.item()}
        if not isinstance(value, cl.MemoryObject):
            return {"bytes": bytes(memoryview(value)).hex()}
        if value not in workspace.memory:
            raise UsageError("only memory from `workspace.scratch` and `workspace.image` can be exported")
        if value not in self.names:
            if isinstance(value, cl.Image):
                buffer = workspace.memory[value]
                image = {
                    "channels": "FLOAT" if value.format.channel_data_type == cl.channel_type.FLOAT else "HALF_FLOAT",
                    "size": (value.width, value.height),
                    "pitch": value.row_pitch,
                    "buffer": buffer and self._argument(buffer, workspace),
                }
                self.images[self.names.setdefault(value, f"image{len(self.images) + 1}")] = image
            else:
                self.scratch[self.names.setdefault(value, f"scratch{len(self.scratch) + 1}")] = value.size
        return self.names[value]
