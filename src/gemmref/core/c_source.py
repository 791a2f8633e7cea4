"""The little that is understood of C's syntax."""

import re

_LITERAL_OR_COMMENT = re.compile(
    r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?P<comment>//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z))""", re.DOTALL
)


def without_comments(text: str) -> str:
    """C source with spaces in place of its comments, so that all else keeps its line and column."""
    return _LITERAL_OR_COMMENT.sub(lambda found: re.sub(".", " ", found[0]) if found["comment"] else found[0], text)
