"""Command lines for users to paste."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path


def command_line(words: Iterable[str], options: Mapping[str, object]) -> str:
    """Options that are None or empty are left out."""
    given = [word for name, value in options.items() if value not in (None, "") for word in (f"--{name}", str(value))]
    return shlex.join(["gemmref", *words, *given])


def case_command(case_ids: Iterable[str], specs: Iterable[str], options: Mapping[str, object]) -> str:
    files = [word for spec in dict.fromkeys(specs) if Path(spec).suffix for word in ("--kernel", spec)]
    return command_line(["case", *case_ids, *files], options)
