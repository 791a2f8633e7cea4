"""Every mutant of an OpenCL C source that one small change makes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

TOKEN = re.compile(r"(?P<comment>//[^\n]*|/\*.*?\*/)|\d[\w.]*|\w+|(?:<<|>>|[-+*/%&|<>=!])=|([-+&|<>])\2|\S", re.DOTALL)
TYPE = re.compile(r"void|bool|(u?int|u?long|half|float)\d*")
INTEGER = re.compile(r"(\d+)([uUlL]*)")

# Each operator's word in a mutant's name, which has to be safe in a shell, and the operators that replace it.
OPERATORS = {
    "<": ("lt", "<= >"),
    "<=": ("le", "< =="),
    ">": ("gt", ">= <"),
    ">=": ("ge", "> =="),
    "==": ("eq", "!= <= >="),
    "!=": ("ne", "== < >"),
    "+": ("plus", "- *"),
    "-": ("minus", "+"),
    "*": ("times", "+ /"),
    "/": ("over", "* %"),
    "%": ("modulo", "/ &"),
    "&": ("bitand", "|"),
    "|": ("bitor", "&"),
    "&&": ("and", "||"),
    "||": ("or", "&&"),
    "=": ("assign", ""),
    "+=": ("add", "-= ="),
    "-=": ("subtract", "+= ="),
    "*=": ("multiply", "+= ="),
    ">>=": ("shift", "-="),
}
SIBLINGS = (
    "m n k",
    "a b c",
    "lda ldb ldc",
    "offset_a offset_b offset_c",
    "stride_a stride_b stride_c",
    "alpha beta",
    "row column",
    "top left",
    "width height",
    "x y",
    "i j",
    "b1 b2 b3",
    "upper lower",
    "lane group item",
    "a_tile b_tile",
    "TILE_M TILE_N TILE_K",
    "ROWS COLUMNS LANES FEW_ROWS",
)
COMPONENTS = {"x": "y", "y": "x", "z": "w", "w": "z"}
EXTREMES = {"min": "max", "max": "min"}
NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
EXPRESSION_ENDS = {";", ",", "?", ":", "return", "=", "+=", "-=", "*="}
LOGICAL = {"&&", "||"}

Edit = tuple[int, int, str, str]  # the first and the last token replaced, the new text, and the change's name


@dataclass(frozen=True)
class Mutant:
    kernel: str
    line: int
    column: int
    change: str
    source: str = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.kernel}:{self.line}:{self.column}:{self.change}"


def mutate(kernel: str, source: str) -> Iterator[Mutant]:
    matches = [match for match in TOKEN.finditer(source) if not match["comment"]]
    tokens = [match[0] for match in matches]
    for first, last, text, change in sorted([*_replacements(tokens), *_siblings(tokens), *_omissions(tokens)]):
        start, end = matches[first].start(), matches[last].end()
        line, column = source.count("\n", 0, start) + 1, start - source.rfind("\n", 0, start)
        yield Mutant(kernel, line, column, change, source[:start] + text + source[end:])


def _swap(tokens: list[str], at: int, new: str) -> Edit:
    words = (OPERATORS[token][0] if token in OPERATORS else token for token in (tokens[at], new))
    return at, at, new, "-to-".join(words)


def _replacements(tokens: list[str]) -> Iterator[Edit]:
    for at, token in enumerate(tokens):
        before = tokens[at - 1]
        # After anything else, `*` is about a pointer and `-` is a sign.
        follows_value = re.fullmatch(r"[\w.]+|[)\]]", before) and not TYPE.fullmatch(before)
        if token in OPERATORS and follows_value:
            yield from (_swap(tokens, at, new) for new in OPERATORS[token][1].split())
        elif integer := INTEGER.fullmatch(token):
            value, suffix = int(integer[1]), integer[2]
            for new in {value - 1, value + 1, value * 2} - {value}:
                yield _swap(tokens, at, f"{new}{suffix}") if new >= 0 else (at, at, "(-1)", "0-to-minus-1")
        elif token in EXTREMES:
            yield _swap(tokens, at, EXTREMES[token])
        elif before == "." and token in COMPONENTS:
            yield _swap(tokens, at, COMPONENTS[token])


def _siblings(tokens: list[str]) -> Iterator[Edit]:
    """Swaps each use of a name for its siblings in scope. Scopes are judged by braces, so a few do not build."""
    families = {name: family.split() for family in SIBLINGS for name in family.split()}
    defines = set(filter(str.isupper, tokens))
    scopes: list[set[str]] = [set()]
    for at, token in enumerate(tokens):
        if token == "{":
            scopes.append(set())
        elif token == "}":
            scopes.pop()
            if len(scopes) == 1:  # a function's parameters end with it
                scopes[0].clear()
        elif token in families and tokens[at - 1] != ".":
            visible = defines.union(*scopes)
            if token not in visible or TYPE.fullmatch(tokens[at - 1]):
                scopes[-1].add(token)
            else:
                yield from (_swap(tokens, at, new) for new in families[token] if new != token and new in visible)


def _omissions(tokens: list[str]) -> Iterator[Edit]:
    for at, token in enumerate(tokens):
        if token == "barrier":
            yield at, _reach(tokens, at, 1, {";"}), "", "drop-barrier"
        elif token == "if":
            last = _reach(tokens, at + 1, 1, set())
            yield at + 2, last, "false" if tokens[last + 2] == "return" else "true", "drop-guard"
        elif token == "?":
            first = _reach(tokens, at, -1, EXPRESSION_ENDS)
            yield from ((first, at - 1, value, f"always-{value}") for value in ("true", "false"))
        elif token in LOGICAL:
            yield at, _reach(tokens, at, 1, EXPRESSION_ENDS | LOGICAL), "", "drop-term"
            first = _reach(tokens, at, -1, EXPRESSION_ENDS | LOGICAL)
            if tokens[first - 1] not in LOGICAL:  # or the operator before has dropped it
                yield first, at, "", "drop-term"


def _reach(tokens: list[str], at: int, step: int, ends: set[str]) -> int:
    """The farthest token in the direction of `step` before one of `ends`, or before the enclosing bracket."""
    depth = 0
    while True:
        token = tokens[at + step]
        depth += step * NESTING.get(token, 0)
        if depth < 0 or (depth == 0 and token in ends):
            return at
        at += step
