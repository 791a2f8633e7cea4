"""A manifest's [operands] tables, as the encodings of a problem."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from gemmref.core.case import read_activation
from gemmref.core.encoding import PLAIN, Encoding
from gemmref.core.errors import UsageError
from gemmref.core.problem import OPERANDS, Function, Operand, Problem
from gemmref.subjects.manifest.expressions import Expression, Values
from gemmref.subjects.manifest.names import SIZES, placement_names
from gemmref.subjects.manifest.schema import Manifest, OperandTable, Term

_AXES = {"a": ("m", "k"), "b": ("k", "n"), "c": ("m", "n"), "d": ("m", "n")}
_BLOCK_COLUMNS = {
    "a": ("m0", "k0", "v0", "interleave_lhs", "transpose_lhs"),
    "b": ("n0", "k0", "h0", "interleave_rhs", "transpose_rhs"),
}
_BLOCK_DEFAULTS = (1, 0, 0)


class Operands:
    def __init__(self, manifest: Manifest, path: Path, defines: Collection[str], taken: Collection[str]) -> None:
        """`taken` are the names that reach the kernel."""
        self._manifest, self._path = manifest, path
        self.places_d = "d" in taken and not set(placement_names("d")).isdisjoint(taken)
        self._in_place = "d" not in taken
        if self._in_place and "d" in manifest.operands:
            raise UsageError(f"{path}: [operands.d] is given, but args has no 'd'; the result replaces C")
        self._fixed: dict[Operand, Encoding] = {}
        self._readable: dict[Operand, Expression] = {}
        self._blocks: dict[Operand, list[Expression]] = {}
        self.conditions: list[str] = []  # that the encodings add to the manifest's own
        for operand in OPERANDS:
            self._read(operand, manifest.operands.get(operand, OperandTable()), defines, taken)
        try:
            self.activation = read_activation(manifest.activation.strip().lower())
        except (ValueError, TypeError):
            names = ", ".join(Function)
            raise UsageError(f"{path}: activation must be NAME or NAME:A:B, with one of {names}") from None

    def _read(self, operand: Operand, table: OperandTable, defines: Collection[str], taken: Collection[str]) -> None:
        where, dtype = f"{self._path}: operands.{operand}", self._manifest.type_of(operand)
        parts = [f"{operand}.{part}" in taken for part in ("codes", "scales")]
        if any(parts) and not all(parts):
            raise UsageError(f"{self._path}: args needs both '{operand}.codes' and '{operand}.scales'")
        own_type = None if dtype is self._manifest.storage else dtype
        encoding = self._fixed[operand] = Encoding(own_type, split=any(parts), image=table.image)
        if table.readable is not None:
            self._readable[operand] = Expression(table.readable, f"{where}.readable", [*SIZES, *defines])
        if table.blocks is not None:
            terms = _block_terms(table.blocks, _BLOCK_COLUMNS.get(operand, _BLOCK_COLUMNS["b"]), f"{where}.blocks")
            self._blocks[operand] = [Expression(term, f"{where}.blocks", defines) for term in terms]
        if encoding.block_format:
            names = (name for name in ("k", *placement_names(operand)) if name in taken)
            self.conditions += [f"{name} % {encoding.step} == 0" for name in names]

    def sizes_behind(self, operand: Operand) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The sizes on which its number of stored rows depends, and those on which their length does."""
        if self._readable or operand in self._blocks:
            return SIZES, SIZES
        rows, columns = _AXES[operand]
        return (
            ((columns,), (rows,)) if operand.replace("d", "c") in self._manifest.transposed else ((rows,), (columns,))
        )

    def apply(self, problem: Problem, defines: Values) -> Problem:
        if not self._manifest.operands and not any(each.split for each in self._fixed.values()):
            return problem.encoded({})
        encodings = dict(self._fixed)
        for operand, terms in self._blocks.items():
            blocks = tuple(term.whole(defines, least=0) for term in terms)
            encodings[operand] = msgspec.structs.replace(encodings[operand], blocks=blocks)
        problem = self._checked(problem, encodings)
        for operand, readable in self._readable.items():
            length = readable.whole({**defines, **problem.shape._asdict()}, least=0)
            surplus = max(length - problem.layout(operand).columns, 0)
            encodings[operand] = msgspec.structs.replace(encodings[operand], surplus=surplus)
        if self._in_place:
            encodings["d"] = encodings["c"]
        elif not self.places_d and not problem.bias:  # one leading dimension serves both
            surplus = max(encodings[operand].surplus for operand in OPERANDS[2:])
            encodings |= {x: msgspec.structs.replace(encodings[x], surplus=surplus) for x in OPERANDS[2:]}
        return problem.encoded(encodings)

    def _checked(self, problem: Problem, encodings: dict[Operand, Encoding]) -> Problem:
        for operand, encoding in encodings.items():
            try:
                if encoding != PLAIN:
                    encoding.check(operand, operand.replace("d", "c") in problem.transposed, problem.dtype)
            except ValueError as error:
                raise UsageError(f"{self._path}: operands.{operand}: {error}") from None
        return problem.encoded(encodings)


def _block_terms(given: dict[str, Term | bool] | list[Term | bool], columns: tuple[str, ...], where: str) -> list[Term]:
    named = given if isinstance(given, dict) else dict(zip(columns, given, strict=False))
    if named.keys() - set(columns) or not named.keys() >= set(columns[:2]) or len(given) > len(columns):
        raise UsageError(f"{where} takes {', '.join(columns)}; the first two are needed")
    terms = dict(zip(columns[2:], _BLOCK_DEFAULTS, strict=True)) | named
    return [int(term) if isinstance(term := terms[name], bool) else term for name in columns]
