"""Puts a program's text together. Includes are copied in, so that no driver's cache can miss a changed one."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from gemmref.core.files import read_text

Defines = Mapping[str, int | float | str]
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">](.*)')
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*$", re.MULTILINE)


def with_defines(source: str, defines: Defines) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines.items()) + source


@cache
def load_source(path: Path, include_folders: tuple[Path, ...] = ()) -> str:
    """The file with its includes. `#line` keeps the compiler's messages pointing at the right file and line."""
    return _expand(path, include_folders, ())


def _expand(path: Path, folders: Sequence[Path], parents: tuple[Path, ...]) -> str:
    if path.resolve() in parents:  # it includes itself, behind a guard
        return ""
    name = json.dumps(path.name, ensure_ascii=False)
    text, once = _ONCE.subn("", read_text(path))
    lines = [f"#line 1 {name}"]
    for number, line in enumerate(text.split("\n"), start=1):
        match = _INCLUDE.match(line)
        candidates = [folder / match[1] for folder in (path.parent, *folders)] if match else []
        # An include that is not found stays: it may be behind an #if, and if not, the compiler says so.
        if match and (found := next((file for file in candidates if file.is_file()), None)):
            lines += [_expand(found, folders, (*parents, path.resolve())), f"#line {number} {name}", match[2]]
        else:
            lines.append(line)
    if once:
        guard = "GEMMREF_ONCE_" + "/".join(path.resolve().parts[-2:]).encode().hex()
        lines = [f"#ifndef {guard}", f"#define {guard}", *lines, "#endif"]
    return "\n".join(lines)
