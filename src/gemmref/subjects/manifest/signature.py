"""Compares a manifest's `args` with the built kernel's own parameters."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from gemmref.core.dtypes import DType
from gemmref.core.problem import Problem
from gemmref.core.result import CaseStopped
from gemmref.opencl.runtime import Recipe, Runtime
from gemmref.subjects.manifest.arguments import (
    FLOAT_TYPES,
    TYPES,
    Argument,
    Buffer,
    LocalMemory,
    Null,
    Number,
    Scratch,
    Vector,
)

_SPACES = cl.kernel_arg_address_qualifier
_PROBE = "\nkernel void gemmref_probe(global int *out) {{ out[0] = sizeof({0}); out[1] = ({0})0.5f != 0; }}"


class _Parameter(NamedTuple):
    name: str
    type: str
    space: int


class Signature:
    def __init__(self, runtime: Runtime, kernel: cl.Kernel, recipe: Recipe) -> None:
        self._runtime, self._kernel, self._recipe = runtime, kernel, recipe

    def disagreement(self, arguments: Sequence[Argument], problem: Problem) -> str | None:
        parameters, count = self._parameters(), self._kernel.num_args
        if len(arguments) != count:
            listing = ", ".join(parameter.name for parameter in parameters)
            return f"args has {len(arguments)} entries, but the kernel takes {count} arguments ({listing})"
        for index, (argument, parameter) in enumerate(zip(arguments, parameters, strict=False), start=1):
            if given := self._mismatch(argument, parameter, problem):
                declared = f"{'local ' * (parameter.space == _SPACES.LOCAL)}{parameter.type} {parameter.name}"
                return f"argument {index}, {argument.written!r}, is {given}, but the kernel declares `{declared}`"
        return None

    def hidden_types(self, arguments: Sequence[Argument], problem: Problem) -> list[str]:
        """What the manifest says of the buffers whose pointers do not show their type."""
        return [
            f"`{parameter.type} {parameter.name}` holds {problem.type_of(argument.operand)}"
            for argument, parameter in zip(arguments, self._parameters(), strict=False)
            if isinstance(argument, Buffer) and not re.match("half|float|double|image", parameter.type)
        ]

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

    def _mismatch(self, argument: Argument, parameter: _Parameter, problem: Problem) -> str | None:
        """What the manifest passes, if the parameter cannot take it."""
        is_image = parameter.type.startswith("image")
        is_pointer = parameter.space in (_SPACES.GLOBAL, _SPACES.CONSTANT) and not is_image
        match argument:
            case Buffer() if problem.encoding(argument.operand).image:
                return None if is_image else "an image"
            case Buffer():
                dtype = DType.F16 if argument.written.endswith(".scales") else problem.type_of(argument.operand)
                key = "image = true" if is_image else "its dtype"
                fits = is_pointer and _can_point_at(parameter.type, dtype)
                return None if fits else f"a buffer of {dtype} (or set {key} in [operands.{argument.operand}])"
            case Scratch() | Null():
                return None if is_pointer else "a pointer"
            case LocalMemory():
                return None if parameter.space == _SPACES.LOCAL else "local memory"
            case Vector():
                declared = re.match(r"u?(char|short|int|long|half|float|double)(\d*)$", parameter.type)
                fits = not declared or declared[0].removeprefix("u") == argument.type.removeprefix("u")
                return None if fits and parameter.space == _SPACES.PRIVATE else f"of type {argument.type}"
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
        return True
    is_vector = bool(match[2]) or "vector" in pointer
    return FLOAT_TYPES[match[1]] is dtype or (is_vector and dtype.numpy.itemsize == 2)
