"""What a kernel's parameters usually stand for, by the naming conventions in public use."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gemmref.core.dtypes import DType
from gemmref.core.problem import OPERANDS, Operand
from gemmref.core.quantised import BLOCK_FORMATS
from gemmref.subjects.manifest.arguments import FLOAT_TYPES, TYPES

# Names are compared in lower case, without underscores.
_OPERAND_NAMES: dict[Operand, str] = {
    "a": "a|lhs|left|src0|x",
    "b": "b|rhs|right|src1|w|weights?",
    "c": "c|bias|addend|src2",
    "d": "d|dst|dest|out|output|res|result|y",
}
_AROUND_A_POINTER = "(?:p|g|mat|matrix)?({})(?:ptr|gm|buf|buffer|data|void|img|image|q|qs|codes|d|scales?)?"
_NUMBERS = {
    "(?:k?size|dim)?m(?:size|dim)?|rows|ne01|ne0": "m",
    "(?:k?size|dim)?n(?:size|dim)?|cols|columns|ne11|ne1": "n",
    "(?:k?size|dim)?k(?:size|dim)?|depth|inner|ne00|ne10": "k",
    "batch(?:es|size|count)?|ne02|ne12": "batch",
    "(?:arg)?alpha": "alpha",
    "(?:arg)?beta": "beta",
    "r2|r3|ne03|ne13": "1",  # ggml's broadcasts, and its fourth axis
}
# A name with {} for an operand's, what it stands for, and whether that is usually in bytes. The first match counts.
_PLACES = (
    ("{}offsetfirstelementinbytes", "offset_{}", True),
    ("{}stridex", "1", True),
    ("{}step[xyzw]", "0", False),  # ACL's GEMM kernels do not use them
    ("{}stridey", "ld{}", True),
    ("{}stridez", "stride_{}", True),
    ("ld{0}|{0}ld|{0}rowstride|rowstride{0}|{0}pitch|pitch{0}", "ld{}", False),
    ("batchstride{0}|{0}batchstride", "stride_{}", False),
    ("off(?:set)?{0}|{0}off(?:set)?", "offset_{}", False),
)
_GGML_STRIDES = {"0": "1", "1": "ld{}", "2": "stride_{}", "3": "0"}


class Parameter(NamedTuple):
    type: str
    name: str

    @property
    def key(self) -> str:
        return self.name.lower().replace("_", "")

    @property
    def is_memory(self) -> bool:
        return "*" in self.type or "image" in self.type

    @property
    def scalar(self) -> str | None:
        """Its type or its pointer's, without a vector's width, if that is one of OpenCL's."""
        found = re.search(rf"\b({'|'.join(TYPES)})\d*\b", re.sub(r"\bunsigned\b\s*(int)?", "u\\1", self.type))
        return found and found[1]


class Guess(NamedTuple):
    entry: str  # of `args`
    doubt: str = ""  # what the user should check


