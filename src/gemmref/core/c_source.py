"""The little that is understood of C's syntax."""

import re
from collections.abc import Collection

_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)\(([^()\n]*)\)(.*)", re.MULTILINE)
_MACRO_DEPTH = 4
_LITERAL_OR_COMMENT = re.compile(
    r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?P<comment>//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z))""", re.DOTALL
)


def without_comments(text: str) -> str:
    """C source with spaces in place of its comments, so that all else keeps its line and column."""
    return _LITERAL_OR_COMMENT.sub(lambda found: re.sub(".", " ", found[0]) if found["comment"] else found[0], text)


def _plain(source: str) -> str:
    """Without comments and continued lines, and with the names that macros give to functions."""
    text = without_comments(source).replace("\\\n", " ")
    aliases = dict(re.findall(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(\w+)[ \t]*$", text, re.MULTILINE))
    return re.sub(r"\bvoid\s+(\w+)", lambda found: f"void {aliases.get(found[1], found[1])}", text)


def kernel_names(source: str) -> list[str]:
    entry = r"\b(?:__)?kernel\b[^;{}]*?\bvoid\s+(?:__attribute__\s*\(\(.*?\)\)\s*)?(\w+)\s*\("
    return list(dict.fromkeys(re.findall(entry, _plain(source))))


def parameters_of(source: str, kernel: str, defined: Collection[str] = ()) -> list[tuple[str, str]]:
    """Each one's type and name, as far as they can be read without a compiler. Macros that declare several expand."""
    text = _plain(source)
    listed = re.search(rf"\bvoid\s+(?:__attribute__\s*\(\(.*?\)\)\s*)?{re.escape(kernel)}\s*\(([^{{;]*)\)\s*\{{", text)
    declarations = chosen_lines(listed[1], defined) if listed else ""
    macros = {name: (names, body) for name, names, body in _MACRO.findall(text)}

    def expand(call: re.Match[str]) -> str:
        names, body = macros.get(call[1], ("", ""))
        for name, value in zip(names.split(","), call[2].split(","), strict=False):
            body = re.sub(rf"\b{re.escape(name.strip())}\b", value.strip().replace("\\", ""), body)
        return re.sub(r"\s*##\s*", "", body)

    for _ in range(_MACRO_DEPTH):
        declarations = re.sub(r"\b(\w+)\s*\(([^()]*)\)", expand, declarations)
    found = (re.fullmatch(r"(.*?)(\w+)\s*(\[\s*\w*\s*\])?\s*", each, re.DOTALL) for each in declarations.split(","))
    return [(" ".join(each[1].split()) + " *" * bool(each[3]), each[2]) for each in found if each and each[1].strip()]


def chosen_lines(text: str, defined: Collection[str]) -> str:
    """An #if counts as true if every name that it tests is defined, or if it compares values."""
    lines, holding = [], list[bool]()
    for line in text.splitlines():
        directive, *words = re.findall(r"\w+", line) or [""]
        if not line.lstrip().startswith("#"):
            lines += [line] * all(holding)
        elif directive == "if" and "defined" not in words:
            holding.append(True)
        elif directive.startswith("if"):
            is_negated = directive == "ifndef" or "!" in line
            holding.append(all(word in defined for word in words if word != "defined") != is_negated)
        elif holding and directive in ("else", "elif", "endif"):
            holding[-1:] = [] if directive == "endif" else [not holding[-1]]
    return "\n".join(lines)
