"""The keys of a manifest, and the checks that need nothing but the file."""

import difflib
import math
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from gemmref.core.dtypes import FLOATS, DType
from gemmref.core.errors import UsageError
from gemmref.core.files import read_text

Term = int | float | str
Range = Annotated[list[Term], msgspec.Meta(min_length=1, max_length=3)]
TileSize = Annotated[int, msgspec.Meta(ge=1, le=1024)]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    source: str
    kernel: str
    dtype: str
    accumulator: str | None = None
    args: list[Term]
    global_size: Range = msgspec.field(name="global")
    local: Range | None = None
    requires: list[str] | str = []
    rounding: Literal["nearest", "truncate"] = "nearest"
    stored_product: bool = False
    deterministic: bool = True
    column_major: list[Literal["a", "b", "c"]] | bool = False
    shared: list[Literal["a", "b"]] = []
    alpha: float | None = None
    beta: float | None = None
    tile: tuple[TileSize, TileSize, TileSize] | None = None
    include: list[str] | str = []
    options: list[str] | str = []
    defines: dict[str, Any] = {}

    @property
    def storage(self) -> DType:
        return _float_type("dtype", self.dtype)

    @property
    def sums(self) -> DType:
        if self.accumulator is None:
            return self.storage.usual_accumulator
        return _float_type("accumulator", self.accumulator)

    @property
    def transposed(self) -> str:
        if isinstance(self.column_major, bool):
            return "abc" * self.column_major
        return "".join(sorted(set(self.column_major)))


_KEYS = [field.encode_name for field in msgspec.structs.fields(Manifest)]


def as_list(value: list[str] | str) -> list[str]:
    return [value] if isinstance(value, str) else value


def read_manifest(path: Path) -> Manifest:
    text = read_text(path)
    try:
        table = tomllib.loads(text)
        _check_keys(table)
        manifest = msgspec.convert(table, Manifest)
        _check_arithmetic(manifest)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}".replace("`$.", "`")) from None
    return manifest


def _check_keys(table: dict[str, Any]) -> None:
    for key in table:
        if key not in _KEYS:
            guesses = difflib.get_close_matches(key.lower(), _KEYS, 1)
            hint = f" (did you mean {guesses[0]!r}?)" if guesses else ""
            raise UsageError(f"unknown key {key!r}{hint}; the keys are {', '.join(_KEYS)}")
    if isinstance(defines := table.get("defines"), dict) and (strays := [key for key in defines if key in _KEYS]):
        raise UsageError(f"{strays[0]!r} stands below [defines], which makes it a define; move it above")


def _float_type(key: str, name: str) -> DType:
    if name.strip().lower() not in FLOATS:
        raise UsageError(f"{key} is {name!r}, but must be one of {', '.join(FLOATS)}")
    return DType.parse(name)


def _check_arithmetic(manifest: Manifest) -> None:
    storage, sums = manifest.storage, manifest.sums
    if (
        sums.float_format.precision < storage.float_format.precision
        or sums.float_format.max_exponent < storage.float_format.max_exponent
    ):
        raise UsageError(f"the accumulator {sums} cannot hold every {storage} value")
    if not all(math.isfinite(scalar or 0) for scalar in (manifest.alpha, manifest.beta)):
        raise UsageError("alpha and beta must be finite")
