"""Compares a manifest's `args` with the built kernel's own parameters."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from gemmref.core.dtypes import DType
from gemmref.core.result import CaseStopped
from gemmref.opencl.runtime import Recipe, Runtime
from gemmref.subjects.manifest.arguments import FLOAT_TYPES, TYPES, Argument, Buffer, LocalMemory, Number

_SPACES = cl.kernel_arg_address_qualifier
_PROBE = "\nkernel void gemmref_probe(global int *out) {{ out[0] = sizeof({0}); out[1] = ({0})0.5f != 0; }}"


class _Parameter(NamedTuple):
    name: str
    type: str
    space: int


class Signature:
    def __init__(self, runtime: Runtime, kernel: cl.Kernel, recipe: Recipe) -> None:
        self._runtime, self._kernel, self._recipe = runtime, kernel, recipe

    def disagreement(self, arguments: Sequence[Argument], dtype: DType) -> str | None:
        parameters, count = self._parameters(), self._kernel.num_args
        if len(arguments) != count:
            listing = ", ".join(parameter.name for parameter in parameters)
            return f"args has {len(arguments)} entries, but the kernel takes {count} arguments ({listing})"
        for index, (argument, parameter) in enumerate(zip(arguments, parameters, strict=False), start=1):
            if given := self._mismatch(argument, parameter, dtype):
                declared = f"{'local ' * (parameter.space == _SPACES.LOCAL)}{parameter.type} {parameter.name}"
                return f"argument {index}, {argument.written!r}, is {given}, but the kernel declares `{declared}`"
        return None

    def _parameters(self) -> list[_Parameter]:
        """Empty where the driver keeps no such information."""
        fields = (cl.kernel_arg_info.NAME, cl.kernel_arg_info.TYPE_NAME, cl.kernel_arg_info.ADDRESS_QUALIFIER)
        try:
            found: list[list[Any]] = [
                [self._kernel.get_arg_info(i, field) for field in fields] for i in range(self._kernel.num_args)
            ]
        except cl.Error:
            return []
        return [
            _Parameter(str(name), re.sub(r"unsigned\s+", "u", str(kind)), int(space)) for name, kind, space in found
        ]

    def _mismatch(self, argument: Argument, parameter: _Parameter, dtype: DType) -> str | None:
        """What the manifest passes, if the parameter cannot take it."""
        match argument:
            case Buffer():
                fits = parameter.space in (_SPACES.GLOBAL, _SPACES.CONSTANT) and _can_point_at(parameter.type, dtype)
                return None if fits else f"a buffer of {dtype}"
            case LocalMemory():
                return None if parameter.space == _SPACES.LOCAL else "local memory"
            case Number():
                fits = parameter.space == _SPACES.PRIVATE and self._form(parameter.type) == self._form(argument.type)
                return None if fits else f"of type {argument.type} (name another as in 'lda:long')"

    def _form(self, name: str) -> tuple[int, bool] | None:
        """A scalar type's size, and whether it holds fractions. Only the compiler knows them for a typedef."""
        if name in TYPES:
            return TYPES[name].itemsize, name in FLOAT_TYPES
        runtime, found = self._runtime, np.zeros(2, np.int32)
        try:
            recipe = self._recipe._replace(source=self._recipe.source + _PROBE.format(name))
            probe = runtime.kernel(recipe, "gemmref_probe")
        except CaseStopped:  # it is no scalar
            return None
        buffer = cl.Buffer(runtime.context, cl.mem_flags.WRITE_ONLY, found.nbytes)
        probe(runtime.queue, (1,), None, buffer)
        cl.enqueue_copy(runtime.queue, found, buffer)
        return int(found[0]), bool(found[1])


def _can_point_at(pointer: str, dtype: DType) -> bool:
    """Integers and typedefs can stand for any data, and a wide vector can carry 16-bit values."""
    match = re.match(r"(half|float|double)(\d*)\b", pointer)
    if not match:
        return not pointer.startswith("image")
    is_vector = bool(match[2]) or "vector" in pointer
    return FLOAT_TYPES[match[1]] is dtype or (is_vector and dtype.numpy.itemsize == 2)