class Conventions:
    def __init__(self, parameters: Sequence[Parameter], kernel: str, usual: DType | None = None) -> None:
        """`usual` is the type that the defines name."""
        self._parameters = parameters
        self.is_ggml = any(re.fullmatch(r"ne\d\d", each.key) for each in parameters)
        self.is_acl = any(each.key.endswith("offsetfirstelementinbytes") for each in parameters)
        pointers = [each for each in parameters if each.is_memory and "local" not in each.type]
        self._operands = {each.name: _operand_of(each) for each in pointers}
        self._by_order = not {"a", "b"} <= set(self._operands.values())
        if self._by_order:
            order: Sequence[Operand] = OPERANDS if len(pointers) > 3 else OPERANDS[:3]
            self._operands = dict.fromkeys(self._operands) | dict(zip(self._operands, order, strict=False))
        self.has_beta = any(each.key.endswith("beta") for each in parameters)
        self._in_place = "d" not in self._operands.values() or (self.has_beta and "c" not in self._operands.values())
        self.types: dict[Operand, DType] = {}
        self.hidden: list[Operand] = []  # whose pointers do not show their type
        self._read_types(kernel, usual or DType.F32)

    def _role(self, operand: Operand) -> Operand:
        return "c" if operand == "d" and self._in_place else operand

    def parts_of(self, operand: Operand) -> list[Parameter]:
        return [
            each for each in self._parameters if (own := self._operands.get(each.name)) and self._role(own) == operand
        ]

    def _read_types(self, kernel: str, usual: DType) -> None:
        named = [DType(name) for name in re.findall(r"(?<![a-z])(q[48]_0|b?f16|f32|f64)", kernel.lower())]
        by_name: Mapping[str, DType] = dict(zip("ab", named, strict=False))  # as in mul_mat_q4_0_f32
        for operand in (operand for operand in OPERANDS if self.parts_of(operand)):
            first = self.parts_of(operand)[0]
            block = next((dtype for dtype in BLOCK_FORMATS if dtype and dtype in first.type.lower()), None)
            if not (shown := block or FLOAT_TYPES.get(first.scalar or "")):
                self.hidden.append(operand)
            is_split = len(self.parts_of(operand)) > 1
            guessed = next((x for x in named if x in BLOCK_FORMATS), DType.Q8_0) if is_split else by_name.get(operand)
            self.types[operand] = (None if is_split else shown) or guessed or usual

    def guess(self, parameter: Parameter) -> Guess:
        if "local" in parameter.type:
            return Guess("local:4096", "guessed: the bytes of local memory")
        if parameter.is_memory:
            return self._buffer(parameter)
        kind = parameter.scalar or "int"
        if not (entry := self._number(parameter)):
            return Guess(f"0:{kind}", "unknown: fill it in")
        usual = "float" if entry in ("alpha", "beta") else "int"
        return Guess(entry if kind == usual or not parameter.scalar else f"{entry}:{kind}")

    def _buffer(self, parameter: Parameter) -> Guess:
        if not (operand := self._operands[parameter.name]):
            return Guess("null", "unknown: an operand, or a buffer of [scratch]")
        part = "" if len(self.parts_of(operand)) < 2 else ".scales" if parameter.scalar == "half" else ".codes"
        return Guess(self._role(operand) + part, "guessed from its place" * self._by_order)

    def _number(self, parameter: Parameter) -> str | None:
        key = re.sub("(in)?bytes$", "", parameter.key) if not self.is_acl else parameter.key
        if meaning := next((meaning for pattern, meaning in _NUMBERS.items() if re.fullmatch(pattern, key)), None):
            return meaning
        if ggml := re.fullmatch(r"nb([01]?)([0-3])|offset([01])", key):
            operand = OPERANDS[int(which)] if (which := ggml[1] or ggml[3]) else "d"
            return self._place(operand, _GGML_STRIDES[ggml[2]] if ggml[2] else "offset_{}", in_bytes=True)
        has_batches = any("batchstride" in each.key or each.key.startswith("ld") for each in self._parameters)
        names_rows = not has_batches or any("batchstride" in each.key for each in self._parameters)
        places = (*_PLACES, ("stride{0}|{0}stride", "ld{}" if names_rows else "stride_{}", False))
        for operand, names in _OPERAND_NAMES.items():
            for pattern, meaning, in_bytes in places:
                if re.fullmatch(pattern.format(f"(?:{names})"), key):
                    is_byte_offset = meaning.startswith("offset") and (self.is_ggml or operand in self.hidden)
                    return self._place(operand, meaning, in_bytes or is_byte_offset or key != parameter.key)
        return None

    def _place(self, operand: Operand, meaning: str, in_bytes: bool) -> str:
        operand = self._role(operand if self.parts_of(operand) or operand != "c" else "d")
        name, dtype = meaning.format(operand), self.types.get(operand, DType.F32)
        if not in_bytes or name == "0":
            return name
        if block := BLOCK_FORMATS.get(dtype):
            nbytes = 2 + block.code_bytes
            return str(nbytes) if name == "1" else f"{name} / {block.size} * {nbytes}"
        return str(dtype.numpy.itemsize) if name == "1" else f"{dtype.numpy.itemsize} * {name}"


def _operand_of(parameter: Parameter) -> Operand | None:
    matches = (x for x, names in _OPERAND_NAMES.items() if re.fullmatch(_AROUND_A_POINTER.format(names), parameter.key))
    return next(matches, None)
