"""Puts a program's text together. Includes are copied in, so that no driver's cache can miss a changed one."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from gemmref.core.c_source import without_comments
from gemmref.core.files import read_text

Defines = Mapping[str, int | float | str]
_DIRECTIVE = re.compile(r'#\s*(?:include\s*["<](?P<included>[^">]+)[">]|pragma\s+once\b)')
_BRANCH_END = re.compile(r"\s*#\s*(else|elif|endif)")
_GOES_ON = re.compile(r"\\$|/\*(?!.*\*/)")


def with_defines(source: str, defines: Defines) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines.items()) + source


@cache
def load_source(path: Path, include_folders: tuple[Path, ...] = ()) -> str:
    """The file with its includes. `#line` keeps the compiler's messages pointing at the right file and line."""
    return _expand(path, include_folders, ())


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _expand(path: Path, folders: Sequence[Path], parents: tuple[Path, ...]) -> str:
    if path.resolve() in parents:  # it includes itself, behind a guard
        return ""
    name = json.dumps(path.name, ensure_ascii=False)
    text, once, has_included = read_text(path), False, False
    lines = [f"#line 1 {name}"]
    for number, (line, code) in enumerate(zip(text.split("\n"), without_comments(text).split("\n"), strict=True), 1):
        if directive := _DIRECTIVE.match(code, len(code) - len(code.lstrip())):
            before, after = line[: directive.start()], line[directive.end() :]  # either may hold half a comment
            if not directive["included"]:
                line, once = before + after, True
            # An include that is not found stays: it may be behind an #if, and if not, the compiler says so.
            elif found := _find(directive["included"], (path.parent, *folders)):
                included = _expand(found, folders, (*parents, path.resolve()))
                line, has_included = f"{before}\n{included}\n#line {number} {name}\n{after}", True
        elif has_included and _BRANCH_END.match(code) and not _GOES_ON.search(line):
            line += f"\n#line {number + 1} {name}"  # a branch that is not taken hides the ones inside it
        lines.append(line)
    if once:
        guard = "GEMMREF_ONCE_" + "/".join(path.resolve().parts[-2:]).encode().hex()
        lines = [f"#ifndef {guard}", f"#define {guard}", *lines, "#endif"]
    return "\n".join(lines)
