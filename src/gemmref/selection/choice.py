"""What a heuristic answers."""

from typing import NamedTuple

from gemmref.core.config import Config


class Choice(NamedTuple):
    strategy: str
    config: Config
    why: str
