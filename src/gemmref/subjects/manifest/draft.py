"""Drafts a manifest from a kernel's text, and marks what it guessed."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gemmref.core.c_source import chosen_lines, kernel_names, parameters_of, without_comments
from gemmref.core.dtypes import WEIGHTS, DType
from gemmref.core.errors import UsageError
from gemmref.opencl.source import load_source
from gemmref.subjects.catalog import KNOWN_NAMES
from gemmref.subjects.manifest.arguments import FLOAT_TYPES
from gemmref.subjects.manifest.conventions import Conventions, Parameter

_BUILT_IN = re.compile(r"(CLK|CL|FLT|DBL|HALF|M|U?INT|U?CHAR|U?SHRT|U?LONG|FP)_\w+|INFINITY|NAN|MAXFLOAT|NULL")
_DECLARATION = re.compile(
    r"#\s*define\s+(\w+)|\b(?:u?(?:char|short|int|long)|half|float|double|size_t|struct)\d*[\s*]+(\w+)|(\w+)\s*=[^=]"
)
_COMPUTED = {"PARTIAL_STORE_M0": "m % M0", "PARTIAL_STORE_N0": "n % N0", "ALPHA": "alpha", "BETA": "beta"}
_RANGE = "guessed: the work-items on each axis"


def _line(key: str, value: object, doubt: str = "") -> str:
    return (
        f"{key if key.isidentifier() else json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}"
        + f"  # {doubt}" * bool(doubt)
    )


def _choose_kernel(source: Path, text: str, wanted: str | None) -> str:
    names = kernel_names(text)
    if wanted in names or (not wanted and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise UsageError(f"{source} has no kernel")
    raise UsageError(f"name one of the kernels of {source} with --kernel: {', '.join(names)}")


def draft_manifest(
    source: Path, folder: Path, kernel: str | None, defines: Mapping[str, str], includes: Sequence[Path]
) -> str:
    """For a manifest in `folder`."""
    text = load_source(source, tuple(includes))
    kernel = _choose_kernel(source, text, kernel)
    parameters = [
        Parameter(re.sub(r"\w+", lambda word: defines.get(word[0], word[0]), kind), name)
        for kind, name in parameters_of(text, kernel, defines)
    ]
    usual = FLOAT_TYPES.get(defines.get("DATA_TYPE", ""))
    conventions = Conventions(parameters, kernel, usual)
    dtype = conventions.types.get("d") or conventions.types.get("c") or DType.F32
    guesses = [(parameter, conventions.guess(parameter)) for parameter in parameters]
    lines = [
        "# A draft. Check each line that says guessed or unknown.",
        _line("name", kernel + "_kernel" * (kernel.lower() in KNOWN_NAMES)),
        _line("source", os.path.relpath(source, folder)),
        *[_line("include", [os.path.relpath(each, folder) for each in includes])] * bool(includes),
        _line("kernel", kernel),
        _line("dtype", dtype, "guessed" * bool(set(conventions.hidden) & {"c", "d"})),
        "args = [",
        *(
            f"    {json.dumps(guess.entry)},  # {each.name}{f' ({guess.doubt})' * bool(guess.doubt)}"
            for each, guess in guesses
        ),
        "]",
        *_range_lines(conventions, text, any(re.match("batch|.*stride_", guess.entry) for _, guess in guesses)),
        *_layout_lines(conventions),
        *_define_lines(text, kernel, defines, parameters, conventions.is_acl),
        *_operand_lines(conventions, dtype),
    ]
    return "\n".join(lines) + "\n"


def _range_lines(conventions: Conventions, text: str, has_batches: bool) -> Iterator[str]:
    rows_first = conventions.is_ggml or re.search(r"\b(row|\w*Row|i|m)\s*=\s*(\(\w+\)\s*)?get_global_id\(0\)", text)
    axes = ["ceil_div(n, N0)", "ceil_div(m, M0)"] if conventions.is_acl else ["m", "n"] if rows_first else ["n", "m"]
    if group := re.search(r"reqd_work_group_size\s*\(([^(),]+),([^(),]+),", text):
        sizes = [size.strip() for size in group.groups()]
    elif tile := re.search(r"\blocal\s+\w+\s+\w+\s*\[\s*(\w+)\s*\]\s*\[\s*\1\b", text):
        sizes = [tile[1]] * 2
    else:
        yield _line("global", axes + ["batch"] * has_batches, _RANGE)
        yield from ["# local = [16, 16]  # unknown: the work-group's size"] * ("get_local_id" in text)
        return
    fixed = dict(re.findall(r"#\s*define\s+(\w+)\s+(\d+)\b", text))
    sizes = [fixed.get(size, size) for size in sizes]
    axes = [f"round_up({axis}, {size})" for axis, size in zip(axes, sizes, strict=True)]
    yield _line("global", axes + ["batch"] * has_batches, _RANGE)
    yield _line("local", [*sizes, *[1] * has_batches], "guessed")


def _layout_lines(conventions: Conventions) -> Iterator[str]:
    if conventions.is_ggml:
        yield _line("column_major", ["b", "c"], "guessed: ggml's layout")
    elif conventions.types.get("b") in WEIGHTS:
        yield _line("column_major", ["b"], "quantised weights lie along K")
    else:
        yield '# column_major = ["b"]  # guessed: no operand is stored by columns'
    if conventions.parts_of("c") and conventions.parts_of("d") and not conventions.has_beta:
        yield _line("beta", 1, "guessed: C is added")


def _define_lines(
    text: str, kernel: str, given: Mapping[str, str], parameters: Sequence[Parameter], is_acl: bool
) -> Iterator[str]:
    """Besides those given: capitals that are used as values, and that the text never declares."""
    code = without_comments(text)
    body = re.split(rf"\b{kernel}\s*\(", code, maxsplit=1)[-1].partition("\n}")[0]
    declared = {*given, *(each.name for each in parameters), *map("".join, _DECLARATION.findall(code))}
    used = re.findall(r"\b[A-Z][A-Z0-9_]+\b(?! *\()", chosen_lines(body, given))
    used += re.findall(rf"defined\(({kernel.upper()})\)", code)  # ACL's switch for each kernel
    used += ["N0", "M0"] * is_acl  # the drafted range names them
    missing = [name for name in dict.fromkeys(used) if name not in declared and not _BUILT_IN.fullmatch(name)]
    if given or missing:
        yield "\n[defines]"
    yield from (_line(name, int(value) if value.isdecimal() else value) for name, value in given.items())
    for name in (name for name in missing if name not in _COMPUTED):
        value = "float" if "TYPE" in name else 1 if name == kernel.upper() else 4 if name[1:] == "0" else 16
        yield _line(name, value, "guessed: the source uses it, and does not define it")
    if computed := [name for name in missing if name in _COMPUTED]:
        yield "\n[computed]"
        yield from (_line(name, _COMPUTED[name], "guessed") for name in computed)


def _operand_lines(conventions: Conventions, dtype: DType) -> Iterator[str]:
    for operand, own in conventions.types.items():
        is_image, is_hidden = "image" in conventions.parts_of(operand)[0].type, operand in conventions.hidden
        if is_image or own is not dtype or (is_hidden and operand in "ab"):
            yield f"\n[operands.{operand}]"
            yield _line("dtype", own, "guessed: its parameter does not show it" * is_hidden)
            yield from [_line("image", True)] * is_image
        if conventions.is_acl and operand == "b":
            yield _line("readable", "round_up(n, N0)", "guessed. For a reshaped B, give `blocks` instead")
